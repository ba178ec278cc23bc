"""What every layer shares: time, units, errors, settings, seeds and caches."""
