"""Distribution: an OpenDSS feeder with batteries, PV and changing load."""
