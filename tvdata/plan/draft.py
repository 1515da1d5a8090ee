"""The state of a plan while transforms add to it, and the rules by which steps share a pass."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.instances import Instances
from tvdata.plan.steps import (
    NEEDS_STATISTICS,
    Call,
    Fill,
    Filter,
    Kernel,
    Keys,
    Layer,
    Move,
    Op,
    Opcode,
    Pass,
    Reframe,
    Resize,
    Warp,
)


@dataclass(frozen=True)
class _Cursor:
    """What the open pass may hold. It follows the transform list and never the draws."""

    index: int = 0
    slots: int = 0
    moved: bool = False
    resized: bool = False
    warped: bool = False
    sealed: bool = False
    filters: frozenset[tuple[Kernel, bool]] = frozenset()
    fills: frozenset[Fill] = frozenset()

    @property
    def empty(self) -> bool:
        return not (self.moved or self.sealed or self.slots)

    def takes(self, move: Move) -> bool:
        if self.sealed or self.slots:
            return False
        if isinstance(move, Reframe):
            return move.fill is None or self.fills <= {move.fill}
        if isinstance(move, Resize | Warp) and not self.filters <= {(move.kernel, move.antialias)}:
            return False
        if isinstance(move, Warp):
            return self.warped or not self.moved
        return not (isinstance(move, Resize) and self.resized)

    def after(self, move: Move) -> "_Cursor":
        resamples = {(move.kernel, move.antialias)} if isinstance(move, Resize | Warp) else set()
        fills = {move.fill} if isinstance(move, Reframe) and move.fill is not None else set()
        resized, warped = self.resized or isinstance(move, Resize), self.warped or isinstance(move, Warp)
        return _Cursor(
            self.index, 0, True, resized, warped, False, self.filters | resamples, self.fills | fills
        )

    def joined(self, other: "_Cursor") -> "_Cursor":
        if self.index != other.index:
            return self if self.index > other.index else other
        return _Cursor(
            self.index,
            max(self.slots, other.slots),
            self.moved or other.moved,
            self.resized or other.resized,
            self.warped or other.warped,
            self.sealed or other.sealed,
            self.filters | other.filters,
            self.fills | other.fills,
        )


@dataclass
class Segment:
    """Passes in which no sample waits for another.

    Attributes:
        size: Of the images that it reads.
        source: The segment whose output it reads, or -1 for the fetched pixels.
        backdrop: The segment whose output its layers read.
        call: Runs on the source's images first.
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


@dataclass(frozen=True)
class Channels:
    """A request for images of `count` channels, made during `segment`."""

    count: int
    keys: Keys
    segment: int
    drops_alpha: bool


class Draft:
    """Segments of passes of steps, and the sizes, coordinates and labels that follow from them.

    Attributes:
        size: (B, 2) of each image as it stands.
        content_size: The same before padding to the batch's largest.
        forward: (B, 3, 3) from source to current coordinates.
        mask: The samples that steps now apply to.
        conditional: Whether `mask` can leave a sample out.
        partners, shares: (B, K) whose labels make up each label, and in which parts.
        views: Once the plan has forked, the drafts that carry on from it.
    """

    def __init__(
        self, size: np.ndarray, instances: Instances, indices: np.ndarray, has_targets: bool
    ) -> None:
        self.count = len(size)
        self.indices = indices
        self.has_targets = has_targets
        self.size = self.content_size = size
        self.forward = matrices.identity(self.count)
        self.mask = np.ones(self.count, bool)
        self.conditional = False
        self.path = ""
        self.segments = [Segment(size, instances)]
        self.channels: list[Channels] = []
        self.partners, self.shares = np.arange(self.count)[:, None], np.ones((self.count, 1))
        self.views: dict[str, list[Draft]] = {}
        self._cursor = _Cursor()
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

    def fork(self) -> "Draft":
        """Return a draft that carries on from here on its own."""
        other = copy.copy(self)
        other.segments = [replace(s, passes=[p.copy() for p in s.passes]) for s in self.segments]
        other.channels, other.views = self.channels.copy(), {}
        return other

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
        self._cursor = self._cursor.after(move)
        self.size, self.forward = move.size, move.matrix @ self.forward
        self.content_size = np.where(move.mask[:, None], move.size, self.content_size)
        self.instances = self.instances.moved(move)

    def start_pass(self, *, finished_pixels: bool = False) -> None:
        """Have the next step lead a pass; with `finished_pixels`, one that reads another's output."""
        reads_source = self._cursor.index == 0 and len(self.segments) == 1
        if not self._cursor.empty or (finished_pixels and reads_source):
            self._open()

    def seal(self) -> None:
        """Let no further move into the open pass."""
        self._cursor = replace(self._cursor, sealed=True)

    def filter(self, step: Filter) -> None:
        self.start_pass(finished_pixels=True)
        self._pass.filters.append(step)
        self.seal()

    def op(self, code: Opcode, *parameters: Any, keys: Keys = None, value: str | Fill = "mean") -> None:
        """Add a step on pixel values. Its parameters are numbers or (B,) arrays, or one (B, n) array."""
        if code in NEEDS_STATISTICS:
            self.start_pass(finished_pixels=True)
        if parameters and np.ndim(parameters[0]) == 2:
            table = parameters[0]
        else:
            table = np.empty((self.count, len(parameters)), np.float32)
            for column, parameter in enumerate(parameters):
                table[:, column] = parameter
        if not np.isfinite(table.sum()) and not np.isfinite(table[self.mask]).all():
            raise ValueError(f"{self.path} gave a colour step a value that is not finite.")
        self._pass.ops.append(Op(self.mask, keys, self._cursor.slots, code, table, self.path, value))
        self._cursor = replace(self._cursor, slots=self._cursor.slots + 1)

    def set_channels(self, count: int, keys: Keys, *, drops_alpha: bool = False) -> None:
        """Ask for one or three channels. Under a condition it is three, so that the batch agrees."""
        self.channels.append(
            Channels(3 if self.conditional else count, keys, len(self.segments), drops_alpha)
        )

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
            self.start_pass()
            kept = totals[:, number] / totals[:, number + 1]
            self._pass.layers.append(Layer(np.ones_like(self.mask), 0, rows, area, 0 * self.size, kept, kept))
            self.instances = instances
        self.forward, self.content_size = before
        self._begin()

    @property
    def _pass(self) -> Pass:
        return self.segments[-1].passes[self._cursor.index]

    def _open(self) -> None:
        self._cursor = _Cursor(self._cursor.index + 1)
        if self._cursor.index == len(self.segments[-1].passes):
            self.segments[-1].passes.append(Pass())

    def _begin(self, source: int | None = None, call: Call | None = None, images_only: bool = False) -> None:
        last = len(self.segments) - 1
        source = last if source is None else source
        self.segments.append(Segment(self.size, self.instances.restarted(), source, last, call, images_only))
        self._cursor = _Cursor()

    def _apply(self, mixes: list[tuple[Reframe, list[Layer]]]) -> None:
        self._begin()
        layers = [layer for _, own in mixes for layer in own]
        mask = np.logical_or.reduce([blank.mask for blank, _ in mixes])
        for blank, _ in mixes:
            self._pass.moves.append(blank)
            self.size = np.where(blank.mask[:, None], blank.size, self.size)
            self.forward = blank.matrix @ self.forward
        changed = (self.size != self.segments[-1].size).any(1)
        self.content_size = np.where(changed[:, None], self.size, self.content_size)
        self._pass.layers.extend(layers)
        self.seal()
        self.instances = self.instances.mixed(layers, mask)
        partners = np.stack([np.arange(self.count), *(layer.partner for layer in layers)], axis=1)
        shares = np.stack([~mask, *(layer.share * layer.mask for layer in layers)], axis=1)
        self.shares = (shares[..., None] * self.shares[partners]).reshape(self.count, -1)
        self.partners = self.partners[partners].reshape(self.count, -1)
