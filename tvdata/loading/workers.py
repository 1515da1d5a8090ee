"""Packing batches ahead of their use and in order, on threads or in processes."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult

# Each worker holds whole batches in memory, so "auto" stops here on very large machines.
MAX_AUTO_WORKERS = 32
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def auto_workers(local_ranks: int) -> int:
    """Return one rank's share of the CPUs that affinity and a container's quota leave to this process."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cpus = min(cpus, -(-quota // period))
    return max(1, min(cpus // local_ranks, MAX_AUTO_WORKERS))


def on_threads(
    batch_reader: BatchReader, requests: Iterator[BatchRequest], count: int
) -> Iterator[BatchResult]:
    """Yield the requests' batches, with at most `count + 1` under way. The threads end with the generator."""
    # Pinning from a new thread would otherwise open a context on the first GPU in every rank.
    device = torch.cuda.current_device() if batch_reader.pin else None
    threads: set[int] = set()

    def start() -> None:
        threads.add(threading.get_ident())
        if device is not None:
            torch.cuda.set_device(device)

    pool = ThreadPoolExecutor(count, "tvdata-loader", start)
    try:
        ahead = deque(
            pool.submit(batch_reader.__getitem__, request) for request in islice(requests, count + 1)
        )
        while ahead:
            packed = ahead.popleft().result()
            ahead.extend(pool.submit(batch_reader.__getitem__, request) for request in islice(requests, 1))
            yield packed
    finally:
        # The garbage collector can run this on one of the pool's threads, which cannot wait for itself.
        pool.shutdown(wait=threading.get_ident() not in threads, cancel_futures=True)


class _Requests:
    """The sampler of `Processes`, refilled for each pass."""

    def __init__(self) -> None:
        self.pending: Iterable[BatchRequest] = ()

    def __iter__(self) -> Iterator[BatchRequest]:
        return iter(self.pending)


def unchanged(packed: Any) -> Any:
    return packed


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
        seed: Seeds the workers' global generators, without a draw from this process's own.
        options: Further `DataLoader` arguments.
    """

    def __init__(self, batch_reader: BatchReader, seed: int, **options: Any) -> None:
        self._requests = _Requests()
        self._loader = DataLoader(
            batch_reader,
            batch_size=None,
            sampler=self._requests,
            collate_fn=unchanged,
            persistent_workers=True,
            pin_memory=batch_reader.pin,
            generator=torch.Generator().manual_seed(seed),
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
