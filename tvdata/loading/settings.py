"""The data module's arguments for splitting and sampling, checked."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tvdata.arguments import flag, integer, number
from tvdata.errors import one_of
from tvdata.loading.aspects import AspectOrder
from tvdata.loading.class_batches import ClassBatches, ClassOrder
from tvdata.loading.holding import Holding
from tvdata.loading.labels import Ints, labels_of
from tvdata.loading.order import Order
from tvdata.loading.splits import Part
from tvdata.loading.weights import chances, check_weights


def holding(arguments: Mapping[str, Any], given: dict[str, Any]) -> Holding:
    """Return what the data module's `arguments` hold out beside the datasets `given`.

    A fold takes the place of `val`, which is then removed from `given`.
    """
    folds, fold = arguments["folds"], arguments["fold"]
    if folds is None and fold is not None:
        raise ValueError(f"fold={fold} needs the number of folds too, as in folds=5.")
    splits = {key.partition("/")[0] for key in given}
    if folds is not None:
        folds = integer("folds", folds, 2)
        if (fold := integer("fold", 0 if fold is None else fold, 0)) >= folds:
            raise ValueError(f"fold={fold} is not one of {folds} folds. They are numbered 0 to {folds - 1}.")
        if "val" in splits:
            warnings.warn(
                "val is not used, since folds= validates on a fold of train. Drop val= or folds=.",
                stacklevel=2,
            )
            for key in [key for key in given if key.partition("/")[0] == "val"]:
                del given[key]
        splits.add("val")
    fractions = {}
    for split in ("val", "test"):
        fraction = arguments[name := f"{split}_fraction"]
        if fraction is not None and number(name, fraction, 0, 1) and split not in splits:
            fractions[split] = float(fraction)
    if sum(fractions.values()) >= 1:
        raise ValueError("val_fraction plus test_fraction must be below 1, or nothing is left to train on.")
    seed = integer("split_seed", arguments["split_seed"], 0)
    return Holding(fractions, seed, arguments["groups"], folds, fold or 0)


class Sampling:
    """How training samples are drawn. The arguments are the data module's."""

    def __init__(
        self,
        shuffle: bool,
        sample_weights: Any,
        sampler: Callable[[Any, int], Iterable[int]] | ClassBatches | None,
        repeats: int,
        epoch_size: int | None,
        batch_by: str | None,
    ) -> None:
        if sampler is not None and not callable(sampler) and not isinstance(sampler, ClassBatches):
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
        self.size = None if epoch_size is None else integer("epoch_size", epoch_size, 1)
        if callable(sampler) and self.size:
            raise ValueError("A sampler function decides the epoch's size itself. Drop epoch_size.")
        if isinstance(sampler, ClassBatches) and self.repeats > 1:
            raise ValueError(
                "ClassBatches decides what a batch holds, so it does not go with repeats. Drop one."
            )
        self.batch_by = one_of("batch_by", batch_by, (None, "aspect"))
        if isinstance(sampler, ClassBatches) and self.batch_by:
            raise ValueError("ClassBatches and batch_by both decide what a batch holds. Drop one.")

    def order(self, part: Part, seed: int, ranks: int, batch_size: int, sizes: Callable[[], Ints]) -> Order:
        """Return the order of the training samples `part`, whose heights and widths are `sizes()`."""
        if not isinstance(batches := self.sampler, ClassBatches):
            drawn = None if self.weights is None else chances(self.weights, part.whole, part.indices)
            rule = part.dataset, seed, self.shuffle, drawn, batches, self.repeats, self.size
            if self.batch_by is None:
                return Order(*rule)
            height, width = sizes().T
            return AspectOrder(*rule, aspects=width / height, step=batch_size * ranks)
        self.check_batch_size(batch_size)
        if (labels := labels_of(part.dataset)) is None:
            raise ValueError(
                "ClassBatches needs one class per sample, known without decoding. Give the train dataset "
                "a `targets` list."
            )
        return ClassOrder(
            part.dataset, seed, True, size=self.size, batches=batches, labels=labels, ranks=ranks
        )

    @property
    def batch_size(self) -> int | None:
        """The batch size that the sampler needs, if it needs one."""
        return self.sampler.classes * self.sampler.samples if isinstance(self.sampler, ClassBatches) else None

    def check_batch_size(self, batch_size: int) -> None:
        if self.batch_size not in (None, batch_size):
            raise ValueError(
                f"{self.sampler} makes batches of {self.batch_size}, but batch_size is {batch_size}. "
                "Leave batch_size out, or make the two agree."
            )

    def __str__(self) -> str:
        weights = self.weights
        if weights is not None and not isinstance(weights, str):
            weights = f"<checksum {zlib.crc32(weights.tobytes()):08x}>"
        sampler = "<function>" if callable(self.sampler) else self.sampler
        text = f"shuffle={self.shuffle}, sample_weights={weights}, sampler={sampler}, repeats={self.repeats}"
        further = {"epoch_size": self.size, "batch_by": self.batch_by}
        return text + "".join(f", {name}={value}" for name, value in further.items() if value)
