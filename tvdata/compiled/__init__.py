"""What the numba kernels of every layer are built from."""
