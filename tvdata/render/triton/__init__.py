"""The CUDA backend: one Triton launch per pass, and one more before a pass that needs statistics."""

from collections.abc import Sequence

import numpy as np
import torch

from tvdata.plan import table as t
from tvdata.plan.table import Launch
from tvdata.render.backend import in_turn, quantiles_on
from tvdata.render.triton.language import INTERPRETED
from tvdata.render.triton.rendering import render
from tvdata.render.triton.statistics import LEVELS, measure

# The interpreter's time grows with the number of programs, and a GPU's registers with their size.
TILE = (32, 64) if INTERPRETED else (16, 32)
STATISTICS_BLOCK = 4096
GRID_LIMIT = 65535  # Of CUDA's second and third grid axes.


def check(device: torch.device) -> None:
    if device.type != "cuda" and not (INTERPRETED and device.type == "cpu"):
        raise RuntimeError(
            f"Triton renders on CUDA devices, but the batch is on {device}. It runs on the CPU only in its "
            "slow interpreter, with TRITON_INTERPRET=1 set before Python starts."
        )


def run(
    launches: Sequence[Launch],
    source: torch.Tensor,
    backdrop: torch.Tensor,
    grids: torch.Tensor,
    target: torch.Tensor,
) -> None:
    def run_one(launch: Launch, source: torch.Tensor, target: torch.Tensor) -> None:
        (floats, ints), rows = launch.uploaded, len(launch.floats)
        tables = floats, ints, floats.stride(0), ints.stride(0), launch.channels
        ops = launch.ops_at, launch.slots, launch.op_columns
        # `grids` stands in for a float32 buffer that the pass does not read.
        records, quantiles = grids, quantiles_on(target.device) if launch.slots else grids
        if launch.statistics:
            records = floats.new_empty(rows * launch.channels * LEVELS.value)
            measure[(rows * launch.channels,)](source, records, *tables, *ops, STATISTICS_BLOCK, num_warps=16)

        rgb = launch.channels == 3
        down, across = (
            _parts(launch.height, TILE[0]),
            _parts(launch.width * (1 if rgb else launch.channels), TILE[1]),
        )
        layers = _parts(rows, GRID_LIMIT)
        render[down * across, _parts(rows, layers), layers](
            *(source, target, backdrop, grids, quantiles, records),
            *tables,
            *ops,
            *(launch.clips_at, launch.clips, launch.clip_columns, launch.taps_at, launch.taps),
            *(launch.pieces_at, launch.pieces, launch.blank_at),
            *(launch.gain_at, launch.bias_at, launch.kept, rows, across),
            *(rgb, launch.warps, launch.taps > 0, launch.slots > 0, launch.pieces > 0, _reaches_far(launch)),
            *TILE,
            num_warps=4,
            num_stages=1,
        )

    # Triton launches on the current device's current stream. An index of -1 selects nothing.
    with torch.cuda.device(target.get_device()):
        in_turn(launches, source, target, run_one)


def _reaches_far(launch: Launch) -> bool:
    """Tell whether the offset of a readable pixel from pixel (0, 0) may not fit in 32 bits."""
    ends = launch.floats[:, t.AXIS_Y + t.HIGH : t.MATRIX : t.AXIS_COLUMNS]
    starts = range(launch.pieces_at + t.PIECE_Y, launch.ints.shape[1], t.PIECE_COLUMNS)
    down, across = np.abs([ends * launch.ints[:, at : at + 2] for at in (t.STRIDE_Y, *starts)]).T
    return bool((down + across).max() >= 2**31)


def _parts(total: int, size: int) -> int:
    return -(-total // size)
