"""Packing batches ahead of their use and in order, in worker processes.

All that tvdata needs of the private parts of torch's `DataLoader` iterator is here.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from tvdata.io import native
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult
from tvdata.workers import end_with_parent


class _BoundedIterator(_MultiProcessingDataLoaderIter):
    """Asks its workers for no more batches than the budget allows. Each still gets the same ones."""

    def __init__(self, loader: "WorkerLoader") -> None:
        self._prefetch = loader.prefetch
        super().__init__(loader)

    def _process_data(self, data: Any, *others: Any) -> Any:
        if isinstance(data, BatchResult):
            self._prefetch.note(data.packed)
        return super()._process_data(data, *others)  # type: ignore[no-untyped-call]

    def _try_put_index(self) -> None:
        most = self._prefetch_factor * self._num_workers
        checksums = self._num_workers if isinstance(self._dataset, IterableDataset) else 0  # They come first.
        # A worker whose stream has ended never answers what it was asked since.
        pending = sum(
            number >= checksums and (len(task) == 2 or self._workers_status[task[0]])
            for number, task in self._task_info.items()
        )
        room = self._prefetch.window(most) - pending + max(checksums - self._send_idx, 0)
        for _ in range(min(room, most - self._tasks_outstanding)):
            super()._try_put_index()


def _unchanged(result: Any) -> Any:
    return result


class WorkerLoader(DataLoader[Any]):
    """The inner loader, whose workers return whole batches."""

    def __init__(self, dataset: Any, prefetch: Prefetch, seed: int, **options: Any) -> None:
        generator = torch.Generator().manual_seed(seed)  # Spares this process's own generator a draw.
        super().__init__(dataset, batch_size=None, collate_fn=_unchanged, generator=generator, **options)
        self.prefetch = prefetch
        self.worker_init_fn = partial(end_with_parent, then=self.worker_init_fn)

    def _get_iterator(self) -> _BoundedIterator:
        native.compile()  # Once here, and not in every worker.
        self.check_worker_number_rationality()
        return _BoundedIterator(self)


class _Requests:
    """The sampler of `Processes`, refilled for each pass."""

    def __init__(self) -> None:
        self.pending: Iterable[BatchRequest] = ()

    def __iter__(self) -> Iterator[BatchRequest]:
        return iter(self.pending)


def shut_down(running: Any) -> None:
    """End a `DataLoader` iterator's workers. Left to torch, they live as long as any traceback holds it."""
    if running._worker_pids_set:  # Else the news of a dead worker could raise halfway through.
        torch._C._remove_worker_pids(id(running))
        running._worker_pids_set = False
    running._shutdown_workers()


def received(running: Any) -> Iterator[Any]:
    """Yield from a `DataLoader` iterator, and say so if a worker dies while it hands over a batch."""
    try:
        while (item := next(running, None)) is not None:
            yield item
    except (ConnectionError, EOFError, FileNotFoundError) as error:
        for worker in running._workers:
            worker.join(timeout=0.5)
            if worker.exitcode:
                raise RuntimeError(
                    f"DataLoader worker (pid {worker.pid}) exited unexpectedly, with code {worker.exitcode}. "
                    "If the system ran out of memory, lower num_workers or batch_size."
                ) from error
        raise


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
        running: Any = self._loader._iterator
        self._loader._iterator = None
        if running is not None:
            shut_down(running)
