"""The one compiled loop, and what feeds it: orders, feedback timing, threads and Dask."""
