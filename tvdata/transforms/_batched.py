"""A user's own tensor function as a transform."""

from collections.abc import Callable, Sequence
from typing import Any

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


class Batched(OnValues):
    """Runs a function or module on the batch's images as they stand, on the training device.

    It runs without gradients, under a torch generator that is seeded from the batch's samples and restored
    afterwards. Every image field gets the same seed.

    Args:
        fn: From a float32 `(B, C, H, W)` tensor, not yet normalised, to one of the same shape. Targets do not
            follow it, so where there are any it must not move pixels.
        p: The probability that a sample takes the result.
        keys: The image fields to change; by default all.
    """

    def __init__(
        self, fn: Callable[[Any], Any], p: float = 1.0, *, keys: Sequence[str] | None = None
    ) -> None:
        super().__init__(p, keys=keys)
        if not callable(fn):
            raise TypeError(f"fn must be a function or module that takes a tensor, not {fn!r}.")
        if arguments.is_albumentations(fn):
            raise TypeError(
                f"fn must take a batch's tensor, and Albumentations' {type(fn).__name__} takes one sample. "
                "Convert it with from_albumentations(), or run it as it is in PerSample(), first in the list."
            )
        self.fn = fn

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.call(self.fn, rng, keys=self.keys)
