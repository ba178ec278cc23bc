"""Scenarios: load, extend, override and validate."""
