"""How far loaders run ahead of the model, and the batch that is kept on its way to a GPU."""

from collections import deque
from collections.abc import Collection, Generator, Iterator

import torch

from tvdata.loading.skipping import BatchResult
from tvdata.packing.batch import PackedBatch

DEFAULT_BYTES = 1 << 32
_ASSUMED_BYTES = 1 << 27  # Of a batch, until one has been seen.


def share(limit: int, key: str, keys: Collection[str]) -> int:
    """Return the part of a rank's `limit` that the loader of `key`, one of `keys`, may fill.

    The parts are fixed, because a loader that Lightning leaves halfway keeps what it has fetched. Training
    and validation take turns, so each gets half.
    """
    split, splits = key.partition("/")[0], [each.partition("/")[0] for each in keys]
    in_turns = split in ("train", "val") and {"train", "val"} <= set(splits)
    return limit // (1 + in_turns) // splits.count(split)


class Prefetch:
    """How far one loader runs ahead. It takes every batch to be as large as its largest so far.

    Args:
        limit: The bytes of packed batches that it may hold ahead of the model.
        device: The GPU to which each batch is copied one step early, if that is known.
    """

    def __init__(self, limit: int, pinned: bool, device: torch.device | None) -> None:
        self.limit, self._pinned, self._device, self._largest = limit, pinned, device, 0

    def note(self, packed: PackedBatch) -> None:
        """Take in the size of a batch."""
        size = packed.host_buffer.nbytes
        if self._pinned:  # torch rounds pinned blocks up to a power of two.
            size = 1 << (size - 1).bit_length()
        size += sum(sum(map(len, each.data)) for each in packed.manifest.jpegs)
        self._largest = max(size, self._largest)

    def _fitting(self) -> int:
        """Return how many batches fit. One always does."""
        return max(self.limit // (self._largest or _ASSUMED_BYTES), 1)

    def _uploads(self) -> bool:
        return self._device is not None and self._fitting() > 1

    def window(self, most: int) -> int:
        """Return how many batches, up to `most`, the workers may have under way or waiting."""
        return min(self._fitting() - self._uploads(), most)

    def ahead(self, results: Iterator[BatchResult]) -> Generator[BatchResult, None, None]:
        """Yield each result once the next one's copy to the GPU has begun. An error keeps its own place."""
        held: deque[BatchResult] = deque()
        try:
            for result in results:
                self.note(result.packed)
                if self._device is not None:
                    result.packed.prefetch(self._device)
                held.append(result)
                del result
                while len(held) > self._uploads():
                    yield held.popleft()
        except Exception:
            yield from held
            raise
        yield from held
