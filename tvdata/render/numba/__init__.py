"""The CPU backend: compiled kernels that release the GIL, on as many threads as torch is given."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from tvdata import memory
from tvdata.packed import Lent
from tvdata.plan import table as t
from tvdata.plan.random import noise_quantiles
from tvdata.plan.table import Launch
from tvdata.render.numba import kernels
from tvdata.render.numba import layout as at

_WRITTEN = (torch.float32, torch.bfloat16, torch.int64, torch.uint8)
_WORTH_A_THREAD = 1 << 19  # Output values.
_WORTH_CACHING = 1 << 23  # Bytes of output.
_SLACK = 64  # Floats by which whole vectors may overrun a part of the scratch memory.


def check(device: torch.device) -> None:
    if device.type != "cpu":
        raise RuntimeError(f"it renders on the CPU, and the batch is on {device}.")
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        raise RuntimeError("NUMBA_DISABLE_JIT is set.")


def _scratch(launches: Sequence[Launch]) -> tuple[int, int, list[int]]:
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
    parts = [at.BLOCK * pitch, columns, pitch, 2 * pitch, axis, axis, 2 * taps, taps, 256 * channels]
    return pitch, axis_pitch, [*parts, image, image, staged]


def run(
    launches: Sequence[Launch],
    source: torch.Tensor | Lent,
    backdrop: torch.Tensor,
    grids: torch.Tensor,
    target: torch.Tensor,
) -> None:
    if target.dtype not in _WRITTEN:
        wide = memory.empty((len(target),), torch.float32)
        run(launches, source, backdrop, grids, wide)
        target.copy_(wide)
        return
    plain = not any(launch.warps or launch.taps or launch.slots for launch in launches)
    kernel = kernels.render_resizes if plain else kernels.render_everything
    pitch, axis_pitch, parts = _scratch(launches)
    starts = np.cumsum([0] + [(size + _SLACK) // 16 * 64 for size in parts])
    job = [
        *(len(launches), 0 if isinstance(source, Lent) else source.data_ptr(), source.dtype.itemsize),
        *(target.data_ptr(), target.dtype.itemsize, backdrop.data_ptr(), grids.data_ptr()),
        *(0 if plain else noise_quantiles().ctypes.data, pitch, axis_pitch, target.nbytes > _WORTH_CACHING),
        *starts[:-1],
    ]
    for launch in launches:
        job += [
            launch.floats.ctypes.data,
            launch.floats.shape[1],
            launch.ints.ctypes.data,
            launch.ints.shape[1],
        ]
        job += [getattr(launch, name) for name in at.COPIED]

    def render(first: int, end: int) -> None:
        scratch, own = memory.empty((int(starts[-1]),), torch.uint8), np.array(job, np.int64)
        # Idle lanes compute on whatever lies in the lines, and are slow if that is denormal.
        scratch.numpy()[: starts[at.IMAGES - at.LINES]] = 0
        own[at.LINES : at.JOB] += scratch.data_ptr()
        kernel(own.ctypes.data, first, end)

    rows = len(launches[0].floats)
    threads = max(
        min(torch.get_num_threads(), rows, sum(each.elements for each in launches) // _WORTH_A_THREAD), 1
    )
    if threads == 1:
        render(0, rows)
        return
    # The threads end with the call, so that none is alive across a fork.
    bounds = [rows * number // threads for number in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1, "tvdata-render") as pool:
        others = pool.map(render, bounds[1:-1], bounds[2:])
        render(*bounds[:2])
        list(others)
