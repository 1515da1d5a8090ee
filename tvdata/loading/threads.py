"""Packing batches ahead of their use and in order, on threads that share each batch's rows."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice

import torch

from tvdata import parallel
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult

# So many batches are worked on at once. The other threads help with their rows, so that batches come out one
# after the other and not all together.
_AT_ONCE = 4


def on_threads(
    read: Callable[[BatchRequest], BatchResult],
    requests: Iterator[BatchRequest],
    count: int,
    prefetch: Prefetch,
    pinned: bool,
) -> Iterator[BatchResult]:
    """Yield the requests' batches, with at most `count + 1` ahead. The threads end with the generator."""
    # Pinning from a new thread would otherwise open a context on the first GPU in every rank.
    device = torch.cuda.current_device() if pinned else None
    threads: set[int] = set()
    ahead: deque[Future[BatchResult]] = deque()

    def start_thread() -> None:
        threads.add(threading.get_ident())
        parallel.join(pool, count)
        if device is not None:
            torch.cuda.set_device(device)

    def run(request: BatchRequest, future: Future[BatchResult]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(read(request))
        except BaseException as error:
            future.set_exception(error)

    def submit(request: BatchRequest, future: Future[BatchResult], earlier: object = None) -> None:
        try:
            pool.submit(run, request, future)
        except RuntimeError:  # The pass has ended, or no further thread can be started.
            future.cancel()

    def top_up(window: int) -> None:
        for request in islice(requests, max(window - len(ahead), 0)):
            ahead.append(Future())
            if len(ahead) > _AT_ONCE:
                ahead[-1 - _AT_ONCE].add_done_callback(partial(submit, request, ahead[-1]))
            else:
                pool.submit(run, request, ahead[-1])

    pool = ThreadPoolExecutor(count, "tvdata-loader", start_thread)
    try:
        top_up(1)  # The model waits for the first batch, so that gets all the threads.
        while ahead:
            result = ahead.popleft().result()
            prefetch.note(result.packed)
            top_up(prefetch.window(count + 1))
            yield result
    finally:
        # The garbage collector can run this on one of the pool's threads, which cannot wait for itself.
        pool.shutdown(wait=threading.get_ident() not in threads, cancel_futures=True)
