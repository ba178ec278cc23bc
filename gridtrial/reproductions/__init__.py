"""The papers' experiments, from simulation to report."""
