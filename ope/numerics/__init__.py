"""Array types, and the ways in which numba is used."""
