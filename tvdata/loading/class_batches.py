"""Batches of a few classes with a few samples each, for metric learning."""

from dataclasses import dataclass

import numpy as np

from tvdata.arguments import integer
from tvdata.loading.labels import Ints
from tvdata.loading.order import Order, generator, occurrences


@dataclass(frozen=True)
class ClassBatches:
    """A `sampler` that gives each rank batches of `classes` classes with `samples` samples each.

    ```python
    dm = tvdata.DataModule(train=sources.ImageFolder("photos"), sampler=tvdata.ClassBatches(2, 4))
    ```

    It sets the data module's `batch_size` to `classes * samples`. The samples of a class are next to each
    other in a batch. Classes take turns in random order, and so do the samples of each class. A class with
    too few samples repeats them, each time with a new augmentation.

    Args:
        classes: The number of classes per batch.
        samples: The number of samples per class in a batch.
    """

    classes: int
    samples: int

    def __post_init__(self) -> None:
        integer("ClassBatches' classes", self.classes, 1)
        integer("ClassBatches' samples", self.samples, 1)


@dataclass(frozen=True, kw_only=True)
class ClassOrder(Order):
    """The order that gives `ClassBatches` to each of `ranks` ranks, which take turns at its samples."""

    batches: ClassBatches
    labels: Ints
    ranks: int

    def _draw(self, epoch: int) -> Ints:
        classes, samples, random = self.batches.classes, self.batches.samples, generator(self.seed, epoch)
        line = random.permutation(np.flatnonzero(self.labels >= 0))
        line = line[np.argsort(self.labels[line], kind="stable")]
        _, starts, sizes = np.unique(self.labels[line], return_index=True, return_counts=True)
        if len(sizes) < classes:
            raise ValueError(
                f"ClassBatches asks for {classes} classes per batch, but train has {len(sizes)}. Ask for "
                "fewer classes."
            )
        steps = -(-(self.size or len(self.dataset)) // (classes * samples * self.ranks))
        count, per_round = steps * self.ranks, len(sizes) // classes
        rounds = random.random_sample((-(-count // per_round), len(sizes))).argsort(1)
        chosen = rounds[:, : per_round * classes].ravel()[: count * classes]
        turns = occurrences(chosen)[:, None] * samples + np.arange(samples)
        drawn = line[starts[chosen, None] + turns % sizes[chosen, None]]
        return np.asarray(drawn.reshape(steps, self.ranks, -1).transpose(0, 2, 1).ravel())

    def length(self, epoch: int) -> int:
        return len(self(epoch))
