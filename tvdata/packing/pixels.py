"""Fetching a pixel field: only the regions and the resolution that the plan reads."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from tvdata.io.file_list import FileList
from tvdata.io.images import ImageViews, map_rows
from tvdata.io.runs import ranges
from tvdata.packing.batch import PixelSource, RenderJob
from tvdata.packing.clips import ChosenFrames
from tvdata.packing.placement import Placement, Windows
from tvdata.plan.geometry import Geometry
from tvdata.plan.program import MergedPlan, Storage
from tvdata.plan.repeating import for_clips
from tvdata.samples.kinds.base import Output
from tvdata.samples.kinds.clip import ClipColumn
from tvdata.samples.kinds.image import ImageColumn, check_range
from tvdata.samples.kinds.pixels import PixelColumn


def windows(column: PixelColumn, firsts: list[Geometry]) -> Windows:
    """Return the part of each image that any of these first passes reads."""
    read = np.stack([first.with_kernel(column.kernel).window() for first in firsts])
    return read[..., 0].min(0), read[..., 1].max(0)


def render_jobs(
    column: PixelColumn, plans: list[MergedPlan], placement: Placement, output: Output
) -> list[RenderJob]:
    """Return the field's job for each view's plan. They share their pixels where they can."""
    if column.follows_each_view and len(plans) > 1:
        return [job for plan in plans for job in render_jobs(column, [plan], placement, output)]
    fetch = (_ClipFetch if isinstance(column, ClipColumn) else _Fetch)(column, plans, placement)
    source, storage, stored = fetch.place()
    channels, grey = column.channels(fetch.states, stored)
    if grey.any():
        storage = replace(storage, strides=storage.strides * np.where(grey[:, None], (1, 1, 0), 1))
    units = {}
    for dtype in dict.fromkeys(fetch.dtypes):
        with column.reading(fetch.dtypes.index(dtype)):
            units[dtype] = column.unit(dtype)
    dtypes = fetch.dtypes if len(units) > 1 else list(units)  # One value then stands for all samples.
    unit = np.array([units[dtype] for dtype in dtypes])
    bounded = np.array([dtype.kind != "f" for dtype in dtypes]) & (unit < 1)
    if column.planes:
        storage, plane = storage[np.repeat(np.arange(len(stored)), stored)], ranges(0 * stored, stored)
        storage = replace(storage, starts=storage.starts + plane * storage.strides[:, 2])
    else:
        storage = replace(storage, unit=unit)
    jobs, planar = [], output.planar or column.planar
    for view, (plan, first) in enumerate(zip(plans, fetch.firsts, strict=True)):
        form = column.format(channels, bounded, output.normalize)
        form = column.with_fill(form, unit) if isinstance(column, ImageColumn) else form
        program = plan.program(form, storage, first, planar=planar, instances=column.planes)
        if isinstance(fetch, _ClipFetch):
            program = for_clips(program, fetch.offsets[view], planar)
        jobs.append(RenderJob(column.field, source, program))
    return jobs


class _Fetch:
    """Brings one field's pixels into a form that the kernels read.

    Attributes:
        firsts: Each plan's first pass, for images at the scale at which they are decoded.
        dtypes: Of the samples as they were given, one for all or one each, once they are placed.
    """

    def __init__(self, column: PixelColumn, plans: list[MergedPlan], placement: Placement) -> None:
        self._column, self._images, self._placement = column, column.images, placement
        self.states = [plan.state for plan in plans]
        column.check_plans(self.states)
        self._factors, self._encoded = np.ones(len(self._images), np.int64), {}
        if isinstance(column, ImageColumn):
            if column.field.stride == 1:  # Any other must be made of just the pixels that the image has.
                self._factors = self._images.reductions(
                    lambda: np.minimum.reduce([plan.first.reduction_limit() for plan in plans])
                )
            if files := self._direct_files():
                self._encoded = placement.left_encoded(files)
                self._factors[list(self._encoded)] = 1
        self.firsts = [plan.first.reduced(self._factors) for plan in plans]
        self._windows = partial(windows, column, self.firsts)
        self.dtypes: list[np.dtype[Any]] = []

    def _direct_files(self) -> FileList | None:
        """Return the images if they are 8-bit files whose values nobody has to see on the host."""
        images, column = self._images, self._column
        unseen = not column.needs_host and column.value_range(self.states, np.dtype(np.uint8)) is None
        return images if isinstance(images, FileList) and images.mode and unseen else None

    def place(self) -> tuple[PixelSource, Storage, np.ndarray]:
        """Return what holds the pixels, where they lie in it, and each sample's number of channels."""
        column, images = self._column, self._images
        if files := self._direct_files():
            self.dtypes = [np.dtype(np.uint8)]
            placed = self._placement.files(files, self._factors, self._windows(), self._encoded)
            return *placed, np.full(len(files), len(files.mode or ""))
        if isinstance(images, ImageViews):
            on_device = isinstance(images.memory, torch.Tensor)
            if on_device or (images.dtype in column.as_stored and not column.needs_host):
                self.dtypes = [images.dtype]
                if not on_device and column.value_range(self.states, images.dtype):
                    self._regions(*self._windows())  # This only checks them.
                return *self._placement.views(images, self._windows), images.shape[:, 2]
        corner, end = self._windows()
        regions, self.dtypes = self._regions(corner, end)
        if len({region.dtype for region in regions}) > 1:
            regions = [region.astype(np.float32) for region in regions]
        views = ImageViews.of(regions)
        source, storage = self._placement.views(views, lambda: (0 * corner, views.size))
        return source, replace(storage, corner=corner), views.shape[:, 2]

    def _regions(self, corner: np.ndarray, end: np.ndarray) -> tuple[list[np.ndarray], list[np.dtype[Any]]]:
        """Return each sample's window, decoded, checked and prepared, and the dtype that it had."""
        column, forward = self._column, self.states[0].forward
        whites: dict[np.dtype[Any], float | None] = {}

        def cut(row: int) -> tuple[np.ndarray, np.dtype[Any]]:
            with column.reading(row):
                region = self._images.window(row, int(self._factors[row]), corner[row], end[row])
                if region.dtype not in whites:
                    whites[region.dtype] = column.value_range(self.states, region.dtype)
                if white := whites[region.dtype]:
                    check_range(region, white)
                return column.prepare(region, corner[row], forward[row]), region.dtype

        regions, dtypes = zip(*map_rows(cut, range(len(corner))), strict=True)
        return list(regions), list(dtypes)


class _ClipFetch(_Fetch):
    """Places all chosen frames, and answers for one of each sample.

    Attributes:
        offsets: For each plan, (B, T): by how many elements each of its frames lies behind that one.
    """

    _column: ClipColumn

    def place(self) -> tuple[PixelSource, Storage, np.ndarray]:
        frames = ChosenFrames(self._column, self.states, self._windows())
        source, storage, self.offsets = frames.place(self._placement)
        self.dtypes = frames.dtypes
        return source, storage, self._column.images.shape[:, 3]
