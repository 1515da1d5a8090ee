"""Copying what is live of a store into a new pixel file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tvdata.caching import records, usage
from tvdata.caching.store import Store, footprint

_WORTH_COPYING = 0.01  # The share of a pixel file that is dead.


def compact(folder: Path, since: float = -math.inf) -> None:
    """Drop what is dead from the store in `folder`, and with `since` all that was not opened after that time.

    The index changes in one step, at the end. The old pixel file stays for as long as a run reads it.
    """
    store = Store(folder)
    with store.writing() as writer:
        digests, idle = usage.live(store, since=since)
        digests = digests[store.has(digests)]
        size = footprint(records.arrays(store, digests))
        if size < (1 - _WORTH_COPYING) * store.pixels.size:
            store.require_space(size)
            _rewrite(store, digests)
        else:
            writer.forget(np.setdiff1d(store.digests(), digests))
        for path in idle:
            path.unlink()
        store.sweep()


def _rewrite(store: Store, digests: np.ndarray) -> None:
    old, entries = store.pixels, store.find(digests)
    order = np.argsort(entries["start"])
    pairs = zip(digests[order].tolist(), entries[order].tolist(), strict=True)
    with store.replacing() as writer:

        def copy(entry: tuple[Any, ...], digest: bytes | None = None) -> tuple[Any, ...]:
            return writer.add(old.array(entry), entry[4:6], digest)

        for digest, entry in tqdm(pairs, "Compacting", len(order), leave=False, delay=2):
            if entry[4]:
                copy(entry, digest)
            else:
                rest, named = records.load(old, entry)
                records.add(writer, (rest, {key: copy(each) for key, each in named.items()}), digest)
