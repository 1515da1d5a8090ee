"""Closing loaders that are still open at exit, while the modules that their clean-up needs are intact."""

import atexit
import os
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_opened_by: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def closed_at_exit(closable: T) -> T:
    """Return `closable`, whose `close` is called at exit if it lives that long."""
    _opened_by[closable] = os.getpid()
    return closable


@atexit.register
def _close_all() -> None:
    for closable, pid in list(_opened_by.items()):
        if pid == os.getpid():  # A forked process must leave its parent's workers alone.
            with suppress(ValueError):  # A daemon thread is running the generator.
                closable.close()
