"""Data sets to publish: their splits, files, card and audit."""
