"""A user's own tensor function as a transform."""

from collections.abc import Callable, Sequence
from typing import Any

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
        self.fn = fn

    def plan(self, plan: Plan, rng: Rng) -> None:
        self._require_listed(plan)
        plan._state.call(self.keys, sum(rng.integers(0, 2**53).tolist()) % 2**63)
