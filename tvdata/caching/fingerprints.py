"""Digests that change when the files behind them do."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from tvdata.caching.store import DIGEST
from tvdata.fields import Field
from tvdata.io import storage
from tvdata.io.files import EncodedFile
from tvdata.io.video.file import VIDEO_SUFFIXES

_DATA = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2"),
    *(".npy", ".exr", ".dcm", ".flo", ".pfm", ".mat", ".txt", ".xml", ".json"),
)
_LOGS = ("lightning_logs", "wandb", "mlruns", "outputs", "multirun")


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=DIGEST.itemsize).digest()


def numbered(version: bytes, count: int) -> np.ndarray:
    """Return a digest for each sample of one version of a dataset."""
    return np.array([digest(version, index) for index in range(count)], DIGEST)


def form_of(field: Field) -> tuple[object, ...]:
    """Return the options that decide what is stored of a field."""
    return field.kind, field.layout, field.max_value, *([] if field.min_value is None else [field.min_value])


def settings_of(file: EncodedFile) -> list[object]:
    settings = file._settings()
    return list(map(settings.__getitem__, sorted(settings)))


def of_file(file: EncodedFile, field: Field, settings: list[object] | None = None) -> bytes:
    """Return the digest of an undecoded file: which it is, as it is now, and how it is read.

    Args:
        settings: Stand for the file's own, if `repr` does not tell those apart.
    """
    source = file.source
    which = (
        (
            storage.normal(source),
            storage.stamp(source) if storage.is_remote(source) else storage.local_stamp(source),
        )
        if isinstance(source, str)
        else (hashlib.blake2b(source).digest(),)
    )
    return digest(*which, *form_of(field), settings or settings_of(file))


def _of_folder(path: str, suffixes: tuple[str, ...]) -> Iterator[object]:
    visited = {os.path.realpath(path)}  # Links may form a loop.
    for folder, folders, names in os.walk(path, followlinks=True):
        inside, folders[:] = sorted(folders), []
        for name in inside:
            real = os.path.realpath(os.path.join(folder, name))
            if not name.startswith(".") and name not in _LOGS and real not in visited:
                visited.add(real)
                folders.append(name)
        for name in sorted(name for name in names if name.lower().endswith(suffixes)):
            yield os.path.join(folder, name), storage.local_stamp(os.path.join(folder, name))


def of_remote(folder: str) -> Iterator[object]:
    """Yield the state of a remote file, or of the data below a remote folder, as far as it can be listed."""
    with suppress(OSError):
        if storage.isfile(folder):
            yield folder, storage.stamp(folder)
            return
        folders, files = storage.children(folder)
        data = [name for name in files if name.lower().endswith(_DATA + VIDEO_SUFFIXES)]
        for name in sorted(folders + data):
            yield from of_remote(f"{folder}/{name}")


def of_path(text: str, folders: dict[str, bytes] | None, videos: bool = False) -> object:
    """Return the state of the file, or of the data in the folder, that a string names.

    Args:
        folders: Remembers the folders that were searched. With `None`, none is.
        videos: Whether videos count as data. Beside images they do not, since that would void older caches.
    """
    if len(text) < 2:
        return None
    path = os.path.expanduser(text) if text.startswith("~") and "\0" not in text else text
    if not os.path.isdir(path):
        return storage.local_stamp(path)
    if folders is None:
        return None
    if path not in folders:
        folders[path] = digest(*_of_folder(path, _DATA + VIDEO_SUFFIXES if videos else _DATA))
    return folders[path]


def of_paths(texts: Iterable[str], *, folders: bool = True, videos: bool = False) -> bytes:
    """Return the digest of all the files, and of the data in all the `folders`, that strings name."""
    searched: dict[str, bytes] | None = {} if folders else None
    return digest([(text, state) for text in sorted(texts) if (state := of_path(text, searched, videos))])
