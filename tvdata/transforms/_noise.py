"""Transforms that add noise or hide part of an image."""

from collections.abc import Sequence

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


def _fixed_or_range(name: str, value: float | Sequence[float], low: float) -> float | tuple[float, float]:
    return (
        arguments.interval(name, value, low)
        if arguments.is_sequence(value)
        else arguments.number(name, value, low)
    )


class GaussianNoise(OnValues):
    """Adds Gaussian noise to every value. Each image field gets different noise of the same strength.

    Args:
        mean: The noise's mean on the scale of 0..1, or a `(min, max)` range to draw one per sample.
        sigma: The noise's standard deviation, or a `(min, max)` range to draw one per sample.
        clip: Whether the result is clamped to 0..1.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        sigma: float | Sequence[float] = 0.1,
        clip: bool = True,
        *,
        p: float = 1.0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.mean = _fixed_or_range("mean", mean, -np.inf)
        self.sigma = _fixed_or_range("sigma", sigma, 0)
        self.clip = arguments.flag("clip", clip)

    def plan(self, plan: Plan, rng: Rng) -> None:
        sigma, mean = (
            rng.child(name).uniform(*value) if isinstance(value, tuple) else value
            for name, value in (("sigma", self.sigma), ("mean", self.mean))
        )
        plan.add_noise(rng, sigma, mean, clip=self.clip, keys=self.keys)


class RandomErasing(OnValues):
    """Overwrites a random rectangle of the images. Masks, boxes and keypoints stay as they are.

    Args:
        p: The probability that a sample is transformed.
        scale: The `(min, max)` area of the rectangle, as a fraction of the image's.
        ratio: The `(min, max)` ratio of the rectangle's height to its width.
        value: The rectangle's colour: a value in 0..1, or one per channel. `"mean"` is 0 after normalisation,
            and `"random"` is N(0, 1) noise after normalisation.
        inplace: Accepted for compatibility with torchvision. The dataset's samples are never written to.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    _TRIES = 10

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = "mean",
        inplace: bool = False,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.scale = arguments.interval("scale", scale, 0, 1)
        self.ratio = arguments.interval("ratio", ratio, 1e-6)
        named = value is None or isinstance(value, str)
        self.value = one_of("value", value, ("mean", "random")) if named else arguments.fill(value, "value")
        self.inplace = arguments.flag("inplace", inplace)

    def plan(self, plan: Plan, rng: Rng) -> None:
        area = (plan.height * plan.width)[:, None] * rng.uniform(*self.scale, self._TRIES)
        ratio = np.exp(rng.uniform(np.log(self.ratio[0]), np.log(self.ratio[1]), self._TRIES))
        heights, widths = np.rint(np.sqrt(area * ratio)), np.rint(np.sqrt(area / ratio))
        fits = (heights < plan.height[:, None]) & (widths < plan.width[:, None])
        height, width = (sides[np.arange(len(plan)), fits.argmax(1)] for sides in (heights, widths))
        top, left = rng.integers(0, plan.height - height + 1), rng.integers(0, plan.width - width + 1)
        with plan.only(fits.any(1)):
            fill = rng if self.value == "random" else self.value
            plan.erase(top, left, height, width, fill, keys=self.keys)
