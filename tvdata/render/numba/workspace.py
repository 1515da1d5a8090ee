"""One thread's way into the kernels: its scratch memory, and the record that tells them where all is."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from tvdata import memory
from tvdata.compiled.jit import kernel
from tvdata.compiled.simd import ahead, floats_at, longs_at
from tvdata.plan import table as t
from tvdata.plan.random import noise_quantiles
from tvdata.plan.table import Launch
from tvdata.render.numba import effects, kernels, pieces
from tvdata.render.numba import layout as at

_SLACK = 64  # Floats by which whole vectors may overrun a part of the scratch memory.


def _lay_out(address: int, first_row: int, end_row: int) -> int:
    """Write the job's pitches and the byte at which each scratch part starts. Return the bytes of them all.

    Sizes are multiplied within one row only, since a batch may hold both a tall image and a wide one.
    """
    job = longs_at(address)
    width = line = taps = table = image = staged = 0
    for number in range(job[at.LAUNCHES]):
        launch = ahead(job, at.JOB + number * at.RECORD)
        for index in range(first_row, end_row):
            row = floats_at(launch[at.FLOATS] + 4 * index * launch[at.FLOAT_COLUMNS])
            ints = longs_at(launch[at.INTS] + 8 * index * launch[at.INT_COLUMNS])
            turns = (row[t.MODE] == t.WARP) & (row[t.UPRIGHT] == 0)
            width, window, area = max(width, int(row[t.WIDTH])), 0, 1
            for column in range(t.AXIS_Y, t.MATRIX, t.AXIS_COLUMNS):
                axis = ahead(row, column)
                window = max(int(axis[t.HIGH] - axis[t.LOW]), 0)
                own = min(math.ceil(4 * axis[t.SPREAD]), window)
                taps, area = max(taps, max(own, launch[at.TAPS])), area * window
                size = (2 + own) * (int(axis[t.SHOWN_HIGH] - axis[t.SHOWN_LOW]) + 8)
                table = max(table, 8 * window + int(row[t.WIDTH]) if turns else size)
            line = max(line, max(width, window) + launch[at.TAPS])
            if number + 1 < job[at.LAUNCHES]:
                image = max(image, int(row[t.HEIGHT]) * int(row[t.WIDTH]))
            if number == 0 and (turns or not pieces.run_forwards(ints, launch)):
                staged = max(staged, area)
    channels = job[at.JOB + at.CHANNELS]
    # An odd multiple of a cache line, so that lines do not compete for the same sets.
    job[at.PITCH] = pitch = ((line + 16) * channels + 31) // 32 * 32 + 16
    job[at.AXIS_PITCH] = width // 8 * 8 + 16
    # A resize writes a whole block, even where it starts below some lines of fill.
    job[at.LINES], job[at.COLUMNS], job[at.PLANES] = 2 * at.BLOCK * pitch, at.BLOCK * pitch, at.BLOCK * pitch
    job[at.GAINS], job[at.FILL], job[at.BLANK], job[at.PLACES] = 2 * pitch, pitch, pitch, pitch
    job[at.DOWN], job[at.ACROSS], job[at.SPREAD] = table, table, 0 if channels == 3 else table * channels
    job[at.OFFSETS], job[at.WEIGHTS], job[at.STATISTICS] = 2 * taps, taps, 256 * channels
    job[at.IMAGES], job[at.IMAGES + 1], job[at.IMAGES + 2] = (
        image * channels,
        image * channels,
        staged * channels,
    )
    start = 0
    for each in range(at.LINES, at.JOB):
        job[each], start = start, start + (job[each] + _SLACK + 15) // 16 * 64
    return start


lay_out = kernel(_lay_out, t)


def compile() -> None:
    """Compile the entry points, or load them from numba's cache, by running each on no rows."""
    job = np.zeros(at.JOB + at.RECORD, np.int64)
    for entry in (lay_out, kernels.render_resizes, kernels.render_everything):
        entry(job.ctypes.data, 0, 0)
    effects.compile()


class Workspace:
    """Renders a range of rows, for one thread at a time. Addresses and strides may change between calls."""

    def __init__(self, launches: Sequence[Launch], rows: tuple[int, int]) -> None:
        plain = not any(e.warps or e.taps or e.slots or e.effects or e.pieces for e in launches)
        self._kernel = kernels.render_resizes if plain else kernels.render_everything
        job = [0] * at.JOB
        job[at.LAUNCHES], job[at.QUANTILES] = len(launches), 0 if plain else noise_quantiles().ctypes.data
        self._effects: list[np.ndarray] = []
        for launch in launches:
            job += [
                launch.floats.ctypes.data,
                launch.floats.shape[1],
                launch.ints.ctypes.data,
                launch.ints.shape[1],
            ]
            job += [getattr(launch, name) for name in at.COPIED]
            if launch.effects:
                records, sizes = zip(*(effects.prepare(launch, each) for each in launch.effects), strict=True)
                self._effects.append(np.array(records, np.int64))
                job[at.EFFECT_SPACE] = max(job[at.EFFECT_SPACE], max(sizes) // 4)
            job += [self._effects[-1].ctypes.data if launch.effects else 0, len(launch.effects)]
        self._launches, self._job = launches, np.array(job, np.int64)
        self._arguments = self._job.ctypes.data, *rows
        self._scratch = memory.empty((lay_out(*self._arguments),), torch.uint8)
        # Idle lanes compute on whatever lies in the lines, and are slow if that is denormal.
        self._scratch.numpy()[: self._job[at.IMAGES]] = 0
        self._job[at.LINES : at.JOB] += self._scratch.data_ptr()

    def render(
        self,
        source: tuple[int, int],
        target: tuple[int, int],
        backdrop: int = 0,
        grids: int = 0,
        streams: bool = False,
    ) -> None:
        """Render the rows. `source` and `target` are an address and an element's size."""
        self._job[at.SOURCE : at.GRIDS + 1], self._job[at.STREAMS] = (
            (*source, *target, backdrop, grids),
            streams,
        )
        self._kernel(*self._arguments)
