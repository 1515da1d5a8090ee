"""Images and masks in numpy's own file format."""

import io
import math

import numpy as np
from numpy.lib import format as npy_format

from tvdata.fields import is_other_layout

MAGIC = b"\x93NUMPY"


def view(data: bytes, layout: str | None = None) -> np.ndarray:
    """Return the array in a `.npy` file as HW or HWC: a read-only view of `data` in native byte order."""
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
    if values.ndim == 3 and layout == "chw":
        values = values.transpose(1, 2, 0)
    elif values.ndim == 3 and layout is None and is_other_layout(*shape[::-1]):
        raise ValueError(
            f"an array is read as HWC, which gives shape {shape} {shape[2]} channels. Save it as HWC, or "
            "declare its layout in fields, as {'layout': 'chw'}"
        )
    return values.astype(dtype.newbyteorder("="), copy=False)
