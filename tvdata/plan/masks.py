"""Drawing instance masks on the host, where a plan has brought them.

An outline is not touched until it is drawn. Until then each instance only collects a matrix, and the
rectangles that it was cut to or hidden by. Its pixels are needed earlier only by a paste, a displacement or
a repeating border, after which it carries on as the outline of those pixels.
"""

import numpy as np

from tvdata.io.outlines import Outlines
from tvdata.io.runs import Runs
from tvdata.plan import bending, matrices
from tvdata.plan.instances import Instances
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Layer, Pass, Reframe, Resize, Warp

# Shapes move back by this (y, x), so that a pixel centre on a boundary counts for the pixel after it.
_NUDGE = np.array([1e-6, 1.7e-6])
_SIDES = np.array([[0, 1, 0], [1, 0, 0], [0, -1, 0], [-1, 0, 0]], np.float64)


def current(state: PlanState, key: str | None = None) -> Runs:
    """Return the masks of a field, by default the first, for a transform that needs them."""
    if len(state.instances) and not state.outlines:
        raise ValueError(
            f"{state.path} needs instance masks. Give the source masks=True, add them to the samples, or "
            "declare their key in fields."
        )
    key, state.reads_masks = next(iter(state.outlines), "") if key is None else key, True
    return draw(state, key, state.outlines[key]() if state.outlines else Outlines.empty(0))


def draw(state: PlanState, key: str, given: Outlines, stride: int = 1) -> Runs:
    """Return each instance's mask at 1 / `stride` of the size, from the outlines that `key` was `given`."""
    if not len(state.instances):
        return Runs.of(np.zeros((0, 1, 1), bool))
    segments = [each for each in state.segments if not each.images_only]
    first = max((number for number, each in enumerate(segments) if each.paste), default=0)
    paste, size = segments[first].paste, segments[first].size
    shapes = _Shapes(Outlines.around(paste.masks[key]) if paste else given, size)
    for number, segment in enumerate(segments[first:]):
        shapes.follow(segment.instances)
        if not number:
            shapes.keep(shapes.canvas)
        for step in segment.passes:
            shapes.run(step, segment.instances.slot, key)
    return shapes.drawn(np.arange(len(state.instances)), stride)


class _Shapes:
    """The instances' masks on their way through the passes.

    Attributes:
        size: (B, 2) of the samples.
        owner, shape: (n,) each instance's sample, and its mask among the `outlines`.
        matrix: (n, 3, 3) from the outlines' coordinates to the current ones.
        sides: (n, regions, 4, 3) in the outlines' coordinates. Times (x, y, 1), each is positive inside.
        hides: (regions,) whether each hides what is inside it, or else all that is outside.
    """

    def __init__(self, outlines: Outlines, size: np.ndarray) -> None:
        self.outlines, self.size, count = outlines, size, len(outlines)
        self.owner = self.shape = np.arange(count)
        self.matrix = matrices.axis_aligned(count, shift=-_NUDGE)
        self.sides, self.hides = np.zeros((count, 0, 4, 3)), np.zeros(0, bool)

    @property
    def canvas(self) -> np.ndarray:
        """The (top, left, bottom, right) of each instance's image."""
        return np.concatenate([0 * self.size, self.size], axis=1)[self.owner]

    def follow(self, instances: Instances) -> None:
        """Carry on with the instances that a segment ends with."""
        self.owner, rows = instances.owner, instances.origin
        self.shape, self.matrix, self.sides = self.shape[rows], self.matrix[rows], self.sides[rows]

    def keep(self, area: np.ndarray) -> None:
        self._add_region(area, False)

    def hide(self, area: np.ndarray) -> None:
        if area.any():
            self._add_region(area, True)

    def _add_region(self, area: np.ndarray, hides: bool) -> None:
        sides = np.tile(_SIDES, (len(area), 1, 1))
        sides[..., 2] = (area - np.tile(_NUDGE, 2)) * (-1, -1, 1, 1)
        self.sides = np.concatenate([self.sides, (sides @ self.matrix)[:, None]], axis=1)
        self.hides = np.append(self.hides, hides)

    def run(self, step: Pass, slot: np.ndarray, key: str) -> None:
        """Follow one pass. `slot` is the layer through which each instance entered the segment's mix."""
        before = self.size
        for last, move in zip([None, *step.moves], step.moves, strict=False):
            size, self.size = self.size, np.where(move.mask[:, None], move.size, self.size)
            if isinstance(move, Resize) and move.border:
                assert isinstance(last, Reframe)
                self._bend(move, size, np.maximum(-last.offset, 0), np.minimum(before - last.offset, size))
            elif isinstance(move, Warp) and (move.border or move.grids):
                self._bend(move, size, 0 * size, size)
            elif not step.layers:
                self.matrix = move.matrix[self.owner] @ self.matrix
                if isinstance(move, Reframe | Warp):
                    self.keep(self.canvas)
            before = size
        if step.layers:
            self._mix(step.layers, slot)
        for op in step.ops:
            if key in op.targets:
                self.hide((op.parameters[:, :4] * op.mask[:, None])[self.owner])

    def _mix(self, layers: list[Layer], slot: np.ndarray) -> None:
        owner, area = self.owner, self.canvas
        shift = np.zeros((len(owner), 2))
        for layer in layers:
            own = layer.mask[owner] & (slot == layer.slot)
            shift[own], area[own] = layer.shift[owner[own]], layer.area[owner[own]]
        self.matrix = matrices.axis_aligned(len(owner), shift=shift) @ self.matrix
        self.keep(area)
        for layer in layers:
            over = layer.area[owner]
            meets = (np.maximum(over[:, :2], area[:, :2]) < np.minimum(over[:, 2:], area[:, 2:])).all(1)
            self.hide(
                over * (meets & (layer.mask & (layer.weight >= 1))[owner] & (slot < layer.slot))[:, None]
            )

    def _bend(self, move: Resize | Warp, size: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """Resample the masks under a move, whose input of `size` is real from `low` to `high`."""
        rows = np.flatnonzero(move.mask[self.owner])
        if not len(rows):
            return
        masks, owner, bent = self.drawn(rows, size=size), self.owner[rows], []
        for sample in np.unique(owner).tolist():
            own = masks[np.flatnonzero(owner == sample)]
            if isinstance(move, Warp):
                bent.append(bending.warped(own, size[sample], move, sample))
            else:
                bent.append(bending.padded(own, size[sample], low[sample], high[sample], move.border))
        self.shape[rows] = len(self.outlines) + np.arange(len(rows))
        self.outlines = Outlines.joined([self.outlines, Outlines.around(Runs.joined(bent))])
        self.matrix[rows] = matrices.axis_aligned(1, shift=-_NUDGE)
        self.sides[rows, ..., :2], self.sides[rows, ..., 2] = 0, np.where(self.hides, -1, 1)[:, None]

    def drawn(self, rows: np.ndarray, stride: int = 1, size: np.ndarray | None = None) -> Runs:
        """Return the masks of some instances, on images of their current size or else of `size`."""
        height, width = (-(-(self.size if size is None else size).max(0) // stride)).tolist()
        matrix = self.matrix[rows] / np.array([stride, stride, 1])[:, None]
        runs = self.outlines[self.shape[rows]].drawn(matrix, height, width)
        sides = self.sides[rows] @ matrices.inverse(matrix)[:, None]
        boxes = runs.boxes()
        corners = matrices.corners(boxes + np.array([0.5, 0.5, -0.5, -0.5]))[:, None]
        inside = sides[..., :2] @ corners.swapaxes(2, 3) + sides[..., 2:] > 0  # (n, regions, sides, corners)
        matters = np.where(self.hides, inside.any(3).all(2), ~inside.all((2, 3))) & (boxes[:, 2:3] > 0)
        for region in np.flatnonzero(matters.any(0)).tolist():
            masks = np.flatnonzero(matters[:, region])
            runs = _limited(runs, masks, sides[masks, region], width, bool(self.hides[region]))
        return runs


def _limited(runs: Runs, masks: np.ndarray, sides: np.ndarray, width: int, hides: bool) -> Runs:
    """Return runs of which some `masks` lose what is outside their four `sides`, or with `hides` inside."""
    rows, counts = runs.rows_of(masks)
    low, high, y = np.zeros(len(rows)), np.full(len(rows), float(width)), runs.y[rows] + 0.5
    for along_x, along_y, constant in sides.transpose(1, 2, 0):
        along_x = np.where(np.abs(along_x) < 1e-30, 1e-30, along_x)
        edge = np.ceil((-along_y / along_x).repeat(counts) * y - (constant / along_x + 0.5).repeat(counts))
        rises = (along_x > 0).repeat(counts)
        low, high = np.where(rises, np.maximum(low, edge), low), np.where(rises, high, np.minimum(high, edge))
    start, end = runs.start.copy(), runs.end.copy()
    low = low.clip(start[rows], end[rows])
    high = high.clip(low, end[rows])
    if not hides:
        start[rows], end[rows] = low, high
        return runs.cut(start, end, np.arange(len(start)))
    resumes = end.copy()
    end[rows], resumes[rows] = np.where(low < high, (low, high), end[rows])
    start, end = np.column_stack([start, resumes]).ravel(), np.column_stack([end, runs.end]).ravel()
    return runs.cut(start, end, np.arange(len(start)) // 2)
