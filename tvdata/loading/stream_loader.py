"""The `DataLoader` that a data module hands out for an iterable dataset."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from tvdata.internals.torch import received, shut_down
from tvdata.loading import lockstep
from tvdata.loading.loader import BaseLoader
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.processes import WorkerLoader
from tvdata.loading.skipping import SkipLog
from tvdata.loading.stream_reader import StreamReader
from tvdata.loading.streams import Stream
from tvdata.packing.batch import PackedBatch

# A stream's length is unknown, so the share that may be skipped is of the samples so far, or of this many.
MIN_SAMPLES = 1000


def useful_workers(stream: Stream, workers: int, world_size: int, auto: bool) -> int:
    """Return `workers`, or fewer where more would only read the same data again."""
    if stream.shards is None or (stream.shards == 1 and not auto):
        return workers
    return min(workers, max(1, stream.shards // world_size))


def parts_of(stream: Stream, workers: int, world_size: int, auto: bool) -> int:
    """Return into how many parts the readers divide `stream`, which is 1 if they take turns at it."""
    readers = max(1, useful_workers(stream, workers, world_size, auto)) * world_size
    return readers if stream.covers(readers) else 1


class StreamLoader(BaseLoader):
    """Yields packed batches, equally many on all ranks. It has no length. See `Loader` for the arguments."""

    def __init__(
        self,
        dataset: Stream,
        *,
        reader: StreamReader,
        skip_log: SkipLog,
        prefetch: Prefetch,
        position: Callable[["StreamLoader", bool], tuple[int, int, int] | None] | None,
        maker: object,
        **options: Any,
    ) -> None:
        super().__init__(dataset, **options)
        self.reader, self.skip_log, self.position = reader, skip_log, position
        self.prefetch, self.maker = prefetch, maker
        self._epoch, self._longest = reader.epoch, MIN_SAMPLES
        self._begun = Counter[int]()

    def __len__(self) -> int:
        raise TypeError("A loader of an iterable dataset has no length.")

    def _pass(self, first: bool) -> Generator[PackedBatch, None, None]:
        epoch, start, cycle = (self.position(self, first) if self.position else None) or (self._epoch, 0, 0)
        self._epoch = epoch + 1
        self._begun[epoch] += 1
        with closing(self._read(replace(self.reader, epoch=epoch, cycle=cycle))) as own:
            batches: Iterator[PackedBatch] = own
            if self.reader.world_size > 1:
                batches = lockstep.in_step(own, self.reader.drop_last, self.reader.batch_reader.origin)
            packed = None
            for step, packed in enumerate(batches):
                if step >= start:
                    yield packed
        if packed is None:
            raise ValueError(
                f"The {self.skip_log.split} stream gave no batch in epoch {epoch}. Check its paths and "
                "filters, that it starts afresh at each `iter()`, and with drop_last=True that every "
                "worker's share fills a batch."
            )

    def _read(self, reader: StreamReader) -> Generator[PackedBatch, None, None]:
        running = iter(self._in_processes(reader)) if self.num_workers else None
        items = iter(reader) if running is None else received(running)
        batches = self.prefetch.ahead(items)
        try:
            self._compare(set(islice(items, max(1, self.num_workers))))
            seen = 0
            for packed, failures in batches:
                seen += len(packed)
                self._longest = max(self._longest, seen)
                self.skip_log.add(failures, self._longest)
                yield packed
        finally:
            batches.close()
            if running is not None:
                shut_down(running)

    def _in_processes(self, reader: StreamReader) -> DataLoader[Any]:
        pinned = reader.batch_reader.target.pinned
        return WorkerLoader(reader, self.prefetch, 0, pin_memory=pinned, **self._worker_options())

    def _compare(self, checksums: set[int]) -> None:
        if self.reader.world_size > 1:
            checksums = set().union(*lockstep.gather(checksums))
        if len(checksums) > 1:
            raise ValueError(
                f"The {self.skip_log.split} stream starts with different samples in different workers or "
                "ranks, so dividing it among them would repeat some samples and lose others. Seed its "
                "shuffling and leave the splitting to tvdata, give it at least one shard per rank, or give "
                "it a method shard(num_shards, index) that returns one reader's part."
            )

    def passes_in(self, epoch: int) -> int:
        """Return how many passes have begun in `epoch`."""
        return self._begun[epoch]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A Trainer's own epoch takes precedence."""
        self._epoch = epoch
