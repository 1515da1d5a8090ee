"""Pixels whose size is known before they are decoded."""

from abc import abstractmethod
from typing import Any

import numpy as np


class LazyPixels:  # Not an ABC, which would make every `isinstance` several times slower.
    """Stands in a sample for an image, a mask or instance masks until the plan says what is needed.

    Both members raise `SampleError` when the data cannot be read. `str()` names the file.
    """

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Height and width of what `load()` returns."""

    @abstractmethod
    def load(self, reduction: int = 1) -> np.ndarray:
        """Return the pixels, with any strides: HWC for an image, HW for a mask, nHW for instance masks.

        Args:
            reduction: A value that `reduction()` returned. Pixel `i` of the result then covers
                `[i * reduction, (i + 1) * reduction)` of the full size, and sides are rounded up.
        """

    def reduction(self, limit: float) -> int:
        """Return the largest factor up to `limit` by which `load()` can shrink while it decodes."""
        return 1

    @property
    def original_size(self) -> tuple[int, int]:
        """The height and width that the sample's coordinates refer to, which a cache may have shrunk."""
        return self.size

    def plain_jpeg(self) -> bytes | None:
        """Return the bytes of a JPEG that any decoder turns into these pixels as RGB, if there is one."""
        return None


class CachedPixels(LazyPixels):
    """Pixels in a cache.

    Attributes:
        store: The cache's pixel file.
        start: The byte of that file at which they begin.
        resident: Whether that file is kept on the device.
    """

    size: tuple[int, int] = (0, 0)
    original_size: tuple[int, int] = (0, 0)

    def __init__(self, store: Any, entry: tuple[Any, ...], planes: bool, resident: bool) -> None:
        self.store, self._entry, self.start, self.resident = store, entry, entry[0], resident
        self.size, self.original_size = entry[2:4] if planes else entry[1:3], entry[4:6]

    def __str__(self) -> str:
        return "cached"

    def load(self, reduction: int = 1) -> np.ndarray:
        return self.store.array(self._entry)  # type: ignore[no-any-return]
