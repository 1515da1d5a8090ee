"""Merging a pass's moves into one resampling per sample."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.steps import Fill, Flip, Kernel, Move, Reframe, Resize, Transpose, Warp
from tvdata.plan.table import WIDEN_ABOVE

# Columns of `Geometry.axes`. Position u on the canvas that the resize is given, of LENGTH, is input
# position EDGE + STEP * u, and real pixels fill [LOW, HIGH) of it. Output position o is position
# START + DIRECTION * o of the resized image, of length RESIZED, and shows it in [SHOWN_LOW, SHOWN_HIGH).
EDGE, STEP, LOW, HIGH, LENGTH, START, DIRECTION, SHOWN_LOW, SHOWN_HIGH, RESIZED = range(10)
# An untouched axis is its length times the first, plus the second.
_PER_PIXEL, _CONSTANT = np.array([[0, 0, 0, 1, 1] * 2, [0, 1, 0, 0, 0] * 2])
_RADIUS = np.array([0.5, 1.0, 2.0, 2.0])


def _untouched(size: np.ndarray) -> np.ndarray:
    """Return the axes of images that no step has moved, with the samples along the fastest axis in memory."""
    columns = np.multiply(size.T, _PER_PIXEL[:, None, None], order="C") + _CONSTANT[:, None, None]
    return np.asarray(columns.T)


@dataclass(frozen=True)
class Clip:
    """A canvas beyond which a move shows `fill`. `forward` maps the pass's input to it."""

    mask: np.ndarray
    forward: np.ndarray
    size: np.ndarray
    fill: Fill
    dark_rim: bool


class Geometry:
    """Where each output pixel of a pass comes from.

    A sample that warps is described by `forward` and `clips`, any other by `axes`, (B, output axis, column).
    """

    def __init__(self, size: np.ndarray, moves: list[Move]) -> None:
        count = len(size)
        self.source_size = self.size = size
        untouched = _untouched(size)
        self.axes = untouched.copy("K")
        self.moved, self.transposed, self.resized, self.warped, self.antialias = np.zeros((5, count), bool)
        self.kernel, self.border = np.zeros((2, count), np.int64)
        self.fills: list[tuple[np.ndarray, Fill]] = []
        self.warps = [move for move in moves if isinstance(move, Warp)]
        self.forward = matrices.identity(count)
        self.clips: list[Clip] = []
        self._reach: np.ndarray | None = None if moves else untouched[..., LOW : HIGH + 1]
        for move in moves:
            self._add(move)
        if self.warps:
            self.axes[self.warped], self.transposed[self.warped] = untouched[self.warped], False
            self.inverse = np.linalg.inv(self.forward)
        self.scale = self.axes[..., LENGTH] / self.axes[..., RESIZED]
        self.shift = np.zeros((count, 2), order="F")
        self.resamples = self.warped | (self.scale != 1).any(1)
        self.kernel *= self.resamples

    def _add(self, move: Move) -> None:
        rows, axes = move.mask, self.axes
        if isinstance(move, Reframe):
            offset = move.offset * rows[:, None]
            axes[..., START] += axes[..., DIRECTION] * offset
            shown = np.maximum(axes[..., SHOWN_LOW:RESIZED] - offset[..., None], 0)
            shown = np.minimum(shown, move.size[..., None])
            axes[..., SHOWN_LOW:RESIZED] = np.where(rows[:, None, None], shown, axes[..., SHOWN_LOW:RESIZED])
            if move.fill is not None:
                self.fills.append((rows, move.fill))
        elif isinstance(move, Flip):
            axis, length = axes[:, move.axis], self.size[:, move.axis]
            axis[:, START] += axis[:, DIRECTION] * length * rows
            axis[:, DIRECTION] *= 1 - 2 * rows
            shown = axis[:, SHOWN_LOW:RESIZED]
            shown[...] = np.where(rows[:, None], length[:, None] - shown[:, ::-1], shown)
        elif isinstance(move, Transpose):
            axes[rows] = axes[rows, ::-1]
            self.transposed ^= rows
        elif isinstance(move, Resize):
            given = [
                axes[..., START:RESIZED],
                self.size[..., None],
                _untouched(move.size)[..., START:],
            ]
            np.copyto(axes, np.concatenate(given, axis=2), where=rows[:, None, None])
            self.resized |= rows
        else:
            self.warped |= rows
        if isinstance(move, Resize | Warp):
            self.kernel[rows], self.antialias[rows] = move.kernel, move.antialias
            if move.border:
                self.border[rows] = move.border
        if self.warps:
            endless = isinstance(move, Warp) and move.border
            if isinstance(move, Reframe | Warp) and move.fill is not None and not endless:
                dark_rim = isinstance(move, Warp) and move.dark_rim
                self.clips.append(Clip(rows, self.forward, self.size, move.fill, dark_rim))
            self.forward = move.matrix @ self.forward
        self.moved |= rows
        self.size = np.where(rows[:, None], move.size, self.size)

    def _variant(self) -> "Geometry":
        other = copy.copy(self)
        other._reach = None
        return other

    def with_kernel(self, kernel: Kernel | None) -> "Geometry":
        """Return this geometry for a field that has an interpolation of its own."""
        if kernel is None:
            return self
        other = self._variant()
        other.kernel, other.antialias = (
            kernel * self.resamples,
            self.antialias | (self.kernel == Kernel.NEAREST),
        )
        return other

    @property
    def spread(self) -> np.ndarray:
        """(B, 2) factors by which a resize's filter is widened."""
        widens = self.antialias & (self.kernel != Kernel.NEAREST)
        return np.where(widens[:, None], np.maximum(self.scale, 1), 1)

    def reduction_limit(self) -> np.ndarray:
        """Return how far each input may shrink and still have twice the output's resolution."""
        unpadded = (self.axes[..., HIGH] - self.axes[..., LOW] == self.axes[..., LENGTH]).all(1)
        return np.where(unpadded, np.maximum(self.spread.min(1) / 2, 1), 1)

    def reduced(self, factor: np.ndarray) -> "Geometry":
        """Return this geometry for inputs that were decoded `factor` times smaller."""
        if (factor == 1).all():
            return self
        other, factor = self._variant(), factor[:, None]
        other.axes = axes = self.axes.copy()
        edge = axes[..., STEP] * axes[..., EDGE] / factor
        other.shift, other.scale = edge - np.floor(edge), self.scale / factor
        axes[..., EDGE] = axes[..., STEP] * np.floor(edge)
        for column in (HIGH, LENGTH):
            axes[..., column] = np.ceil(other.shift + axes[..., column] / factor)
        other.source_size = -(-self.source_size // factor)
        return other

    def reach(self) -> np.ndarray:
        """Return the (B, output axis, 2) range of canvas pixels that the output depends on."""
        if self._reach is None:
            self._reach = self._find_reach()
        return self._reach

    def _find_reach(self) -> np.ndarray:
        axes = self.axes
        shown = axes[..., SHOWN_LOW:RESIZED] + np.array([0.5, -0.5])
        ends = (axes[..., START, None] + axes[..., DIRECTION, None] * shown) * self.scale[..., None]
        radius = _RADIUS[self.kernel, None] * self.spread
        low = np.floor(np.minimum(ends[..., 0], ends[..., 1]) + self.shift - radius)
        high = np.ceil(np.maximum(ends[..., 0], ends[..., 1]) + self.shift + radius)
        whole = self.border != 0
        if self.warps:
            rows, inverse = self.warped, self.inverse
            outline = matrices.project(inverse, matrices.corners(matrices.canvas(self.size)))[..., ::-1]
            margin = 2 * np.maximum(np.linalg.norm(inverse[:, 1::-1, :2], axis=2), WIDEN_ABOVE) + 1
            low[rows] = np.minimum(np.floor(outline.min(1) - margin), self.source_size - 1)[rows]
            high[rows] = np.maximum(np.ceil(outline.max(1) + margin), 1)[rows]
            whole |= rows & (self.forward[:, 2, :2] != 0).any(1)
            whole[[sample for warp in self.warps for sample in warp.grids]] = True
        low[whole], high[whole] = -np.inf, np.inf
        high = np.where(axes[..., SHOWN_HIGH] > axes[..., SHOWN_LOW], high, low)
        reach = np.maximum(np.array([low.T, high.T]).T, axes[..., LOW, None])
        return np.asarray(np.minimum(reach, axes[..., HIGH, None]).astype(np.int64))

    def window(self) -> np.ndarray:
        """Return the (B, yx, 2) range of input pixels that the output depends on, never empty."""
        ends = np.sort(self.axes[..., EDGE, None] + self.axes[..., STEP, None] * self.reach(), axis=2)
        ends = np.where(self.transposed[:, None, None], ends[:, ::-1], ends)
        ends[..., 0] = np.minimum(np.maximum(ends[..., 0], 0), self.source_size - 1)
        ends[..., 1] = np.minimum(np.maximum(ends[..., 1], ends[..., 0] + 1), self.source_size)
        return ends

    def addressing(self, samples: Any, strides: np.ndarray, corner: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of canvas pixel (0, 0) and the canvas's (n, 2) strides, for images of `samples`.

        The images have (n, yx) `strides` and are stored from pixel `corner` on.
        """
        offset = -(strides * corner).sum(1)
        strides = np.where(self.transposed[samples, None], strides[:, ::-1], strides)
        edge, step = self.axes[samples, :, EDGE], self.axes[samples, :, STEP]
        return offset + ((edge - (step < 0)) * strides).sum(1), strides * step
