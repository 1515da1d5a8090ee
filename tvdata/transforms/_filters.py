"""Transforms that blur or sharpen."""

from collections.abc import Sequence

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


class GaussianBlur(OnValues):
    """Blurs with a Gaussian of random width. Edges are reflected.

    Args:
        kernel_size: The kernel's size, as one odd number or `(width, height)`.
        sigma: The `(min, max)` standard deviation in pixels, or a fixed one.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        sigma: float | Sequence[float] = (0.1, 2.0),
        *,
        p: float = 1.0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.kernel_size = arguments.height_width("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, not {kernel_size!r}.")
        self.sigma = arguments.interval_or_fixed("sigma", sigma, 1e-6)

    def plan(self, plan: Plan, rng: Rng) -> None:
        sigma = rng.uniform(*self.sigma)[:, None]
        across, down = (
            np.exp(-0.5 * ((np.arange(side) - side // 2) / sigma) ** 2) for side in self.kernel_size
        )
        plan.convolve(
            down / down.sum(1, keepdims=True), across / across.sum(1, keepdims=True), keys=self.keys
        )


class RandomAdjustSharpness(OnValues):
    """Sharpens or softens the image by a fixed factor, with probability `p`.

    Args:
        sharpness_factor: 0 blurs, 1 changes nothing and 2 doubles the detail.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(self, sharpness_factor: float, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)
        self.sharpness_factor = arguments.number("sharpness_factor", sharpness_factor, 0)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.adjust_sharpness(self.sharpness_factor, keys=self.keys)
