"""An epoch's order of samples: a pure function of seed and epoch, the same on every rank."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tvdata.loading.labels import Ints
from tvdata.loading.weights import Weights


def generator(*key: int) -> np.random.RandomState:
    """Return a generator for `key`. Unlike `Generator`, this one draws the same in every numpy version."""
    return np.random.RandomState(np.random.PCG64([len(key), *key]))


def occurrences(values: Ints) -> Ints:
    """Return how often each value has come before its place."""
    by_value = np.argsort(values, kind="stable")
    ordered = values[by_value]
    counts = np.empty(len(values), np.int64)
    counts[by_value] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return counts


@dataclass(frozen=True)
class Order:
    """The rule that orders `dataset`. With the defaults, each sample comes once, in its place.

    Attributes:
        size: The samples per epoch, if that is not the dataset's length.
    """

    dataset: Any
    seed: int = 0
    shuffle: bool = False
    chances: Weights | None = None
    sampler: Callable[[Any, int], Iterable[int]] | None = None
    repeats: int = 1
    size: int | None = None

    @property
    def is_sequential(self) -> bool:
        """Whether samples are drawn in the dataset's own order."""
        return not self.shuffle and self.chances is None and self.sampler is None

    def length(self, epoch: int) -> int:
        """Return the number of samples in `epoch`."""
        return self.size or len(self.dataset if self.sampler is None else self(epoch))

    def cycled(self, cycle: int) -> "Order":
        """Return the order of a further pass within one epoch. The first pass is cycle 0."""
        return replace(self, seed=int(generator(self.seed, cycle, 0, 0).randint(2**31))) if cycle else self

    def __call__(self, epoch: int) -> Ints:
        """Return the indices into `dataset` that make up `epoch`."""
        drawn = self._draw(epoch)
        return drawn[np.arange(len(drawn)) // self.repeats].astype(np.int64, copy=False)

    def _draw(self, epoch: int) -> Ints:
        count = len(self.dataset)
        if self.sampler is not None:
            return _checked(self.sampler(self.dataset, epoch), count, epoch)
        if self.chances is not None:
            return generator(self.seed, epoch).choice(count, self.size or count, p=self.chances)
        if self.shuffle and self.size is None:
            return self._round(epoch)
        # Epochs are successive stretches of an endless line of rounds through the dataset.
        size = self.size or count
        first, start = divmod(epoch * -(-size // self.repeats), count)
        rounds = range(first, first - (-(start + size) // count))
        return np.concatenate(list(map(self._round, rounds)))[start : start + size]

    def _round(self, number: int) -> Ints:
        count = len(self.dataset)
        return generator(self.seed, number).permutation(count) if self.shuffle else np.arange(count)


def _checked(returned: Any, size: int, epoch: int) -> Ints:
    drawn = np.asarray(list(returned) if isinstance(returned, Iterable) else [])
    if drawn.ndim != 1 or drawn.dtype.kind not in "iu":
        raise ValueError(f"sampler must return one or more integer indices, and did not for epoch {epoch}.")
    if len(outside := drawn[(drawn < 0) | (drawn >= size)]):
        raise ValueError(
            f"sampler returned index {outside[0]} for epoch {epoch}. Indices go into the dataset that it is "
            f"given, which has {size} samples."
        )
    return drawn
