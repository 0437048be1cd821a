"""Theory compiled for the kernels and applied to arrays."""
