"""The `cache` argument."""

import os
from typing import Any

from tvdata import arguments
from tvdata.io import storage


class Cache:
    """Keeps decoded pixels in a folder, so that each file is decoded once and not in every epoch.

    ```python
    cache = tvdata.Cache("decoded", max_side=512)
    dm = tvdata.DataModule(train=sources.ImageFolder("photos"), cache=cache)
    ```

    Video files are stored without being decoded, so caching them only saves downloading remote ones again.

    Args:
        folder: The cache's local folder, which is created if it does not exist. Splits, ranks and runs can
            share it.
        max_side: If given, larger samples are shrunk to this longer side before they are stored. Transforms
            then see the smaller sample, but `original_size` and `to_original` still refer to the source.
        on_device: Whether to copy the whole cache to the training device once, so that no pixels have to be
            copied per batch.
        key: The version of the data. When the key changes, everything is read again. Change it when the data
            changes in a way that tvdata cannot see, as in a database.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        max_side: int | None = None,
        on_device: bool = False,
        key: str | float | None = None,
    ) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise TypeError(f"cache must be a folder or tvdata.Cache(folder, ...), not {folder!r}.")
        self.folder = storage.local("cache", folder).expanduser().absolute()
        self.max_side = None if max_side is None else arguments.integer("max_side", max_side, 1)
        self.on_device = arguments.flag("on_device", on_device)
        if isinstance(key, bool) or not isinstance(key, str | int | float | None):
            raise TypeError(f"key must be a string or a number, as in key='v2', not {key!r}.")
        self.key = None if key is None else str(key)

    def __repr__(self) -> str:
        key = "" if self.key is None else f", key={self.key!r}"
        return f"Cache({str(self.folder)!r}, max_side={self.max_side}, on_device={self.on_device}{key})"


def parse_cache(value: Any) -> Cache | None:
    """Read the data module's `cache`: nothing, a folder, a `Cache`, or a mapping of its arguments."""
    if value is None or isinstance(value, Cache):
        return value
    return Cache(**value) if hasattr(value, "keys") else Cache(value)
