"""Samples at a limited size."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from tvdata.fields import Field
from tvdata.io.lazy import LazyPixels
from tvdata.samples import pixels


def _fitted(size: tuple[int, int], max_side: int | None) -> tuple[int, int]:
    zoom = min((max_side or max(size)) / max(size), 1)
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def shrink(array: np.ndarray, field: Field, max_side: int | None) -> np.ndarray:
    """Return an HWC array within `max_side`: antialiased for an image, else by the nearest pixel."""
    size = _fitted(array.shape[:2], max_side)
    if size == array.shape[:2]:
        return array
    if field.kind != "image" or array.dtype == bool:
        rows, columns = (
            (2 * np.arange(n) + 1) * old // (2 * n) for n, old in zip(size, array.shape, strict=False)
        )
        return np.asarray(array[rows[:, None], columns])
    planes = torch.from_numpy(array.astype(np.float32, order="C")).permute(2, 0, 1)[None]
    small = interpolate(planes, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
    return (small if array.dtype.kind == "f" else np.rint(small)).astype(array.dtype)


class Shrunk(LazyPixels):
    """Pixels that are not in the cache, at the size that they would have there."""

    def __init__(self, whole: pixels.Pixels, field: Field, max_side: int) -> None:
        self._whole, self._field, self._max_side = whole, field, max_side

    def __str__(self) -> str:
        return str(self._whole) if isinstance(self._whole, LazyPixels) else "array"

    @property
    def original_size(self) -> tuple[int, int]:
        return self._whole.size if isinstance(self._whole, LazyPixels) else self._whole.shape[:2]

    @property
    def size(self) -> tuple[int, int]:
        return _fitted(self.original_size, self._max_side)

    def load(self, reduction: int = 1) -> np.ndarray:
        array = shrink(pixels.load(self._whole, self._field, 1), self._field, self._max_side)
        return array.transpose(2, 0, 1) if self._field.kind == "instance_masks" else array
