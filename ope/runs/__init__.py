"""What to run, and where: on threads, or on Dask."""
