"""Steps on pixel values that draw their numbers as Albumentations does."""

from collections.abc import Sequence

import numpy as np

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform

Range = Sequence[float]


def _filter(plan: Plan, sizes: np.ndarray, longest: int, sigma: np.ndarray | float) -> None:
    """Blur by a Gaussian that is cut off at each sample's own odd size."""
    offsets = np.arange(longest) - longest // 2
    taps = np.exp(-0.5 * (offsets / np.reshape(sigma, (-1, 1))) ** 2) * (
        np.abs(offsets) <= sizes[:, None] // 2
    )
    taps /= taps.sum(1, keepdims=True)
    plan.convolve(taps, taps)


class BoxBlur(Transform):
    """Averages over a square whose side is one of `sizes`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes

    def plan(self, plan: Plan, rng: Rng) -> None:
        _filter(plan, np.take(self.sizes, rng.integers(0, len(self.sizes))), max(self.sizes), np.inf)


class SizedGaussianBlur(Transform):
    """Blurs with a random sigma and a random size. An even size grows by one, and 0 follows from sigma."""

    def __init__(self, sizes: Sequence[int], sigma: Range) -> None:
        self.sizes, self.sigma = sizes, sigma

    def plan(self, plan: Plan, rng: Rng) -> None:
        sigma = np.maximum(rng.uniform(self.sigma[0], self.sigma[1]), 1e-6)
        sizes = rng.integers(self.sizes[0], self.sizes[1] + 1)
        sizes = np.where(sizes == 0, 2 * (3.5 * sigma).astype(np.int64), sizes) | 1
        longest = max(self.sizes[1], 0 if self.sizes[0] else 2 * int(3.5 * self.sigma[1])) | 1
        _filter(plan, sizes, longest, sigma)


class Sharpen(Transform):
    """Blends by `alpha` with a 3x3 Laplacian of the image plus `lightness` times the image."""

    def __init__(self, alpha: Range, lightness: Range) -> None:
        self.alpha, self.lightness = alpha, lightness

    def plan(self, plan: Plan, rng: Rng) -> None:
        alpha, lightness = (rng.uniform(low, high) for low, high in (self.alpha, self.lightness))
        plan.convolve(np.ones(3), -alpha[:, None] * np.ones(3), center=1 + alpha * (8 + lightness))
        plan.scale_values(1)


class Solarize(Transform):
    """Inverts the values from a random threshold up."""

    def __init__(self, threshold: Range) -> None:
        self.threshold = threshold

    def plan(self, plan: Plan, rng: Rng) -> None:
        # Halfway between two grey levels, so that rounding cannot move a level to the other side.
        plan.solarize((np.ceil(255 * rng.uniform(self.threshold[0], self.threshold[1])) - 0.5) / 255)


class MixChannels(Transform):
    """Multiplies RGB by a matrix, and adds a random amount from each channel's range in `shifts`."""

    def __init__(self, matrix: Sequence[Sequence[float]], shifts: Sequence[Range] = ((0, 0),) * 3) -> None:
        self.matrix, self.shifts = matrix, shifts

    def plan(self, plan: Plan, rng: Rng) -> None:
        low, high = np.transpose(self.shifts)
        plan.mix_channels(self.matrix, rng.uniform(low, high, 3))


class Multiply(Transform):
    """Multiplies all values by one random factor."""

    def __init__(self, factor: Range) -> None:
        self.factor = factor

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.scale_values(rng.uniform(self.factor[0], self.factor[1]))
