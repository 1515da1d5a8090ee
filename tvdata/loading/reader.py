"""Reading the samples of a request and packing them."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, Subset, get_worker_info

from tvdata.engine import Engine
from tvdata.errors import SampleError
from tvdata.io.files import PixelLimit
from tvdata.loading.classes import Relabelled
from tvdata.loading.order import generator
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult, Failures, culprit, unreadable
from tvdata.loading.splits import Part
from tvdata.loading.wrappers import leaves, map_leaves, reads_like
from tvdata.packing.batch import PackedBatch
from tvdata.sources._base import Source

MAX_STAND_INS = 100


class _Records:
    """A source read without decoding, so that the engine can decode only what its plan needs."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __getitem__(self, index: int) -> Any:
        return self.source.record(index)

    def __getitems__(self, indices: list[int]) -> list[Any]:
        return self.source._records(indices)


def _file(dataset: Any, index: int) -> str | None:
    """Return a sample's file, for datasets that list theirs as torchvision's `ImageFolder` does."""
    if isinstance(dataset, Relabelled):
        return _file(dataset.dataset, index)
    if reads_like(dataset, Subset):
        return _file(dataset.dataset, dataset.indices[index])
    if reads_like(dataset, ConcatDataset):
        part = bisect_right(dataset.cumulative_sizes, index)
        return _file(dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part])
    with suppress(AttributeError, LookupError, TypeError):
        if isinstance(entry := dataset.samples[index], tuple) and isinstance(entry[0], str):
            return entry[0]
    return None


class BatchReader(Dataset[BatchResult]):
    """Maps a `BatchRequest` to its packed batch, in whichever thread or process asks.

    Args:
        part: The samples, which are also where stand-ins come from.
        engine: Plans and packs the samples.
        origin: Stamped on each batch, to find the engine that finishes it.
        pin: Whether batches should end up in pinned memory.
        skip: Whether a sample that cannot be read gets a stand-in.
        encoded: Whether JPEG files are left for the device to decode.
    """

    def __init__(
        self, part: Part, engine: Engine, origin: Any, pin: bool, skip: bool = False, encoded: bool = False
    ) -> None:
        self.threaded = all(isinstance(leaf, Source) for leaf in leaves(part.whole))
        self.dataset = map_leaves(
            part.whole, lambda leaf: _Records(leaf) if reads_like(leaf, Source) else leaf
        )
        self.part, self.engine, self.origin, self.pin, self.skip = part, engine, origin, pin, skip
        self._encoded, self._pixel_limit = encoded, PixelLimit()

    def __getitem__(self, request: BatchRequest) -> BatchResult:
        request = request._replace(indices=request.indices.copy(), filler=request.filler.copy())
        asked, attempts = request.indices.tolist(), np.zeros(len(request.indices), np.int64)
        failures: Failures = {}

        def stand_in(row: int, error: Exception) -> Any:
            while True:
                index = int(request.indices[row])
                failures[index] = self._judge(error, index)
                attempts[row] += 1
                if attempts[row] > MAX_STAND_INS:
                    raise SampleError(
                        f"{failures[asked[row]]} Nor could any of {MAX_STAND_INS} other samples be read in "
                        "its place. Check that the data is still there."
                    ) from error
                draws = generator(self.engine.seed, request.epoch, asked[row], int(attempts[row]))
                drawn = draws.randint(len(self.part))
                request.indices[row] = drawn if self.part.indices is None else self.part.indices[drawn]
                request.filler[row] = True
                try:
                    return self.dataset[int(request.indices[row])]
                except Exception as again:
                    error = again

        return BatchResult(self.pack(self._read(asked, stand_in), request, stand_in), failures)

    def pack(
        self, samples: list[Any], request: BatchRequest, mend: Callable[[int, Exception], Any]
    ) -> PackedBatch:
        """Pack `samples`. For each that cannot be decoded, `mend(row, error)` returns another, or raises."""

        def some(rows: list[int]) -> PackedBatch:
            return self.engine.pack(
                [samples[row] for row in rows],
                indices=request.indices[rows],
                epoch=request.epoch,
                occurrences=request.occurrences[rows],
                filler=request.filler[rows],
                pin=self.pin and get_worker_info() is None,
                encoded=self._encoded,
            )

        while True:
            try:
                packed = some(list(range(len(samples))))
            except OSError as error:
                if (row := culprit(error, samples, some)) is None:
                    raise
                samples[row] = mend(row, error)
            else:
                packed.origin = self.origin
                return packed

    def _read(self, indices: list[int], mend: Callable[[int, Exception], Any]) -> list[Any]:
        if callable(read_many := getattr(self.dataset, "__getitems__", None)):
            with suppress(Exception):  # Reading one by one finds the sample that fails.
                return list(read_many(indices))
        samples = []
        for row, index in enumerate(indices):
            try:
                samples.append(self.dataset[index])
            except Exception as error:
                samples.append(mend(row, error))
        return samples

    def _judge(self, error: Exception, index: int) -> str:
        """Return what to report of a sample that is skipped, or raise if it is not."""
        file = _file(self.part.whole, index)
        name = f"sample {index} ('{file}')" if file else f"sample {index}"
        if self.skip and not isinstance(error, MemoryError):
            return str(unreadable(error, name))
        if isinstance(error, OSError):
            raise unreadable(error, name)
        error.add_note(f"Raised while reading {name}.")
        raise error
