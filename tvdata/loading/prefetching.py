"""How far loaders run ahead of the model, and the batch that is kept on its way to a GPU."""

from collections import deque
from collections.abc import Generator, Iterator

import torch

from tvdata.loading.skipping import BatchResult
from tvdata.packing.batch import PackedBatch

DEFAULT_BYTES = 1 << 32


class Budget:
    """The bytes of packed batches that all of a rank's loaders together may hold ahead of the model."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.largest: dict[str, int] = {}
        self.claimed: dict[int, int] = {}


class Prefetch:
    """One loader's part in a budget. It takes every batch to be as large as its split's largest so far.

    Args:
        device: The GPU to which each batch is copied one step early, if that is known.
    """

    def __init__(self, budget: Budget, split: str, pinned: bool, device: torch.device | None) -> None:
        self._budget, self._split, self._pinned, self._device = budget, split, pinned, device

    def note(self, packed: PackedBatch) -> None:
        """Take in the size of a batch."""
        size = packed.host_buffer.nbytes
        if self._pinned:  # torch rounds pinned blocks up to a power of two.
            size = 1 << (size - 1).bit_length()
        size += sum(sum(map(len, each.data)) for each in packed.manifest.jpegs)
        self._budget.largest[self._split] = max(size, self._budget.largest.get(self._split, 0))

    def _fitting(self) -> int:
        """Return how many batches fit beside those of other loaders. One always does."""
        budget = self._budget
        others = sum(size for owner, size in budget.claimed.copy().items() if owner != id(self))
        return max((budget.limit - others) // budget.largest.get(self._split, budget.limit + 1), 1)

    def _uploads(self) -> bool:
        return self._device is not None and self._fitting() > 1

    def window(self, most: int) -> int:
        """Return how many batches, up to `most`, the workers may have under way or waiting."""
        uploaded = self._uploads()
        count = min(self._fitting() - uploaded, most)
        self._budget.claimed[id(self)] = (count + uploaded) * self._budget.largest.get(self._split, 0)
        return count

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
        finally:
            self._budget.claimed.pop(id(self), None)
        yield from held
