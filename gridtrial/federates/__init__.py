"""The HELICS federation: one lockstep runtime, and thin federates."""
