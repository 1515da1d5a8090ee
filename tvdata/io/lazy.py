"""Pixels whose size is known before they are decoded."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

_GLIMPSE = 2048


class Area(NamedTuple):
    """A rectangle of pixels. Its bottom and right are the first that lie outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def middle(cls, size: tuple[int, int], side: int = _GLIMPSE) -> "Area":
        """Return the middle of an image, with no side longer than `side`."""
        top, left = (max(each - side, 0) // 2 for each in size)
        return cls(top, left, min(top + side, size[0]), min(left + side, size[1]))

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def transposed(self) -> "Area":
        return Area(self.left, self.top, self.right, self.bottom)

    def moved(self, y: int, x: int) -> "Area":
        return Area(self.top + y, self.left + x, self.bottom + y, self.right + x)

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """Return this part of an HW or HWC array, as a view."""
        return pixels[self.top : self.bottom, self.left : self.right]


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

    @property
    def _has_windows(self) -> bool:
        """Whether `_load_area` saves decoding the rest."""
        return False

    def _load_area(self, area: Area) -> np.ndarray:
        """Return an area of an image or a mask."""
        return area.of(self.load())

    def _glimpse(self) -> np.ndarray:
        """Return what `load()` returns, or only its middle if that saves decoding a large scene."""
        return self._load_area(Area.middle(self.size)) if self._has_windows else self.load()


class Region(LazyPixels):
    """What is kept of a large image: the HWC `pixels` from `corner` on, which its plan reads.

    Attributes:
        kind: The kind of field that the image was.
    """

    size: tuple[int, int] = (0, 0)

    def __init__(self, pixels: np.ndarray, corner: np.ndarray, size: tuple[int, int], kind: str) -> None:
        self.pixels, self.corner, self.size, self.kind = pixels, corner, size, kind

    def __str__(self) -> str:
        return "array"

    def load(self, reduction: int = 1) -> np.ndarray:
        return self.cut(0 * self.corner, np.array(self.size))

    def cut(self, corner: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return a window, given in the pixels of the whole image."""
        (top, left), (bottom, right) = corner - self.corner, end - self.corner
        if min(top, left) < 0 or bottom > self.pixels.shape[0] or right > self.pixels.shape[1]:
            raise RuntimeError("A sample's plan reads more of its image in a batch than it did alone.")
        return self.pixels[top:bottom, left:right]
