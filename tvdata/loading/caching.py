"""Putting a cache in front of the splits' datasets."""

from functools import partial
from typing import Any

from tvdata.caching.datasets import CachedDataset
from tvdata.caching.settings import Cache
from tvdata.caching.sources import CachedSource
from tvdata.caching.store import Store
from tvdata.fields import parse_fields
from tvdata.loading.datasets import declared_fields
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import map_leaves, reads_like
from tvdata.sources._base import Source


def cached(parts: dict[str, Part], cache: Cache, fields: Any, workers: int) -> dict[str, Part]:
    """Return each part reading from `cache`, once that holds what they need."""
    store = Store(cache.folder / (f"max-side-{cache.max_side}" if cache.max_side else "full-size"))
    opened: dict[int, Any] = {}  # Held-out splits share their dataset with `train`.

    def open_leaf(key: str, leaf: Any) -> Any:
        if isinstance(leaf, Stream):
            raise ValueError(f"{key} is an iterable dataset, which has no indices to cache. Drop cache=.")
        if id(leaf) not in opened:
            declared = declared_fields(key, leaf) or {}
            kind = CachedSource if reads_like(leaf, Source) else CachedDataset
            opened[id(leaf)] = kind(leaf, cache, parse_fields(fields, declared), declared).open(
                store, workers
            )
        return opened[id(leaf)]

    return {
        key: Part(map_leaves(part.whole, partial(open_leaf, key)), part.indices)
        for key, part in parts.items()
    }
