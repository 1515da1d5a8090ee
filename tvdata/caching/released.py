"""Finding what tvdata 0.1.0 stored of a user's dataset.

Its digest misses closures, code and many containers, so it only serves to find those entries. The first
dataset that finds them keeps them, and a change that this digest misses does not find them again.
Nothing that decides the digest may change.
"""

import hashlib
import io
import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from tvdata.caching.fingerprints import digest, numbered, of_path
from tvdata.caching.store import Store
from tvdata.io.files import File
from tvdata.io.lazy import LazyPixels
from tvdata.samples.values import as_array

_HOPS = 3  # From a dataset, through objects that are not containers.
_NUMBERS = {int, float, bool, type(None)}
_MACHINERY = (type, ModuleType, logging.Logger, io.IOBase, threading.Thread)


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    named = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return named | dict(getattr(value, "__dict__", {}))


class _Walk:
    """Digests a value and all that it holds, visiting what is shared or circular once."""

    def __init__(self, on_disk: bool) -> None:
        self._on_disk = on_disk
        self._folders: dict[str, bytes] = {}
        self._known: dict[int, tuple[Any, bytes]] = {}  # Holds each value, so that its id is not reused.

    def of(self, value: Any, hops: int) -> object:
        if isinstance(value, str | PurePath):
            return str(value), of_path(str(value), self._folders) if self._on_disk else None
        if isinstance(value, int | float | bytes | np.generic | None):
            return value
        if id(value) not in self._known:
            self._known[id(value)] = value, b""
            self._known[id(value)] = value, digest(type(value).__qualname__, self._contents(value, hops))
        return self._known[id(value)][1]

    def _contents(self, value: Any, hops: int) -> object:
        if isinstance(value, list | tuple):
            return value[:] if set(map(type, value)) <= _NUMBERS else [self.of(each, hops) for each in value]
        if isinstance(value, Mapping):
            items = [(self.of(key, hops), self.of(each, hops)) for key, each in value.items()]
            # Albumentations fills tables of functions from a set, whose order differs in every process.
            return sorted(items, key=repr) if all(map(callable, value.values())) else items
        if isinstance(value, Set):
            return sorted(repr(self.of(each, hops)) for each in value)
        if isinstance(value, Image.Image | torch.Tensor | np.ndarray):
            array = as_array(value)
            if array.dtype.hasobject or array.dtype.kind == "U":
                return array.shape, self.of(array.ravel().tolist(), hops)
            raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            return array.shape, array.dtype.str, hashlib.blake2b(raw.data).digest()
        return self._of_object(value, hops)

    def _of_object(self, value: Any, hops: int) -> object:
        kind = type(value)
        if isinstance(value, _MACHINERY):
            return None
        if isinstance(value, LazyPixels):
            return self.of(value.source if isinstance(value, File) else str(value), hops)
        if hasattr(kind, "to_numpy") and kind.__module__.partition(".")[0] in ("pandas", "polars"):
            return self.of([list(getattr(value, "columns", ())), value.to_numpy()], hops)
        attributes = _attributes(value)
        if "_fingerprint" in attributes:  # Hugging Face's datasets have their own.
            return attributes["_fingerprint"]
        if callable(value) and hasattr(value, "__code__"):
            return value.__qualname__, value.__code__.co_code
        hops = _HOPS if isinstance(value, Dataset) else hops
        return self.of(dict(sorted(attributes.items())), hops - 1) if hops else None


def of_dataset(dataset: Any, probes: Iterable[tuple[int, Any]], *others: object) -> bytes:
    """Return the digest of a dataset's attributes, the files that they name, and some of its samples."""
    whole = digest(_Walk(True).of(dataset, _HOPS))
    seen = digest(digest("dict", [(index, _Walk(False).of(sample, _HOPS)) for index, sample in probes]))
    return digest(whole, seen, len(dataset), *others)


def adopted(store: Store, version: bytes, count: int, released: Callable[[], bytes]) -> np.ndarray:
    """Return the digests of a dataset's `count` samples: the `released` ones if it keeps those entries."""
    folder = store.folder / "adopted"
    for path in folder.glob(f"*-{version.hex()}"):
        return numbered(bytes.fromhex(path.name.partition("-")[0]), count)
    own = numbered(version, count)
    if len(store) and not store.has(own).any():
        old = released()
        taken = any(not path.name.endswith(version.hex()) for path in folder.glob(f"{old.hex()}-*"))
        if not taken and store.has(digests := numbered(old, count)).any():
            with suppress(OSError):  # A complete cache needs no write access.
                folder.mkdir(exist_ok=True)
                (folder / f"{old.hex()}-{version.hex()}").touch()
            return digests
    return own
