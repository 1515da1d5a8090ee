"""Albumentations' grid and lens distortions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._warp import Colour, Warping

_SPACING = 4  # Pixels between the nodes at which a distortion is evaluated.


def _by_name(interpolation: Any) -> Any:
    """Refuse a bare number. Other transforms read it as Pillow's, and here it is more likely OpenCV's."""
    if type(interpolation) is int:
        raise ValueError(
            f"interpolation={interpolation} means one filter in OpenCV and another in Pillow. Name it: "
            "'nearest', 'bilinear' or 'bicubic'."
        )
    return interpolation


def _nodes(side: int) -> np.ndarray:
    """Return the positions of the nodes that cover a side."""
    return np.arange(0.5, side + _SPACING - 1, _SPACING)


class GridDistortion(Warping):
    """Cuts the image into a grid, and stretches each of its rows and columns by a random factor.

    Masks, boxes and keypoints follow the pixels. `to_original` does not undo the distortion.

    Args:
        num_steps: The number of cells along each side.
        distort_limit: The `(min, max)` amount that is added to a factor of 1. One number `x` stands for
            `(-x, x)`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        normalized: Whether the factors are rescaled so that the image keeps its outline.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        p: The probability that a sample is transformed.
    """

    _dark_rim = False

    def __init__(
        self,
        num_steps: int = 5,
        distort_limit: float | Sequence[float] = (-0.3, 0.3),
        interpolation: Any = "bilinear",
        normalized: bool = True,
        *,
        fill: Colour | None = 0,
        padding_mode: str = "constant",
        p: float = 0.5,
    ) -> None:
        super().__init__(_by_name(interpolation), fill, p, padding_mode)
        self.num_steps = arguments.integer("num_steps", num_steps, 1)
        self.distort_limit = arguments.symmetric("distort_limit", distort_limit, -1, 1)
        self.normalized = arguments.flag("normalized", normalized)

    def plan(self, plan: Plan, rng: Rng) -> None:
        # Cells have whole pixels, and what they leave over is a last cell with a factor of its own.
        size, count = plan.size[..., None], self.num_steps + 1
        edges = np.minimum(np.arange(count + 1) * np.maximum(size // self.num_steps, 1), size)
        edges[..., -1:] = size
        factors = np.maximum(1 + rng.uniform(*self.distort_limit, (2, count)), 1e-3)
        sources = np.zeros(edges.shape)
        sources[..., 1:] = np.cumsum(np.diff(edges) * factors, axis=2)
        if self.normalized:
            sources *= size / sources[..., -1:]
        offsets, grids = sources - edges, {}
        for row in np.flatnonzero(plan.active).tolist():
            down, across = (
                np.interp(_nodes(size[row, axis, 0]), edges[row, axis], offsets[row, axis]) for axis in (0, 1)
            )
            grids[row] = grid = np.empty((len(down), len(across), 2), np.float32)
            grid[..., 0], grid[..., 1] = across, down[:, None]
        self._displace(plan, grids, _SPACING)


@lru_cache(32)
def _lens(height: int, width: int, mode: str) -> np.ndarray:
    """Return the offsets of the nodes for a coefficient of 1."""
    from_centre = np.stack(np.meshgrid(_nodes(width) - width / 2, _nodes(height) - height / 2), axis=2)
    unit = (width, height) if mode == "camera" else np.hypot(width, height) / 2
    squared = np.square(from_centre / unit).sum(2, keepdims=True)
    return np.asarray(from_centre * (squared + squared**2 if mode == "camera" else squared), np.float32)


class OpticalDistortion(Warping):
    """Bends the image about its centre, as a lens with a barrel or pincushion distortion does.

    Masks, boxes and keypoints follow the pixels. `to_original` does not undo the distortion.

    Args:
        distort_limit: The `(min, max)` coefficient k. One number `x` stands for `(-x, x)`. A positive k gives
            a barrel distortion.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        mode: With `"camera"`, a pixel at radius r is read from radius r (1 + k r² + k r⁴), where the image's
            width and height both count as 1. With `"fisheye"`, it is read from r (1 + k r²), where a corner's
            radius counts as 1.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        p: The probability that a sample is transformed.
    """

    _dark_rim = False

    def __init__(
        self,
        distort_limit: float | Sequence[float] = (-0.05, 0.05),
        interpolation: Any = "bilinear",
        *,
        mode: str = "camera",
        fill: Colour | None = 0,
        padding_mode: str = "constant",
        p: float = 0.5,
    ) -> None:
        super().__init__(_by_name(interpolation), fill, p, padding_mode)
        self.distort_limit = arguments.symmetric("distort_limit", distort_limit)
        self.mode: str = one_of("mode", mode, ("camera", "fisheye"))

    def plan(self, plan: Plan, rng: Rng) -> None:
        coefficients, sizes = rng.uniform(*self.distort_limit).tolist(), plan.size.tolist()
        rows = np.flatnonzero(plan.active).tolist()
        self._displace(
            plan, {row: coefficients[row] * _lens(*sizes[row], self.mode) for row in rows}, _SPACING
        )
