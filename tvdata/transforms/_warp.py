"""Transforms that turn, shear or tilt. Adjacent ones, and a resize after them, interpolate once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan import matrices
from tvdata.plan.plan import PADDING_MODES, Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform

Colour = float | Sequence[float] | str


def _point(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> tuple[float, ...] | None:
    point = None if value is None else arguments.numbers(name, value, low, high)
    if point is not None and len(point) != 2:
        raise ValueError(f"{name} must be an (x, y) pair, not {value!r}.")
    return point


def widths_and_heights(plan: Plan) -> np.ndarray:
    """Return the (B, xy) widths and heights."""
    return np.stack([plan.width, plan.height], axis=1)


class Warping(Transform):
    """A transform with an interpolation and a fill."""

    def __init__(
        self, interpolation: Any, fill: Colour | None, p: float, padding_mode: str = "constant"
    ) -> None:
        super().__init__(p)
        self.interpolation = arguments.interpolation(interpolation)
        self.fill = None if fill is None else arguments.fill(fill)
        self.padding_mode: str = one_of("padding_mode", padding_mode, PADDING_MODES)

    @property
    def _dark_rim(self) -> bool:
        """Whether torchvision's transform of this name darkens the image's edge."""
        return self.fill is not None

    def _warp(
        self, plan: Plan, matrix: np.ndarray, height: Any = None, width: Any = None, antialias: bool = True
    ) -> None:
        plan.warp(
            matrix,
            height,
            width,
            interpolation=self.interpolation,
            fill=self.fill or 0,
            padding_mode=self.padding_mode,
            antialias=antialias,
            dark_rim=self._dark_rim,
        )

    def _displace(self, plan: Plan, grids: dict[int, np.ndarray], spacing: int) -> None:
        plan.displace(
            grids,
            spacing,
            interpolation=self.interpolation,
            fill=self.fill or 0,
            padding_mode=self.padding_mode,
            dark_rim=self._dark_rim,
        )


class RandomRotation(Warping):
    """Rotates the image anticlockwise by a random angle.

    Args:
        degrees: The `(min, max)` angle. One number `d` stands for `(-d, d)`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        expand: Whether the canvas grows to hold the whole image.
        center: The `(x, y)` position to rotate about, in pixels. By default, it is the image's centre.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Any = "bilinear",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Colour | None = 0,
        *,
        padding_mode: str = "constant",
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p, padding_mode)
        self.degrees = arguments.symmetric("degrees", degrees)
        self.expand = arguments.flag("expand", expand)
        self.center = _point("center", center)

    def plan(self, plan: Plan, rng: Rng) -> None:
        extent = widths_and_heights(plan)
        centre = extent / 2 if self.center is None or self.expand else np.tile(self.center, (len(plan), 1))
        matrix = matrices.affine(centre, -rng.uniform(*self.degrees))
        if not self.expand:
            self._warp(plan, matrix)
            return
        half = (np.abs(matrix[:, :2, :2]) @ centre[..., None])[..., 0] - 1e-4
        grown = np.ceil(centre + half) - np.floor(centre - half)
        # A right angle needs no spare pixel, whatever the parity of the sides.
        upright = np.abs(matrix[:, 0, 0] * matrix[:, 0, 1]) < 1e-12
        grown[upright] = np.rint(2 * half[upright])
        matrix[:, :2, 2] += (grown - extent) / 2
        self._warp(plan, matrix, grown[:, 1], grown[:, 0])


class RandomAffine(Warping):
    """Shears, scales, rotates clockwise and shifts the image by random amounts, and keeps its size.

        T.RandomAffine(degrees=10, translate=(0.1, 0.1), scale=(0.8, 1.2))

    Args:
        degrees: The `(min, max)` angle. One number `d` stands for `(-d, d)`.
        translate: The largest `(x, y)` shift, as fractions of the width and height.
        scale: The `(min, max)` factor.
        shear: The shear along x in degrees, given like `degrees`, or `(min x, max x, min y, max y)`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        center: The `(x, y)` position that stays in place, in pixels. By default, it is the image's centre.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Any = "bilinear",
        fill: Colour | None = 0,
        center: Sequence[float] | None = None,
        *,
        padding_mode: str = "constant",
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p, padding_mode)
        self.degrees = arguments.symmetric("degrees", degrees)
        self.translate = _point("translate", translate, 0, 1)
        self.scale = None if scale is None else arguments.interval("scale", scale, 1e-4)
        self.center = _point("center", center)
        self.shear: tuple[float, ...] | None = None
        if shear is not None:
            slants = arguments.numbers("shear", shear, -89.9, 89.9)
            both = len(slants) == 4
            self.shear = arguments.symmetric("shear", slants[:2] if both else shear) + arguments.symmetric(
                "shear", slants[2:] or 0
            )

    def plan(self, plan: Plan, rng: Rng) -> None:
        extent, shear = widths_and_heights(plan), self.shear or (0, 0, 0, 0)
        matrix = matrices.affine(
            extent / 2 if self.center is None else np.tile(self.center, (len(plan), 1)),
            rng.uniform(*self.degrees),
            translate=np.rint(rng.uniform(-1, 1, 2) * extent * (self.translate or 0)),
            scale=rng.uniform(*self.scale or (1, 1)),
            shear_x=rng.uniform(shear[0], shear[1]),
            shear_y=rng.uniform(shear[2], shear[3]),
        )
        self._warp(plan, matrix)


class RandomPerspective(Warping):
    """Pulls each corner inwards by a random amount, as if the image were seen at a slant.

    Args:
        distortion_scale: How far a corner may move, as a fraction of half the width and height.
        p: The probability that a sample is transformed.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
    """

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Any = "bilinear",
        fill: Colour | None = 0,
        *,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(interpolation, fill, p, padding_mode)
        self.distortion_scale = arguments.number("distortion_scale", distortion_scale, 0, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        extent, inwards = widths_and_heights(plan), np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
        start = (inwards < 0) * (extent[:, None] - 1.0)
        reach = (self.distortion_scale * (extent // 2)).astype(np.int64) + 1
        end = start + inwards * rng.integers(0, reach[:, None], (4, 2))
        # Corners that do not span a convex shape, as on a single line of pixels, describe no view.
        (x, y), (next_x, next_y) = (np.roll(end - np.roll(end, 1, 1), k, 1).T for k in (0, -1))
        with plan.only((x * next_y - y * next_x > 0).all(0)):
            matrix = matrices.identity(len(plan))
            matrix[plan.active] = matrices.homography(start[plan.active], end[plan.active])
            self._warp(plan, matrix)


class CropToBox(Warping):
    """Crops around a sample's first box, with optional scaling and rotation, for top-down pose models.

        T.CropToBox((256, 192), scale=(0.75, 1.25), degrees=40, p_rotate=0.6)

    The window is widened to the output's aspect ratio, and shows the image's own pixels around the box. The
    image is resampled only once. For a sample without objects, the whole image serves as the box.

    Args:
        size: The output's `(height, width)`, or one number for a square.
        padding: The ratio of the window's size to the box's.
        scale: The `(min, max)` of a further random factor on the window's size.
        degrees: The `(min, max)` anticlockwise angle. One number `d` stands for `(-d, d)`.
        translate: The largest shift of the window, as a fraction of the box's width and height.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour beyond the image: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        p_rotate: The probability that the window is rotated at all.
        p: The probability that a sample is transformed.
    """

    _dark_rim = False

    def __init__(
        self,
        size: int | Sequence[int],
        padding: float = 1.25,
        scale: Sequence[float] = (1.0, 1.0),
        degrees: float | Sequence[float] = 0,
        translate: float = 0,
        interpolation: Any = "bilinear",
        fill: Colour = 0,
        *,
        padding_mode: str = "constant",
        p_rotate: float = 1.0,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p, padding_mode)
        self.size = arguments.height_width("size", size)
        self.padding = arguments.positive("padding", padding)
        self.scale = arguments.interval("scale", scale, 1e-4)
        self.degrees = arguments.symmetric("degrees", degrees)
        self.translate = arguments.number("translate", translate, 0)
        self.p_rotate = arguments.number("p_rotate", p_rotate, 0, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        boxes, output = matrices.canvas(plan.size).astype(np.float64), np.array(self.size[::-1])
        rows, first = np.unique(plan.owners, return_index=True)
        boxes[rows] = plan.boxes[first]
        extent = boxes[:, 2:] - boxes[:, :2]
        centre = boxes[:, :2] + extent * (0.5 + rng.uniform(-self.translate, self.translate, 2))
        zoom = (output / extent).min(1) / (self.padding * rng.uniform(*self.scale))
        degrees = rng.uniform(*self.degrees) * rng.chance(self.p_rotate)
        matrix = matrices.affine(centre, -degrees, translate=output / 2 - centre, scale=zoom)
        self._warp(plan, matrix, *self.size)
