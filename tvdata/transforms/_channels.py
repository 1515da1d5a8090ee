"""Transforms of the colour channels."""

from collections.abc import Sequence

from tvdata.errors import one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms import _adjust
from tvdata.transforms._adjust import OnValues


class Grayscale(OnValues):
    """Turns RGB into grey.

    Args:
        num_output_channels: 1, or 3 equal ones. Inside a transform that decides by sample, 1 keeps the
            number of channels, so that the batch agrees.
        keys: The image fields to change; by default all.
    """

    def __init__(self, num_output_channels: int = 1, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys=keys)
        self.num_output_channels: int = one_of("num_output_channels", num_output_channels, (1, 3))

    def plan(self, plan: Plan, rng: Rng) -> None:
        if self.num_output_channels == 1:
            plan.to_grayscale(keys=self.keys)
        else:
            _adjust.saturation(plan, 0, self.keys)
            plan.to_rgb(keys=self.keys)


class RandomGrayscale(OnValues):
    """Turns RGB into grey by chance, keeping the number of channels.

    Args:
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def __init__(self, p: float = 0.1, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.saturation(plan, 0, self.keys)


class RGB(OnValues):
    """Gives grey images three equal channels, and drops an alpha channel.

    First in the list, it lets grey, RGB and RGBA images share a batch.

    Args:
        keys: The image fields to change; by default all.
    """

    def __init__(self, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys=keys)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.to_rgb(drop_alpha=True, keys=self.keys)


class RandomChannelPermutation(OnValues):
    """Puts red, green and blue in a random order.

    Args:
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.permute_channels(plan, rng.permutation(3), self.keys)
