"""Filling and copying runs of elements."""

import numpy as np
import torch

from tvdata.compiled.jit import kernel
from tvdata.compiled.simd import bytes_at, floats_at, longs_at


@kernel
def fill_runs(target: int, starts: int, lengths: int, count: int) -> None:
    for run in range(count):
        out = bytes_at(target + longs_at(starts)[run])
        for i in range(longs_at(lengths)[run]):
            out[i] = 1


@kernel
def copy_runs(target: int, places: int, source: int, starts: int, lengths: int, count: int) -> None:
    for run in range(count):
        out, values = (
            floats_at(target + 4 * longs_at(places)[run]),
            floats_at(source + 4 * longs_at(starts)[run]),
        )
        for i in range(longs_at(lengths)[run]):
            out[i] = values[i]


def compile() -> None:
    """Compile the entry points, or load them from numba's cache."""
    fill_runs(0, 0, 0, 0)
    copy_runs(0, 0, 0, 0, 0, 0)


def fill(target: torch.Tensor, table: torch.Tensor) -> None:
    """Do what `render.runs.fill` does."""
    fill_runs(target.data_ptr(), table[0].data_ptr(), table[1].data_ptr(), table.shape[1])


def copy(values: torch.Tensor, table: torch.Tensor, spare: torch.Tensor) -> None:
    """Do what `render.runs.copy` does, by way of `spare`, which has room for all runs."""
    places, starts, lengths = table.numpy()
    packed = np.cumsum(lengths) - lengths
    for target, to, source, at in ((spare, packed, values, starts), (values, places, spare, packed)):
        copy_runs(
            target.data_ptr(), to.ctypes.data, source.data_ptr(), at.ctypes.data, lengths.ctypes.data, len(to)
        )
