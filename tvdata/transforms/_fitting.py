"""Resizes and pads that the converters need, with the rounding of timm and Albumentations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan.plan import PADDING_MODES, Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._resize import Resampling

# The share of the padding that goes above the image, and to its left.
_POSITIONS = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (0, 1),
    "bottom_left": (1, 0),
    "bottom_right": (1, 1),
}


class ResizeToFit(Resampling):
    """Resizes, keeping the shape, so that the image just fits inside a frame or just covers it.

    Args:
        frames: `(height, width)` pairs, of which each sample gets one. A side of `None` sets no limit.
        cover: Whether the image covers the frame.
    """

    def __init__(
        self,
        frames: Sequence[Sequence[int | None]],
        cover: bool = False,
        interpolation: Any = "bilinear",
        antialias: bool = True,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, antialias, p)
        self.frames = tuple((height, width) for height, width in frames)
        self.cover = cover

    def plan(self, plan: Plan, rng: Rng) -> None:
        frame = np.array(self.frames, np.float64)[rng.integers(0, len(self.frames))]
        zoom = (np.fmax if self.cover else np.fmin)(frame[:, 0] / plan.height, frame[:, 1] / plan.width)
        self._resize(plan, np.rint(plan.height * zoom), np.rint(plan.width * zoom))


class PadIfNeeded(Transform):
    """Pads an image up to a least size, and then up to multiples.

    Args:
        size, multiple: `(height, width)` each.
        position: Where the image lies: `"center"`, a corner such as `"top_left"`, or `"random"`.
    """

    def __init__(
        self,
        size: Sequence[int],
        multiple: Sequence[int] = (1, 1),
        position: str = "center",
        fill: Any = 0,
        padding_mode: str = "constant",
        p: float = 1.0,
    ) -> None:
        super().__init__(p)
        self.size = arguments.height_width("size", size)
        self.multiple = arguments.height_width("multiple", multiple)
        self.position: str = one_of("position", position, (*_POSITIONS, "random"))
        self.fill = arguments.fill(fill)
        self.padding_mode: str = one_of("padding_mode", padding_mode, PADDING_MODES)

    def plan(self, plan: Plan, rng: Rng) -> None:
        size = plan.size
        lack = -(-np.maximum(size, self.size) // self.multiple) * self.multiple - size
        if self.position == "random":
            before = rng.integers(0, lack + 1, 2)
        else:
            before = (lack * _POSITIONS[self.position]).astype(np.int64)
        (top, left), (bottom, right) = before.T, (lack - before).T
        plan.pad(top, left, bottom, right, self.fill, self.padding_mode)
