"""The kinds `boxes`, `keypoints` and `per_instance`, which have a row per object and move on the host."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tvdata.plan import polygons
from tvdata.plan.instances import Instances
from tvdata.plan.state import PlanState
from tvdata.samples import tv
from tvdata.samples.findings import Check, Findings
from tvdata.samples.kinds.base import Column, Context, Output, WayBack
from tvdata.samples.values import Ragged, as_array, plain, to_host

_NOTHING = np.zeros(0, np.int64)
_MANY_REVERSED = 8


def padded(values: np.ndarray, state: PlanState) -> np.ndarray:
    """Return one row per instance as (B, N, ...), with zeros where a sample has fewer than N."""
    places = state.instances.places()
    result = np.zeros((state.count, places.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
    result[state.instances.owner, places] = values
    return result


def read_coordinates(value: Any) -> np.ndarray:
    """Return one sample's numbers as float64."""
    if isinstance(value[0] if isinstance(value, list | tuple) and value else value, Mapping):
        raise TypeError("expected numbers, not dicts. Take the coordinates out, as one row per object.")
    try:
        array = as_array([] if value is None else value)
    except ValueError:
        raise ValueError(
            "its objects differ in length. Give each the same number of values, padding keypoints with NaN."
        ) from None
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected numbers, not {value!r}. Give the coordinates as one row per object.")
    return array.astype(np.float64)


class InstanceColumn(Column):
    """A field with one row per object.

    Attributes:
        flat: The rows of all samples, one after the other.
        counts: (B,) how many each sample has.
    """

    def read(self) -> None:
        if isinstance(values := self.values, Ragged):
            with self.reading(int((values.counts > 0).argmax())):
                self.flat, self.counts = self._read(values.values), values.counts
            return
        values = to_host(plain(values))
        if not isinstance(values, list) and len(first := self.map(self._read, values[:1])[0]):
            self.flat = self._read(values.reshape(-1, *values.shape[values.ndim + 1 - first.ndim :]))
            self.counts = np.full(len(values), len(first))
            return
        parts = self.map(self._read, values)
        self.flat, self.counts = self._joined(parts), np.array(list(map(len, parts)))

    def _read(self, value: Any) -> np.ndarray:
        """Return any number of instances as an array with a row for each."""
        raise NotImplementedError

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        """Concatenate the samples' instances. A sample without any has no say in the shape or dtype."""
        rows = [row for row, part in enumerate(parts) if len(part)]
        if not rows:
            return max(parts, key=lambda part: (part.shape[1:], part is not _NOTHING))
        for row in rows:
            if parts[row].shape[1:] != parts[rows[0]].shape[1:]:
                shapes = f"shape {parts[row].shape[1:]}, but {parts[rows[0]].shape[1:]}"
                problem = f"each instance has {shapes} in sample {self.indices[rows[0]]}. Pad them to agree."
                raise self.located(row, ValueError(problem))
        return np.concatenate([parts[row] for row in rows])

    def check_canvas(self, sizes: np.ndarray) -> None:
        """Raise if coordinates say that they were drawn on images of other sizes."""
        if isinstance(self.values, list):
            self.map(tv.check_canvas, self.values, sizes.tolist())

    def move_into(self, areas: np.ndarray) -> None:
        """Have coordinates count from the corner of each row's xyxy area."""

    def keep(self, rows: np.ndarray, counts: np.ndarray) -> None:
        self.flat, self.counts = self.flat[rows], counts

    def of_sample(self, row: int) -> np.ndarray:
        return self.flat[self.counts[:row].sum() :][: self.counts[row]]

    def _review_pixels(self, coordinates: np.ndarray, row: int, context: Context) -> bool:
        """Count a sample whose coordinates seem to be fractions of its image's size."""
        if not coordinates.any():
            return False
        problem = (
            f"{self.key!r} lies within about 0..1, but is read as pixels. If it holds fractions, multiply "
            "them by the image's width and height."
        )
        fractions = coordinates.max() < 1.5 and (coordinates % 1).any() and min(context.size) > 4
        context.findings.count(Check(problem, 0.75), bool(fractions), int(self.indices[row]))
        return True

    def pack(self, state: PlanState, output: Output) -> Any:
        return output.add(padded(self._after(state.instances), state))

    def _after(self, instances: Instances) -> np.ndarray:
        """Return a row for each of the instances that a plan has left."""
        return np.asarray(self.flat[instances.source])


class PerInstanceColumn(InstanceColumn):
    """Values that stay or go with their objects."""

    def _read(self, value: Any) -> np.ndarray:
        if value is None or (isinstance(value, list | tuple) and not value):
            return _NOTHING
        array = as_array(value)
        if array.ndim == 0:
            raise ValueError(
                f"expected one value per instance, not the single value {value!r}. If it is the sample's "
                "class, declare the key as 'label' in fields; to leave it alone, as 'keep'."
            )
        if array.dtype.kind not in "buif":
            raise TypeError(
                f"per-instance values must be numbers, not {value!r}. Map names to ids, or use 'keep'."
            )
        return array


class BoxesColumn(InstanceColumn):
    """Its rows become xyxy, from whichever corner they were drawn.

    Attributes:
        reversed: The samples that own the boxes with a negative width or height, once per box.
    """

    def read(self) -> None:
        listed = self.values if isinstance(self.values, list) else [self.values]
        forms = np.array(self.map(lambda value: tv.box_format(value, self.field) or "xyxy", listed))
        super().read()
        given, boxes = self.flat, self.flat.copy()
        owner = np.repeat(np.arange(len(self.counts)), self.counts)
        forms = np.broadcast_to(forms, len(self.counts))[owner, None]
        boxes[:, :2] -= np.where(forms == "cxcywh", boxes[:, 2:] / 2, 0)
        boxes[:, 2:] += np.where(forms != "xyxy", boxes[:, :2], 0)
        self.flat, self.reversed = boxes, _NOTHING
        if (backwards := (boxes[:, 2:] < boxes[:, :2]).any(1)).any():
            self.reversed = owner[backwards]
            boxes[:] = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            stated = self.field.format or any(map(tv.kind_of, listed))
            if not stated and len(self.reversed) >= max(_MANY_REVERSED, len(boxes) / 3):
                row = int(backwards.argmax())
                problem = (
                    f"{given[row].tolist()} is not a valid xyxy box, nor are {len(self.reversed) - 1} more "
                    f"of the batch's {len(boxes)}. Declare their format in fields, as {{'kind': 'boxes', "
                    "'format': 'xywh'}, or as 'xyxy' if they were drawn from the far corner."
                )
                raise self.located(owner[row], ValueError(problem))

    def surround(self, points: "KeypointsColumn") -> None:
        """Give objects that have keypoints, and no box or one without area, the box around those."""
        lacking = (self.counts == 0) & (points.counts > 0)
        if (self.counts != points.counts)[~lacking].any():
            return  # That is refused when the instances are counted.
        if lacking.any():
            located = np.repeat(~lacking, points.counts)
            given, self.flat, self.counts = self.flat, np.zeros((len(located), 4)), points.counts
            self.flat[located] = given
        if (rows := np.flatnonzero(~(self.flat[:, 2:] > self.flat[:, :2]).all(1))).size:
            rows = rows[points.placed()[rows].any(1)]
            pixels, placed = np.floor(points.flat[rows, :, :2]), points.placed()[rows, :, None]
            self.flat[rows, :2] = pixels.min(1, where=placed, initial=np.inf)
            self.flat[rows, 2:] = pixels.max(1, where=placed, initial=-np.inf) + 1

    def move_into(self, areas: np.ndarray) -> None:
        corner, end = np.tile(areas[:, :2], 2), np.tile(areas[:, 2:], 2)
        self.flat = self.flat.clip(corner, end) - corner

    def check_finite(self) -> None:
        for row in np.flatnonzero(~np.isfinite(self.flat).all(1))[:1]:
            owner = int(np.searchsorted(np.cumsum(self.counts), row, "right"))
            problem = (
                f"{self.flat[row].tolist()} is not a valid xyxy box. Leave out boxes with NaN or infinity."
            )
            raise self.located(owner, ValueError(problem))

    def count_reversed(self, findings: Findings) -> None:
        """Count the whole batch's boxes whose corners were put in order."""
        problem = (
            f"{self.key!r} has boxes with a negative width or height, which are read as drawn from the far "
            "corner. If they are in another format, declare it in fields, as {'kind': 'boxes', 'format': "
            "'xywh'}."
        )
        first = int(self.indices[self.reversed[0]]) if len(self.reversed) else 0
        findings.count(
            Check(problem, 0.1, 2, "boxes", True), len(self.reversed), first, checked=len(self.flat)
        )

    def review(self, row: int, context: Context) -> bool:
        boxes = self.of_sample(row)
        real = (boxes[:, 2:] > boxes[:, :2]).all(1)
        # Sources count their own, and instance masks may tell equal boxes apart.
        if real.any() and not isinstance(self.values, Ragged) and "instance_masks" not in context.kinds:
            table = np.hstack([each.reshape(len(boxes), -1) for each in context.objects])[real]
            problem = (
                f"{self.key!r} has objects that are written twice, and so count twice. Remove the duplicates."
            )
            again, index = len(table) - len(np.unique(table, axis=0)), int(self.indices[row])
            context.findings.count(Check(problem, 0.1, 2, "objects"), again, index, checked=len(table))
        return self._review_pixels(boxes, row, context)

    def _read(self, value: Any) -> np.ndarray:
        boxes = read_coordinates(value)
        if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
            raise ValueError(
                f"boxes are (n, 4), not shape {boxes.shape}. Put a column of classes under 'labels', and "
                "other columns under 'per_instance' keys. Declare rotated boxes as 'oriented_boxes'."
            )
        return boxes.reshape(-1, 4)

    def _after(self, instances: Instances) -> np.ndarray:
        return polygons.enclose(instances.outlines[self.key]).astype(np.float32)

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        if value.numel() and value.shape[-1] != 4:
            raise ValueError(f"Predicted boxes must be (n, 4) xyxy, not shape {tuple(value.shape)}.")
        corners = way.points(value.reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]].view(-1, 4, 2))
        corners = corners.clamp(min=0).minimum(corners.new_tensor(way.size[::-1]))
        return torch.cat([corners.amin(1), corners.amax(1)], dim=1)


class KeypointsColumn(InstanceColumn):
    """Its rows become (K, 3). A point that is not finite becomes an invisible one."""

    def _read(self, value: Any) -> np.ndarray:
        points = read_coordinates(value)
        if not points.size:
            return np.zeros((*points.shape[:2], 3) if points.ndim == 3 else (0, 0, 3))
        if points.ndim not in (2, 3) or points.shape[-1] not in (2, 3):
            raise ValueError(f"keypoints are (n, K, 2) or (n, K, 3), not shape {points.shape}. Reshape them.")
        points = points.reshape(-1, *points.shape[-2:])
        if points.shape[2] == 2:
            points = np.concatenate([points, np.ones_like(points[..., :1])], axis=2)
        if max((max(pair) for pair in self.field.flip_pairs), default=-1) >= (joints := points.shape[1]):
            raise ValueError(f"flip_pairs names a joint beyond the {joints} that it has. Count from 0.")
        return np.where(np.isfinite(points).all(2, keepdims=True), points, 0)

    def move_into(self, areas: np.ndarray) -> None:
        places, corner, end = self.flat[..., :2], areas[:, None, :2], areas[:, None, 2:]
        inside = ((places >= corner) & (places < end)).all(2, keepdims=True)
        self.flat = np.concatenate([places - corner, self.flat[..., 2:] * inside], axis=2)

    def placed(self) -> np.ndarray:
        """Return which of the (n, K) points are visible. Those at or before (0, 0) are taken for padding."""
        return np.asarray((self.flat[..., 2] > 0) & (self.flat[..., :2] > 0).any(2))

    def review(self, row: int, context: Context) -> bool:
        points = self.of_sample(row)
        return self._review_pixels(points[points[..., 2] > 0][:, :2], row, context)

    def _after(self, instances: Instances) -> np.ndarray:
        points = instances.points[self.key].astype(np.float32)
        for pair in self.field.flip_pairs if len(points) else ():
            joints = np.ix_(np.flatnonzero(instances.mirrored), np.array(pair))
            points[joints] = points[joints][:, ::-1]
        return points

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        if not value.numel():
            return value.float()
        return torch.cat([way.points(value[..., :2]), value[..., 2:].float()], dim=-1)
