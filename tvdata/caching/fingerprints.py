"""Digests that change when the data behind them does."""

import hashlib
import io
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from tvdata.caching.store import DIGEST
from tvdata.fields import Field
from tvdata.io.files import File
from tvdata.io.lazy import LazyPixels
from tvdata.samples.values import as_array

_DATA = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2"),
    *(".npy", ".exr", ".dcm", ".flo", ".pfm", ".mat", ".txt", ".xml", ".json"),
)
_LOGS = ("lightning_logs", "wandb", "mlruns", "outputs", "multirun")
_HOPS = 3  # From a dataset, through objects that are not containers.
_NUMBERS = {int, float, bool, type(None)}
_MACHINERY = (type, ModuleType, logging.Logger, io.IOBase, threading.Thread)


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=DIGEST.itemsize).digest()


def _stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def of_file(file: File, field: Field) -> bytes:
    """Return the digest of an undecoded file: which it is, as it is now, and how it is read."""
    source, settings = file.source, [value for _, value in sorted(file._settings().items())]
    which = (
        (os.path.abspath(source), _stamp(source))
        if isinstance(source, str)
        else (hashlib.blake2b(source).digest(),)
    )
    if not type(file).__module__.startswith("tvdata."):  # A subclass may load other pixels.
        settings.append(type(file).__qualname__)
    return digest(*which, field.kind, field.layout, field.max_value, settings)


def _of_folder(path: str) -> Iterator[object]:
    visited = {os.path.realpath(path)}  # Links may form a loop.
    for folder, folders, names in os.walk(path, followlinks=True):
        inside, folders[:] = sorted(folders), []
        for name in inside:
            real = os.path.realpath(os.path.join(folder, name))
            if not name.startswith(".") and name not in _LOGS and real not in visited:
                visited.add(real)
                folders.append(name)
        for name in sorted(name for name in names if name.lower().endswith(_DATA)):
            yield os.path.join(folder, name), _stamp(os.path.join(folder, name))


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
            return str(value), self._named(str(value))
        if isinstance(value, int | float | bytes | np.generic | None):
            return value
        if id(value) not in self._known:
            self._known[id(value)] = value, b""
            self._known[id(value)] = value, digest(type(value).__qualname__, self._contents(value, hops))
        return self._known[id(value)][1]

    def _named(self, text: str) -> object:
        if not self._on_disk or len(text) < 2:
            return None
        path = os.path.expanduser(text) if text.startswith("~") and "\0" not in text else text
        if not os.path.isdir(path):
            return _stamp(path)
        if path not in self._folders:
            self._folders[path] = digest(*_of_folder(path))
        return self._folders[path]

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


def of_value(value: Any, *, on_disk: bool = False) -> bytes:
    """Return the digest of a sample, or of a dataset's attributes.

    With `on_disk`, it covers the files that they name, and the data in the folders that they name.
    """
    return digest(_Walk(on_disk).of(value, _HOPS))


def of_samples(samples: Iterable[tuple[int, Any]]) -> bytes:
    """Return `of_value` of a dict of samples by index, while holding only one of them."""
    return digest(digest("dict", [(index, _Walk(False).of(sample, _HOPS)) for index, sample in samples]))
