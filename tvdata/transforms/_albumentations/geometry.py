"""Crops and resizes that draw their numbers as Albumentations does."""

from collections.abc import Sequence

import numpy as np

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._resize import Resampling

Range = Sequence[float]


def _require_size(plan: Plan, height: int, width: int) -> None:
    for row in np.flatnonzero(plan.active & ((plan.height < height) | (plan.width < width)))[:1]:
        raise ValueError(
            f"A crop needs {height}x{width} pixels, but sample {plan.indices[row]} is {plan.height[row]}x"
            f"{plan.width[row]}. Set pad_if_needed=True, or resize it first."
        )


class Crop(Transform):
    """Keeps a window at a fixed `(top, left)`, or by default in the middle, rounded towards the top left."""

    def __init__(self, size: Sequence[int], corner: Sequence[int] | None = None) -> None:
        self.size, self.corner = size, corner

    def plan(self, plan: Plan, rng: Rng) -> None:
        (height, width), (top, left) = self.size, self.corner or (0, 0)
        _require_size(plan, top + height, left + width)
        if self.corner is None:
            plan.crop((plan.height - height) // 2, (plan.width - width) // 2, height, width)
        else:
            plan.crop(top, left, height, width)


class RandomSizedCrop(Resampling):
    """Crops a window of a random height and a fixed shape, and resizes it."""

    def __init__(
        self, heights: Sequence[int], ratio: float, size: Sequence[int], interpolation: str, antialias: bool
    ) -> None:
        super().__init__(interpolation, antialias)
        self.heights, self.ratio, self.size = heights, ratio, size

    def plan(self, plan: Plan, rng: Rng) -> None:
        drawn = rng.integers(self.heights[0], self.heights[1] + 1)
        height = np.minimum(drawn, plan.height)
        width = np.minimum((drawn * self.ratio).astype(np.int64), plan.width)
        top, left = rng.integers(0, plan.height - height + 1), rng.integers(0, plan.width - width + 1)
        plan.crop(top, left, height, width)
        self._resize(plan, *self.size)


class RandomScale(Resampling):
    """Resizes by a random factor."""

    def __init__(self, scale: Range, interpolation: str, antialias: bool) -> None:
        super().__init__(interpolation, antialias)
        self.scale = scale

    def plan(self, plan: Plan, rng: Rng) -> None:
        zoom = rng.uniform(self.scale[0], self.scale[1])
        self._resize(plan, plan.height * zoom, plan.width * zoom)


class RandomCropFromBorders(Transform):
    """Cuts a random strip off each side, up to the shares `(top, left)` and `(bottom, right)`."""

    def __init__(self, before: Sequence[float], after: Sequence[float]) -> None:
        self.before, self.after = before, after

    def plan(self, plan: Plan, rng: Rng) -> None:
        size = plan.size
        start = rng.integers(0, np.minimum((size * self.before).astype(np.int64) + 1, size), 2)
        least = np.maximum(start + 1, (size * np.subtract(1, self.after)).astype(np.int64))
        (top, left), (height, width) = start.T, (rng.integers(least, size + 1, 2) - start).T
        plan.crop(top, left, height, width)


class RandomCropAroundBoxes(Transform):
    """Crops a random window that holds all of a sample's boxes.

    Args:
        erosion: The share of the sides of their hull that may be lost, where there are several. Where there
            are none, that of the image's sides.
    """

    def __init__(self, erosion: float) -> None:
        self.erosion = erosion

    def plan(self, plan: Plan, rng: Rng) -> None:
        extent, counts = plan.size[:, ::-1], np.bincount(plan.owners, minlength=len(plan))
        low, high = extent.astype(np.float64), np.zeros((len(plan), 2))
        np.minimum.at(low, plan.owners, plan.boxes[:, :2])
        np.maximum.at(high, plan.owners, plan.boxes[:, 2:])
        margin = (high - low) * (self.erosion / 2 * (counts > 1))[:, None]
        start = rng.uniform(0, low + margin, 2).astype(np.int64)
        size = rng.uniform(high - margin, extent, 2).astype(np.int64) - start

        height = rng.integers((plan.height * (1 - self.erosion)).astype(np.int64), plan.height + 1)
        free_size = np.maximum(np.stack([height * plan.width // plan.height, height], axis=1), 1)
        free = (counts == 0) | (self.erosion == 1)
        start[free], size[free] = rng.integers(0, extent - free_size + 1, 2)[free], free_size[free]
        (left, top), (width, height) = start.T, np.maximum(size, 1).T
        plan.crop(top, left, height, width)


class RandomCropAroundMask(Transform):
    """Crops around a random pixel whose id is not `background`, and moves the window onto the image."""

    def __init__(self, size: Sequence[int], background: Sequence[int]) -> None:
        self.size, self.background = size, background

    def plan(self, plan: Plan, rng: Rng) -> None:
        _require_size(plan, *self.size)
        pixel, room = (
            plan.find_in_mask(rng.child("pixel"), self.background, invert=True),
            plan.size - self.size,
        )
        grid = plan.grid
        around = (grid * (pixel // grid - rng.integers(0, np.floor_divide(self.size, grid), 2))).clip(0, room)
        top, left = np.where(pixel < 0, rng.integers(0, room + 1, 2), around).T
        plan.crop(top, left, *self.size)
