"""The store on disk: one file of pixels that only grows, and an index that is replaced as a whole.

Pixels reach the disk before the index that names them, and bytes that an index names never change. So a
reader needs no lock, and a build that is killed loses only what it had not committed.
"""

import mmap
import os
import shutil
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock

from tvdata.io.images import Block, ImageViews

VERSION = 1
DIGEST = np.dtype("S16")
# Where an array starts, its three sides, its image's size before shrinking, and its dtype, empty if absent.
_SIDES = ("first", "second", "third", "height", "width")
ENTRY = np.dtype([("start", "<i8"), *((side, "<i4") for side in _SIDES), ("dtype", "S4")])
_ALIGNMENT = 64
_COMMIT_SECONDS = 30


@cache
def _dtype(name: bytes) -> np.dtype[Any]:
    return np.dtype(name.decode())


class PixelFile(Block):
    """A store's pixel file, mapped into whichever process reads it.

    Attributes:
        size: How many of its bytes are committed.
    """

    name = "cached"

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(np.zeros(0, np.uint8), path)
        self.path, self.size = path, size

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelFile, (self.path, self.size)

    def mapped(self) -> np.ndarray:
        """Return the committed bytes, read-only."""
        if len(self._bytes) < self.size:
            with self.path.open("rb") as file:
                self._bytes = np.frombuffer(
                    mmap.mmap(file.fileno(), self.size, access=mmap.ACCESS_READ), np.uint8
                )
        return self._bytes

    def too_large(self, contents: str) -> str:
        return (
            f"The cache '{self.path.parent}' holds {contents}. Use on_device=False, a smaller max_side, or a "
            "folder that holds only this run's data."
        )

    def array(self, entry: tuple[Any, ...]) -> np.ndarray:
        """Return the read-only array that an entry describes."""
        return np.ndarray(entry[1:4], _dtype(entry[6]), self.mapped(), entry[0])

    def views(self, entries: np.ndarray, planes: bool, resident: bool) -> ImageViews:
        """Return the images of entries that share a dtype. With `planes`, they are stored as nHW."""
        dtype = _dtype(entries["dtype"][0])
        sides = np.stack([entries[side] for side in _SIDES], axis=1).astype(np.int64)
        shape, one = sides[:, :3], np.ones(len(sides), np.int64)
        strides = np.stack([shape[:, 1] * shape[:, 2], shape[:, 2], one], axis=1)
        if planes:
            shape, strides = shape[:, [1, 2, 0]], strides[:, [1, 2, 0]]
        starts = entries["start"] // dtype.itemsize
        return ImageViews(self, dtype, starts, shape, strides, resident, sides[:, 3:], planes)


class Store:
    """Arrays by digest, in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pixels = PixelFile(folder / "none", 0)
        self._load()

    def _load(self) -> None:
        """Read the index. A store that is missing or damaged starts again, in a new pixel file."""
        try:
            with np.load(self.folder / "index.npz") as index:
                version = int(index["version"])
                if version == VERSION:
                    path, size = self.folder / Path(str(index["pixels"])).name, int(index["size"])
                    self._digests, self._entries = index["digests"], index["entries"]
            whole = version != VERSION or path.stat().st_size >= size
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            whole = False
        if not whole:
            path, size = self.folder / f"pixels-{uuid.uuid4().hex}.bin", 0
            self._digests, self._entries = np.zeros(0, DIGEST), np.zeros(0, ENTRY)
        elif version != VERSION:
            raise ValueError(
                f"The cache '{self.folder}' has format {version}, and this tvdata reads format {VERSION}. "
                "Upgrade tvdata, or choose another folder."
            )
        if path != self.pixels.path:
            self.pixels = PixelFile(path, size)
        self.pixels.size = size

    def find(self, digests: np.ndarray) -> np.ndarray:
        """Return the entry of each digest."""
        found = np.zeros(digests.shape, ENTRY)
        if len(self._digests):
            places = np.searchsorted(self._digests, digests).clip(max=len(self._digests) - 1)
            known = self._digests[places] == digests
            found[known] = self._entries[places[known]]
        return found

    def require_space(self, size: float) -> None:
        """Raise unless the disk has `size` bytes free."""
        free = shutil.disk_usage(self.folder).free
        if size > free:
            raise OSError(
                f"The cache '{self.folder}' needs about {size / 1e9:.2f} GB more, and {free / 1e9:.2f} GB "
                "are free. Free some space, choose another folder, or shrink it with Cache(max_side=...)."
            )

    @contextmanager
    def writing(self) -> Iterator["Writer"]:
        """Wait for other writers, and take in what they added. Whatever is added inside is kept."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / "lock").acquire()
        except OSError as error:
            raise OSError(
                f"Cannot write the cache '{self.folder}': {error.strerror}. Choose another folder."
            ) from error
        with lock:
            self._load()
            for stale in set(self.folder.glob("pixels-*.bin")) - {self.pixels.path}:
                stale.unlink()
            with self.pixels.path.open("ab", buffering=0) as file:
                file.truncate(self.pixels.size)
                writer = Writer(self, file)
                try:
                    yield writer
                except BaseException:
                    with suppress(OSError):
                        writer.commit()
                    raise
                writer.commit()

    def _commit(self, digests: list[bytes], entries: list[Any], size: int) -> None:
        joined = np.concatenate([self._digests, np.array(digests, DIGEST)])
        order, draft = np.argsort(joined, kind="stable"), self.folder / "index.part"
        known, found = joined[order], np.concatenate([self._entries, np.array(entries, ENTRY)])[order]
        with draft.open("wb") as file:
            np.savez(
                file, version=VERSION, pixels=self.pixels.path.name, size=size, digests=known, entries=found
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / "index.npz")
        self._digests, self._entries, self.pixels.size = known, found, size


class Writer:
    """Appends to a store.

    Attributes:
        size: Of the pixel file so far.
    """

    def __init__(self, store: Store, file: BinaryIO) -> None:
        self._store, self._file, self.size = store, file, store.pixels.size
        self._digests: list[bytes] = []
        self._entries: list[Any] = []
        self._due = time.monotonic() + _COMMIT_SECONDS

    def add(
        self, array: np.ndarray, original: tuple[int, int], digest: bytes | None = None
    ) -> tuple[Any, ...]:
        """Append a 3-D array, and return its entry. With a `digest` it can be found again."""
        values, padding = (
            np.ascontiguousarray(array).reshape(-1).view(np.uint8),
            bytes(-array.nbytes % _ALIGNMENT),
        )
        entry = (self.size, *array.shape, *original, array.dtype.str.encode())
        with self._explained():
            for data in (values.data, memoryview(padding)):
                while data:
                    data = data[self._file.write(data) :]
        self.size += len(values) + len(padding)
        if digest is not None:
            self._entries.append(entry)
            self._digests.append(digest)
            if time.monotonic() > self._due:
                self.commit()
        return entry

    def commit(self) -> None:
        """Make what was added visible, to other processes too."""
        if self._digests:
            with self._explained():
                os.fsync(self._file.fileno())
                self._store._commit(self._digests, self._entries[: len(self._digests)], self.size)
        self._digests, self._entries, self._due = [], [], time.monotonic() + _COMMIT_SECONDS

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot write the cache '{self._store.folder}': {error.strerror or error}. Free some space "
                "and run again, which goes on from what is stored, or choose another folder."
            ) from error
