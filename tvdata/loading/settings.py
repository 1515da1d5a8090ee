"""The data module's arguments for splitting and sampling, checked."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tvdata.arguments import flag, integer, number
from tvdata.loading.order import Order, chances, check_weights
from tvdata.loading.splits import Part


def held_fractions(fractions: Mapping[str, Any], given: Iterable[str]) -> dict[str, float]:
    """Return those of `fractions`, by split, that take effect beside the datasets under the keys `given`."""
    splits = {key.partition("/")[0] for key in given}
    held = {}
    for split, fraction in fractions.items():
        if fraction is None:
            continue
        if number(f"{split}_fraction", fraction, 0, 1) and split not in splits:
            if "train" not in splits:
                raise ValueError(f"{split}_fraction holds out part of train, so it needs train= as well.")
            held[split] = float(fraction)
    if sum(held.values()) >= 1:
        raise ValueError("val_fraction plus test_fraction must be below 1, or nothing is left to train on.")
    return held


class Sampling:
    """How training samples are drawn. The arguments are the data module's."""

    def __init__(
        self,
        shuffle: bool,
        sample_weights: Any,
        sampler: Callable[[Any, int], Iterable[int]] | None,
        repeats: int,
    ) -> None:
        if sampler is not None and not callable(sampler):
            raise TypeError(
                "sampler must be a function (dataset, epoch) that returns the epoch's indices, not "
                f"{type(sampler).__name__}. A torch Sampler can be built inside it, seeded by the epoch."
            )
        if sampler is not None and sample_weights is not None:
            raise ValueError("sampler and sample_weights both choose the training samples. Give only one.")
        self.shuffle = flag("shuffle", shuffle)
        self.weights = check_weights(sample_weights)
        self.sampler = sampler
        self.repeats = integer("repeats", repeats, 1)

    def order(self, part: Part, seed: int) -> Order:
        """Return the order of the training samples `part`."""
        drawn = None if self.weights is None else chances(self.weights, part.whole, part.indices)
        return Order(part.dataset, seed, self.shuffle, drawn, self.sampler, self.repeats)

    def __str__(self) -> str:
        weights = self.weights
        if weights is not None and not isinstance(weights, str):
            weights = f"<checksum {zlib.crc32(weights.tobytes()):08x}>"
        sampler = None if self.sampler is None else "<function>"
        return f"shuffle={self.shuffle}, sample_weights={weights}, sampler={sampler}, repeats={self.repeats}"
