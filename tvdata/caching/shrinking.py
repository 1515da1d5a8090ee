"""Samples at a limited size."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from tvdata.fields import Field
from tvdata.io.images import ImageList, Pixels
from tvdata.io.lazy import LazyPixels
from tvdata.io.outlines import OutlinedMasks, Outlines

_BAND = 1 << 20  # Values.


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
    # The lines are shrunk a band at a time, since the whole image would take four times its bytes as floats.
    step = max(_BAND // array[0].size, 1)
    bands = (array[top : top + step].astype(np.float32, order="C") for top in range(0, len(array), step))
    if field.min_value is not None:  # A no-data value must not spread to its neighbours.
        bands = (band.clip(field.min_value, field.max_value, out=band) for band in bands)
    narrow = torch.cat([_resized(torch.from_numpy(band), (len(band), size[1])) for band in bands])
    small = _resized(narrow, size).numpy()
    return (small if array.dtype.kind == "f" else np.rint(small)).astype(array.dtype)


def _resized(image: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    planes = image.permute(2, 0, 1)[None]
    return interpolate(planes, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)


def loaded(pixels: Pixels, field: Field) -> np.ndarray:
    """Return one sample's whole image as HWC."""
    return ImageList([pixels], field.kind == "instance_masks").load(0)


class Shrunk(OutlinedMasks):
    """Pixels that are not in the cache, at the size that they would have there."""

    def __init__(self, whole: Pixels, field: Field, max_side: int) -> None:
        self._whole, self._field, self._max_side = whole, field, max_side

    def __str__(self) -> str:
        return str(self._whole) if isinstance(self._whole, LazyPixels) else "array"

    @property
    def original_size(self) -> tuple[int, int]:
        return self._whole.size if isinstance(self._whole, LazyPixels) else self._whole.shape[:2]

    @property
    def size(self) -> tuple[int, int]:
        return _fitted(self.original_size, self._max_side)

    def outlines(self) -> Outlines | None:
        whole = self._whole.outlines() if isinstance(self._whole, OutlinedMasks) else None
        return None if whole is None else whole.scaled(np.divide(self.size, self.original_size)[::-1])

    def load(self, reduction: int = 1) -> np.ndarray:
        array = shrink(loaded(self._whole, self._field), self._field, self._max_side)
        return array.transpose(2, 0, 1) if self._field.kind == "instance_masks" else array
