"""Arrays in, arrays out. Imports numpy and numba only, so it runs on a bare GPU host."""
