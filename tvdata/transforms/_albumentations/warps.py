"""Warps that draw their numbers as Albumentations does. Pairs of ranges are for x and for y."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._warp import widths_and_heights

Range = Sequence[float]
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_LARGEST_JITTER = 0.32


def _shift(count: int, xy: Any) -> np.ndarray:
    matrix = matrices.identity(count)
    matrix[:, :2, 2] = xy
    return matrix


def _continuous(matrix: np.ndarray) -> np.ndarray:
    """Return the matrices that do to continuous coordinates what `matrix` does to pixel numbers."""
    return np.asarray(_shift(len(matrix), 0.5) @ matrix @ _shift(len(matrix), -0.5))


class _Warp(Transform):
    """A step that resamples as OpenCV does, without antialiasing."""

    def __init__(self, interpolation: str, fill: Any, padding_mode: str) -> None:
        self.interpolation, self.fill, self.padding_mode = interpolation, fill, padding_mode

    @property
    def _options(self) -> dict[str, Any]:
        names = ("interpolation", "fill", "padding_mode")
        return {"dark_rim": False, **{name: getattr(self, name) for name in names}}

    def _warp(self, plan: Plan, matrix: np.ndarray, extent: np.ndarray) -> None:
        plan.warp(_continuous(matrix), extent[:, 1], extent[:, 0], antialias=False, **self._options)


class Affine(_Warp):
    """Scales, turns anticlockwise and shears about the centre, and then shifts by whole pixels.

    Args:
        in_pixels: Whether `shift` is in pixels, and not in shares of the image's sides.
        balanced: Whether shrinking is as likely as growing.
        canvas: `"same"`, `"outer"` for one that holds the whole result, `"squeezed"` for that at the image's
            own size, or `"inner"` for the largest rectangle that a turned image covers.
    """

    def __init__(
        self,
        degrees: Range,
        interpolation: str,
        fill: Any,
        padding_mode: str,
        scale: Sequence[Range] = ((1, 1), (1, 1)),
        shear: Sequence[Range] = ((0, 0), (0, 0)),
        shift: Sequence[Range] = ((0, 0), (0, 0)),
        in_pixels: bool = False,
        keep_ratio: bool = False,
        balanced: bool = False,
        canvas: str = "same",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.degrees, self.scale, self.shear, self.shift = degrees, scale, shear, shift
        self.in_pixels, self.keep_ratio, self.balanced, self.canvas = in_pixels, keep_ratio, balanced, canvas

    def plan(self, plan: Plan, rng: Rng) -> None:
        count, extent = len(plan), widths_and_heights(plan)
        angle = np.radians(rng.uniform(self.degrees[0], self.degrees[1]))
        low, high = np.transpose(self.shear)
        slant = -np.tan(np.radians(rng.uniform(low, high, 2)))
        low, high = np.transpose(self.shift)
        shift = rng.integers(low, high + 1, 2) if self.in_pixels else rng.uniform(low, high, 2) * extent
        turn, shear = matrices.identity(count), matrices.identity(count)
        turn[:, 0, 0] = turn[:, 1, 1] = np.cos(angle)
        turn[:, 0, 1], turn[:, 1, 0] = np.sin(angle), -np.sin(angle)
        turn[:, :2, :2] *= self._zoom(rng)[:, None, :]
        shear[:, 0, 1], shear[:, 1, 0] = slant.T
        centre = (extent - 1) / 2
        matrix = _shift(count, centre + np.trunc(shift)) @ shear @ turn @ _shift(count, -centre)
        if self.canvas == "outer":
            corners = matrices.project(matrix, _CORNERS * extent[:, None])
            start = np.floor(corners.min(1))
            matrix, extent = _shift(count, -start) @ matrix, np.ceil(corners.max(1)) - start + 1
        elif self.canvas == "squeezed":
            hull = np.maximum(np.floor(np.abs(turn[:, :2, :2]) @ extent[..., None])[..., 0], 1)
            squeeze = matrices.axis_aligned(count, (extent / hull)[:, ::-1])
            matrix = squeeze @ _shift(count, hull / 2 - centre) @ matrix
        self._warp(plan, matrix, extent)
        if self.canvas == "inner":
            half = _inscribed(extent, angle) / 2
            start = np.maximum(extent / 2 - half, 0).astype(np.int64)
            size = np.minimum(extent / 2 + half, extent).astype(np.int64) - start
            plan.crop(start[:, 1], start[:, 0], size[:, 1], size[:, 0])

    def _zoom(self, rng: Rng) -> np.ndarray:
        low, high = np.transpose(self.scale)
        if self.balanced:
            grows = (high > 1) & ((low >= 1) | rng.chance(0.5, 2))
            low, high = np.where(grows, 1, np.minimum(low, 1)), np.where(grows, high, 1)
        zoom = rng.uniform(low, high, 2)
        return zoom[:, [0, 0]] if self.keep_ratio else zoom


def _inscribed(extent: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Return the width and height of the largest upright rectangle inside each turned one."""
    sin, cos = np.abs(np.sin(angle))[:, None], np.abs(np.cos(angle))[:, None]
    short, long = extent.min(1, keepdims=True), extent.max(1, keepdims=True)
    wide = extent[:, :1] >= extent[:, 1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        on_two_sides = short / 2 / np.where(wide, np.hstack([sin, cos]), np.hstack([cos, sin]))
        on_four_sides = (extent * cos - extent[:, ::-1] * sin) / (cos**2 - sin**2)
    narrow = (short <= 2 * sin * cos * long) | (np.abs(sin - cos) < 1e-10)
    return np.asarray(np.where(narrow, on_two_sides, on_four_sides))


class Perspective(_Warp):
    """Stretches a random quadrilateral inside the image over the canvas.

    Args:
        scale: Bounds of the deviation of its corners from the image's, in shares of the sides.
    """

    def __init__(
        self,
        scale: Range,
        keep_size: bool,
        fit_output: bool,
        interpolation: str,
        fill: Any,
        padding_mode: str,
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.scale, self.keep_size, self.fit_output = scale, keep_size, fit_output

    def plan(self, plan: Plan, rng: Rng) -> None:
        deviation = rng.uniform(self.scale[0], self.scale[1])[:, None, None]
        self._stretch(plan, np.abs(rng.normal(shape=(4, 2)) * deviation) % _LARGEST_JITTER)

    def _stretch(self, plan: Plan, jitter: np.ndarray) -> None:
        """Add the warp whose corners lie inwards by the (B, 4, xy) shares `jitter`."""
        extent = widths_and_heights(plan)
        whole = (_CORNERS * extent[:, None]).astype(np.float64)
        part = np.abs(_CORNERS - jitter) * extent[:, None]
        matrix = matrices.homography(part, whole)
        edges = np.linalg.norm(part - np.roll(part, -1, axis=1), axis=2)
        canvas = np.floor(np.maximum(edges.reshape(-1, 2, 2).max(1), 2))
        if self.fit_output:
            corners = matrices.project(matrix, whole)
            corners = np.rint(corners - corners.min(1, keepdims=True))
            matrix, canvas = matrices.homography(whole, corners), corners.max(1)
        if self.keep_size:
            matrix, canvas = matrices.axis_aligned(len(plan), (extent / canvas)[:, ::-1]) @ matrix, extent
        self._warp(plan, matrix, canvas)


@lru_cache(64)
def _smoothing(length: int, copies: int, sigma: float, radius: int, spacing: int) -> np.ndarray:
    """Return the matrix from unit noise in cells of pixels to the blurred noise at the nodes of a grid.

    The line holds `copies` fields of `length` pixels end to end. Beyond its ends the outermost pixel repeats,
    which gives it so much weight that it needs a cell of its own.
    """
    total = copies * length
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    summed = np.concatenate([[0], np.cumsum(taps) / taps.sum()])
    nodes = np.add.outer(np.arange(copies) * length, np.arange(0, length + spacing - 1, spacing)).ravel()
    edges = np.unique(np.concatenate([[0, total - 1, total], np.arange(1, total, spacing)]))
    below = summed[np.clip(edges - nodes[:, None] + radius, 0, len(taps))]
    below[:, 0], below[:, -1] = 0, 1
    return np.asarray(np.diff(below, axis=1) / np.sqrt(np.diff(edges)), np.float32)


class Elastic(_Warp):
    """Moves pixels by `alpha` times blurred noise, whose values lie within ±1 before the blur.

    Args:
        radius: Where the blur is cut off.
        same: Whether x and y move alike.
        gaussian: Whether the noise is normal and divided by its peak, and not uniform.
    """

    def __init__(
        self,
        alpha: float,
        sigma: float,
        radius: int,
        same: bool,
        gaussian: bool,
        interpolation: str,
        fill: Any,
        padding_mode: str,
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.alpha, self.sigma, self.radius, self.same, self.gaussian = alpha, sigma, radius, same, gaussian

    def plan(self, plan: Plan, rng: Rng) -> None:
        spacing, copies = max(int(min(self.sigma, self.radius / 4) / 2), 1), 1 if self.same else 2
        blur, quantile, grids = (self.sigma, self.radius, spacing), rng.random(), {}
        for row in np.flatnonzero(plan.active).tolist():
            height, width = int(plan.height[row]), int(plan.width[row])
            down, across = _smoothing(height, copies, *blur), _smoothing(width, 1, *blur)
            noise = rng.child("noise").for_sample(row).normal(shape=(down.shape[1], across.shape[1]))[0]
            strength = self.alpha / math.sqrt(3)
            if self.gaussian:  # The peak of so many normal values is drawn without drawing them all.
                tail = -math.expm1(math.log1p(-quantile[row]) / (copies * height * width))
                strength = self.alpha / -NormalDist().inv_cdf(max(tail / 2, 1e-300))
            field = (down @ (noise * strength).astype(np.float32) @ across.T).reshape(copies, -1, len(across))
            grids[row] = field[[0, -1]].transpose(1, 2, 0)
        plan.displace(grids, spacing, **self._options)
