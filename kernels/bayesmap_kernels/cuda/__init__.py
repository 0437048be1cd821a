"""The kernels on NVIDIA GPUs. Nothing here is imported until a GPU is asked for."""
