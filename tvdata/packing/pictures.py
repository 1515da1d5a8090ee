"""Fetching a pixel field: only the regions and the resolution that the plan reads."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from tvdata.fields import Normalization
from tvdata.io.lazy import CachedPixels, LazyPixels
from tvdata.packing import colours, dense
from tvdata.packing.batch import RenderJob
from tvdata.packing.placement import Settings, jpegs, ship, ship_encoded, ship_whole
from tvdata.plan.geometry import Geometry
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.plan import kernel_for
from tvdata.plan.program import MergedPlan, Storage
from tvdata.plan.steps import Kernel
from tvdata.samples import pixels
from tvdata.samples.columns import Column

_READ_IN_PLACE = {torch.uint8: np.uint8, torch.uint16: np.uint16, torch.float32: np.float32}


class PixelColumn:
    """One pixel field of a batch, whose sizes are known and whose files are not decoded yet.

    Attributes:
        size: (B, 2) heights and widths.
        items: Each sample's pixels, unless they are read in place from one stacked tensor.
    """

    def __init__(self, column: Column) -> None:
        self.column, self.key, self.field = column, column.key, column.field
        self._stack = self._stacked()
        self.items: list[pixels.Pixels] = []
        if self._stack is not None:
            self.size = np.tile(self._stack.shape[1:3], (len(self._stack), 1))
            return
        self.items = column.map(partial(pixels.read_pixels, field=self.field))
        sizes = replace(column, values=self.items).map(
            lambda p: p.size if isinstance(p, LazyPixels) else p.shape[:2]
        )
        self.size = np.array(sizes, np.int64)

    def _stacked(self) -> torch.Tensor | None:
        """Return the values as (B, H, W, C), if they are one tensor that needs no work on the host."""
        values, field = self.column.values, self.field
        if not isinstance(values, torch.Tensor) or field.vectors or field.invalid is not None:
            return None
        if field.kind == "instance_masks" or (field.kind == "mask" and values.device.type == "cpu"):
            return None
        values = values.detach().as_subclass(torch.Tensor)
        if values.ndim not in (3, 4) or not values.numel():
            return None
        if values.ndim == 3:
            return values[..., None]
        with self.column.reading(0):
            channels_first = pixels.is_channels_first(tuple(values.shape[1:]), field, is_array=False)
        return values.permute(0, 2, 3, 1) if channels_first else values

    def file(self, row: int) -> str:
        """Return a sample's file in brackets, if it has one, for a message."""
        return f" ({self.items[row]})" if self.items and isinstance(self.items[row], LazyPixels) else ""

    def original_size(self) -> np.ndarray:
        """Return the (B, 2) sizes before a cache shrank any."""
        if set(map(type, self.items)) <= {np.ndarray}:
            return self.size
        return np.array(
            [i.original_size if isinstance(i, LazyPixels) else i.shape[:2] for i in self.items], np.int64
        )

    def planes(self, expected: np.ndarray | None) -> np.ndarray:
        """Return how many instance masks each sample has. Files are taken to hold the `expected` number."""
        if expected is None:
            self.items = replace(self.column, values=self.items).map(
                partial(pixels.load, field=self.field, reduction=1)
            )
        known = np.array([-1 if isinstance(item, LazyPixels) else item.shape[2] for item in self.items])
        return known if expected is None else np.where(known < 0, expected, known)

    def fetch(self, routes: list[MergedPlan], settings: Settings) -> list[RenderJob]:
        """Return the field's picture for each route. They share their pixels unless the field has vectors."""
        if self.field.vectors and len(routes) > 1:
            return [picture for route in routes for picture in self.fetch([route], settings)]
        files = jpegs(self.items) if settings.encoded and self.field.kind == "image" else {}
        items = self.items.copy()
        for row, (_, file) in files.items():
            items[row] = np.broadcast_to(np.uint8(0), (*file.size, 3))
        factors = self._reductions(items, routes)
        firsts = [route.first.reduced(factors) for route in routes]
        if self._stack is not None:
            source, storage, channels, dtypes = self._in_place(self._stack, routes)
        else:
            images = replace(self.column, values=items).map(
                pixels.load, [self.field] * len(items), factors.tolist()
            )
            windows = partial(self._windows, firsts)
            if (
                not files
                and self._needs_no_work(routes)
                and (whole := ship_whole(images, items, windows, settings))
            ):
                (source, storage), channels, dtypes = whole, images[0].shape[2], [images[0].dtype]
            else:
                regions, corner, dtypes = self._regions(images, routes, *windows())
                channels = regions[0].shape[2]
                if not files:
                    source, storage = ship(regions, corner, items, settings)
                elif regions[0].dtype == np.uint8:
                    source, storage = ship_encoded(regions, corner, files, settings.cargo)
                else:
                    return self.fetch(routes, replace(settings, encoded=False))
        units = {dtype: self._unit(dtype, dtypes.index(dtype)) for dtype in dict.fromkeys(dtypes)}
        if len(units) == 1:  # One value then stands for all samples.
            dtypes = dtypes[:1]
        unit = np.array([units[dtype] for dtype in dtypes])
        bounded = np.array([dtype.kind != "f" for dtype in dtypes]) & (unit < 1)
        instances = self.field.kind == "instance_masks"
        storage = storage if instances else replace(storage, unit=unit)
        planar = settings.planar or self.field.kind not in ("image", "dense")
        pictures = []
        for route, first in zip(routes, firsts, strict=True):
            form = self._style(channels, bounded, settings.normalize)
            program = route.program(form, storage, first, planar=planar, instances=instances)
            pictures.append(RenderJob(self.field, source, program))
        return pictures

    @property
    def _kernel(self) -> Kernel | None:
        if self.field.kind in ("mask", "instance_masks"):
            return Kernel.NEAREST
        return kernel_for(self.field.interpolation) if self.field.interpolation else None

    def _unit(self, dtype: np.dtype[Any], row: int) -> float:
        with self.column.reading(row):
            return pixels.unit(dtype, self.field)

    def _style(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        field = self.field
        if field.kind != "image":
            fill = (
                (float(field.ignore_index),)
                if field.kind == "mask"
                else dense.fill(self.key, field, channels)
            )
            return FieldFormat(self.key, channels, bounded, self._kernel, fill)
        normalize = field.normalize or normalize
        if max(normalize.mean) > 1 and bounded.any():
            raise ValueError(
                f"normalize's mean is {normalize.mean}, but {self.key!r} is scaled to 0..1 first. Divide the "
                "mean and std by its largest value, such as 255, or declare the field with max_value 1."
            )
        return FieldFormat(self.key, channels, bounded, normalize=normalize)

    def _reductions(self, items: list[pixels.Pixels], routes: list[MergedPlan]) -> np.ndarray:
        if self.field.kind != "image" or set(map(type, items)) <= {np.ndarray, CachedPixels}:
            return np.ones(len(self.size), np.int64)
        limits = np.minimum.reduce([route.first.reduction_limit() for route in routes])
        pairs = zip(items, limits.tolist(), strict=True)
        return np.array(
            [item.reduction(limit) if isinstance(item, LazyPixels) else 1 for item, limit in pairs]
        )

    def _in_place(
        self, stack: torch.Tensor, routes: list[MergedPlan]
    ) -> tuple[Any, Storage, int, list[np.dtype[Any]]]:
        dtype = np.float32 if stack.is_floating_point() else torch.empty(0, dtype=stack.dtype).numpy().dtype
        if stack.device.type == "cpu" and colours.needs_range_check(self.column, routes, np.dtype(dtype)):
            with self.column.reading(0):
                colours.check_range(self.column, stack.min().item(), stack.max().item())
        stack = stack if stack.dtype in _READ_IN_PLACE else stack.float()
        if requests := colours.channel_requests(self.column, routes):
            stack = colours.three_channels(self.column, stack, requests, torch.broadcast_to)
        extent = 1 + sum(
            (size - 1) * stride for size, stride in zip(stack.shape, stack.stride(), strict=True)
        )
        storage = Storage(
            np.arange(len(stack)) * stack.stride(0), np.tile(stack.stride()[1:], (len(stack), 1))
        )
        return stack.as_strided((extent,), (1,)), storage, stack.shape[3], [np.dtype(dtype)] * len(stack)

    def _needs_no_work(self, routes: list[MergedPlan]) -> bool:
        """Tell whether 8-bit values of this field can go to the kernels as they are."""
        plain = self.field.kind in ("image", "mask") and self.field.max_value is None
        return plain and not any(route.state.channels for route in routes)

    def _windows(self, firsts: list[Geometry]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (B, yx) first pixels and ends of what any route reads."""
        windows = np.stack([first.with_kernel(self._kernel).window() for first in firsts])
        return windows[..., 0].min(0), windows[..., 1].max(0)

    def _regions(
        self, images: list[np.ndarray], routes: list[MergedPlan], corner: np.ndarray, end: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray, list[np.dtype[Any]]]:
        """Return the HWC regions to pack, their top left pixels, and each sample's own dtype."""
        field, requests = self.field, colours.channel_requests(self.column, routes)
        if field.vectors:
            dense.check_vectors(self.key, routes[0].state)
        dtypes: list[np.dtype[Any]] = []
        checked: dict[np.dtype[Any], bool] = {}

        def cut(image: np.ndarray, first: Any, last: Any, row: int) -> np.ndarray:
            region = image[first[0] : last[0], first[1] : last[1]]
            dtypes.append(region.dtype)
            if region.dtype not in checked:
                checked[region.dtype] = colours.needs_range_check(self.column, routes, region.dtype)
            if checked[region.dtype]:
                colours.check_range(self.column, region.min(), region.max())
            if field.vectors or field.invalid is not None:
                return dense.prepare(region, field, first, routes[0].state.forward[row])
            region = pixels.readable(region, field)
            return (
                colours.three_channels(self.column, region, requests, np.broadcast_to) if requests else region
            )

        column = replace(self.column, values=images)
        regions = column.map(cut, corner.tolist(), end.tolist(), range(len(images)))
        if field.kind == "instance_masks":
            planes = [region[..., n : n + 1] for region in regions for n in range(region.shape[2])]
            corner = np.repeat(corner, [region.shape[2] for region in regions], axis=0)
            return planes or [np.zeros((1, 1, 1), np.uint8)], corner, dtypes
        return self._alike(regions), corner, dtypes

    def _alike(self, regions: list[np.ndarray]) -> list[np.ndarray]:
        for row, region in enumerate(regions):
            if region.shape[2] != regions[0].shape[2]:
                counts = f"{region.shape[2]} channel(s), but {regions[0].shape[2]}"
                problem = (
                    f"it has {counts} in sample {self.column.indices[0]}. Start the transforms with RGB()."
                )
                raise self.column.located(row, ValueError(problem))
        if len({region.dtype for region in regions}) > 1:
            return [region.astype(np.float32) for region in regions]
        return regions
