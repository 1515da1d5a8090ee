"""Writing runs of elements into flat tensors: the pixels of instance masks, and of pasted objects.

The host knows how many elements the runs hold together, so no device is waited for.
"""

from importlib import import_module
from typing import Any

import torch

from tvdata import memory
from tvdata.render.backend import Backend

_NUMBA = "tvdata.render.numba"


def fill(target: torch.Tensor, table: torch.Tensor, total: int, backend: Backend) -> None:
    """Set uint8 runs to 1. The two rows of `table` are their starts and their lengths."""
    if kernels := _kernels(backend):
        kernels.fill(target, table)
    elif total:
        target.index_fill_(0, _elements(table[0], table[1], total), 1)


def copy(values: torch.Tensor, table: torch.Tensor, total: int, backend: Backend) -> None:
    """Copy float32 runs, reading all before writing any. The rows of `table` are to, from and length."""
    if kernels := _kernels(backend):
        kernels.copy(values, table, memory.empty((total,), values.dtype))
    elif total:
        copied = values.index_select(0, _elements(table[1], table[2], total))
        values.index_copy_(0, _elements(table[0], table[2], total), copied)


def _kernels(backend: Backend) -> Any:
    return import_module(f"{_NUMBA}.runs") if getattr(backend, "__name__", "") == _NUMBA else None


def _elements(starts: torch.Tensor, lengths: torch.Tensor, total: int) -> torch.Tensor:
    before = lengths.cumsum(0) - lengths
    offsets = (starts - before).repeat_interleave(lengths, output_size=total)
    return offsets.add_(torch.arange(total, device=starts.device))
