"""The objects of a batch, carried through the plan on the host."""

from dataclasses import dataclass, replace

import numpy as np

from tvdata.plan import matrices, polygons
from tvdata.plan.steps import Layer, Move, Warp

_SLACK = 1e-6
_TO_XYXY = [1, 0, 3, 2]


@dataclass(frozen=True)
class Instances:
    """Flat arrays with one row an instance, ordered by sample.

    Attributes:
        owner: The sample that the instance is in.
        source: Its row among the instances that were read.
        origin: Its row when the current segment began.
        slot: The layer through which it entered that segment's mix, or -1.
        mirrored: Whether the net transform mirrors it.
        outlines: For each boxes field, what is left of the box. The first field decides who stays.
        points: For each keypoints field, (n, K, 3) x, y and visibility.
    """

    owner: np.ndarray
    source: np.ndarray
    origin: np.ndarray
    slot: np.ndarray
    mirrored: np.ndarray
    outlines: dict[str, np.ndarray]
    points: dict[str, np.ndarray]

    @classmethod
    def read(
        cls, counts: np.ndarray, size: np.ndarray, boxes: dict[str, np.ndarray], points: dict[str, np.ndarray]
    ) -> "Instances":
        owner = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(owner))
        outlines = {key: matrices.corners(value) for key, value in boxes.items()}
        found = cls(owner, rows, rows, np.full_like(rows, -1), np.zeros(len(rows), bool), outlines, points)
        return found._clip(matrices.canvas(size)[owner]) if len(found) else found

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, rows: np.ndarray) -> "Instances":
        return Instances(
            self.owner[rows],
            self.source[rows],
            self.origin[rows],
            self.slot[rows],
            self.mirrored[rows],
            {key: value[rows] for key, value in self.outlines.items()},
            {key: value[rows] for key, value in self.points.items()},
        )

    @property
    def boxes(self) -> np.ndarray:
        """The xyxy boxes of the first boxes field."""
        return polygons.enclose(next(iter(self.outlines.values())))

    def places(self) -> np.ndarray:
        """Return each instance's number within its sample."""
        return np.asarray(np.arange(len(self)) - np.searchsorted(self.owner, self.owner))

    def restarted(self) -> "Instances":
        """Return these instances at the start of a new segment."""
        return replace(self, origin=np.arange(len(self)), slot=np.full(len(self), -1))

    def moved(self, move: Move) -> "Instances":
        if not len(self):
            return self
        moved = self._mapped(move.matrix[self.owner])
        if isinstance(move, Warp) and move.grids:
            moved = moved._displaced(move)
        return moved._clip(matrices.canvas(move.size)[self.owner])

    def mixed(self, layers: list[Layer], mask: np.ndarray) -> "Instances":
        """Return the instances after the samples under `mask` were rebuilt from `layers`."""
        parts = [self[~mask[self.owner]]]
        for layer in layers:
            area = layer.area[:, _TO_XYXY]
            opaque = layer.mask & (layer.weight >= 1)
            parts = [part._covered(area[part.owner] * opaque[part.owner, None]) for part in parts]
            shows = layer.mask & (layer.weight > 0) & (area[:, 2:] > area[:, :2]).all(1)
            owner, rows = np.nonzero(shows[:, None] & (layer.partner[:, None] == self.owner))
            part = replace(self[rows], owner=owner, slot=np.full(len(rows), layer.slot))
            part = part._mapped(matrices.axis_aligned(len(rows), shift=layer.shift[owner]))
            parts.append(part._clip(area[owner]))
        names = ("owner", "source", "origin", "slot", "mirrored")
        joined = Instances(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names},
            outlines={key: polygons.concatenate([p.outlines[key] for p in parts]) for key in self.outlines},
            points={key: np.concatenate([p.points[key] for p in parts]) for key in self.points},
        )
        return joined[np.argsort(joined.owner, kind="stable")]

    def _mapped(self, matrix: np.ndarray) -> "Instances":
        return replace(
            self,
            mirrored=self.mirrored ^ (np.linalg.det(matrix) < 0),
            outlines={key: matrices.project(matrix, value) for key, value in self.outlines.items()},
            points={
                key: np.concatenate([matrices.project(matrix, value[..., :2]), value[..., 2:]], axis=2)
                for key, value in self.points.items()
            },
        )

    def _displaced(self, move: Warp) -> "Instances":
        outlines = dict(self.outlines)
        points = {key: value.copy() for key, value in self.points.items()}
        for sample, grid in move.grids.items():
            rows = np.flatnonzero(self.owner == sample)
            for key, value in outlines.items():
                edge = _landing(polygons.trace(value[rows], 32), grid, move.spacing)
                outlines[key] = polygons.replace(value, rows, polygons.bound(edge))
            for value in points.values():
                value[rows, :, :2] = _landing(value[rows, :, :2], grid, move.spacing)
        return replace(self, outlines=outlines, points=points)

    def _clip(self, boxes: np.ndarray) -> "Instances":
        outlines = {key: polygons.clip(value, boxes) for key, value in self.outlines.items()}
        return self._seen(outlines, boxes + np.array([-1, -1, 1, 1]) * _SLACK, inside=True)

    def _covered(self, boxes: np.ndarray) -> "Instances":
        outlines = {key: polygons.cover(value, boxes) for key, value in self.outlines.items()}
        return self._seen(outlines, boxes, inside=False)

    def _seen(self, outlines: dict[str, np.ndarray], boxes: np.ndarray, inside: bool) -> "Instances":
        """Take `outlines`, keep visible only the points inside or outside `boxes`, and drop who is gone."""
        points = {key: value.copy() for key, value in self.points.items()}
        for value in points.values():
            within = (value[..., :2] >= boxes[:, None, :2]) & (value[..., :2] < boxes[:, None, 2:])
            value[..., 2] *= within.all(2) == inside
        seen = replace(self, outlines=outlines, points=points)
        return seen[polygons.has_area(next(iter(outlines.values())))] if outlines else seen


def _displacement(points: np.ndarray, grid: np.ndarray, spacing: int) -> np.ndarray:
    last = np.array(grid.shape[1::-1]) - 1
    place = np.clip((points - 0.5) / spacing, 0, last)
    low = place.astype(np.int64)
    high, part = np.minimum(low + 1, last), place - low
    upper, lower = (
        grid[y, low[..., 0]] * (1 - part[..., :1]) + grid[y, high[..., 0]] * part[..., :1]
        for y in (low[..., 1], high[..., 1])
    )
    return np.asarray(upper + (lower - upper) * part[..., 1:])


def _landing(points: np.ndarray, grid: np.ndarray, spacing: int) -> np.ndarray:
    """Return the output positions that read from `points`, by a damped fixed-point iteration."""
    landing = points
    for _ in range(24):
        landing = landing + 0.7 * (points - _displacement(landing, grid, spacing) - landing)
    return landing
