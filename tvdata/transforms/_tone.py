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
    """Replaces each value `x` by `1 - x`, with probability `p`.

    Args:
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.invert(plan, self.keys)


class RandomPosterize(OnValues):
    """Rounds each value to 8 bits and keeps only the highest `bits` of them, with probability `p`.

    Args:
        bits: The number of bits to keep, from 0 to 8.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(self, bits: int, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)
        self.bits = arguments.integer("bits", bits, 0, 8)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.posterize(self.bits, keys=self.keys)


class RandomSolarize(OnValues):
    """Inverts the values at or above a threshold, with probability `p`.

    Args:
        threshold: The lowest value that is inverted, in 0..1.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(self, threshold: float, p: float = 0.5, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)
        (self.threshold,) = arguments.colour(arguments.number("threshold", threshold), "threshold")

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.solarize(self.threshold, keys=self.keys)


class RandomAutocontrast(_EvenChance):
    """Stretches each channel so that its values span 0..1, with probability `p`.

    Args:
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.autocontrast(keys=self.keys)


class RandomEqualize(_EvenChance):
    """Rounds each value to 8 bits and equalises each channel's histogram, with probability `p`.

    Args:
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.equalize(keys=self.keys)


class RandomGamma(OnValues):
    """Raises each value to a random power.

    Args:
        gamma: The `(min, max)` power, or a fixed one. A power below 1 brightens the image.
        gain: The factor by which the result is multiplied.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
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
