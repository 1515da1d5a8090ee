"""The private parts of torch: a `DataLoader`'s iterator and workers, shared memory, and hints for export."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data._utils import worker as torch_worker
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter


class _BoundedIterator(_MultiProcessingDataLoaderIter):
    """Asks its workers for no more batches than its loader allows. Each still gets the same ones."""

    def __init__(self, loader: "BoundedLoader") -> None:
        self._bounded = loader
        super().__init__(loader)

    def _process_data(self, data: Any, *others: Any) -> Any:
        self._bounded.note(data)
        return super()._process_data(data, *others)  # type: ignore[no-untyped-call]

    def _try_put_index(self) -> None:
        most = self._prefetch_factor * self._num_workers
        checksums = self._num_workers if isinstance(self._dataset, IterableDataset) else 0  # They come first.
        # A worker whose stream has ended never answers what it was asked since.
        pending = sum(
            number >= checksums and (len(task) == 2 or self._workers_status[task[0]])
            for number, task in self._task_info.items()
        )
        room = self._bounded.window(most) - pending + max(checksums - self._send_idx, 0)
        for _ in range(min(room, most - self._tasks_outstanding)):
            super()._try_put_index()


class BoundedLoader(DataLoader[Any]):
    """A loader with workers, whose subclass decides how far they run ahead."""

    def prepare(self) -> None:
        """Do what must come before the workers start."""
        raise NotImplementedError

    def note(self, item: Any) -> None:
        """Look at what a worker has returned."""
        raise NotImplementedError

    def window(self, most: int) -> int:
        """Return how many batches may be under way, of the `most` that torch would ask for."""
        raise NotImplementedError

    def close(self) -> None:
        """End persistent workers now."""
        running, self._iterator = self._iterator, None
        if running is not None:
            shut_down(running)

    def _get_iterator(self) -> _BoundedIterator:
        self.prepare()
        self.check_worker_number_rationality()
        return _BoundedIterator(self)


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


@contextmanager
def outside_worker() -> Iterator[None]:
    """Have `get_worker_info()` return `None`."""
    info, torch_worker._worker_info = torch_worker._worker_info, None
    try:
        yield
    finally:
        torch_worker._worker_info = info


def shared_storage(size: int) -> torch.UntypedStorage:
    """Return `size` bytes of shared memory, without first making and copying them elsewhere."""
    storage: torch.UntypedStorage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
    return storage


def assume(condition: Any) -> None:
    """Tell `torch.export` a fact about sizes that it cannot derive."""
    torch._check(condition)
