"""Adapting a finished plan to a field that comes out at a fraction of the image's size."""

from dataclasses import replace

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Kernel, Move, Op, Opcode, Pass, Reframe, Resize, Warp


def check_divides(state: PlanState, key: str, stride: int) -> None:
    """Raise unless the size that the transforms ask for holds whole pixels of the field `key`."""
    size = state.size + state.rounded_off
    for row in np.flatnonzero((size % stride).any(1) | state.rounded_off.any(1))[:1]:
        multiple = np.lcm(stride, state.grid)
        raise ValueError(
            f"{key!r} has stride {stride}, but the transforms make sample {state.indices[row]} "
            f"{size[row, 0]}x{size[row, 1]} pixels. Choose sides that are multiples of {multiple}, or end "
            f"the transforms with PadToLargest(multiple={multiple})."
        )


def shrunk(state: PlanState, stride: int) -> PlanState:
    """Return the plan of a field that comes in at the image's size: the same steps, and then a resize."""
    other = state.fork()
    matrix = matrices.axis_aligned(state.count, 1 / stride)
    other.move(Resize(np.ones(state.count, bool), matrix, state.size // stride, Kernel.LINEAR, True))
    return other


def coarse(state: PlanState, key: str, stride: int, size: np.ndarray) -> PlanState:
    """Return the plan of a field that comes in at `size`, 1 / `stride` of the image's, in its own pixels."""
    if any(segment.paste for segment in state.segments):
        raise ValueError(
            f"Objects cannot be pasted into {key!r}, since its pixels are too coarse for their outlines. "
            "Give the field at the image's size, and its stride will shrink it afterwards."
        )
    other = state.fork()
    for segment in other.segments:
        segment.size = segment.size // stride
        segment.passes = [_scaled_pass(step, stride) for step in segment.passes]
    other.segments[0].size = size
    other.size, other.forward = state.size // stride, _scaled_matrix(state.forward, stride)
    return other


def _scaled_matrix(matrix: np.ndarray, stride: int) -> np.ndarray:
    scale = np.array([stride, stride, 1])
    return np.asarray(matrix * scale / scale[:, None])


def _scaled_pass(step: Pass, stride: int) -> Pass:
    return replace(
        step,
        moves=[_scaled_move(move, stride) for move in step.moves],
        layers=[replace(each, area=each.area // stride, shift=each.shift // stride) for each in step.layers],
        ops=[_scaled_erase(op, stride) if op.code == Opcode.ERASE else op for op in step.ops],
    )


def _scaled_move(move: Move, stride: int) -> Move:
    move = replace(move, matrix=_scaled_matrix(move.matrix, stride), size=move.size // stride)
    if isinstance(move, Reframe):
        return replace(move, offset=move.offset // stride)
    if isinstance(move, Warp) and move.grids:
        grids = {
            row: _at_centres(grid, move.spacing, stride, move.size[row]) for row, grid in move.grids.items()
        }
        return replace(move, grids=grids, spacing=1)
    return move


def _scaled_erase(op: Op, stride: int) -> Op:
    return replace(op, parameters=np.hstack([op.parameters[:, :4] / stride, op.parameters[:, 4:]]))


def _at_centres(grid: np.ndarray, spacing: int, stride: int, size: np.ndarray) -> np.ndarray:
    """Return a displacement at the centre of each coarse pixel, and in such pixels."""
    for side in size.tolist():  # Each turn interpolates along the first axis, and then swaps the two.
        nodes = np.minimum(((np.arange(side) + 0.5) * stride - 0.5) / spacing, len(grid) - 1)
        before, share = nodes.astype(np.int64), (nodes % 1)[:, None, None]
        after = np.minimum(before + 1, len(grid) - 1)
        grid = (grid[before] * (1 - share) + grid[after] * share).swapaxes(0, 1)
    return np.asarray(grid / stride)
