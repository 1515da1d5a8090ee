"""Pixels whose size is known before they are decoded."""

from abc import ABC, abstractmethod

import numpy as np


class Deferred(ABC):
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
