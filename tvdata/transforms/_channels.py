"""Transforms of the colour channels."""

from collections.abc import Sequence

from tvdata.errors import one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms import _adjust
from tvdata.transforms._adjust import OnValues


class Grayscale(OnValues):
    """Converts RGB images to grey.

    Args:
        num_output_channels: 1, or 3 for three equal channels. Inside a random container such as
            `RandomApply`, 1 keeps the number of channels, because all images of a batch must have the same
            number.
        keys: The keys of the image fields to change. By default, all are changed.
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
    """Converts RGB images to grey with probability `p`, and keeps the number of channels.

    Args:
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(self, p: float = 0.1, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(p, keys=keys)

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.saturation(plan, 0, self.keys)


class RGB(OnValues):
    """Converts images to RGB. Grey images get three equal channels, and an alpha channel is dropped.

    Put it first in the list to let grey, RGB and RGBA images share a batch.

    Args:
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(self, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys=keys)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.to_rgb(drop_alpha=True, keys=self.keys)


class RandomChannelPermutation(OnValues):
    """Puts the red, green and blue channels in a random order.

    Args:
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        _adjust.permute_channels(plan, rng.permutation(3), self.keys)
