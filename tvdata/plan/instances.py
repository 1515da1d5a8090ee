"""The objects of a batch, carried through the plan on the host."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import grid_sample

from tvdata.io.runs import Runs
from tvdata.plan import matrices, oriented, polygons
from tvdata.plan.steps import Layer, Move, Warp

_SLACK = 1e-6
_SETTLED = 1e-3  # Pixels.
_TO_XYXY = [1, 0, 3, 2]


@dataclass(frozen=True)
class Instances:
    """Flat arrays with one row per instance, ordered by sample.

    Attributes:
        owner: The sample that the instance is in.
        source: Its row among the instances that were read.
        origin: Its row when the current segment began.
        slot: The layer through which it entered that segment's mix, or -1.
        mirrored: Whether the net transform mirrors it.
        visibility: The product of the shares of it that each step has left in view.
        outlines: For each boxes field, what is left of the box. The first field decides which stay.
        points: For each keypoints field, (n, K, 3) x, y and visibility. A field of oriented boxes
            is in both: its outlines are clipped, and its points are the four corners of the whole box.
    """

    owner: np.ndarray
    source: np.ndarray
    origin: np.ndarray
    slot: np.ndarray
    mirrored: np.ndarray
    visibility: np.ndarray
    outlines: dict[str, np.ndarray]
    points: dict[str, np.ndarray]

    @classmethod
    def read(
        cls, counts: np.ndarray, size: np.ndarray, boxes: dict[str, np.ndarray], points: dict[str, np.ndarray]
    ) -> "Instances":
        owner = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(owner))
        # Oriented boxes are given as their corners.
        outlines = {key: box if box.ndim == 3 else matrices.corners(box) for key, box in boxes.items()}
        points = points | {key: np.insert(box, 2, 1, axis=2) for key, box in boxes.items() if box.ndim == 3}
        slot, mirrored = np.full_like(rows, -1), np.zeros(len(rows), bool)
        found = cls(owner, rows, rows, slot, mirrored, np.ones(len(rows)), outlines, points)
        found = found._clip(matrices.canvas(size)[owner]) if len(found) else found
        return replace(found, visibility=np.ones(len(found)))

    @classmethod
    def joined(cls, parts: list["Instances"]) -> "Instances":
        """Return the instances of all parts, ordered by sample."""
        names = ("owner", "source", "origin", "slot", "mirrored", "visibility")
        joined = cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names},
            outlines={
                key: polygons.concatenate([p.outlines[key] for p in parts]) for key in parts[0].outlines
            },
            points={key: np.concatenate([p.points[key] for p in parts]) for key in parts[0].points},
        )
        return joined[np.argsort(joined.owner, kind="stable")]

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, rows: np.ndarray) -> "Instances":
        return Instances(
            self.owner[rows],
            self.source[rows],
            self.origin[rows],
            self.slot[rows],
            self.mirrored[rows],
            self.visibility[rows],
            {key: value[rows] for key, value in self.outlines.items()},
            {key: value[rows] for key, value in self.points.items()},
        )

    @property
    def boxes(self) -> np.ndarray:
        """The xyxy boxes of the first boxes field."""
        return polygons.enclose(next(iter(self.outlines.values())))

    @property
    def keypoints(self) -> dict[str, np.ndarray]:
        """The `points` of the keypoints fields."""
        return {key: value for key, value in self.points.items() if key not in self.outlines}

    @property
    def sides(self) -> np.ndarray:
        """The widths and heights of the first boxes field. An oriented box is measured along its own axes."""
        if (key := next(iter(self.outlines))) in self.points:
            return self.oriented(key)[:, 2:4]
        return np.asarray(np.ptp(self.outlines[key], axis=1))

    def oriented(self, key: str) -> np.ndarray:
        """Return the (n, 5) oriented boxes around what is left of a field's."""
        return oriented.fit(self.outlines[key], self.points[key][..., :2])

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
        area, shift, partner, weight = (
            np.stack([getattr(layer, name) for layer in layers])
            for name in ("area", "shift", "partner", "weight")
        )
        area, weight = area[..., _TO_XYXY], weight * np.stack([layer.mask for layer in layers])
        shows = (weight > 0) & (area[..., 2:] > area[..., :2]).all(2)
        number, owner, rows = np.nonzero(shows[..., None] & (partner[..., None] == self.owner))
        laid = replace(self[rows], owner=owner, slot=np.array([layer.slot for layer in layers])[number])
        laid = laid._mapped(matrices.axis_aligned(len(rows), shift=shift[number, owner]))
        laid = laid._clip(area[number, owner])
        for layer, hides in zip(layers, area * (weight >= 1)[..., None], strict=True):
            if layer.slot:
                laid = laid._covered(hides[laid.owner] * (laid.slot < layer.slot)[:, None])
        return Instances.joined([self[~mask[self.owner]], laid])

    def covered(self, area: np.ndarray) -> "Instances":
        """Return the instances after each sample's (top, left, bottom, right) `area` was hidden."""
        return self._covered(area[:, _TO_XYXY][self.owner])

    def with_boxes(self, boxes: np.ndarray, mask: np.ndarray, size: np.ndarray) -> "Instances":
        """Return the instances with other upright boxes in the samples under `mask`, clipped to `size`."""
        key = next((key for key in self.outlines if key not in self.points), None)
        if key is None:
            return self
        rows = np.flatnonzero(mask[self.owner])
        own = boxes[rows].clip(0, np.tile(size[self.owner[rows], ::-1], 2))
        own[:, 2:] = np.maximum(own[:, :2], own[:, 2:])
        outlines = polygons.replace(self.outlines[key], rows, matrices.corners(own))
        return replace(self, outlines=self.outlines | {key: outlines})[polygons.has_area(outlines)]

    def under(self, cover: Runs, boxes: np.ndarray, shares: np.ndarray) -> "Instances":
        """Return the instances of whose masks their sample's `cover` leaves `shares`, within `boxes`."""
        boxes = np.where(shares[:, None] < 1, boxes, np.array([-1, -1, 1, 1]) * np.inf)
        outlines = {key: polygons.clip(value, boxes) for key, value in self.outlines.items()}
        points = {key: value.copy() for key, value in self.points.items()}
        for value in points.values():
            value[..., 2] *= ~cover.holds(self.owner, value[..., :2])
        seen = replace(self, visibility=self.visibility * shares, outlines=outlines, points=points)
        return seen[polygons.has_area(next(iter(outlines.values()))) if outlines else shares > 0]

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
        rows = np.flatnonzero(np.isin(self.owner, list(move.grids)))
        quads = {key: np.empty((len(self), 4, 2)) for key in self.outlines}
        points = {key: value.copy() for key, value in self.points.items()}
        for sample in np.unique(self.owner[rows]).tolist():
            own = slice(*np.searchsorted(self.owner, [sample, sample + 1]))
            landing = partial(_landing, grid=move.grids[sample], spacing=move.spacing)
            for value in points.values():
                value[own, :, 0], value[own, :, 1] = landing(value[own, :, :2])
            for key, value in self.outlines.items():
                traced = landing(polygons.trace(value[own], 32)).transpose(1, 2, 0)
                if key in points:
                    quads[key][own] = oriented.corners(oriented.fit(traced, points[key][own, :, :2]))
                else:
                    quads[key][own] = matrices.corners(polygons.enclose(traced))
        outlines = {
            key: polygons.replace(value, rows, quads[key][rows]) for key, value in self.outlines.items()
        }
        return replace(self, outlines=outlines, points=points)

    def _clip(self, boxes: np.ndarray) -> "Instances":
        outlines = {key: polygons.clip(value, boxes) for key, value in self.outlines.items()}
        seen = self
        for key, whole in list(self.outlines.items())[:1]:
            if outlines[key] is not whole:
                seen = replace(self, visibility=self.visibility * polygons.share(outlines[key], whole))
        return seen._seen(outlines, boxes + np.array([-1, -1, 1, 1]) * _SLACK, inside=True)

    def _covered(self, boxes: np.ndarray) -> "Instances":
        seen, outlines = self, dict[str, np.ndarray]()
        for key, whole in self.outlines.items():
            hidden = polygons.clip(whole, boxes)
            if not outlines:
                seen = replace(self, visibility=self.visibility * (1 - polygons.share(hidden, whole)))
            outlines[key] = polygons.cover(whole, boxes, np.flatnonzero(polygons.has_area(hidden)))
        return seen._seen(outlines, boxes, inside=False)

    def _seen(self, outlines: dict[str, np.ndarray], boxes: np.ndarray, inside: bool) -> "Instances":
        """Take `outlines`, keep visible only the points inside or outside `boxes`, and drop lost boxes."""
        points = {key: value.copy() for key, value in self.points.items()}
        for value in points.values():
            within = (value[..., :2] >= boxes[:, None, :2]) & (value[..., :2] < boxes[:, None, 2:])
            value[..., 2] *= within.all(2) == inside
        seen = replace(self, outlines=outlines, points=points)
        return seen[polygons.has_area(next(iter(outlines.values())))] if outlines else seen


def _folds(grid: np.ndarray, spacing: int) -> bool:
    """Tell whether a displacement turns back on itself anywhere."""
    across = (grid[:-1, 1:] - grid[:-1, :-1]) / spacing + (1, 0)
    down = (grid[1:, :-1] - grid[:-1, :-1]) / spacing + (0, 1)
    return bool((across[..., 0] * down[..., 1] <= across[..., 1] * down[..., 0]).any())


def _landing(points: np.ndarray, grid: np.ndarray, spacing: int) -> np.ndarray:
    """Return the (xy, n, k) output positions that read from (n, k, xy) `points`.

    They are found by a damped fixed-point iteration, in the coordinates of `grid_sample`: -1 and 1 at the
    grid's first and last node.
    """
    points = np.ascontiguousarray(points.transpose(2, 0, 1))
    if not points.size:
        return points
    scale = 2 / (spacing * np.maximum(np.array(grid.shape[1::-1]) - 1, 1))[:, None, None]
    field = torch.from_numpy(np.multiply(grid.transpose(2, 0, 1), scale, dtype=np.float32))[None]
    start = ((points - 0.5) * scale - 1).astype(np.float32)
    place, shift, settled = start.copy(), np.zeros_like(start), _SETTLED * scale.min()
    places = torch.from_numpy(place).permute(1, 2, 0)[None]
    rate, before = np.full_like(start, 0.7), 0 * start
    for step in range(96):
        if step == 24 and _folds(grid, spacing):
            break  # Several places read from one point, and longer steps would only jump between them.
        error = grid_sample(field, places, padding_mode="border", align_corners=True).numpy()[0]
        error += shift
        if step >= 24:  # The field squeezes or stretches strongly here, so each point finds its own pace.
            rate = np.where(error * before < 0, rate / 2, np.minimum(rate * 1.3, 16))
        shift -= rate * error
        before = error
        if np.abs(error).max() < settled:
            break
        np.add(start, shift, out=place)
    return np.asarray(points + shift / scale)
