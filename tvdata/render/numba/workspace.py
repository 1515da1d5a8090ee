"""One thread's way into the kernels: its scratch memory, and the record that tells them where all is."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from tvdata import memory
from tvdata.plan import table as t
from tvdata.plan.random import noise_quantiles
from tvdata.plan.table import Launch
from tvdata.render.numba import kernels
from tvdata.render.numba import layout as at

_SLACK = 64  # Floats by which whole vectors may overrun a part of the scratch memory.


def scratch_sizes(launches: Sequence[Launch]) -> tuple[int, int, list[int]]:
    """Return the two pitches, and how many floats each part of a thread's scratch memory needs."""
    floats = np.concatenate([launch.floats[:, : t.MATRIX] for launch in launches]).astype(np.float64)
    window_y, window_x = (floats[:, axis + t.HIGH] - floats[:, axis + t.LOW] for axis in (t.AXIS_Y, t.AXIS_X))
    channels, rows = launches[0].channels, len(launches[0].floats)
    side, window = (
        max(max(each.height, each.width) for each in launches),
        int(max(window_y.max(), window_x.max())),
    )
    filter_taps = max(each.taps for each in launches)
    resize_taps = math.ceil(4 * floats[:, [t.AXIS_Y + t.SPREAD, t.AXIS_X + t.SPREAD]].max())
    # An odd multiple of a cache line, so that lines do not compete for the same sets.
    pitch, axis_pitch = (
        (((max(side, window) + filter_taps + 16) * channels + 31) // 32 * 32 + 16),
        side // 8 * 8 + 16,
    )
    axis = max((2 + resize_taps) * axis_pitch, 16 + 8 * window)
    taps = max(resize_taps, filter_taps)
    image = max((each.height * each.width * channels for each in launches[:-1]), default=0)
    staged = int((window_y * window_x)[:rows].max()) * channels if launches[0].warps else 0
    columns = max(at.BLOCK * pitch, 2 * axis_pitch)
    planes = at.BLOCK * pitch if channels == 1 else pitch
    parts = [at.BLOCK * pitch, columns, planes, 2 * pitch, axis, axis, 2 * taps, taps, 256 * channels]
    return pitch, axis_pitch, [*parts, image, image, staged]


class Workspace:
    """Runs `launches`, for one thread at a time. Their addresses and strides may change between calls."""

    def __init__(self, launches: Sequence[Launch], sizes: tuple[int, int, list[int]]) -> None:
        pitch, axis_pitch, parts = sizes
        plain = not any(launch.warps or launch.taps or launch.slots for launch in launches)
        self._kernel = kernels.render_resizes if plain else kernels.render_everything
        starts = np.cumsum([0] + [(size + _SLACK) // 16 * 64 for size in parts])
        self._launches, self._scratch = launches, memory.empty((int(starts[-1]),), torch.uint8)
        # Idle lanes compute on whatever lies in the lines, and are slow if that is denormal.
        self._scratch.numpy()[: starts[at.IMAGES - at.LINES]] = 0
        job = [0] * at.LINES + (starts[:-1] + self._scratch.data_ptr()).tolist()
        job[at.LAUNCHES], job[at.PITCH], job[at.AXIS_PITCH] = len(launches), pitch, axis_pitch
        job[at.QUANTILES] = 0 if plain else noise_quantiles().ctypes.data
        for launch in launches:
            job += [
                launch.floats.ctypes.data,
                launch.floats.shape[1],
                launch.ints.ctypes.data,
                launch.ints.shape[1],
            ]
            job += [getattr(launch, name) for name in at.COPIED]
        self._job = np.array(job, np.int64)
        self._address = self._job.ctypes.data

    def render(
        self,
        rows: tuple[int, int],
        source: tuple[int, int],
        target: tuple[int, int],
        backdrop: int = 0,
        grids: int = 0,
        streams: bool = False,
    ) -> None:
        """Render a range of rows. `source` and `target` are an address and an element's size."""
        self._job[at.SOURCE : at.GRIDS + 1], self._job[at.STREAMS] = (
            (*source, *target, backdrop, grids),
            streams,
        )
        self._kernel(self._address, *rows)
