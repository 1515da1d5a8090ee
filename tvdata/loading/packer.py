"""Reading the samples of a ticket and packing them."""

from typing import Any

from torch.utils.data import Dataset, get_worker_info

from tvdata.engine import Engine
from tvdata.loading.schedule import Ticket
from tvdata.loading.wrappers import leaves, map_leaves, reads_like
from tvdata.packed import PackedBatch
from tvdata.sources._base import Source


class _Records:
    """A source read without decoding, so that the engine can decode only what its plan needs."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __getitem__(self, index: int) -> Any:
        return self.source.record(index)


class Packer(Dataset[PackedBatch]):
    """Maps a `Ticket` to its packed batch, in whichever thread or process asks.

    Args:
        dataset: The dataset before any split.
        engine: Plans and packs the samples.
        origin: Stamped on each batch, to find the engine that finishes it.
        pin: Whether batches should end up in pinned memory.
    """

    def __init__(self, dataset: Any, engine: Engine, origin: Any, pin: bool) -> None:
        self.threaded = all(isinstance(leaf, Source) for leaf in leaves(dataset))
        self.dataset = map_leaves(dataset, lambda leaf: _Records(leaf) if reads_like(leaf, Source) else leaf)
        self.engine, self.origin, self.pin = engine, origin, pin

    def __getitem__(self, ticket: Ticket) -> PackedBatch:
        indices = ticket.indices.tolist()
        read_many = getattr(self.dataset, "__getitems__", None)
        packed = self.engine.pack(
            read_many(indices) if callable(read_many) else [self.dataset[index] for index in indices],
            indices=ticket.indices,
            epoch=ticket.epoch,
            occurrences=ticket.occurrences,
            filler=ticket.filler,
            pin=self.pin and get_worker_info() is None,
        )
        packed.origin = self.origin
        return packed
