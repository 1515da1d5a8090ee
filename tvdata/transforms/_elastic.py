"""The elastic deformation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._warp import Colour, Warping


def _pair(name: str, value: Any, low: float) -> tuple[float, float]:
    values = arguments.numbers(name, value, low)
    if len(values) > 2:
        raise ValueError(f"{name} must be one number or an (x, y) pair, not {value!r}.")
    return values[0], values[-1]


@lru_cache(32)
def _blur(count: int, sigma: float) -> np.ndarray:
    """Return the matrix that blurs a line of `count` values, with reflected edges."""
    radius = int(4 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-6)) ** 2)
    sources = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(count), radius, "reflect"), len(taps))
    matrix = np.zeros((count, count), np.float32)
    np.add.at(matrix, (np.arange(count)[:, None], sources), taps / taps.sum())
    return matrix


class ElasticTransform(Warping):
    """Moves pixels by a smooth random displacement field.

    Masks, boxes and keypoints follow the pixels. `to_original` does not undo the displacement.

    Args:
        alpha: The strength of the displacement, as one number or `(x, y)`.
        sigma: The standard deviation of the Gaussian that smooths the field, in pixels, as one number or
            `(x, y)`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        padding_mode: `"constant"` uses `fill`. `"edge"`, `"reflect"` and `"symmetric"` extend the image
            instead.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: Any = "bilinear",
        fill: Colour | None = 0,
        *,
        padding_mode: str = "constant",
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p, padding_mode)
        self.alpha = _pair("alpha", alpha, -np.inf)
        self.sigma = _pair("sigma", sigma, 0)

    def plan(self, plan: Plan, rng: Rng) -> None:
        # The field is smooth, so two nodes per sigma describe it. A node stands for the mean of the noise
        # of spacing x spacing pixels, which is `spacing` times weaker.
        spacing = max(int(min(self.sigma) / 2), 1)
        strength = (np.array(self.alpha) / (2 * spacing)).astype(np.float32)
        nodes, grids = (plan.size + spacing - 2) // spacing + 1, {}
        for row in np.flatnonzero(plan.active).tolist():
            height, width = nodes[row].tolist()
            noise = rng.for_sample(row).uniform(-1, 1, (2, height, width))[0].astype(np.float32)
            field = _blur(height, self.sigma[1] / spacing) @ noise @ _blur(width, self.sigma[0] / spacing).T
            grids[row] = field.transpose(1, 2, 0) * strength
        self._displace(plan, grids, spacing)
