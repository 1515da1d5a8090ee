"""Transforms that mirror or turn without resampling."""

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform


class RandomHorizontalFlip(Transform):
    """Flips the image from left to right, with probability `p`.

    Args:
        p: The probability that a sample is mirrored.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.flip()


class RandomVerticalFlip(Transform):
    """Flips the image from top to bottom, with probability `p`.

    Args:
        p: The probability that a sample is mirrored.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.flip(vertical=True)


class RandomRotate90(Transform):
    """Rotates the image by 0, 90, 180 or 270 degrees, which are equally likely.

    Args:
        p: The probability that a sample is transformed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.rotate90(rng.integers(0, 4))


class Transpose(Transform):
    """Swaps the image's rows and columns, with probability `p`.

    Args:
        p: The probability that a sample is transposed.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.transpose()
