"""Runs one function over many episodes, on this machine or on a Dask cluster."""
