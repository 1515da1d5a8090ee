"""One worker's share of a stream, cut into batches and packed."""

import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from tvdata.errors import SampleError
from tvdata.io.pil import loaded
from tvdata.loading.isolation import IsolatedRng
from tvdata.loading.order import generator
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult, Failures, unreadable
from tvdata.loading.streams import Stream
from tvdata.packing.trimming import take_some
from tvdata.samples.values import as_array

COMPARED_SAMPLES = 16


def _checksum(value: Any, start: int = 0) -> int:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            start = _checksum(item, start)
        return start
    if isinstance(value, Image.Image):  # A file that was only opened is not decoded for this.
        try:
            value = getattr(value, "filename", "") or loaded(value).tobytes()
        except OSError:  # Packing will name it, or skip it.
            value = b""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        array = as_array(value)
        value = b"" if array.dtype.hasobject else array.tobytes()
    if not isinstance(value, bytes):
        value = re.sub(r"0x[0-9a-fA-F]+", "", repr(value)).encode()  # Addresses differ between processes.
    return zlib.crc32(value, start)


@dataclass
class StreamReader(IterableDataset[Any]):
    """Yields a checksum, and then this worker's batches as `BatchResult`s.

    Readers that share one unsplit stream each go through all of it and keep their turns. Their checksums, of
    its first samples, must then agree. Readers with shards of their own yield 0.

    Attributes:
        cycle: The number of earlier passes within the epoch. Each has draws of its own.
    """

    stream: Stream
    batch_reader: BatchReader
    batch_size: int
    drop_last: bool
    rank: int
    world_size: int
    epoch: int = 0
    cycle: int = 0

    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        readers, reader = workers * self.world_size, worker * self.world_size + self.rank
        apart = self.stream.covers(readers)
        turn = self.epoch + (self.cycle << 32)
        seed = generator(self.batch_reader.engine.seed, turn, reader if apart else 0).randint(2**31)
        alone, checksum = IsolatedRng(int(seed)), 0
        mine: Iterator[tuple[int, Any]]
        with alone():
            if apart:
                mine = zip(count(reader, readers), self.stream.open(self.epoch, readers, reader))
            else:
                samples = self.stream.open(self.epoch)
                head = list(islice(samples, COMPARED_SAMPLES))
                checksum, step = _checksum(head), self.batch_size * self.world_size
                mine = (
                    (place, sample)
                    for place, sample in enumerate(chain(head, samples))
                    if place // step % workers == worker and place % self.world_size == self.rank
                )
        yield checksum
        spare: list[tuple[int, Any]] = []
        while True:
            rows = self._next_rows(mine, alone)
            if len(rows) < (self.batch_size if self.drop_last else 1):
                return
            yield self._pack(rows, spare)

    def _next_rows(self, mine: Iterator[tuple[int, Any]], alone: IsolatedRng) -> list[tuple[int, Any]]:
        """Return the next batch's places in the stream, each with its sample."""
        rows: list[tuple[int, Any]] = []
        while len(rows) < self.batch_size:
            with alone():
                some, full = take_some(islice(mine, self.batch_size - len(rows)))
            if not full:
                return rows + some
            places, samples = (list(each) for each in zip(*some, strict=True))
            keys = {"indices": places, "occurrences": np.full(len(places), self.cycle)}
            trimmed = self.batch_reader.engine.trim(samples, epoch=self.epoch, **keys)
            rows += zip(places, trimmed, strict=True)
            del some, samples
        return rows

    def _pack(self, rows: list[tuple[int, Any]], spare: list[tuple[int, Any]]) -> BatchResult:
        """Pack `rows`. A stand-in is another of them, or else `spare`, which is kept at the last good one."""
        indices, samples = np.array([index for index, _ in rows]), [sample for _, sample in rows]
        request = BatchRequest(
            self.epoch, indices, np.full_like(indices, self.cycle), np.zeros(len(rows), bool)
        )
        failures: Failures = {}
        bad: set[int] = set()

        def stand_in(row: int, error: Exception) -> None:
            named = unreadable(error, f"sample {indices[row]} of the stream")
            if not self.batch_reader.skip:
                raise named
            failures[str(named)] = str(named)  # A file comes at another place in each epoch.
            bad.add(int(indices[row]))
            for index, sample in chain(rows[row:], rows[:row], spare):
                if index not in bad:
                    indices[row], samples[row], request.filler[row] = index, sample, True
                    return
            raise SampleError(f"{named} The stream has yielded no readable sample to stand in for it.")

        packed = self.batch_reader.pack(lambda chosen: [samples[row] for row in chosen], request, stand_in)
        spare[:] = [(int(indices[0]), samples[0])]
        return BatchResult(packed, failures)
