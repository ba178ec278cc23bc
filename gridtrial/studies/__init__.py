"""Studies: many runs of one scenario, on Dask."""
