"""The state of a plan while transforms add to it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tvdata.io.outlines import Outlines
from tvdata.plan import matrices
from tvdata.plan.channels import Channels
from tvdata.plan.cursor import Cursor
from tvdata.plan.instances import Instances
from tvdata.plan.steps import (
    EFFECTS,
    NEEDS_STATISTICS,
    Call,
    Fill,
    Filter,
    Keys,
    Layer,
    Move,
    Op,
    Opcode,
    Pass,
    Paste,
    Reframe,
)
from tvdata.plan.stored_masks import StoredMasks
from tvdata.plan.timeline import Timeline


@dataclass
class Segment:
    """Passes in which no sample waits for another.

    Attributes:
        size: Of the images that it reads.
        source: The segment whose output it reads, or -1 for the fetched pixels.
        backdrop: The segment whose output its layers read.
        call, paste: Run on the source's images first.
        images_only: Whether it is a side chain, which leaves every other field as it is.
        instances: As they stand at its end.
    """

    size: np.ndarray
    instances: Instances
    source: int = -1
    backdrop: int = -1
    call: Call | None = None
    images_only: bool = False
    passes: list[Pass] = field(default_factory=lambda: [Pass()])
    paste: Paste | None = None


class PlanState:
    """Segments of passes of steps, and the sizes, coordinates and labels that follow from them.

    Attributes:
        size: (B, 2) of each image as it stands.
        content_size: The same before padding to the batch's largest.
        grid: Sizes and offsets are kept to multiples of this, so that coarser fields have whole pixels.
        rounded_off: (B, 2) by how much that has changed the size that a step last asked for.
        forward: (B, 3, 3) from source to current coordinates.
        mask: The samples that steps now apply to.
        conditional: Whether `mask` can leave a sample out.
        path, transform: Of the transform that is being planned.
        partners, shares: (B, K) whose labels make up each label, and in which parts.
        image_keys: The image fields, the main one first.
        mask_kinds: The kind of each field of masks or instance masks.
        outlines: For each field of instance masks, a function that returns them as they were read.
        reads_masks: Whether a transform so far has needed the pixels of instance masks.
        timeline: The frames of the clip fields, if there are any.
        masks: The field of class ids that transforms read, if there is one.
        views: Once the plan has forked, the states that carry on from it.
        saw_batch: Whether a transform so far may have let one sample's steps depend on another sample.
        reads_alone: Whether each sample would read the same pixels in any other batch.
    """

    def __init__(
        self, size: np.ndarray, instances: Instances, indices: np.ndarray, has_targets: bool
    ) -> None:
        self.count = len(size)
        self.indices = indices
        self.has_targets = has_targets
        # With the samples along the fastest axis, numpy's loops run over them and not over a pair of sides.
        self.size = self.content_size = size = np.asfortranarray(size)
        self.grid, self.rounded_off = 1, np.zeros_like(size)
        self.forward = matrices.identity(self.count)
        self.mask = np.ones(self.count, bool)
        self.conditional = False
        self.path = ""
        self.transform: object = None
        self.segments = [Segment(size, instances)]
        self.channels: list[Channels] = []
        self.partners, self.shares = np.arange(self.count)[:, None], np.ones((self.count, 1))
        self.image_keys: tuple[str, ...] = ()
        self.mask_kinds: dict[str, str] = {}
        self.outlines: dict[str, Callable[[], Outlines]] = {}
        self.reads_masks = False
        self.timeline: Timeline | None = None
        self.masks: StoredMasks | None = None
        self.views: dict[str, list[PlanState]] = {}
        self.is_view = False
        self.saw_batch, self.reads_alone = False, True
        self._cursor = Cursor()
        self._pending: list[tuple[Reframe, list[Layer]]] | None = None

    @property
    def instances(self) -> Instances:
        return self.segments[-1].instances

    @instances.setter
    def instances(self, instances: Instances) -> None:
        self.segments[-1].instances = instances

    def boxed(self) -> Instances:
        """Return the instances, for a transform that needs their boxes."""
        if self.instances.outlines:
            return self.instances
        if len(self.instances):
            raise ValueError(
                f"{self.path} needs boxes. Add them to the samples, or declare their key in fields."
            )
        return replace(self.instances, outlines={"": np.zeros((0, 4, 2))})

    def stored_masks(self) -> StoredMasks:
        """Return the masks, for a transform that needs their class ids."""
        if self.masks is None:
            raise ValueError(
                f"{self.path} needs a mask of class ids. Add one to the samples, or declare its key in "
                "fields, as 'mask'."
            )
        return self.masks

    def frames(self) -> Timeline:
        """Return the timeline, for a transform that needs clips."""
        if self.timeline is None:
            raise ValueError(
                f"{self.path} needs a clip. Declare the key of the videos in fields, as {{'video': 'clip'}}."
            )
        return self.timeline

    def fork(self) -> "PlanState":
        """Return a state that carries on from here on its own."""
        other = copy.copy(self)
        other.segments = [replace(s, passes=[p.copy() for p in s.passes]) for s in self.segments]
        other.channels, other.views, other.is_view = self.channels.copy(), {}, True
        return other

    def rendered(self) -> list["PlanState"]:
        """Return the states that are rendered: its views, or else itself."""
        return [view for views in self.views.values() for view in views] or [self]

    @property
    def plain(self) -> bool:
        """Whether rendering takes nothing but resizes."""
        return all(step.plain for state in self.rendered() for s in state.segments for step in s.passes)

    def snapped(self, places: np.ndarray) -> np.ndarray:
        """Return the nearest places on the `grid`."""
        return places if self.grid == 1 else (places + self.grid // 2) // self.grid * self.grid

    def granted(self, size: np.ndarray) -> np.ndarray:
        """Return the size on the `grid` that a step gets which asks for `size`."""
        if self.grid == 1:
            return size
        fitted = np.maximum(size - size % self.grid, self.grid)
        self.rounded_off = np.where(self.mask[:, None], size - fitted, self.rounded_off)
        return np.asarray(fitted)

    def keep_to(self, grid: int) -> None:
        """Set the `grid`, and cut off the last rows and columns that do not fill a cell of it."""
        self.grid, size = grid, self.size - self.size % grid
        self.move(Reframe(self.mask, matrices.identity(self.count), size, 0 * size, None))

    def require_one_size(self, purpose: str) -> None:
        """Raise unless all images have the same size."""
        odd = np.flatnonzero((self.size != self.size[0]).any(1))
        if len(odd):
            first, second = (
                f"sample {self.indices[i]} is {self.size[i, 0]}x{self.size[i, 1]}" for i in (0, odd[0])
            )
            raise ValueError(
                f"{purpose} needs images of one size, but {first} and {second} (height x width). Bring them "
                "to one size first, with Resize((height, width)), CenterCrop, RandomResizedCrop, Letterbox "
                "or PadToLargest."
            )

    @contextmanager
    def only(self, mask: np.ndarray) -> Iterator[None]:
        """Limit the steps added inside to the samples under `mask`."""
        before = self.mask, self.conditional
        self.mask, self.conditional = self.mask & mask, True
        try:
            yield
        finally:
            self.mask, self.conditional = before

    def branches(self, branches: Sequence[tuple[np.ndarray, Callable[[], object]]]) -> None:
        """Plan alternatives under masks that do not overlap, side by side in the same passes."""
        start = end = self._cursor
        for mask, plan_branch in branches:
            self._cursor, segments = start, len(self.segments)
            with self.only(mask):
                plan_branch()
            if len(self.segments) == segments:
                end = end.joined(self._cursor)
            else:  # The branch waited for the whole batch, so the others follow it.
                start = end = self._cursor
        self._cursor = end

    def move(self, move: Move) -> None:
        """Add a step whose `matrix` and `size` already leave the samples outside its mask alone."""
        if not self._cursor.takes(move):
            self._open()
        self._pass.moves.append(move)
        self.reads_alone &= not (self.saw_batch and self._reads_source)
        self._cursor = self._cursor.after(move)
        self.size, self.forward = move.size, move.matrix @ self.forward
        self.content_size = np.where(move.mask[:, None], move.size, self.content_size)
        self.instances = self.instances.moved(move)

    def start_pass(self, *, finished_pixels: bool = False) -> None:
        """Have the next step lead a pass; with `finished_pixels`, one that reads another's output."""
        if not self._cursor.empty or (finished_pixels and self._reads_source):
            self._open()

    def seal(self) -> None:
        """Let no further move into the open pass."""
        self._cursor = replace(self._cursor, sealed=True)

    def filter(self, step: Filter) -> None:
        self.start_pass(finished_pixels=True)
        self._pass.filters.append(step)
        self.seal()

    def op(
        self,
        code: Opcode,
        *parameters: Any,
        keys: Keys = None,
        value: str | Fill = "mean",
        targets: dict[str, float] | None = None,
    ) -> None:
        """Add a step on pixel values. Its parameters are numbers or (B,) arrays, or one (B, n) array."""
        if self.channels and code in (Opcode.MATRIX, Opcode.NOISE, Opcode.CLAHE) and self._narrows:
            self._begin()  # Three equal channels stand in for grey, and these steps would tell them apart.
        if code in NEEDS_STATISTICS:
            self.start_pass(finished_pixels=True)
        if code in EFFECTS and not (self._cursor.empty and self._cursor.index):
            self._open()  # Others may read what a segment's first pass reads.
        if parameters and np.ndim(parameters[0]) == 2:
            table = parameters[0]
        else:
            table = np.empty((self.count, len(parameters)), np.float32)
            for column, parameter in enumerate(parameters):
                table[:, column] = parameter
        if not np.isfinite(table.sum()) and not np.isfinite(table[self.mask]).all():
            raise ValueError(f"{self.path} gave a colour step a value that is not finite.")
        op = Op(self.mask, keys, self._cursor.slots, code, table, self.path, value, targets or {})
        self._pass.ops.append(op)
        self._cursor = replace(self._cursor, slots=self._cursor.slots + (code not in EFFECTS))

    def widen(self, keys: Keys, *, drops_alpha: bool = False) -> None:
        """Give all images three channels: as they are fetched, unless a step so far would notice."""
        segment = 0
        if self._counts_channels():
            segment = len(self.segments)
            self._begin()
            self.seal()  # Filters and statistics cannot read a channel three times.
        self.channels.append(Channels(3, keys, segment, drops_alpha))

    def narrow(self, keys: Keys) -> None:
        """Cut all images, whose channels are equal, to one."""
        if not self._counts_channels():
            self.widen(keys)  # A batch may then hold both grey and RGB images.
        self.channels.append(Channels(1, keys, len(self.segments) - 1))

    def call(self, keys: Keys, seed: int) -> None:
        """Have the current transform's function run on the images as they stand."""
        self.require_one_size(self.path)
        self._begin(call=Call(self.mask, keys, self.path, seed))

    @contextmanager
    def mixing(self) -> Iterator[None]:
        """Let all mixes added inside, whose masks do not overlap, read the same images."""
        if self._pending is not None:
            yield
            return
        pending: list[tuple[Reframe, list[Layer]]] = []
        self._pending = pending
        try:
            yield
        finally:
            self._pending = None
        if pending:
            self._apply(pending)

    def mix(self, size: np.ndarray, fill: Fill, layers: list[Layer]) -> None:
        """Rebuild each sample from `layers` on a blank canvas of `size`. The first is its own."""
        shift = np.where(self.mask[:, None], layers[0].shift, 0)
        blank = Reframe(self.mask, matrices.axis_aligned(self.count, shift=shift), size, self.size, fill)
        with self.mixing():
            assert self._pending is not None
            self._pending.append((blank, layers))

    def paste(self, paste: Paste, instances: Instances) -> None:
        """Paste parts of the images as they stand into each other, which leaves these `instances`."""
        self._begin()
        self.segments[-1].paste, self.instances = paste, instances.restarted()
        self.content_size = np.maximum(self.content_size, paste.cover.boxes()[:, :1:-1].astype(np.int64))
        share = paste.cover.areas() / self.size.prod(1)
        self._mix_labels([np.arange(self.count), paste.partner], [1 - share, share])

    def blend(self, chains: Sequence[Callable[[], object]], weights: np.ndarray) -> None:
        """Replace the images by a weighted sum of themselves and of what each chain makes of them.

        `weights` is (B, 1 + chains). The chains keep the size, and no other field follows them.
        """
        origin, before = len(self.segments) - 1, (self.forward, self.content_size)
        instances, rows = self.instances.restarted(), np.arange(self.count)
        area = np.concatenate([0 * self.size, self.size], axis=1)
        weights = np.where(self.mask[:, None], weights, np.eye(1, weights.shape[1]))
        totals = np.maximum(np.cumsum(weights, axis=1), 1e-30)
        for number, plan_chain in enumerate(chains):
            self._begin(source=origin, images_only=True)
            plan_chain()
            if (self.size != area[:, 2:]).any():
                raise ValueError(f"{self.path} gave blend() a function that changes the size of the images.")
            self.start_pass()
            kept = totals[:, number] / totals[:, number + 1]
            self._pass.layers.append(Layer(np.ones_like(self.mask), 0, rows, area, 0 * self.size, kept, kept))
            self.instances = instances
        self.forward, self.content_size = before
        self._begin()

    @property
    def _pass(self) -> Pass:
        if self.views:
            raise ValueError(f"Views must come last, but {self.path} adds a step. Move it into each view.")
        return self.segments[-1].passes[self._cursor.index]

    @property
    def _reads_source(self) -> bool:
        return self._cursor.index == 0 and len(self.segments) == 1

    @property
    def _narrows(self) -> bool:
        return any(each.count == 1 and each.segment == len(self.segments) - 1 for each in self.channels)

    def _counts_channels(self) -> bool:
        """Tell whether a step so far gives grey images another result than their three equal channels."""
        codes = {op.code for s in self.segments for step in s.passes for op in step.ops}
        if codes & {Opcode.NOISE, Opcode.CLAHE}:
            return True
        return any(s.call for s in self.segments) or any(c.count == 1 for c in self.channels)

    def _open(self) -> None:
        self._cursor = Cursor(self._cursor.index + 1)
        if self._cursor.index == len(self.segments[-1].passes):
            self.segments[-1].passes.append(Pass())

    def _begin(self, source: int | None = None, call: Call | None = None, images_only: bool = False) -> None:
        last = len(self.segments) - 1
        source = last if source is None else source
        self.segments.append(Segment(self.size, self.instances.restarted(), source, last, call, images_only))
        self._cursor = Cursor()

    def _apply(self, mixes: list[tuple[Reframe, list[Layer]]]) -> None:
        self._begin()
        layers = [layer for _, own in mixes for layer in own]
        mask = np.logical_or.reduce([blank.mask for blank, _ in mixes])
        for blank, _ in mixes:
            self._pass.moves.append(blank)
            self.size = np.where(blank.mask[:, None], blank.size, self.size)
            self.forward = blank.matrix @ self.forward
        changed = (self.size != self.segments[-1].size).any(1)
        content = self.content_size
        self.content_size = np.where(changed[:, None], self.size, content)
        if (self.content_size != self.size).any():  # A partner may cover some of a sample's padding.
            for layer in layers:
                reach = np.minimum(content[layer.partner] + layer.shift, layer.area[:, 2:])
                self.content_size = np.maximum(self.content_size, reach * layer.mask[:, None])
        self._pass.layers.extend(layers)
        self.seal()
        self.instances = self.instances.mixed(layers, mask)
        self._mix_labels(
            [np.arange(self.count), *(layer.partner for layer in layers)],
            [~mask, *(layer.share * layer.mask for layer in layers)],
        )

    def _mix_labels(self, rows: list[np.ndarray], parts: list[np.ndarray]) -> None:
        partners, shares = np.stack(rows, axis=1), np.stack(parts, axis=1)
        self.shares = (shares[..., None] * self.shares[partners]).reshape(self.count, -1)
        self.partners = self.partners[partners].reshape(self.count, -1)
