"""One rank's share of each epoch, cut into batches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler, SequentialSampler

from tvdata.loading.labels import Ints
from tvdata.loading.order import Order, occurrences


class BatchRequest(NamedTuple):
    """All that a worker needs to know to pack one batch."""

    epoch: int
    indices: Ints
    occurrences: Ints
    filler: NDArray[np.bool_]


class RankSampler(DistributedSampler[int]):
    """Deals an `Order` out to the ranks in turn, so a step covers the same samples at any world size.

    It is a `DistributedSampler` because Lightning and Fabric replace every other kind.

    Args:
        order: The order that all ranks share.
        indices: Maps the order's indices to the dataset before any split; `None` if there was none.
        batch_size: The samples per step on this rank.
        drop_last: Whether to drop a last step that is not full on every rank.
        rank: This process's place among the ranks.
        world_size: The number of ranks.
        epoch: The first epoch, which fixes the number of steps.
    """

    def __init__(
        self,
        order: Order,
        indices: Ints | None,
        *,
        batch_size: int,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        epoch: int = 0,
    ) -> None:
        super().__init__(order.dataset, world_size, rank, not order.is_sequential, order.seed, drop_last)
        self.order, self.indices, self.batch_size, self.epoch = order, indices, batch_size, epoch
        self._restored = False
        self._first_epoch = 0
        length = order.length(epoch)
        self.num_samples = self._share(length)
        self.total_size = self.num_samples * world_size
        self.steps = -(-self.num_samples // batch_size)
        if self.steps == 0:
            raise ValueError(
                f"drop_last=True leaves no batch: an epoch has {length} samples, and a step takes "
                f"{batch_size * world_size}. Lower batch_size, or set drop_last=False."
            )

    def _share(self, length: int) -> int:
        if self.drop_last:
            return length // (self.batch_size * self.num_replicas) * self.batch_size
        return -(-length // self.num_replicas)

    def move_to(self, epoch: int, *, restored: bool = False) -> None:
        """Make `epoch` the next one. `restored` says that it comes from a saved state."""
        self.epoch, self._restored = epoch, restored

    def set_epoch(self, epoch: int) -> None:
        """Follow a loop's count of epochs. Fabric's starts at 0 again after a restore, so it is shifted."""
        if self._restored:
            self._first_epoch = self.epoch if epoch == 0 else 0
        self.move_to(self._first_epoch + epoch)

    def requests(self, epoch: int, start: int = 0, cycle: int = 0) -> Iterator[BatchRequest]:
        """Yield this rank's batches of `epoch` from step `start` on, after `cycle` whole passes within it."""
        drawn = self.order.cycled(cycle)(epoch)
        places = np.arange(self._share(len(drawn))) * self.num_replicas + self.rank
        if (steps := -(-len(places) // self.batch_size)) != self.steps:
            raise ValueError(
                f"sampler gave {steps} steps for epoch {epoch}, but this loader has {self.steps}. Return "
                "equally many indices every epoch, or make a new loader for each, as "
                "Trainer(reload_dataloaders_every_n_epochs=1) does."
            )
        seen = occurrences(drawn) + cycle * len(drawn)
        indices = drawn if self.indices is None else self.indices[drawn]
        for step in range(start, steps):
            batch = places[step * self.batch_size : (step + 1) * self.batch_size]
            rows = batch % len(drawn)
            yield BatchRequest(epoch, indices[rows], seen[rows], batch >= len(drawn))

    def __iter__(self) -> Iterator[int]:
        for request in self.requests(self.epoch):
            yield from request.indices.tolist()


class SequentialRankSampler(RankSampler, SequentialSampler):
    """A `RankSampler` of a sequential order. `overfit_batches` replaces any sampler not marked so."""
