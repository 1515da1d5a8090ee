"""A batch's samples, read and checked against each other."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from tvdata.fields import INSTANCE_KINDS, PIXEL_KINDS, TARGET_KINDS, Field
from tvdata.packing.pictures import PixelColumn
from tvdata.plan import matrices
from tvdata.plan.instances import Instances
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Move
from tvdata.samples import kept, targets, tv
from tvdata.samples.columns import Column

_READERS = {
    "boxes": targets.read_boxes,
    "keypoints": targets.read_keypoints,
    "per_instance": targets.read_per_instance,
}


class Contents:
    """What a batch holds before anything is planned.

    Attributes:
        pixels: The pixel fields.
        flat: For boxes, keypoints and per-instance fields, the instances of all samples in a row.
        size, original_size: (B, 2) heights and widths, and the same before a cache shrank them.
        counts: (B,) numbers of instances, if there is an instance field.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.columns, self.indices = columns, columns[0].indices
        self.pixels = {c.key: PixelColumn(c) for c in columns if c.field.kind in PIXEL_KINDS}
        self.flat: dict[str, np.ndarray] = {}
        self.counts: np.ndarray | None = None
        self._counted_by = ""
        for column in columns:
            if column.field.kind in _READERS:
                parts = column.map(partial(_READERS[column.field.kind], field=column.field))
                self._count(column, np.array([len(part) for part in parts]))
                self.flat[column.key] = targets.join(column, parts)
        for each in self.pixels.values():
            if each.field.kind == "instance_masks":
                self._count(each.column, each.planes(self.counts))
        lead = self._lead()
        self.size, self.original_size = lead.size, lead.original_size()
        for column in self.of_kind("boxes", "keypoints"):
            column.map(tv.check_canvas, self.original_size.tolist())

    def _count(self, column: Column, counts: np.ndarray) -> None:
        if self.counts is None:
            self.counts, self._counted_by = counts, column.key
        for row in np.flatnonzero(counts != self.counts)[:1]:
            problem = (
                f"it has {counts[row]} instance(s), but {self._counted_by!r} has {self.counts[row]}. "
                "Instance fields have one row an object; declare other keys as 'keep' or 'label' in fields."
            )
            raise column.located(row, ValueError(problem))

    def _lead(self) -> PixelColumn:
        """Return the pixel field that sets the size, once the others are seen to agree."""
        lead, *others = sorted(self.pixels.values(), key=lambda each: PIXEL_KINDS.index(each.field.kind))
        for other in others:
            differs = (other.size != lead.size).any(1)
            if other.field.kind == "instance_masks":
                differs &= self.counts != 0
            for row in np.flatnonzero(differs)[:1]:
                own, expected = ("x".join(map(str, each.size[row])) for each in (other, lead))
                problem = (
                    f"it is {own}{other.file(row)}, but {lead.key!r} is {expected}{lead.file(row)}, as "
                    "height x width. Spatial fields of different sizes are not supported: resize one, check "
                    "for EXIF rotation, or declare the key as 'keep'."
                )
                raise other.column.located(row, ValueError(problem))
        return lead

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.field.kind in kinds]

    def state(self) -> PlanState:
        """Return an empty plan for these samples."""
        boxes, points = ({c.key: self.flat[c.key] for c in self.of_kind(kind)} for kind in INSTANCE_KINDS[:2])
        counts = np.zeros(len(self.size), np.int64) if self.counts is None else self.counts
        instances = Instances.read(counts, self.original_size, boxes, points)
        state = PlanState(self.size, instances, self.indices, bool(self.of_kind(*TARGET_KINDS)))
        if (self.size != self.original_size).any():
            state.forward = matrices.axis_aligned(len(counts), self.size / self.original_size)
            state.instances = instances.moved(Move(state.mask, state.forward, self.size))
        return state

    def warnings(self, declared: Mapping[str, Field]) -> list[str]:
        """Return a warning for each undeclared value that looks as if it should move with the image."""
        kinds = {column.field.kind for column in self.columns}
        found = (kept.warning(c, self.size, kinds) for c in self.of_kind("keep") if c.key not in declared)
        return [message for message in found if message]
