"""Albumentations' dropout of several rectangles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues
from tvdata.transforms._warp import Colour


def _side_range(name: str, value: Any) -> tuple[float, float]:
    low, high = arguments.interval(name, value, 0)
    if high >= 1 and not (low.is_integer() and high.is_integer()):
        raise ValueError(
            f"{name} must be two fractions below 1 or two whole numbers of pixels, not {value!r}."
        )
    return low, high


class CoarseDropout(OnValues):
    """Overwrites several random rectangles of the images.

    Keypoints in a hole become invisible. A box shrinks if a hole covers one whole side of it, and its object
    is dropped if one hole covers all that is left. Dense fields keep their values.

    Args:
        num_holes_range: The `(min, max)` number of holes, with both ends included.
        hole_height_range: The `(min, max)` height of a hole in pixels. Values below 1 are fractions of the
            image's height.
        hole_width_range: The `(min, max)` width of a hole, given in the same way.
        fill: The colour of the holes: a value in 0..1, or one per channel. `"mean"` is 0 after normalisation,
            and `"random"` is N(0, 1) noise after normalisation.
        fill_mask: The class id to write into the holes in masks. If it is given, the holes are also cleared
            in instance masks. By default, both keep their values.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed. If keys are given, boxes
            and keypoints stay as they are.
    """

    def __init__(
        self,
        num_holes_range: Sequence[int] = (1, 2),
        hole_height_range: Sequence[float] = (0.1, 0.2),
        hole_width_range: Sequence[float] = (0.1, 0.2),
        fill: Colour = 0,
        fill_mask: int | None = None,
        *,
        p: float = 0.5,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        arguments.interval("num_holes_range", num_holes_range)
        self.num_holes_range = tuple(arguments.integer("num_holes_range", n, 0) for n in num_holes_range)
        self.hole_height_range = _side_range("hole_height_range", hole_height_range)
        self.hole_width_range = _side_range("hole_width_range", hole_width_range)
        self.fill = fill if isinstance(fill, str) and fill == "random" else arguments.fill(fill)
        self.fill_mask = None if fill_mask is None else arguments.integer("fill_mask", fill_mask)

    def plan(self, plan: Plan, rng: Rng) -> None:
        least, most = self.num_holes_range
        count = rng.integers(least, most + 1)
        top, height = self._spans(rng, plan.height[:, None], *self.hole_height_range)
        left, width = self._spans(rng, plan.width[:, None], *self.hole_width_range)
        fill = rng if self.fill == "random" else self.fill
        for number, hole in enumerate(zip(top.T, left.T, height.T, width.T, strict=True)):
            with plan.only(number < count):
                plan.erase(*hole, fill, fill_mask=self.fill_mask, keys=self.keys)
                if self.keys is None:
                    plan.occlude(*hole)

    def _spans(self, rng: Rng, side: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the (B, holes) starts and lengths along one axis."""
        holes = self.num_holes_range[1]
        if high < 1:
            length = (side * rng.uniform(low, high, holes)).astype(np.int64)
        else:
            length = rng.integers(np.minimum(int(low), side), np.minimum(int(high), side) + 1, holes)
        return rng.integers(0, side - length + 1, holes), length
