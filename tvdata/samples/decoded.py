"""A batch as single samples with decoded pixels, for a user's function, and the way back to columns."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tvdata.fields import DEFAULT_KINDS, Field
from tvdata.io.images import Images
from tvdata.io.lazy import LazyPixels
from tvdata.plan import oriented
from tvdata.samples import tiles
from tvdata.samples.batch import Samples
from tvdata.samples.kinds.base import Column
from tvdata.samples.kinds.instances import BoxesColumn, InstanceColumn, KeypointsColumn
from tvdata.samples.kinds.oriented import OrientedBoxesColumn
from tvdata.samples.kinds.pixels import PixelColumn
from tvdata.samples.values import Columns, as_array, plain, to_host


class _Shrunk(LazyPixels):
    """Pixels that a cache had shrunk from `original_size`."""

    size: tuple[int, int] = (0, 0)
    original_size: tuple[int, int] = (0, 0)

    def __init__(self, pixels: np.ndarray, size: tuple[int, int], original_size: tuple[int, int]) -> None:
        self.pixels, self.size, self.original_size = pixels, size, original_size

    def __str__(self) -> str:
        return "array"

    def load(self, reduction: int = 1) -> np.ndarray:
        return self.pixels


class DecodedSamples:
    """Gives each sample in one form, whatever the dataset or a cache holds.

    Attributes:
        fields: The declarations that describe that form.
    """

    def __init__(self, values: Columns, declared: Mapping[str, Field], indices: np.ndarray) -> None:
        values = Columns((key, to_host(each)) for key, each in values.items())
        self._read = Samples(values, declared, indices)
        self.fields = dict(declared)
        self._others: dict[str, Any] = {}
        for column in self._read.columns:
            if column.field.kind != DEFAULT_KINDS.get(column.key, "keep") or column.key in declared:
                form = "xyxy" if column.field.kind == "boxes" and column.field.format else None
                form = "cxcywhr" if column.field.kind == "oriented_boxes" else form
                self.fields[column.key] = replace(column.field, layout=None, format=form)
            if not isinstance(column, PixelColumn | InstanceColumn):
                # A tile has been cut by now, and only its column knows.
                self._others[column.key] = plain(
                    column.values if column.key == tiles.KEY else values[column.key]
                )

    def __getitem__(self, row: int) -> dict[str, Any]:
        """Return a sample that shares no memory with the dataset."""
        return {column.key: self._value(column, row) for column in self._read.columns}

    def _value(self, column: Column, row: int) -> Any:
        if isinstance(column, PixelColumn):
            with column.reading(row):
                pixels = column.images.load(row)
            if column.planes:
                planes = pixels.transpose(2, 0, 1)
                return planes.copy() if len(planes) else np.zeros((0, *self._read.size[row]), pixels.dtype)
            return (pixels[..., 0] if column.field.kind == "mask" else pixels).copy()
        if isinstance(column, InstanceColumn):
            return self._scaled(column, column.of_sample(row), self._zoom(row))
        return _own(self._others[column.key], row)

    def _zoom(self, row: int) -> np.ndarray:
        """Return the factors by which a cache shrank a sample, as (x, y)."""
        return np.asarray(self._read.size[row] / self._read.original_size[row])[::-1]

    @staticmethod
    def _scaled(column: Column, values: np.ndarray, zoom: np.ndarray) -> np.ndarray:
        if isinstance(column, BoxesColumn):
            return np.asarray(values * np.tile(zoom, 2))
        if isinstance(column, OrientedBoxesColumn) and (zoom != 1).any():
            return oriented.scaled(values, zoom)
        if isinstance(column, KeypointsColumn):
            return np.asarray(values * np.append(zoom, 1)[: values.shape[-1]])
        return values.copy()

    def restored(self, sample: dict[str, Any], row: int) -> dict[str, Any]:
        """Return a changed sample. If it kept its size, it again refers to the size before any cache."""
        independent = self._read.independent
        for column in independent.values():
            sample = self._restored(sample, row, [column], column.images)
        together = [column for column in self._read.columns if column.key not in independent]
        return self._restored(sample, row, together, self._read)

    def _restored(
        self, sample: dict[str, Any], row: int, columns: list[Column], sizes: Samples | Images
    ) -> dict[str, Any]:
        size, original = (tuple(each[row].tolist()) for each in (sizes.size, sizes.original_size))
        if size == original:
            return sample
        changed = dict(sample)
        for column in columns:
            if (value := sample.get(column.key)) is None:
                continue
            if isinstance(column, PixelColumn):
                pixels = column.pixels(value, self.fields.get(column.key, column.field))
                if not isinstance(pixels, np.ndarray) or (pixels.size and pixels.shape[:2] != size):
                    return sample
                if pixels.size:
                    pixels = pixels.transpose(2, 0, 1) if column.planes else pixels
                    changed[column.key] = _Shrunk(pixels, size, original)
            elif isinstance(column, InstanceColumn) and len(value):
                changed[column.key] = self._scaled(column, as_array(value), 1 / self._zoom(row))
        return changed


def _own(values: Any, row: int) -> Any:
    """Return a copy of one sample's label or kept value."""
    if isinstance(values, dict):
        return {key: _own(each, row) for key, each in values.items()}
    value = values[row]
    if isinstance(value, torch.Tensor):
        return value.clone()
    if isinstance(value, np.int64 | np.float64):
        return value.item()
    return deepcopy(value) if isinstance(value, np.ndarray | list | dict) else value
