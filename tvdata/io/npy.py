"""Images and masks in numpy's own file format, of which any window can be read alone."""

import io
import math
from typing import IO

import numpy as np

from tvdata.fields import is_other_layout
from tvdata.io.lazy import Area
from tvdata.io.ranges import read_ranges

MAGIC = np.lib.format.MAGIC_PREFIX
_EXPECTED = "an HW or HWC array of numbers"


class Header:
    """Where the pixels of a `.npy` file lie, if its array has `layout`.

    Attributes:
        size, bands: Its height and width, and its number of channels.
    """

    def __init__(self, file: IO[bytes], layout: str | None) -> None:
        try:
            file.seek(0)
            first = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            shape, fortran, self._dtype = read(file)
        except ValueError as error:
            raise ValueError(f"it is truncated, or is not {_EXPECTED} ({error})") from None
        self._start = file.tell()
        if self._dtype.kind not in "buif" or len(shape) not in (2, 3) or min(shape) < 1:
            raise ValueError(f"it holds {self._dtype} of shape {shape}, and an image is {_EXPECTED}")
        if self._start + math.prod(shape) * self._dtype.itemsize > file.seek(0, io.SEEK_END):
            raise ValueError(f"it is truncated, and too short for an array of shape {shape}")
        if len(shape) == 3 and layout is None and is_other_layout(*shape[::-1]):
            if shape[0] > 1:
                raise ValueError(
                    f"an array is read as HWC, so shape {shape} would have {shape[2]} channels. Save it "
                    "as HWC, or declare its layout in fields, as {'layout': 'chw'}"
                )
            layout = "chw"
        order = "yx" if len(shape) == 2 else "cyx" if layout == "chw" else "yxc"
        self._sides = {"c": 1} | dict(zip(order, shape, strict=True))
        self._order = (order[::-1] if fortran else order).rjust(3, "c")  # From the slowest axis in the file.
        self.size, self.bands = (self._sides["y"], self._sides["x"]), self._sides["c"]

    def read(self, file: IO[bytes], area: Area, bands: tuple[int, ...] | None) -> np.ndarray:
        """Return some `bands` of an area, or all of them, as HWC in native byte order."""
        taken = {"y": np.arange(area.top, area.bottom), "x": np.arange(area.left, area.right)}
        planes = bands is not None and self._order[0] == "c"
        taken["c"] = np.array(bands) if planes else np.arange(self.bands)
        outer, middle, inner = (taken[axis] for axis in self._order)
        _, lines, line = (self._sides[axis] for axis in self._order)
        starts, length = (outer[:, None] * lines + middle) * line + inner[0], len(inner)
        if length == line:
            starts, length = starts[:, 0], length * len(middle)
        size = self._dtype.itemsize
        data = read_ranges(file, self._start + starts * size, length * size)
        values = np.frombuffer(data, self._dtype).reshape(len(outer), len(middle), len(inner))
        values = values.transpose([self._order.index(axis) for axis in "yxc"])
        values = values if bands is None or planes else values.take(bands, 2)
        return values.astype(self._dtype.newbyteorder("="), copy=False)
