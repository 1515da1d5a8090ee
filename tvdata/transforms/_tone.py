"""Transforms that map each value through a curve."""

from collections.abc import Sequence

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms import _adjust
from tvdata.transforms._adjust import OnValues


class _EvenChance(OnValues):
    """A curve with no argument of its own, which half of the samples get by default."""

    def __init__(self, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)


class RandomInvert(_EvenChance):
    """Replaces each value by 1 minus it.

    Args:
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.invert(plan, self.keys)


class RandomPosterize(OnValues):
    """Rounds to 8 bits and keeps the highest of them.

    Args:
        bits: How many are kept, from 0 to 8.
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def __init__(self, bits: int, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)
        self.bits = arguments.integer("bits", bits, 0, 8)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.posterize(self.bits, keys=self.keys)


class RandomSolarize(OnValues):
    """Inverts the values from a threshold up.

    Args:
        threshold: In 0..1.
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def __init__(self, threshold: float, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)
        (self.threshold,) = arguments.colour(arguments.number("threshold", threshold), "threshold")

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.solarize(self.threshold, keys=self.keys)


class RandomAutocontrast(_EvenChance):
    """Stretches each channel to span 0..1.

    Args:
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.autocontrast(keys=self.keys)


class RandomEqualize(_EvenChance):
    """Rounds to 8 bits and flattens each channel's histogram.

    Args:
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.equalize(keys=self.keys)


class RandomGamma(OnValues):
    """Raises each value to a random power.

    Args:
        gamma: `(min, max)` power, or a fixed one. Below 1 brightens.
        gain: A factor on the result.
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def __init__(
        self,
        gamma: float | Sequence[float] = (0.8, 1.2),
        gain: float = 1.0,
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.gamma = arguments.interval_or_fixed("gamma", gamma, 0)
        self.gain = arguments.number("gain", gain, 0)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.adjust_gamma(rng.uniform(*self.gamma), self.gain, keys=self.keys)
