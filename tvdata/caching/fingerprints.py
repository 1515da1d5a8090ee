"""Digests that change when the data behind them does."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from tvdata.caching.store import DIGEST
from tvdata.samples.columns import as_array

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp", ".gif", ".npy")
_DEPTH = 4


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=DIGEST.itemsize).digest()


def _stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def of_file(file: Any, kind: str) -> bytes:
    """Return the digest of an undecoded file: which it is, as it is now, and how it is read."""
    settings = [value for name, value in sorted(vars(file).items()) if name not in ("path", "_contents")]
    return digest(os.path.abspath(file.path), _stamp(file.path), kind, settings)


def _of_path(path: str) -> Iterator[object]:
    if not os.path.isdir(path):
        yield _stamp(path)
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if name.lower().endswith(_PICTURES)):
            yield os.path.join(folder, name), _stamp(os.path.join(folder, name))


def _parts(value: Any, depth: int, on_disk: bool) -> Iterator[object]:
    yield type(value).__qualname__
    if isinstance(value, Image.Image | torch.Tensor | np.ndarray):
        array = as_array(value)
        if array.dtype.kind in "OU":
            yield from _parts(array.ravel().tolist(), depth, on_disk)
        else:
            yield (
                array.shape,
                array.dtype.str,
                hashlib.blake2b(np.ascontiguousarray(array).view(np.uint8)).digest(),
            )
    elif isinstance(value, str | PurePath):
        yield str(value)
        if on_disk and len(str(value)) > 1:
            yield from _of_path(str(value))
    elif isinstance(value, int | float | bytes | np.generic | None):
        yield value
    elif hasattr(value, "_fingerprint"):  # Hugging Face's datasets have their own.
        yield value._fingerprint
    elif depth and isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _parts(item, depth - 1, on_disk)
    elif callable(value) and hasattr(value, "__code__"):
        yield value.__qualname__, value.__code__.co_code
    elif (
        depth
        and (isinstance(value, Dataset) or callable(value) or depth == _DEPTH)
        and hasattr(value, "__dict__")
    ):
        for name, item in sorted(vars(value).items()):
            yield name
            yield from _parts(
                item, _DEPTH if isinstance(item, Dataset) and item is not value else depth - 1, on_disk
            )


def of_value(value: Any, *, on_disk: bool = False) -> bytes:
    """Return the digest of a sample, or of a dataset's attributes.

    With `on_disk`, it covers the files that they name, and the images in the folders that they name.
    """
    state = hashlib.blake2b(digest_size=DIGEST.itemsize)
    for part in _parts(value, _DEPTH, on_disk):
        state.update(repr(part).encode(errors="replace"))
    return state.digest()
