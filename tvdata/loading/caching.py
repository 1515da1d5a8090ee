"""Putting a cache in front of the splits' datasets."""

import random
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import distributed

from tvdata.caching import usage
from tvdata.caching.base import Cached
from tvdata.caching.datasets import CachedDataset
from tvdata.caching.settings import Cache
from tvdata.caching.sources import CachedSource
from tvdata.caching.store import PixelFile, Store
from tvdata.fields import parse_fields
from tvdata.loading.datasets import declared_fields
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import leaves, map_leaves, reads_like
from tvdata.sources._base import Source

# How many samples are compared with the store: of a split, and at most and at least of each of its datasets.
_PER_SPLIT, _MOST, _LEAST = 256, 64, 4
_Due = tuple[Any, str, int, np.ndarray]  # A dataset, its split, its number there, and the samples to compare.


def _fresh_seed() -> int:
    """Return a seed that no earlier run had, and that all ranks share, so that they find the same changes."""
    seed = str(secrets.randbits(64))
    if distributed.is_available() and (world := distributed.group.WORLD) is not None:
        # The first rank's offer stands. Unlike a broadcast, this waits for no other rank.
        return int(world.get_group_store().compare_set("tvdata/cache", "", seed))
    return int(seed)


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


class CachedParts:
    """The datasets that stand in for a data module's own."""

    def __init__(self, cache: Cache, fields: Any) -> None:
        self._cache, self._fields = cache, fields
        self._opened: list[tuple[Any, Cached]] = []
        self._pixels: PixelFile | None = None  # Shared, so that joined datasets are read as one.

    def read_from(self, parts: Mapping[str, Part], key: str, workers: int, check: bool) -> Part:
        """Return a part reading from the cache. The first call fills that for all `parts`.

        Args:
            check: Whether to look for changes since the part's datasets were opened.
        """
        opened = {id(leaf): (leaf, cached) for leaf, cached in self._opened}
        due: dict[int, _Due] = {}  # Held-out splits share their dataset with `train`.
        seed = _fresh_seed()
        with _global_generators_kept():
            # Datasets may share a memo, so reading one can change the others.
            drifting = [cached for _, cached in self._opened if check and cached.may_drift()]
            for name in [key] if opened else parts:
                own = {id(leaf): leaf for leaf in leaves(parts[name].whole)}
                count = min(max(_PER_SPLIT // len(own), _LEAST), _MOST)
                for number, leaf in enumerate(own.values()):
                    if isinstance(leaf, Stream):
                        raise ValueError(
                            f"{name} is an iterable dataset, which has no indices to cache. Drop cache=."
                        )
                    chosen = np.random.default_rng(seed).choice(len(leaf), min(count, len(leaf)), False)
                    if id(leaf) not in opened or (check and not opened[id(leaf)][1].is_current(chosen)):
                        due.setdefault(id(leaf), (leaf, name, number, chosen))
            if due:
                opened |= self._open(list(due.values()), workers)
            for cached in drifting + [opened[number][1] for number in due]:
                cached.settle()
        self._opened = list(opened.values())
        return Part(map_leaves(parts[key].whole, lambda leaf: opened[id(leaf)][1]), parts[key].indices)

    def _open(self, due: list[_Due], workers: int) -> dict[int, tuple[Any, Cached]]:
        cache, opened = self._cache, dict[int, tuple[Any, Cached]]()
        folder = cache.folder / (f"max-side-{cache.max_side}" if cache.max_side else "full-size")
        store = Store(folder, self._pixels)
        before = store.pixels.size
        for leaf, key, number, _ in due:
            declared = declared_fields(key, leaf) or {}
            kind = CachedSource if reads_like(leaf, Source) else CachedDataset
            cached = kind(leaf, cache, parse_fields(self._fields, declared), declared)
            cached.identify(store, f"{key} {number}")
            opened[id(leaf)] = leaf, cached
        for leaf, _, _, chosen in due:  # Only now, since these reads differ from run to run.
            opened[id(leaf)][1].open(store, workers, chosen)
        if 0 < before < store.pixels.size:
            usage.warn_if_dead(store, np.concatenate([each.digests.ravel() for _, each in opened.values()]))
        self._pixels = store.pixels
        return opened
