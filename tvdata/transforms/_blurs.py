"""Blurs that are not separable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


def _odd_sizes(value: Any, largest: int) -> tuple[int, int]:
    """Return a `blur_limit` as its least and greatest size. An even size grows by one."""
    ends = arguments.interval("blur_limit", value) if arguments.is_sequence(value) else (3, value)
    low, high = (arguments.number("blur_limit", end, 3, largest) for end in ends)
    if low % 1 or high % 1:
        raise ValueError(f"blur_limit must be whole numbers of pixels, not {value!r}.")
    return int(low) | 1, int(high) | 1


def _draw_size(rng: Rng, blur_limit: tuple[int, int]) -> np.ndarray:
    return np.asarray(2 * rng.integers(blur_limit[0] // 2, blur_limit[1] // 2 + 1) + 1)


class MotionBlur(OnValues):
    """Blurs along a short line of random direction, as a moving camera does. Edges are reflected.

    Args:
        blur_limit: The `(min, max)` size of the odd, square kernel that holds the line. One number `n` stands
            for `(3, n)`.
        allow_shifted: Whether the line may lie off the kernel's centre, by up to a quarter of the kernel's
            size.
        angle_range: The `(min, max)` angle of the line, in degrees clockwise from the x axis.
        direction_range: The `(min, max)` direction, within -1..1. At 0 the line reaches equally far both
            ways, at 1 only forwards, and at -1 only backwards.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        blur_limit: int | Sequence[int] = (3, 7),
        allow_shifted: bool = True,
        angle_range: Sequence[float] = (0.0, 360.0),
        direction_range: Sequence[float] = (-1.0, 1.0),
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.blur_limit = _odd_sizes(blur_limit, 255)
        self.allow_shifted = arguments.flag("allow_shifted", allow_shifted)
        self.angle_range = arguments.interval("angle_range", angle_range)
        self.direction_range = arguments.interval("direction_range", direction_range, -1, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        radius = _draw_size(rng, self.blur_limit)[:, None] // 2
        angle, direction = (
            np.radians(rng.uniform(*self.angle_range, 1)),
            rng.uniform(*self.direction_range, 1),
        )
        start, end = np.maximum(direction, 0) - 1, np.minimum(direction, 0) + 1
        # A line has one point per pixel of its square's side. A smaller square repeats its last point.
        along = start + (end - start) * np.minimum(np.arange(self.blur_limit[1]) / (2 * radius), 1)
        places = [
            along * slope + rng.uniform(-0.5, 0.5, 1) * self.allow_shifted
            for slope in (np.sin(angle), np.cos(angle))
        ]
        dy, dx = (np.round(radius + radius * np.clip(place, -1, 1)) - radius for place in places)
        is_new = np.ones(dy.shape, bool)
        is_new[:, 1:] = (np.diff(dy) != 0) | (np.diff(dx) != 0)
        plan.convolve_sparse(dy, dx, is_new / is_new.sum(1, keepdims=True), keys=self.keys)


class MedianBlur(OnValues):
    """Replaces each pixel by the median of a square around it, per channel. Edges are repeated.

    An image that was read as 8-bit is rounded to 8 bits before this step. Other images keep their precision.

    Args:
        blur_limit: The `(min, max)` kernel size, which is odd. One number `n` stands for `(3, n)`.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self, blur_limit: int | Sequence[int] = (3, 7), p: float = 0.5, *, keys: Sequence[str] | None = None
    ) -> None:
        super().__init__(p, keys=keys)
        self.blur_limit = _odd_sizes(blur_limit, 99)

    def plan(self, plan: Plan, rng: Rng) -> None:
        drawn = _draw_size(rng, self.blur_limit)
        for size in range(self.blur_limit[0], self.blur_limit[1] + 1, 2):
            with plan.only(drawn == size):
                plan.median(size, keys=self.keys)
