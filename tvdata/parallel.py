"""Threads that share the rows of one batch."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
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
    pieces = deque((count * n // number, count * (n + 1) // number) for n in range(number))
    errors: dict[int, Exception] = {}

    def drain() -> None:
        with suppress(IndexError):  # Another thread took the last piece.
            while not errors:
                start, stop = pieces.popleft()
                try:
                    work(start, stop)
                except Exception as error:
                    errors[start] = error

    helpers = []
    try:
        with suppress(RuntimeError):  # The pool is shutting down.
            for _ in range(min(threads, number) - 1):
                helpers.append(_team.pool.submit(drain))
        drain()
    finally:
        # A helper that has not started is not waited for, so a busy pool cannot deadlock.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
