"""Resizes that keep the image's shape, as detectors use them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._resize import Resampling


class Letterbox(Resampling):
    """Resizes the image to fit inside a size, keeping its aspect ratio, and pads the rest.

        T.Letterbox(640, fill=114 / 255)

    Args:
        size: The output's `(height, width)`, or one number for a square.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        antialias: Whether to antialias when the image shrinks.
        fill: The colour of the padding: a value in 0..1, one per channel, or `"mean"`.
        center: If true, the image is centred. If false, it lies at the top left.
        scale_up: Whether a smaller image is enlarged.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        fill: float | Sequence[float] | str = 0,
        center: bool = True,
        scale_up: bool = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = arguments.height_width("size", size)
        self.fill = arguments.fill(fill)
        self.center = arguments.flag("center", center)
        self.scale_up = arguments.flag("scale_up", scale_up)

    def plan(self, plan: Plan, rng: Rng) -> None:
        height, width = self.size
        zoom = np.minimum(height / plan.height, width / plan.width).clip(max=np.inf if self.scale_up else 1)
        self._resize(plan, np.rint(plan.height * zoom), np.rint(plan.width * zoom))
        top, left = (room // 2 * self.center for room in (height - plan.height, width - plan.width))
        plan.crop(-top, -left, height, width, self.fill)


class ScaleJitter(Resampling):
    """Resizes the image to fit inside a target size times a random factor, which is large-scale jitter.

    Args:
        target_size: One number for a square, or `(width, height)`. The width comes first, as in torchvision's
            transform of this name.
        scale_range: The `(min, max)` factor.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        antialias: Whether to antialias when the image shrinks.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        target_size: int | Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, antialias, p)
        self.target_size = arguments.height_width("target_size", target_size)
        self.scale_range = arguments.interval("scale_range", scale_range, 0)

    def plan(self, plan: Plan, rng: Rng) -> None:
        fit = np.minimum(self.target_size[1] / plan.height, self.target_size[0] / plan.width)
        zoom = fit * rng.uniform(*self.scale_range)
        self._resize(plan, plan.height * zoom, plan.width * zoom)


class RandomShortestSize(Resampling):
    """Resizes the shorter side to a length that is drawn from a list, and keeps the aspect ratio.

    Args:
        min_size: The lengths to draw from, or a single length.
        max_size: A limit on the longer side.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        antialias: Whether to antialias when the image shrinks.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, antialias, p)
        sides: Any = min_size if arguments.is_sequence(min_size) and np.size(min_size) else [min_size]
        self.min_size = tuple(arguments.integer("min_size", side, 1) for side in sides)
        self.max_size = None if max_size is None else arguments.integer("max_size", max_size, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        side = np.take(self.min_size, rng.integers(0, len(self.min_size)))
        zoom = side / np.minimum(plan.height, plan.width)
        zoom = np.minimum(zoom, (self.max_size or np.inf) / np.maximum(plan.height, plan.width))
        self._resize(plan, plan.height * zoom, plan.width * zoom)


class RandomResize(Resampling):
    """Resizes the shorter side to a length that is drawn from a range, and keeps the aspect ratio.

    Args:
        min_size: The smallest length.
        max_size: The end of the range, which is not included.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        antialias: Whether to antialias when the image shrinks.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, antialias, p)
        self.min_size = arguments.integer("min_size", min_size, 1)
        self.max_size = arguments.integer("max_size", max_size, self.min_size)

    def plan(self, plan: Plan, rng: Rng) -> None:
        self._resize_shorter_side(plan, rng.integers(self.min_size, self.max_size), None)
