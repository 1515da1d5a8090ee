"""numba kernels that read, decode and copy a batch's pixels without the GIL. `io.native` calls them."""
