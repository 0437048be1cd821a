"""The public model: its predictions, its files, and its packed form for the kernels."""
