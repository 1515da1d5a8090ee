"""What a camera's processing does to a picture: shifted colours, local contrast and compression."""

from collections.abc import Sequence
from typing import Any

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


class HueSaturationValue(OnValues):
    """Adds random amounts to hue, saturation and value, in the units of OpenCV's 8-bit images.

    Grey pixels stay grey, so a grey image changes only in value. For each limit, one number `x` stands for
    `(-x, x)`.

    Args:
        hue_shift_limit: The `(min, max)` shift of hue in units of two degrees, so that 180 is the full
            circle.
        sat_shift_limit: The `(min, max)` shift of saturation, on a scale of 0 to 255.
        val_shift_limit: The `(min, max)` shift of value, on a scale of 0 to 255.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        hue_shift_limit: float | Sequence[float] = (-20.0, 20.0),
        sat_shift_limit: float | Sequence[float] = (-30.0, 30.0),
        val_shift_limit: float | Sequence[float] = (-20.0, 20.0),
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.hue_shift_limit = arguments.symmetric("hue_shift_limit", hue_shift_limit)
        self.sat_shift_limit = arguments.symmetric("sat_shift_limit", sat_shift_limit, -255, 255)
        self.val_shift_limit = arguments.symmetric("val_shift_limit", val_shift_limit, -255, 255)

    def plan(self, plan: Plan, rng: Rng) -> None:
        limits = self.hue_shift_limit, self.sat_shift_limit, self.val_shift_limit
        hue, saturation, value = (rng.uniform(*limit) for limit in limits)
        plan.shift_hsv(hue / 180, saturation / 255, value / 255, keys=self.keys)


class CLAHE(OnValues):
    """Raises local contrast by contrast-limited adaptive histogram equalisation, as OpenCV does.

    It equalises each tile of the image and blends between the tiles. It works on 256 levels of a grey image,
    or of the CIELAB lightness of an RGB image.

    Args:
        clip_limit: The `(min, max)` limit on a histogram's bins, as a multiple of their mean height. A higher
            limit allows more contrast. One number `x` stands for `(1, x)`.
        tile_grid_size: The number of tiles, as `(columns, rows)`.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        clip_limit: float | Sequence[float] = (1.0, 4.0),
        tile_grid_size: int | Sequence[int] = (8, 8),
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        ends = clip_limit if arguments.is_sequence(clip_limit) else (1, clip_limit)
        self.clip_limit = arguments.interval("clip_limit", ends, 1)
        self.tile_grid_size = arguments.height_width("tile_grid_size", tile_grid_size)

    def plan(self, plan: Plan, rng: Rng) -> None:
        columns, rows = self.tile_grid_size
        plan.clahe(rng.uniform(*self.clip_limit), rows, columns, keys=self.keys)


class JPEG(OnValues):
    """Adds the compression artefacts that grey or RGB images get when they are saved as JPEG files.

    Args:
        quality: A fixed quality from 1 (worst) to 100, or a `(min, max)` range with both ends included.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self, quality: int | Sequence[int], *, p: float = 1.0, keys: Sequence[str] | None = None
    ) -> None:
        super().__init__(p, keys=keys)
        ends: Any = quality if arguments.is_sequence(quality) else [quality] * 2
        low, high = arguments.interval("quality", [arguments.integer("quality", end, 1, 100) for end in ends])
        self.quality = int(low), int(high)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.jpeg(rng.integers(self.quality[0], self.quality[1] + 1), keys=self.keys)
