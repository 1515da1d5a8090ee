"""A batch's columns, read and checked against each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tvdata.fields import IMAGE_KINDS, INSTANCE_KINDS, PIXEL_KINDS, TARGET_KINDS, Field
from tvdata.io.images import ImageList
from tvdata.plan import matrices, polygons
from tvdata.plan.instances import Instances
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Move
from tvdata.plan.stored_masks import StoredMasks
from tvdata.plan.timeline import Timeline
from tvdata.samples import resolutions, tiles
from tvdata.samples.columns import classify, first_value
from tvdata.samples.kinds import COLUMNS
from tvdata.samples.kinds.base import Column
from tvdata.samples.kinds.clip import ClipColumn
from tvdata.samples.kinds.instances import BoxesColumn, InstanceColumn, KeypointsColumn, PerInstanceColumn
from tvdata.samples.kinds.masks import InstanceMasksColumn, MaskColumn
from tvdata.samples.kinds.oriented import OrientedBoxesColumn
from tvdata.samples.kinds.pixels import PixelColumn
from tvdata.samples.values import Columns, Ragged, as_array, plain, to_host

C = TypeVar("C", bound=Column)
# A column of `None` counts as absent, as it is at prediction.
_OPTIONAL_KINDS = ("label", "target", "mask", "dense")


class Samples:
    """What a batch holds before anything is planned.

    Attributes:
        size, original_size: (B, 2) heights and widths, and the same before a cache shrank them.
        grid: The least side, in the image's pixels, that holds whole pixels of every field.
        counts: (B,) numbers of instances, if there is an instance field.
        lengths: (B,) numbers of frames, if there is a clip field.
        independent: The image fields that have a plan of their own, by key. The sizes are not theirs.
    """

    def __init__(self, values: Columns, declared: Mapping[str, Field], indices: np.ndarray) -> None:
        fields = classify(values, declared)
        if not any(field.kind in INSTANCE_KINDS for field in fields.values()):
            # Samples without objects may lack these keys, and a whole batch of them must look like any other.
            fields |= {key: field for key, field in declared.items() if field.kind in INSTANCE_KINDS}
        valid = to_host(plain(values["instance_valid"])) if fields.pop("instance_valid", None) else None
        self.indices, self.declared = indices, declared
        self.columns: list[Column] = []
        for key, field in fields.items():
            own = values[key] if key in values else [None] * len(indices)
            if field.kind in _OPTIONAL_KINDS and _is_absent(own):
                continue
            if valid is not None and field.kind in INSTANCE_KINDS and key in values:
                own = _without_padding(key, to_host(plain(own)), valid)
            self.columns.append(COLUMNS[field.kind](key, field, own, indices))
        boxes = self.of(BoxesColumn)
        if boxes and (points := self.of(KeypointsColumn)):
            boxes[0].surround(points[0])
        for each in boxes:
            each.check_finite()
        self.counts = self._count()
        self.lengths = self._lengths()
        self.independent = self._independent()
        lead = self._lead()
        self.size, self.original_size = lead.images.size, lead.images.original_size
        self.grid = math.lcm(*(each.given_at for each in self.of(PixelColumn)))
        if self.grid > 1:
            self.size = self.original_size = self.size * lead.given_at
            lead.refuse(
                (self.size < self.grid).any(1),
                lambda _: f"a side is below the stride, {self.grid}. Pad the image, or leave it out.",
            )
        for column in self.of(InstanceColumn):
            column.check_canvas(self.original_size)
        self._left_by_tile: np.ndarray | None = None  # The share of each object's box.
        if tiles.has_tiles(values):
            self._cut(next(each for each in self.columns if each.key == tiles.KEY))

    def of(self, kind: type[C]) -> list[C]:
        """Return the columns of a class."""
        return [column for column in self.columns if isinstance(column, kind)]

    def _count(self) -> np.ndarray | None:
        counted: list[InstanceColumn | InstanceMasksColumn] = [*self.of(InstanceColumn)]
        counted.sort(key=lambda each: _is_absent(each.values))
        for masks in self.of(InstanceMasksColumn):
            masks.count(counted[0].counts if counted else None)
            counted.append(masks)
        for column in counted[1:]:
            if (
                isinstance(column, PerInstanceColumn)
                and counted[0].counts.any()
                and _is_absent(column.values)
            ):
                self.columns.remove(column)  # The objects are not labelled, as at prediction.
                continue
            for row in np.flatnonzero(column.counts != counted[0].counts)[:1]:
                problem = (
                    f"it has {column.counts[row]} instance(s), but {counted[0].key!r} has "
                    f"{counted[0].counts[row]}. Instance fields have one row per object; declare other keys "
                    "as 'keep' or 'label' in fields."
                )
                if isinstance(column, InstanceMasksColumn):
                    problem += " Instance masks are (n, H, W), with the objects first."
                raise column.located(row, ValueError(problem))
        return counted[0].counts if counted else None

    def _lengths(self) -> np.ndarray | None:
        clips = self.of(ClipColumn)
        lengths = [each.images.shape[:, 0] for each in clips]
        for other, own in zip(clips[1:], lengths[1:], strict=True):
            for row in np.flatnonzero(own != lengths[0])[:1].tolist():
                problem = (
                    f"it has {own[row]} frames{other.file(row)}, but {clips[0].key!r} has {lengths[0][row]}"
                    f"{clips[0].file(row)}. Give the clips of a sample one length."
                )
                raise other.located(row, ValueError(problem))
        return lengths[0] if clips else None

    def _images(self) -> dict[str, PixelColumn]:
        """Return the image and clip fields, `image` first, in an order that no dataset or cache changes."""
        images = (each for each in self.of(PixelColumn) if each.field.kind in IMAGE_KINDS)
        return {each.key: each for each in sorted(images, key=lambda c: (c.key != "image", str(c.key)))}

    def _independent(self) -> dict[str, PixelColumn]:
        """Return the independent images. Where all are, the first takes the sample's plan."""
        images = self._images()
        keys = [key for key, each in images.items() if each.field.independent]
        if keys and len(keys) == len(images):
            for target in (each for each in self.columns if each.field.kind in TARGET_KINDS):
                raise ValueError(
                    f"{target.key!r} must move with an image, but every image field is independent: {keys}. "
                    "Leave that option off the image that it belongs to."
                )
            del keys[0]
        return {key: images[key] for key in keys}

    def _lead(self) -> PixelColumn:
        """Return the pixel field that sets the size, once the others are seen to agree."""
        if not self.of(PixelColumn):
            raise ValueError(
                "The samples have no pixels: all their masks and dense fields are None. Give them an image."
            )
        together = [each for each in self.of(PixelColumn) if each.key not in self.independent]
        lead, *others = sorted(
            together, key=lambda c: (c.planes, c.field.stride, PIXEL_KINDS.index(c.field.kind))
        )
        resolutions.take_lead(lead, self.declared)
        for other in others:
            if resolutions.is_coarse(other, lead):
                other.given_at = other.field.stride
                continue
            if isinstance(other, InstanceMasksColumn) and other.field.stride > 1:
                other.enlarge(lead)
            differs = (lead.images.size * lead.given_at != other.images.size).any(1)
            if other.planes:
                differs &= self.counts != 0
            for row in np.flatnonzero(differs)[:1].tolist():
                own, expected = ("x".join(map(str, each.images.size[row])) for each in (other, lead))
                problem = (
                    f"it is {own}{other.file(row)}, but {lead.key!r} is {expected}{lead.file(row)}, as "
                    f"height x width. {resolutions.remedy(other, lead, row)}"
                )
                if other.field.kind == "image":
                    problem += " For an unrelated image, declare {'kind': 'image', 'independent': True}."
                raise other.located(row, ValueError(problem))
        return lead

    def _cut(self, column: Column) -> None:
        """Make each sample its tile, without the objects whose boxes lie outside that."""
        cuts = tiles.Cuts(column.values, self.size - self.size % self.grid)
        column.refuse(*cuts.misfits(self.size, self.original_size, self.grid))
        for clip in self.of(ClipColumn):
            raise ValueError(f"Tiles cannot cut the clips of {clip.key!r}. Crop them with a transform.")
        column.values = [each.described() for each in cuts.tiles]
        in_scene = self.start_plan().instances
        self.size = self.original_size = cuts.size
        counts = np.zeros(len(self.size), np.int64) if self.counts is None else self.counts
        for each in self.of(InstanceColumn):
            each.move_into(cuts.areas[:, [1, 0, 3, 2]].repeat(counts, axis=0))
        left = self.start_plan().instances
        for key, outlines in list(left.outlines.items())[:1]:
            whole = in_scene.outlines[key][np.searchsorted(in_scene.source, left.source)]
            self._left_by_tile = polygons.share(outlines, whole)
        first = np.cumsum(counts) - counts
        kept = Ragged(left.source - first[left.owner], np.bincount(left.owner, minlength=len(counts)))
        self.counts = None if self.counts is None else kept.counts
        for each in self.of(InstanceColumn):
            each.keep(left.source, kept.counts)
        for pixels in (each for each in self.of(PixelColumn) if each.key not in self.independent):
            pixels.cut(cuts, kept)

    def start_plan(self) -> PlanState:
        """Return an empty plan for all fields but the `independent` ones."""
        boxes, points = ({c.key: c.flat for c in self.of(kind)} for kind in (BoxesColumn, KeypointsColumn))
        boxes = {c.key: c.corners() for c in self.of(OrientedBoxesColumn)} | boxes  # The first decides.
        counts = np.zeros(len(self.size), np.int64) if self.counts is None else self.counts
        instances = Instances.read(counts, self.original_size, boxes, points)
        if self._left_by_tile is not None:
            instances = replace(instances, visibility=self._left_by_tile[instances.source])
        has_targets = any(column.field.kind in TARGET_KINDS for column in self.columns)
        state = self._started(self.size, self.original_size, instances, has_targets)
        if self.grid > 1:
            state.keep_to(self.grid)
        state.image_keys = tuple(key for key in self._images() if key not in self.independent)
        for mask in sorted(self.of(MaskColumn), key=lambda c: (c.key != "mask", str(c.key)))[:1]:
            state.masks = StoredMasks(
                mask.key, mask.images, mask.field.ignore_index, mask.fill, mask.given_at
            )
        kinds = {column.key: column.field.kind for column in self.columns}
        state.mask_kinds = {key: kind for key, kind in kinds.items() if kind in ("mask", "instance_masks")}
        state.outlines = {column.key: column.outlines for column in self.of(InstanceMasksColumn)}
        return state

    def start_own_plan(self, key: str) -> PlanState:
        """Return an empty plan for an independent field, which has no targets."""
        images = self.independent[key].images
        nothing = Instances.read(np.zeros(len(self.size), np.int64), images.original_size, {}, {})
        state = self._started(images.size, images.original_size, nothing, False)
        state.image_keys = (key,)
        state.masks = StoredMasks("", ImageList([]), Field.ignore_index, Field.ignore_index)
        return state

    def _started(
        self, size: np.ndarray, original_size: np.ndarray, instances: Instances, has_targets: bool
    ) -> PlanState:
        state = PlanState(size, instances, self.indices, has_targets)
        state.timeline = None if self.lengths is None else Timeline.whole(self.lengths)
        if (size != original_size).any():
            state.forward = matrices.axis_aligned(len(size), size / original_size)
            state.instances = instances.moved(Move(state.mask, state.forward, size))
        return state


@dataclass(frozen=True)
class Planned:
    """Samples with their plans.

    Attributes:
        state: The plan of the samples themselves.
        own: Those of their independent fields, by key.
    """

    samples: Samples
    state: PlanState
    own: dict[str, PlanState]

    def of(self, key: str) -> PlanState:
        """Return the plan that a field follows."""
        return self.own.get(key, self.state)

    @property
    def plain(self) -> bool:
        """Whether rendering takes nothing but resizes."""
        return self.state.plain and all(each.plain for each in self.own.values())


def _is_absent(values: Any) -> bool:
    return isinstance(values, list) and first_value(values) is None


def _without_padding(key: str, values: Any, valid: Any) -> Any:
    """Return an instance field without the rows that `instance_valid` marks as padding."""
    try:
        if isinstance(values, list) or isinstance(valid, list):
            return [value[as_array(kept).astype(bool)] for value, kept in zip(values, valid, strict=True)]
        kept = as_array(valid).astype(bool)
        return Ragged(as_array(values)[kept], kept.sum(1))
    except (IndexError, TypeError) as error:
        raise ValueError(f"{key!r} needs a row for each entry of 'instance_valid': {error}") from None
