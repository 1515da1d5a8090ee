"""Binary masks as the edges around them, which any projective map can move before they are drawn."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from tvdata.io.lazy import LazyPixels
from tvdata.io.runs import Runs, ranges

_NEAREST = 1e-6  # The least depth that a perspective shows.


@dataclass(frozen=True)
class Outlines:
    """Each mask is the union of its parts, and a part is what an odd number of its closed outlines enclose.

    Attributes:
        edges: (xy, 2, E) both ends of every edge, ordered by mask and part.
        part: (E,) the part of its mask that each belongs to, counted from 0.
        counts: (n,) how many edges each mask has.
    """

    edges: np.ndarray
    part: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_polygons(cls, points: np.ndarray, lengths: np.ndarray, parts: np.ndarray) -> "Outlines":
        """Return masks of so many `parts` each, which are polygons of `lengths` of the (xy, E) points."""
        bounds, after = np.append(0, np.cumsum(lengths)), np.arange(1, points.shape[1] + 1)
        after[bounds[1:] - 1] = bounds[:-1]
        counts = np.diff(bounds[np.append(0, np.cumsum(parts))])
        edges = np.stack([points, points.take(after, axis=1)], axis=1)
        return cls(edges, np.repeat(ranges(0 * parts, parts), lengths), counts)

    @classmethod
    def around(cls, runs: Runs) -> "Outlines":
        """Return the borders of the masks' pixels. Drawn in any place, they give the nearest pixel."""
        mask, y, x = runs.mask.repeat(2), runs.y.repeat(2), np.column_stack([runs.start, runs.end]).ravel()
        height, width = int(y.max(initial=0)) + 2, int(x.max(initial=0))
        places = (mask * height + y) * (width + 1) + x
        # A line differs from the one above it between each pair of the places at which either changes.
        changes = np.sort(np.concatenate([places, places + width + 1]), kind="stable").reshape(-1, 2)
        level = Runs.between(changes[changes[:, 0] < changes[:, 1]].ravel(), runs.count, height, width)
        sides, tops = [[x, x], [y, y + 1]], [[level.start, level.end], [level.y, level.y]]
        mask = np.concatenate([mask, level.mask])
        edges = np.concatenate([sides, tops], axis=2, dtype=np.float64)
        order = np.argsort(mask, kind="stable")
        return cls(edges.take(order, axis=2), 0 * mask, np.bincount(mask, minlength=runs.count))

    @classmethod
    def empty(cls, count: int) -> "Outlines":
        return cls(np.zeros((2, 2, 0)), np.zeros(0, np.int64), np.zeros(count, np.int64))

    @classmethod
    def joined(cls, parts: list["Outlines"]) -> "Outlines":
        """Return the masks of all parts, one part after the other."""
        columns = zip(*((each.edges, each.part, each.counts) for each in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, masks: np.ndarray) -> "Outlines":
        """Return the masks that these numbers name."""
        counts = self.counts[masks]
        rows = ranges(np.cumsum(self.counts)[masks] - counts, counts)
        return Outlines(self.edges.take(rows, axis=2), self.part[rows], counts)

    def scaled(self, factors: np.ndarray) -> "Outlines":
        """Return the outlines with x and y multiplied by two factors."""
        return replace(self, edges=self.edges * factors[:, None, None])

    def drawn(self, matrix: np.ndarray, height: int, width: int) -> Runs:
        """Return the pixels of a canvas whose centres lie inside, once each mask has moved by its matrix."""
        parts = int(self.part.max(initial=0)) + 1
        part = np.repeat(np.arange(len(self)) * parts, self.counts) + self.part
        x, y, part = self._projected(matrix, part)
        top, bottom = np.ceil(np.clip(y - 0.5, 0, height)).astype(np.int64)
        crossing = np.flatnonzero(top != bottom)
        x, y, top, bottom = x[:, crossing] - 0.5, y[:, crossing] - 0.5, top[crossing], bottom[crossing]
        counts = np.abs(bottom - top)
        line = ranges(np.minimum(top, bottom), counts)
        across = line - y[0].repeat(counts)
        across *= ((x[1] - x[0]) / (y[1] - y[0])).repeat(counts)
        across += x[0].repeat(counts)
        line += (part[crossing] * height).repeat(counts)
        changes = line * (width + 1) + np.ceil(across.clip(0, width, out=across), out=across).astype(np.int64)
        changes.sort()
        changes = changes[(changes[::2] < changes[1::2]).repeat(2)]
        runs = Runs.between(changes, len(self) * parts, height, width)
        return runs if parts == 1 else runs.united(np.arange(runs.count) // parts, len(self))

    def _projected(self, matrix: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (2, E) x and y of the moved edges, and their parts."""
        x, y = self.edges

        def mapped(row: int) -> np.ndarray:
            along_x, along_y, shift = matrix[:, row].T.repeat(self.counts, axis=1)
            return np.asarray(along_x * x + along_y * y + shift)

        if (matrix[:, 2] == (0, 0, 1)).all():
            return mapped(0), mapped(1), part
        ends, part = _in_front(np.stack([mapped(0), mapped(1), mapped(2)]), part)
        return ends[0] / ends[2], ends[1] / ends[2], part


class OutlinedMasks(LazyPixels):
    """One sample's instance masks, which may be had without drawing them."""

    @abstractmethod
    def outlines(self) -> Outlines | None:
        """Return their outlines on a canvas of `size`, if they are known."""


def _in_front(ends: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut off what lies behind the camera from (xyw, 2, E) edges, and close their outlines again."""
    behind = ends[2] < _NEAREST
    if not behind.any():
        return ends, part
    rows = np.flatnonzero(behind[0] != behind[1])
    first, second = ends[:, 0, rows], ends[:, 1, rows]
    cuts = first + (second - first) * (_NEAREST - first[2]) / (second[2] - first[2])
    ends[:, behind[1, rows].astype(np.int64), rows] = cuts
    # A part has an even number of cuts. They lie on one line, so it does not matter how they pair up.
    closing, kept = np.stack([cuts[:, ::2], cuts[:, 1::2]], axis=1), ~behind.all(0)
    return np.concatenate([ends[..., kept], closing], axis=2), np.concatenate([part[kept], part[rows[::2]]])
