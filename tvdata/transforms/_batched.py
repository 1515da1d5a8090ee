"""A user's own tensor function as a transform."""

from collections.abc import Callable, Sequence
from typing import Any

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._adjust import OnValues


class Batched(OnValues):
    """Runs your own function or module on the whole batch of images, on the training device.

        T.Batched(lambda images: images.sqrt(), p=0.5)

    It runs without gradients. Torch's generator is seeded from the batch's samples for the call, and restored
    afterwards. Every image field gets the same seed.

    Args:
        fn: Takes a float32 `(B, C, H, W)` tensor that is not yet normalised, and returns one of the same
            shape. Masks, boxes and keypoints do not follow it, so it must not move pixels if the samples have
            any.
        p: The probability that a sample takes the result instead of its unchanged image.
        keys: The keys of the image fields to change. By default, all are changed.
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
                "Convert it with from_albumentations(), or wrap it in PerSample() and put that first."
            )
        self.fn = fn

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.call(self.fn, rng, keys=self.keys)
