"""Transforms that mirror or turn without resampling."""

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform


class RandomHorizontalFlip(Transform):
    """Mirrors left and right.

    Args:
        p: The probability that a sample is mirrored.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.flip()


class RandomVerticalFlip(Transform):
    """Mirrors top and bottom.

    Args:
        p: The probability that a sample is mirrored.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.flip(vertical=True)


class RandomRotate90(Transform):
    """Turns by none, one, two or three right angles, all equally likely.

    Args:
        p: The probability that a sample is transformed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.rotate90(rng.integers(0, 4))


class Transpose(Transform):
    """Swaps rows and columns.

    Args:
        p: The probability that a sample is transposed.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.transpose()
