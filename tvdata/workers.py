"""Worker processes that do not outlive the process that started them."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess

_POLL_SECONDS = 1


def end_with_parent(worker_id: int, then: Callable[[int], None] | None = None) -> None:
    """Make this worker end as soon as its parent has. It is a `worker_init_fn`, and `then` is another.

    torch's own check only leaves the worker's loop. The worker then waits for ever to write its results
    into a pipe that nobody reads, and keeps its memory and any lock that it inherited.
    """
    # Linux could send a signal instead, but does so as soon as the *thread* that started the worker ends.
    if (parent := multiprocessing.parent_process()) is not None:
        threading.Thread(target=_watch, args=(parent,), name="tvdata-watchdog", daemon=True).start()
    if then is not None:
        then(worker_id)


def _watch(parent: BaseProcess) -> None:
    # `is_alive` looks at a pipe, which any process forked later keeps open, so the parent's id is checked
    # too. That alone would not do either: under `forkserver` it is the id of the server, which stays.
    started_by = parent.pid if multiprocessing.get_start_method() == "fork" else os.getppid()
    while parent.is_alive() and os.getppid() == started_by:
        parent.join(_POLL_SECONDS)
    os._exit(1)
