"""Images and masks in numpy's own file format."""

import io
import math

import numpy as np
from numpy.lib import format as npy_format

MAGIC = b"\x93NUMPY"


def view(data: bytes) -> np.ndarray:
    """Return the HW or HWC array in a `.npy` file, as a read-only view of `data` in native byte order."""
    stream = io.BytesIO(data)
    if npy_format.read_magic(stream) == (1, 0):
        shape, fortran, dtype = npy_format.read_array_header_1_0(stream)
    else:
        shape, fortran, dtype = npy_format.read_array_header_2_0(stream)
    if dtype.kind not in "buif" or len(shape) not in (2, 3) or min(shape) < 1:
        raise ValueError(f"it holds {dtype} of shape {shape}, and an image is an HW or HWC array of numbers")
    if len(data) - stream.tell() < math.prod(shape) * dtype.itemsize:
        raise ValueError("the array is truncated")
    values = np.ndarray(shape, dtype, data, stream.tell(), order="F" if fortran else "C")
    return values.astype(dtype.newbyteorder("="), copy=False)
