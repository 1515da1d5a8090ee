"""Transforms that resample to another size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform


class Resampling(Transform):
    """A transform with an interpolation."""

    def __init__(self, interpolation: Any, antialias: bool | None, p: float = 1.0) -> None:
        super().__init__(p)
        self.interpolation = arguments.interpolation(interpolation)
        self.antialias = antialias is not None and arguments.flag("antialias", antialias)

    def _resize(self, plan: Plan, height: Any, width: Any) -> None:
        plan.resize(np.maximum(height, 1), np.maximum(width, 1), self.interpolation, self.antialias)

    def _resize_shorter_side(self, plan: Plan, side: Any, max_size: int | None) -> None:
        short, long = np.minimum(plan.height, plan.width), np.maximum(plan.height, plan.width)
        if side is None:
            assert max_size is not None
            short, long = (max_size * short / long).astype(np.int64), np.full_like(long, max_size)
        else:
            short, long = np.zeros_like(short) + side, (side * long / short).astype(np.int64)
            if max_size is not None:
                short = np.where(long > max_size, (max_size * short / long).astype(np.int64), short)
                long = np.minimum(long, max_size)
        tall = plan.width <= plan.height
        self._resize(plan, np.where(tall, long, short), np.where(tall, short, long))


class Resize(Resampling):
    """Resizes the image to a fixed size, or scales it so that one side has a given length.

        T.Resize((224, 224))  # exactly this size
        T.Resize(256)  # the shorter side becomes 256
        T.Resize(None, max_size=640)  # the longer side becomes 640

    Args:
        size: The output's `(height, width)`, or the length of its shorter side. With `None`, the longer side
            becomes `max_size`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        max_size: A limit on the longer side. It cannot be combined with a `(height, width)` size.
        antialias: Whether to antialias when the image shrinks.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: Any = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.max_size = None if max_size is None else arguments.integer("max_size", max_size, 1)
        self.size: int | tuple[int, int] | None = None
        if size is not None:
            sides = arguments.height_width("size", size)
            self.size = sides if np.size(size) == 2 else sides[0]
        if self.size is None and max_size is None:
            raise ValueError("Resize needs a size, or a max_size for the longer side.")
        if max_size is not None and isinstance(self.size, tuple):
            raise ValueError(
                "max_size cannot be combined with a (height, width) size. Give size as one number."
            )
        if max_size is not None and isinstance(self.size, int) and max_size < self.size:
            raise ValueError(
                f"max_size={max_size} limits the longer side, so it must be at least size={size}."
            )

    def plan(self, plan: Plan, rng: Rng) -> None:
        if isinstance(self.size, tuple):
            self._resize(plan, *self.size)
        else:
            self._resize_shorter_side(plan, self.size, self.max_size)


class RandomResizedCrop(Resampling):
    """Crops a window of random area and aspect ratio, and resizes it to a fixed size.

        T.RandomResizedCrop(224, scale=(0.25, 1.0))

    Args:
        size: The output's `(height, width)`, or one number for a square.
        scale: The `(min, max)` area of the window, as a fraction of the image's.
        ratio: The `(min, max)` ratio of the window's width to its height.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        antialias: Whether to antialias when the window shrinks.
        p: The probability that a sample is transformed.
    """

    _TRIES = 10

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, antialias, p)
        self.size = arguments.height_width("size", size)
        self.scale = arguments.interval("scale", scale, 0)
        self.ratio = arguments.interval("ratio", ratio, 1e-6)

    def plan(self, plan: Plan, rng: Rng) -> None:
        full, first = plan.size, np.arange(len(plan))
        area = (full[:, :1] * full[:, 1:]) * rng.uniform(*self.scale, self._TRIES)
        ratio = np.exp(rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), self._TRIES))
        heights, widths = np.rint(np.sqrt(area / ratio)), np.rint(np.sqrt(area * ratio))
        fits = (heights * widths > 0) & (heights <= full[:, :1]) & (widths <= full[:, 1:])
        chosen = first, fits.argmax(1)
        size, missed = np.stack([heights[chosen], widths[chosen]], axis=1), ~fits[chosen]
        corner = rng.integers(0, full - size + 1, 2)
        if missed.any():  # The window is then the largest centred one of an allowed shape.
            largest = np.rint(full[missed, ::-1] * (1 / self.ratio[0], self.ratio[1]))
            size[missed] = np.clip(largest, 1, full[missed])
            corner[missed] = (full - size)[missed] // 2
        plan.crop(corner[:, 0], corner[:, 1], size[:, 0], size[:, 1])
        plan.resize(*self.size, self.interpolation, self.antialias)
