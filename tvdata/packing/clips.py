"""Fetching a clip field: only the frames and the region that the plan reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tvdata.io.images import READABLE, ImageViews, map_rows
from tvdata.io.video.file import VideoFile
from tvdata.packing.batch import PixelSource
from tvdata.packing.placement import Placement, Windows, lines
from tvdata.plan.program import Storage
from tvdata.plan.state import PlanState
from tvdata.samples import views
from tvdata.samples.kinds.clip import ClipColumn
from tvdata.samples.kinds.image import check_range
from tvdata.samples.kinds.pixels import readable


class ChosenFrames:
    """Places each frame that any view shows, once.

    Attributes:
        dtypes: Of the samples as they were given, once they are placed.
    """

    def __init__(self, column: ClipColumn, states: list[PlanState], windows: Windows) -> None:
        self._column, self._states, (self._corner, self._end) = column, states, windows
        chosen = [state.frames().batched(state.indices) for state in states]
        # One number for a sample and a frame, so that one sort finds the distinct frames of all samples.
        longest, rows = int(column.images.shape[:, 0].max()), np.arange(len(column.images))
        keys = [each + longest * rows[:, None] for each in chosen]
        distinct = np.unique(np.concatenate(keys, 1))
        self._places = [np.searchsorted(distinct, each) for each in keys]
        self._owners, numbers = np.divmod(distinct, longest)
        self._firsts = np.searchsorted(self._owners, rows)
        self._numbers = np.split(numbers, self._firsts[1:])
        self.dtypes: list[np.dtype[Any]] = []

    def place(self, placement: Placement) -> tuple[PixelSource, Storage, list[np.ndarray]]:
        """Return what holds the pixels, where one frame of each sample lies, and `offsets` for each view.

        The offsets are (B, T): by how many elements each of a view's frames lies behind that one.
        """
        items = self._column.images.items
        if all(isinstance(each, VideoFile) for each in items):
            source, frames = self._files(placement)
        elif isinstance(items[0], torch.Tensor):
            source, frames = self._on_device(placement)
        else:
            source, frames = self._arrays(placement)
        storage = frames[self._firsts]
        return source, storage, [frames.starts[places] - storage.starts[:, None] for places in self._places]

    def _windows(self, row: int) -> Iterator[Any]:
        (top, left), (bottom, right) = self._corner[row].tolist(), self._end[row].tolist()
        return (
            frame[top:bottom, left:right] for frame in self._column.images.frames(row, self._numbers[row])
        )

    def _files(self, placement: Placement) -> tuple[PixelSource, Storage]:
        """Have each frame's window go into the buffer as it is decoded, so that no whole frame is held."""
        height, width = (self._end - self._corner)[self._owners].T
        pitch, starts, total = lines(height, 3 * width)
        self.dtypes = [np.dtype(np.uint8)]

        def decode(buffer: np.ndarray) -> None:
            def write(row: int) -> None:
                for place, window in enumerate(self._windows(row), self._firsts[row]):
                    target = np.ndarray(window.shape, np.uint8, buffer, starts[place], (pitch[place], 3, 1))
                    target[...] = window

            map_rows(write, range(len(self._firsts)))

        slot = placement.buffer.reserve((total,), torch.uint8, decode)
        return slot, Storage(starts, pitch[:, None] * (1, 0, 0) + (0, 3, 1), self._corner[self._owners])

    def _on_device(self, placement: Placement) -> tuple[PixelSource, Storage]:
        frames = views.of_device_tensors(
            [each for row in range(len(self._firsts)) for each in self._windows(row)]
        )
        self.dtypes = [frames.dtype]
        return self._placed(frames, placement)

    def _arrays(self, placement: Placement) -> tuple[PixelSource, Storage]:
        column = self._column

        def cut(row: int) -> tuple[list[np.ndarray], np.dtype[Any]]:
            with column.reading(row):
                regions = list(self._windows(row))
                if white := column.value_range(self._states, regions[0].dtype):
                    for region in regions:
                        check_range(region, white)
                # Converted together, the frames of a clip keep equal strides.
                as_stored = all(each.dtype in READABLE and each.flags.aligned for each in regions)
                return regions if as_stored else list(readable(np.stack(regions))), regions[0].dtype

        clips, dtypes = zip(*map_rows(cut, range(len(self._firsts))), strict=True)
        self.dtypes, regions = list(dtypes), [region for clip in clips for region in clip]
        if len({clip[0].dtype for clip in clips}) > 1:
            regions = [region.astype(np.float32) for region in regions]
        return self._placed(ImageViews.of(regions), placement)

    def _placed(self, regions: ImageViews, placement: Placement) -> tuple[PixelSource, Storage]:
        source, storage = placement.views(regions, lambda: (0 * regions.size, regions.size))
        return source, replace(storage, corner=self._corner[self._owners])
