"""Training steps whose images have a similar shape, so that padding them to one size adds little."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tvdata.loading.labels import Ints
from tvdata.loading.order import Order, generator

_POOL = 100  # The most steps among which samples change places.
_BINS = 16  # Per doubling of the aspect ratio. The samples of a bin count as alike, and so mix freely.


@dataclass(frozen=True, kw_only=True)
class AspectOrder(Order):
    """The samples of an `Order`, each moved to a nearby step of others that have its shape.

    A last step that is not full stays as it was drawn, so `drop_last` favours no shape.

    Attributes:
        aspects: Each sample's width over its height.
        step: The samples per step on all ranks together, which take turns at them.
    """

    aspects: NDArray[np.float64]
    step: int

    def __call__(self, epoch: int) -> Ints:
        drawn, random = super().__call__(epoch), generator(self.seed, epoch, 0, 0, 0)
        if not (steps := len(drawn) // self.step):
            return drawn
        # A pool longer than the dataset would gather the copies of a sample of rare shape in one step.
        longest = min(_POOL, max(len(self.dataset) // self.step, 1))
        pools, whole = np.arange(steps) * -(-steps // longest) // steps, steps * self.step
        shift = random.random_sample() if self.shuffle else 0.5
        bins = np.floor(np.log2(self.aspects[drawn[:whole]]) * _BINS + shift)
        places = np.lexsort((bins, pools.repeat(self.step))).reshape(steps, self.step)
        turns = random.permutation(steps) if self.shuffle else places.min(1)
        return np.concatenate([drawn[places[np.lexsort((turns, pools))].ravel()], drawn[whole:]])
