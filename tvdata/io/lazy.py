"""Pixels whose size is known before they are decoded."""

from abc import abstractmethod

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
