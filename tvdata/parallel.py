"""Threads that share the rows of one batch."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress

_PIECES_PER_THREAD = 2
_team = threading.local()


def join(pool: Executor, threads: int) -> None:
    """Let `spread`, when this thread calls it, hand work to the idle ones among a pool's `threads`."""
    _team.pool, _team.threads = pool, threads


def spread(work: Callable[[int, int], object], count: int, least: int = 1) -> None:
    """Call `work(start, stop)` on pieces of `range(count)`, of at least `least` rows where there are several.

    Outside a pool, that is one call. If several pieces fail, the error of the first is raised.
    """
    threads = getattr(_team, "threads", 1)
    number = min(count // least, _PIECES_PER_THREAD * threads)
    if threads == 1 or number <= 1:
        work(0, count)
        return
    bounds = [count * n // number for n in range(number + 1)]
    pieces: list[Future[None]] = [Future() for _ in range(number)]
    left, errors = deque(zip(pieces, bounds, bounds[1:], strict=False)), dict[int, Exception]()

    def drain() -> None:
        with suppress(IndexError):  # Another thread took the last piece.
            while not errors:
                piece, start, stop = left.popleft()
                if piece.set_running_or_notify_cancel():
                    try:
                        work(start, stop)
                    except Exception as error:
                        errors[start] = error
                    finally:
                        piece.set_result(None)

    try:
        with suppress(RuntimeError):  # The pool is shutting down, or cannot start another thread.
            for _ in range(min(threads, number) - 1):
                _team.pool.submit(drain)
        drain()
    finally:
        # Only pieces are waited for, and not threads, so a busy pool cannot deadlock.
        for piece in pieces:
            if not piece.cancel():
                piece.result()
    if errors:
        raise errors[min(errors)]
