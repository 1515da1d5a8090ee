"""Following pixels of the canvas back through a plan's steps, to the class ids that they will show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tvdata.plan.state import Segment
from tvdata.plan.steps import Border, Layer, Move, Paste, Reframe, Resize, Warp

_TIE = 1e-7  # A place on the line between two pixels belongs to the second, whatever rounding did to it.


@dataclass(frozen=True)
class Hole:
    """A (top, left, bottom, right) `area` in which masks get `class_id`."""

    mask: np.ndarray
    area: np.ndarray
    class_id: int


@dataclass(frozen=True)
class Mix:
    """Layers on a blank canvas."""

    mask: np.ndarray
    layers: list[Layer]


@dataclass(frozen=True)
class Mark:
    """A step that changes masks, with the (B, 2) `size` that it is given, and its segment and pass."""

    step: Move | Hole | Mix | Paste
    size: np.ndarray
    place: tuple[int, int]

    def changes(self, row: int) -> bool:
        return isinstance(self.step, Paste) or bool(self.step.mask[row])


Trail = tuple[Mark, ...]


def trail_of(segments: Sequence[Segment], key: str) -> Trail:
    """Return the steps that change the mask field `key`, in the order in which each sample takes its own."""
    marks = []
    for number, segment in enumerate(segments):
        size = segment.size
        if segment.images_only:
            continue
        if segment.paste:
            marks.append(Mark(segment.paste, size, (number, -1)))
        for index, step in enumerate(segment.passes):
            place = number, index
            if step.layers:  # The pass's moves only lay out the blank canvas.
                mixed = np.logical_or.reduce([layer.mask for layer in step.layers])
                marks.append(Mark(Mix(mixed, step.layers), size, place))
            for move in step.moves:
                if not step.layers:
                    marks.append(Mark(move, size, place))
                size = np.where(move.mask[:, None], move.size, size)
            for op in (op for op in step.ops if key in op.targets):
                marks.append(Mark(Hole(op.mask, op.parameters[:, :4], int(op.targets[key])), size, place))
    return tuple(marks)


def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (xy, k) points under one matrix."""
    moved = matrix[:, :1] * points[0] + matrix[:, 1:2] * points[1] + matrix[:, 2:]
    return np.asarray(moved[:2] / moved[2] if matrix[2, :2].any() else moved[:2] / matrix[2, 2])


def within(points: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    x, y = points + _TIE
    return np.asarray((x >= left) & (x < right) & (y >= top) & (y < bottom))


def _centres(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.floor(points + _TIE) + 0.5)


def _folded(points: np.ndarray, low: np.ndarray, high: np.ndarray, border: Border) -> np.ndarray:
    """Return the pixels from (y, x) `low` up to `high` that a border shows at `points`."""
    start, count = low[::-1, None], np.maximum(high - low, 1)[::-1, None]
    index = np.floor(points + _TIE) - start
    if border != Border.EDGE:
        repeats_edge = border == Border.SYMMETRIC
        period = np.maximum(2 * count - 2 * (not repeats_edge), 1)
        index = np.minimum(index % period, period - repeats_edge - index % period)
    return np.asarray(index.clip(0, count - 1) + start + 0.5)


def _offsets(grid: np.ndarray, spacing: int, points: np.ndarray) -> np.ndarray:
    """Return a displacement's (xy, k) offsets at `points`."""
    last = np.array(grid.shape[1::-1])[:, None] - 1
    nodes = ((points - 0.5) / spacing).clip(0, last)
    before = nodes.astype(np.int64)
    (left, top), (right, bottom), (across, down) = before, np.minimum(before + 1, last), nodes - before
    above, below = (grid[y, left].T * (1 - across) + grid[y, right].T * across for y in (top, bottom))
    return np.asarray(above * (1 - down) + below * down)


def _back(mark: Mark, row: int, points: np.ndarray, border: Border) -> np.ndarray:
    """Return where a move reads `points` from. `border` is what the step after a pad has put there."""
    move, size = mark.step, mark.size[row]
    assert isinstance(move, Move)
    if isinstance(move, Warp) and row in move.grids:
        points = points + _offsets(move.grids[row], move.spacing, points)
    points = mapped(np.linalg.inv(move.matrix[row]), points)
    if isinstance(move, Warp) and move.border:
        return _folded(points, 0 * size, size, move.border)
    if isinstance(move, Reframe) and border:
        start = move.offset[row]
        return _folded(points, np.maximum(start, 0), np.minimum(start + move.size[row], size), border)
    return points


def trace(
    trail: Trail, row: int, points: np.ndarray, fill: int, read: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the ids that a sample's mask has after `trail`, at the centres of pixels, as (xy, k) `points`.

    Args:
        fill: The id of uncovered pixels.
        read: Returns the ids of a sample's stored mask, given its row and (xy, k) numbers of pixels.
    """
    ids, left = np.full(points.shape[1], fill), np.arange(points.shape[1])
    marks = [(number, mark) for number, mark in enumerate(trail) if mark.changes(row)]
    warping = {mark.place for _, mark in marks if isinstance(mark.step, Warp)}
    border, merged = Border.CONSTANT, None

    def settle(known: np.ndarray, values: np.ndarray | int) -> None:
        nonlocal left, points
        if known.any():
            ids[left[known]], left, points = values, left[~known], points[:, ~known]

    for number, mark in reversed(marks):
        step = mark.step
        # The moves of a pass that warps take the nearest pixel once, and all others each time.
        points, merged = points if mark.place == merged else _centres(points), None
        if isinstance(step, Hole):
            settle(within(points, *step.area[row]), step.class_id)
        elif isinstance(step, Paste):
            pasted = step.cover.holds(np.array([row]), points.T[None])[0]
            settle(pasted, trace(trail[:number], int(step.partner[row]), points[:, pasted], fill, read))
        elif isinstance(step, Mix):
            for layer in (
                each for each in reversed(step.layers) if each.mask[row] and each.weight[row] > 0.5
            ):
                shown = within(points, *layer.area[row])
                own = points[:, shown] - layer.shift[row, ::-1, None]
                settle(shown, trace(trail[:number], int(layer.partner[row]), own, fill, read))
            return ids
        else:
            points = _back(mark, row, points, border)
            settle(~within(points, 0, 0, *mark.size[row]), fill)
            border = step.border if isinstance(step, Resize) else Border.CONSTANT
            merged = mark.place if mark.place in warping else None
    if len(left):
        ids[left] = read(row, _centres(points).astype(np.int64))
    return ids
