"""Which entries of a store are live.

Each version of a dataset leaves a file in `uses`, whose modification time says when it was last opened. It
pairs each of the version's digests with a slot: one file read in one way, or one sample of one dataset. An
entry is dead once a version that was opened later has another digest in its slot. An entry that no such
file lists is live, since nothing is known of it.
"""

import math
import os
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_hexdigest

from tvdata.caching import records
from tvdata.caching.store import DIGEST, Store, footprint

_USE = np.dtype([("slot", "<u8"), ("digest", DIGEST)])


def note(store: Store, family: bytes, digests: np.ndarray, slots: Callable[[], np.ndarray]) -> None:
    """Note that a version of a dataset is opened now. Those of one `family` are probably one dataset's."""
    used = digests != b""
    path = store.folder / "uses" / f"{family.hex()}-{xxh3_128_hexdigest(digests.tobytes())}"
    with suppress(OSError):  # A complete cache needs no write access.
        if used.any() and not path.exists():
            rows = np.zeros(int(used.sum()), _USE)
            rows["slot"], rows["digest"] = slots()[used], digests[used]
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_name(uuid.uuid4().hex)).write_bytes(rows.data)
            draft.replace(path)
        try:
            os.utime(path, ns=(time.time_ns(),) * 2)
        except PermissionError:  # Only its owner may set an exact time.
            os.utime(path)


def live(store: Store, *, since: float = -math.inf, variants: bool = True) -> tuple[np.ndarray, list[Path]]:
    """Return the digests that are live, and the files in `uses` that list none.

    Args:
        since: If given, only what was opened after this time is live.
        variants: Whether a version is live although a later one of its family was opened.
    """
    kept, unlisted = [np.zeros(0, DIGEST)], store.digests()
    taken, families, idle = np.zeros(0, np.uint64), set(), []
    times = {path: path.stat().st_mtime_ns for path in (store.folder / "uses").glob("*-*")}
    for path in sorted(times, key=times.__getitem__, reverse=True):
        rows, family = np.fromfile(path, _USE), path.name.partition("-")[0]
        unlisted = unlisted[~np.isin(unlisted, rows["digest"])]
        rows = rows[~np.isin(rows["slot"], taken)]
        if len(rows) and times[path] > since * 1e9 and (variants or family not in families):
            kept.append(rows["digest"])
            taken = np.concatenate([taken, rows["slot"]])
        else:
            idle.append(path)
        families.add(family)
    return np.unique(np.concatenate([*kept, unlisted] if since == -math.inf else kept)), idle


def warn_if_dead(store: Store, in_use: np.ndarray) -> None:
    """Warn if earlier versions of the data take half of the store. `in_use` are some digests of live ones."""
    size = store.pixels.size
    if 2 * footprint(records.arrays(store, in_use)) > size:
        return
    with suppress(FileNotFoundError):  # It is being compacted.
        dead = size - footprint(records.arrays(store, live(store, variants=False)[0]))
        if 2 * dead >= size:
            warnings.warn(
                f"{dead / size:.0%} of the cache '{store.folder.parent}' ({dead / 1e6:,.1f} MB) holds "
                "earlier versions of the data. Reclaim that with `tvdata cache data.cache=FOLDER "
                "cache.compact=true`. Add cache.unused_days=DAYS to also drop whatever no run has opened "
                "for that long, such as the samples of a dataset whose attributes have since changed.",
                stacklevel=2,
            )
