"""Run independent tasks side by side on Dask: on local threads, or on a cluster."""
