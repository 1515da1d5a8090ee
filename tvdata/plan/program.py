"""Everything that a backend needs to render one field of a batch."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tvdata.plan import pieces
from tvdata.plan import table as t
from tvdata.plan.geometry import Geometry
from tvdata.plan.lowering import FieldFormat, fill_colours, lower
from tvdata.plan.state import PlanState, Segment
from tvdata.plan.steps import Call, Layer, Opcode, Paste
from tvdata.plan.table import Launch


@dataclass(frozen=True)
class Storage:
    """Where a field's images lie in one buffer, in elements.

    Attributes:
        starts: (n,) the first stored pixel of each image.
        strides: (n, 3) along y, x and channels.
        corner: (n, 2) which pixel of the whole image that is, or 0.
        unit: (n,) what a stored 1 is worth, or one such number.
    """

    starts: np.ndarray
    strides: np.ndarray
    corner: Any = 0
    unit: Any = 1.0

    @classmethod
    def dense(cls, size: np.ndarray, channels: int) -> "Storage":
        """Return the storage of HWC images that follow each other."""
        elements = size[:, 0] * size[:, 1] * channels
        strides = size[:, 1:] * np.array([channels, 0, 0]) + np.array([0, channels, 1])
        return cls(np.cumsum(elements) - elements, strides)

    def __getitem__(self, rows: Any) -> "Storage":
        corner, unit = (part[rows] if np.ndim(part) else part for part in (self.corner, self.unit))
        return Storage(self.starts[rows], self.strides[rows], corner, unit)


@dataclass
class Copies:
    """Runs that are copied within a batch of images, which has so many `elements`.

    The rows of `table` are each run's target, source and length, and `total` is the sum of the last.
    """

    table: Any
    total: int
    elements: int

    @classmethod
    def of(cls, paste: Paste, height: int, width: int, channels: int) -> "Copies":
        cover, planes = paste.cover, (np.arange(len(paste.partner)), paste.partner)
        table = np.stack([*(cover.flat(each, height, width) for each in planes), cover.end - cover.start])
        return cls(table * channels, int(table[2].sum()) * channels, cover.count * height * width * channels)


@dataclass
class Stage:
    """A segment's launches for one field. `source` and `backdrop` number stages, -1 being the pixels.

    A `call` first runs on the source, which is `call_shape` as (B, H, W, C). `called` is its mask, on
    the device that renders. `copies` first change the source in place.
    """

    launches: list[Launch]
    source: int
    backdrop: int
    call: Call | None = None
    call_shape: tuple[int, ...] = ()
    called: Any = None
    copies: Copies | None = None


@dataclass
class Program:
    """Stages that end in a tensor of `shape`: (B, C, H, W), or (B, N, H, W) for instance masks.

    That of clips is (B, C, T, H, W).
    """

    stages: list[Stage]
    shape: tuple[int, ...]
    grids: Any


class MergedPlan:
    """A finished state, with each pass's moves merged."""

    def __init__(self, state: PlanState) -> None:
        self.state = state

    @cached_property
    def geometries(self) -> list[list[Geometry]]:
        merged: list[list[Geometry]] = []
        for segment in self.state.segments:
            size = segment.size
            merged.append([])
            for step in segment.passes:
                merged[-1].append(Geometry(size, step.moves))
                size = merged[-1][-1].size
        return merged

    @property
    def first(self) -> Geometry:
        """The geometry that reads the fetched pixels."""
        return self.geometries[0][0]

    def program(
        self, form: FieldFormat, storage: Storage, first: Geometry, *, planar: bool, instances: bool = False
    ) -> Program:
        """Return the program of a field whose pixels lie in `storage` and are read by `first`."""
        stages: list[Stage] = []
        form = replace(form, eight_bit=form.bounded & (storage.unit == 1 / 255))
        stage_of, outputs = {-1: -1}, {-1: storage}
        for number, segment in enumerate(self.state.segments):
            if segment.images_only and form.fill is not None:
                stage_of[number] = stage_of[segment.source]
                continue
            geometries = [first, *self.geometries[0][1:]] if number == 0 else self.geometries[number]
            stage = Stage([], stage_of[segment.source], stage_of[segment.backdrop])
            source, own, kept = outputs[stage.source], form, form.channels
            if self.state.channels:
                given = stages[stage.source].launches[-1].kept if number else form.channels
                source, own, kept = self._converted(number, source, replace(form, channels=given))
            if segment.call and form.takes(segment.call.keys):
                stage.call = segment.call
                stage.call_shape = (len(segment.size), *segment.size[0].tolist(), own.channels)
            if segment.paste:
                height, width = segment.size[0].tolist()
                stage.copies = Copies.of(segment.paste, height, width, stages[stage.source].launches[-1].kept)
            rows = _Rows(segment, own, kept, instances)
            outputs[len(stages)] = rows.write(stage, geometries, source, outputs[stage.backdrop])
            stage_of[number] = len(stages)
            stages.append(stage)
        shape = self._write_output(stages[-1].launches[-1], form, planar, instances)
        return Program(stages, shape, np.concatenate([*form.grids, np.zeros(1, np.float32)]))

    def _converted(
        self, segment: int, source: Storage, form: FieldFormat
    ) -> tuple[Storage, FieldFormat, int]:
        """Return what a segment reads and in which format, and how many channels it writes."""
        kept = form.channels
        for request in self.state.channels:
            if request.segment == segment and form.takes(request.keys):
                if request.count == 3:
                    if request.colours(form.key, form.channels) == 1:
                        source = replace(source, strides=source.strides * (1, 1, 0))
                    form = replace(form, channels=3)
                kept = request.count
        return source, form, kept

    def _write_output(
        self, launch: Launch, form: FieldFormat, planar: bool, instances: bool
    ) -> tuple[int, int, int, int]:
        state, (height, width) = self.state, self.state.size[0].tolist()
        depth = launch.kept
        shown = replace(form, channels=launch.kept)
        mean, std = (shown.per_channel("normalize", v) for v in (form.normalize.mean, form.normalize.std))
        launch.floats[:, launch.gain_at : launch.bias_at] = 1 / std
        launch.floats[:, launch.bias_at : launch.clips_at] = -mean / std
        planes = np.arange(state.count) * depth
        if instances:
            places = state.instances.places()
            depth = int(places.max(initial=-1)) + 1
            planes = state.instances.owner * depth + places
        launch.ints[:, t.TARGET] = planes * height * width
        strides = (width, 1, height * width) if planar else (width * launch.kept, launch.kept, 1)
        launch.ints[:, t.TARGET_Y : t.TARGET_C + 1] = strides
        return state.count, depth, height, width


class _Rows:
    """The images that a segment renders for a field: one per sample, or one per instance."""

    def __init__(self, segment: Segment, form: FieldFormat, kept: int, instances: bool) -> None:
        self.segment, self.form, self.kept, self.instances = segment, form, kept, instances
        self.owner: Any = segment.instances.owner if instances else slice(None)

    def write(self, stage: Stage, geometries: list[Geometry], source: Storage, backdrop: Storage) -> Storage:
        """Give `stage` its launches, and return the storage of what the last one writes."""
        storage = source[self.segment.instances.origin] if self.instances else source
        skips = pieces.skips_canvas(self.segment, self.form)
        for number, (step, geometry) in enumerate(zip(self.segment.passes, geometries, strict=True)):
            if skips and not number:
                continue
            erased = any(self.form.key in op.targets for op in step.ops)
            if number and not (step.moves or step.layers or erased or self.form.fill is None):
                continue
            launch = lower(step, geometry, self.form)
            launch.floats, launch.ints = launch.floats[self.owner], launch.ints[self.owner]
            if skips and number == 1:
                blank = fill_colours(geometries[0], self.form)
                own = geometry.with_kernel(self.form.kernel)  # The field's filter decides how far it reads.
                pieces.Pieces.of(self.segment, self.instances).write(launch, own, blank, backdrop)
            else:
                self._write_source(launch, geometry, storage)
            for layer in self._layers(step.layers):
                self._write_layer(launch, layer, backdrop)
            size = geometry.size[self.owner]
            if number == len(geometries) - 1:
                launch.kept = self.kept
            storage = Storage.dense(size, launch.kept)
            launch.ints[:, t.TARGET], launch.ints[:, t.TARGET_Y : t.TARGET_C + 1] = (
                storage.starts,
                storage.strides,
            )
            launch.elements = int((size[:, 0] * size[:, 1]).sum()) * launch.kept
            stage.launches.append(launch)
        return storage

    def _write_source(self, launch: Launch, geometry: Geometry, storage: Storage) -> None:
        ints = launch.ints
        ints[:, t.SOURCE], ints[:, t.STRIDE_C] = storage.starts, storage.strides[:, 2]
        offset, strides = geometry.addressing(self.owner, storage.strides[:, :2], storage.corner)
        ints[:, t.OFFSET], ints[:, t.STRIDE_Y : t.STRIDE_X + 1] = offset, strides
        launch.floats[:, t.UNIT] = storage.unit

    def _layers(self, layers: list[Layer]) -> list[Layer]:
        if self.form.fill is None or self.instances:
            return layers
        # Class ids and measurements cannot be blended, so the heavier image's stand.
        return [replace(layer, weight=1.0 * (layer.weight > 0.5)) for layer in layers]

    def _write_layer(self, launch: Launch, layer: Layer, backdrop: Storage) -> None:
        mask, partner, weight = layer.mask[self.owner], layer.partner[self.owner], layer.weight[self.owner]
        shows = np.ones_like(mask)
        if self.instances:  # An instance shows in its own layer, and an opaque later one hides it.
            partner, own = self.segment.instances.origin, self.segment.instances.slot
            shows = own == layer.slot
            mask, weight = mask & (shows | (own < layer.slot) & (weight >= 1)), np.ones_like(weight)
        width = backdrop.strides[partner, 0] // launch.channels * shows
        parameters = np.column_stack([layer.area[self.owner], layer.shift[self.owner], weight, width])
        at = launch.ops_at + layer.slot * launch.op_columns
        launch.floats[mask, at], launch.floats[mask, at + 1 : at + 9] = Opcode.PASTE, parameters[mask]
        launch.ints[mask, t.PASTED + layer.slot] = backdrop.starts[partner[mask]]
