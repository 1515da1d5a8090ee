"""Transforms that crop or pad by whole pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan.plan import PADDING_MODES, Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform

_TRIES, _GRID, _SLACK = 10, 64, 1e-6
# Which samples have something to crop around, and the (B, yx) pixels from and up to which it reaches.
_Target = tuple[np.ndarray, np.ndarray, np.ndarray]


def _padding(value: Any) -> tuple[int, int, int, int]:
    """Return (left, top, right, bottom)."""
    sides = [
        arguments.integer("padding", side) for side in (value if arguments.is_sequence(value) else [value])
    ]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"padding must be one number, (x, y) or (left, top, right, bottom), not {value!r}.")
    left, top, right, bottom = sides * (4 // len(sides))
    return left, top, right, bottom


class Pad(Transform):
    """Adds pixels around the image. A negative amount crops.

    Args:
        padding: The number of pixels to add on all sides, or `(x, y)`, or `(left, top, right, bottom)`.
        fill: The colour of constant padding: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"`, `"edge"`, `"reflect"` or `"symmetric"`.
    """

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: float | Sequence[float] | str = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.padding = _padding(padding)
        self.fill = arguments.fill(fill)
        self.padding_mode: str = one_of("padding_mode", padding_mode, PADDING_MODES)

    def plan(self, plan: Plan, rng: Rng) -> None:
        left, top, right, bottom = self.padding
        plan.pad(top, left, bottom, right, self.fill, self.padding_mode)


class CenterCrop(Transform):
    """Crops the middle of the image. An image that is too small is padded with black.

    Args:
        size: The output's `(height, width)`, or one number for a square.
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.height_width("size", size)

    def plan(self, plan: Plan, rng: Rng) -> None:
        top, left = (
            np.where(room >= 0, np.rint(room / 2), -(-room // 2))
            for room in (plan.height - self.size[0], plan.width - self.size[1])
        )
        plan.crop(top, left, *self.size, fill=0)


def _foreground(plan: Plan, rng: Rng) -> _Target:
    pixel = plan.find_in_mask(rng, (0, plan.ignore_index), invert=True)
    return pixel[:, 0] >= 0, pixel, pixel + 1


def _object(plan: Plan, rng: Rng) -> _Target:
    counts = np.bincount(plan.owners, minlength=len(plan))
    chosen, found = np.cumsum(counts) - counts + rng.integers(0, counts), counts > 0
    boxes = np.zeros((len(plan), 4))
    boxes[found] = plan.boxes[chosen[found]]
    start, end = np.floor(boxes[:, 1::-1] + _SLACK), np.ceil(boxes[:, :1:-1] - _SLACK)
    return found, start.astype(np.int64), end.astype(np.int64)


_TARGETS = {"mask": _foreground, "boxes": _object}


def _largest_share(plan: Plan, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the commonest class's share of each window's labelled pixels, or 2 if there are none."""
    lines = [(np.arange(n := min(side, _GRID)) * 2 + 1) * side // (2 * n) for side in size.tolist()]
    y, x = (each.ravel() for each in np.meshgrid(*lines, indexing="ij"))
    ids, shares = plan.read_mask(corner[:, :1] + y, corner[:, 1:] + x), np.full(len(plan), 2.0)
    for row in np.flatnonzero(plan.active):
        if len(labelled := ids[row, ids[row] != plan.ignore_index]):
            shares[row] = np.unique(labelled, return_counts=True)[1].max() / len(labelled)
    return shares


class RandomCrop(Transform):
    """Crops a window of a fixed size at a random place, which can be aimed at the labels.

        T.RandomCrop(32, padding=4)
        T.RandomCrop(512, around="mask", p_around=0.5)

    Args:
        size: The output's `(height, width)`, or one number for a square.
        padding: Padding to add before the crop, given as for `Pad`.
        pad_if_needed: Whether to pad an image that is too small. The missing amount is added on both sides.
        fill: The colour of constant padding: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"`, `"edge"`, `"reflect"` or `"symmetric"`.
        around: With `"mask"`, the window contains a random pixel whose class id is neither 0 nor the mask's
            `ignore_index`. With `"boxes"`, it contains a random object's box, or as much of it as fits. A
            sample that has no such pixel or object is cropped anywhere.
        p_around: The probability that `around` applies to a sample. The other samples are cropped anywhere.
        max_class_share: The largest fraction of a window's labelled pixels that one class of the mask may
            cover, measured on a grid of up to 64x64 pixels. Up to ten windows are tried. If none passes, the
            best is taken.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] | str = 0,
        padding_mode: str = "constant",
        *,
        around: str | None = None,
        p_around: float = 1.0,
        max_class_share: float | None = None,
        p: float = 1.0,
    ) -> None:
        super().__init__(p)
        self.around: str | None = None if around is None else one_of("around", around, ("mask", "boxes"))
        self.p_around = arguments.number("p_around", p_around, 0, 1)
        if around is None and self.p_around != 1:
            raise ValueError("p_around has no effect without around. Set around='mask' or around='boxes'.")
        self.max_class_share = (
            None if max_class_share is None else arguments.number("max_class_share", max_class_share, 0, 1)
        )
        self.size = arguments.height_width("size", size)
        self.padding = None if padding is None else _padding(padding)
        self.pad_if_needed = arguments.flag("pad_if_needed", pad_if_needed)
        self.fill = arguments.fill(fill)
        self.padding_mode: str = one_of("padding_mode", padding_mode, PADDING_MODES)

    def plan(self, plan: Plan, rng: Rng) -> None:
        height, width = self.size
        if self.padding or self.pad_if_needed:
            left, top, right, bottom = self.padding or (0, 0, 0, 0)
            lack_y = np.maximum(height - plan.height - top - bottom, 0) * self.pad_if_needed
            lack_x = np.maximum(width - plan.width - left - right, 0) * self.pad_if_needed
            plan.pad(
                top + lack_y, left + lack_x, bottom + lack_y, right + lack_x, self.fill, self.padding_mode
            )
        for row in np.flatnonzero(plan.active & ((plan.height < height) | (plan.width < width)))[:1]:
            raise ValueError(
                f"RandomCrop cannot take {height}x{width} pixels from sample {plan.indices[row]}, "
                f"which is {plan.height[row]}x{plan.width[row]}. Set pad_if_needed=True, or resize it first."
            )
        corner = rng.integers(0, plan.height - height + 1), rng.integers(0, plan.width - width + 1)
        if self.around or self.max_class_share is not None:
            corner = tuple(self._by_labels(plan, rng, np.stack(corner, axis=1)).T)
        plan.crop(*corner, height, width)

    def _by_labels(self, plan: Plan, rng: Rng, corner: np.ndarray) -> np.ndarray:
        """Return the (B, 2) corners of windows that suit the labels. `corner` was drawn without them."""
        grid, best, least = plan.grid, corner.copy(), np.full(len(plan), np.inf)
        size = np.maximum(np.array(self.size) // grid, 1) * grid
        room = np.maximum(plan.size - size, 0)
        aimed, open_ = rng.child("around").chance(self.p_around), plan.active
        for attempt in range(_TRIES):
            own = rng.child(f"try {attempt}")
            if attempt:
                corner = own.integers(0, room + 1, 2)
            corner = np.minimum((corner + grid // 2) // grid * grid, room)  # Where the crop would put it.
            if self.around:
                with plan.only(open_ & aimed):
                    found, start, end = _TARGETS[self.around](plan, own.child("target"))
                aimed &= found
                low, high = np.sort([-((size - end) // grid), start // grid], axis=0).clip(0, room // grid)
                corner = np.where(aimed[:, None], grid * own.integers(low, high + 1, 2), corner)
            if self.max_class_share is None:
                return np.asarray(corner)
            with plan.only(open_):
                share = _largest_share(plan, corner, size)
            better = open_ & (share < least)
            best[better], least[better] = corner[better], share[better]
            if not (open_ := open_ & (share > self.max_class_share)).any():
                break
        return best


class RandomZoomOut(Transform):
    """Places the image at random on a larger canvas, as SSD does.

    Args:
        fill: The colour of the canvas: a value in 0..1, one per channel, or `"mean"`.
        side_range: The `(min, max)` ratio of the canvas's sides to the image's.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        fill: float | Sequence[float] | str = 0,
        side_range: Sequence[float] = (1.0, 4.0),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.fill = arguments.fill(fill)
        self.side_range = arguments.interval("side_range", side_range, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        zoom = rng.uniform(*self.side_range)
        height, width = ((side * zoom).astype(np.int64) for side in (plan.height, plan.width))
        top, left = rng.integers(0, height - plan.height), rng.integers(0, width - plan.width)
        plan.crop(-top, -left, height, width, self.fill)


class PadToLargest(Transform):
    """Pads each image at the right and bottom to the largest height and width in its batch.

        [T.RandomShortestSize(800, max_size=1333), T.PadToLargest(multiple=32)]

    `batch["tvdata"]["size"]` holds each image's size before this padding.

    Args:
        multiple: The height and width are rounded up to a multiple of this, such as a network's stride.
        fill: The colour of the padding: a value in 0..1, one per channel, or `"mean"`.
    """

    _compares_samples = True

    def __init__(self, multiple: int = 1, fill: float | Sequence[float] | str = 0) -> None:
        self.multiple = arguments.integer("multiple", multiple, 1)
        self.fill = arguments.fill(fill)

    def plan(self, plan: Plan, rng: Rng) -> None:
        height, width = (
            -(-side.max() // self.multiple) * self.multiple for side in (plan.height, plan.width)
        )
        plan.pad_to(height, width, self.fill)
