"""Reading the samples of a request and packing them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, Subset

from tvdata.engine import Engine, Target
from tvdata.errors import SampleError
from tvdata.io.limits import PixelLimit
from tvdata.loading import huggingface
from tvdata.loading.classes import Relabelled
from tvdata.loading.indexing import gives_columns, read_columns
from tvdata.loading.order import generator
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult, culprit, unreadable
from tvdata.loading.splits import Part
from tvdata.loading.wrappers import is_threaded, read_in_batches, reads_like, undecoded
from tvdata.packing.batch import PackedBatch
from tvdata.packing.trimming import UNTRIMMED_BYTES, take_some
from tvdata.parallel import spread
from tvdata.samples.values import Columns

MAX_STAND_INS = 100
_ROWS_AT_ONCE = 4
StandIn = Callable[[int, Exception], None]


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
        target: Where the batches go.
        skip: Whether a sample that cannot be read gets a stand-in.
    """

    def __init__(self, part: Part, engine: Engine, origin: Any, target: Target, skip: bool = False) -> None:
        self.part, self.engine, self.origin, self.target, self.skip = part, engine, origin, target, skip
        # Threads would share the global generators that `PerSample` seeds for each sample.
        self.threaded = is_threaded(part.whole) and not engine.prelude.functions
        self._in_columns = gives_columns(part.whole)
        self._dataset = undecoded(part.whole)
        self._pixel_limit = PixelLimit()  # It acts when a spawned worker unpickles it.
        batched = list(read_in_batches(part.whole))
        # A user's own `__getitems__` gets the whole batch, since it may be written for that.
        self._at_once = (
            1 if not batched else _ROWS_AT_ONCE if all(map(huggingface.is_plain, batched)) else None
        )

    def __getitem__(self, request: BatchRequest) -> BatchResult:
        request = request._replace(indices=request.indices.copy(), filler=request.filler.copy())
        asked, attempts = request.indices.tolist(), np.zeros(len(request.indices), np.int64)
        failures: dict[tuple[int, int], tuple[int, str]] = {}  # By row and attempt, as threads may race.

        def stand_in(row: int, error: Exception) -> None:
            index = int(request.indices[row])
            failures[row, int(attempts[row])] = index, self._judge(error, index)
            attempts[row] += 1
            if attempts[row] > MAX_STAND_INS:
                raise SampleError(
                    f"{failures[row, 0][1]} Nor could any of {MAX_STAND_INS} other samples be read in its "
                    "place. Check that the data is still there."
                ) from error
            drawn = generator(self.engine.seed, request.epoch, asked[row], int(attempts[row])).randint(
                len(self.part)
            )
            request.indices[row] = drawn if self.part.indices is None else self.part.indices[drawn]
            request.filler[row] = True

        packed = (self._of_columns if self._in_columns else self._of_samples)(request, stand_in)
        return BatchResult(packed, dict(failures[key] for key in sorted(failures)))

    def pack(
        self, batch: Callable[[list[int]], Any], request: BatchRequest, stand_in: StandIn
    ) -> PackedBatch:
        """Pack what `batch(rows)` gives. Where a row cannot be read, `stand_in` replaces it, or raises."""

        def packed(samples: Any, rows: list[int]) -> PackedBatch:
            return self.engine.pack(
                samples,
                indices=request.indices[rows],
                epoch=request.epoch,
                occurrences=request.occurrences[rows],
                filler=request.filler[rows],
                target=self.target,
            )

        rows = list(range(len(request.indices)))
        while True:
            samples = found = None
            try:
                samples = batch(rows)
                result = packed(samples, rows)
            except Exception as error:
                if samples is None:
                    found = culprit(batch, rows, Exception)
                elif isinstance(error, SampleError) and error.row is not None:
                    found = error.row, error
                elif isinstance(error, OSError):  # A Pillow image that was only opened fails as late as this.
                    found = culprit(lambda some: packed(batch(some), some), rows, OSError)
                if found is None:
                    raise
            else:
                result.origin = self.origin
                return result
            stand_in(*found)

    def _of_columns(self, request: BatchRequest, stand_in: StandIn) -> PackedBatch:
        def read(rows: list[int]) -> Columns:
            return read_columns(self.part.whole, request.indices[rows], self.engine.fields)

        return self.pack(read, request, stand_in)

    def _of_samples(self, request: BatchRequest, stand_in: StandIn) -> PackedBatch:
        samples: list[Any] = [None] * len(request.indices)

        def read(row: int) -> Any:
            while True:
                try:
                    return self._dataset[int(request.indices[row])]
                except Exception as error:
                    stand_in(row, error)

        def each(start: int, stop: int) -> Iterator[Any]:
            for first in range(start, stop, self._at_once or stop):
                rows = range(first, min(first + (self._at_once or stop), stop))
                yield from self._read_many(request.indices[rows].tolist()) or map(read, rows)

        def fill(start: int, stop: int) -> None:
            rest, limit = each(start, stop), UNTRIMMED_BYTES * (stop - start) // len(samples)
            while start < stop:
                some, full = take_some(rest, limit)
                rows = slice(start, start := start + len(some))
                keys = {"indices": request.indices[rows], "occurrences": request.occurrences[rows]}
                samples[rows] = self.engine.trim(some, epoch=request.epoch, **keys) if full else some
                del some

        def read_another(row: int, error: Exception) -> None:
            stand_in(row, error)
            samples[row] = read(row)

        spread(fill, len(samples), _ROWS_AT_ONCE)
        return self.pack(lambda rows: [samples[row] for row in rows], request, read_another)

    def _read_many(self, indices: list[int]) -> list[Any] | None:
        if self._at_once != 1 and callable(read := getattr(self._dataset, "__getitems__", None)):
            with suppress(Exception):  # Reading one by one finds the sample that fails.
                if len(samples := list(read(indices))) == len(indices):
                    return samples
        return None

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
