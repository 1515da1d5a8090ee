"""Packing batches ahead of their use and in order, in worker processes."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch

from tvdata.internals.torch import BoundedLoader, received
from tvdata.io import native
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult
from tvdata.workers import end_with_parent


def _unchanged(result: Any) -> Any:
    return result


class WorkerLoader(BoundedLoader):
    """The inner loader, whose workers return whole batches."""

    def __init__(self, dataset: Any, prefetch: Prefetch, seed: int, **options: Any) -> None:
        generator = torch.Generator().manual_seed(seed)  # Spares this process's own generator a draw.
        super().__init__(dataset, batch_size=None, collate_fn=_unchanged, generator=generator, **options)
        self.prefetch = prefetch
        self.worker_init_fn = partial(end_with_parent, then=self.worker_init_fn)

    def prepare(self) -> None:
        native.compile()  # Once here, and not in every worker.

    def note(self, item: Any) -> None:
        if isinstance(item, BatchResult):
            self.prefetch.note(item.packed)

    def window(self, most: int) -> int:
        return self.prefetch.window(most)


class _Requests:
    """The sampler of `Processes`, refilled for each pass."""

    def __init__(self) -> None:
        self.pending: Iterable[BatchRequest] = ()

    def __iter__(self) -> Iterator[BatchRequest]:
        return iter(self.pending)


class Processes:
    """Worker processes that outlive an epoch. They serve one pass at a time.

    Args:
        batch_reader: Copied into each worker.
        prefetch: Bounds how far they run ahead.
        seed: Seeds the workers' global generators.
        options: Further `DataLoader` arguments.
    """

    def __init__(self, batch_reader: BatchReader, prefetch: Prefetch, seed: int, **options: Any) -> None:
        self._requests = _Requests()
        self._loader = WorkerLoader(
            batch_reader,
            prefetch,
            seed,
            sampler=self._requests,
            persistent_workers=True,
            pin_memory=batch_reader.target.pinned,
            **options,
        )

    def run(self, requests: Iterator[BatchRequest]) -> Iterator[BatchResult]:
        """Return an iterator over the requests' batches."""
        self._requests.pending = requests
        return received(iter(self._loader))

    def close(self) -> None:
        """End the workers now."""
        self._loader.close()
