"""The CPU backend: compiled kernels that release the GIL, on as many threads as torch is given."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from tvdata import memory
from tvdata.packing.batch import BorrowedPixels
from tvdata.plan.table import Launch
from tvdata.render.numba.workspace import Workspace

_WRITTEN = (torch.float32, torch.bfloat16, torch.int64, torch.uint8)
_WORTH_A_THREAD = 1 << 19  # Output values.
_WORTH_CACHING = 1 << 23  # Bytes of output.


def check(device: torch.device) -> None:
    if device.type != "cpu":
        raise RuntimeError(f"it renders on the CPU, and the batch is on {device}.")
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        raise RuntimeError("NUMBA_DISABLE_JIT is set.")


def run(
    launches: Sequence[Launch],
    source: torch.Tensor | BorrowedPixels,
    backdrop: torch.Tensor,
    grids: torch.Tensor,
    target: torch.Tensor,
) -> None:
    if target.dtype not in _WRITTEN:
        wide = memory.empty((len(target),), torch.float32)
        run(launches, source, backdrop, grids, wide)
        target.copy_(wide)
        return
    read = 0 if isinstance(source, BorrowedPixels) else source.data_ptr(), source.dtype.itemsize
    written, streams = (target.data_ptr(), target.dtype.itemsize), target.nbytes > _WORTH_CACHING

    def render(first: int, end: int) -> None:
        Workspace(launches, (first, end)).render(
            read, written, backdrop.data_ptr(), grids.data_ptr(), streams
        )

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
