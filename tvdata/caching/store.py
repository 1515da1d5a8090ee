"""The store on disk: one file of pixels that only grows, and an index that is replaced as a whole.

Pixels reach the disk before the index that names them, and bytes that an index names never change. So a
reader never waits for a writer, and a build that is killed loses only what it had not committed.
"""

import math
import mmap
import os
import shutil
import sys
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout
from xxhash import xxh3_128_digest

from tvdata.io.images import Block, ImageViews

if sys.platform != "win32":
    import fcntl

VERSION = 1
DIGEST = np.dtype("S16")
# Where an array starts, its three sides, its image's size before shrinking, and its dtype, empty if absent.
_SIDES = ("first", "second", "third", "height", "width")
ENTRY = np.dtype([("start", "<i8"), *((side, "<i4") for side in _SIDES), ("dtype", "S4")])
_ALIGNMENT = 64
_COMMIT_SECONDS = 30
_SILENT_SECONDS = 1  # Of waiting for the lock.
_DERIVED = b"\xff\xfe\xfd\xfc"


def derived(data: Any) -> bytes:
    """Return the digest of bytes, marked as that of an entry which can be made again from the others."""
    return _DERIVED + xxh3_128_digest(data)[len(_DERIVED) :]


def _lock(file: BinaryIO, *, alone: bool) -> None:
    """Mark a pixel file as in use for as long as it is open or mapped.

    With `alone`, raise `BlockingIOError` if it is. Windows itself refuses to delete such a file.
    """
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            raise
        except OSError:  # A complete cache can be read from a file system without locks.
            return


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


@cache
def _dtype(name: bytes) -> np.dtype[Any]:
    return np.dtype(name.decode())


def footprint(entries: np.ndarray) -> int:
    """Return the bytes that the entries' arrays take in the pixel file. Shared ones count once."""
    entries = entries[np.unique(entries["start"], return_index=True)[1]]
    names, kind = np.unique(entries["dtype"], return_inverse=True)
    sizes = np.array([_dtype(name).itemsize for name in names.tolist()], np.int64)[kind]
    sizes = sizes * entries["first"] * entries["second"] * entries["third"]
    return int((sizes + -sizes % _ALIGNMENT).sum())


class PixelFile(Block):
    """A store's pixel file, mapped into whichever process reads it.

    Attributes:
        size: How many of its bytes are committed.
    """

    name, append_only = "cached", True

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(np.zeros(0, np.uint8), path)
        self.path, self.size = path, size

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelFile, (self.path, self.size)

    def mapped(self) -> np.ndarray:
        """Return the committed bytes, read-only."""
        if len(self._bytes) < self.size:
            with self.path.open("rb") as file:
                _lock(file, alone=False)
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
    """Arrays by digest, in `folder`.

    Args:
        pixels: From an earlier `Store` of this folder. It is used again if it is still the pixel file.
    """

    def __init__(self, folder: Path, pixels: PixelFile | None = None) -> None:
        self.folder = folder
        self.pixels = pixels or PixelFile(folder / "none", 0)
        # A compaction may replace the pixel file between the reading of the index and its opening.
        if not self._load() and not self._load():
            self._start_again()

    def _load(self) -> bool:
        """Read the index and map the pixels, and return whether both are whole."""
        try:
            with np.load(self.folder / "index.npz") as index:
                if (version := int(index["version"])) == VERSION:
                    path, size = self.folder / Path(str(index["pixels"])).name, int(index["size"])
                    self._digests, self._entries = index["digests"], index["entries"]
                    if path.stat().st_size < size:
                        return False
                    if path != self.pixels.path:
                        self.pixels = PixelFile(path, size)
                    self.pixels.size = size
                    self.pixels.mapped()
                    return True
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return False
        raise ValueError(
            f"The cache '{self.folder}' has format {version}, and this tvdata reads format {VERSION}. "
            "Upgrade tvdata, or choose another folder."
        )

    def _start_again(self) -> None:
        self.pixels = PixelFile(self.folder / f"pixels-{uuid.uuid4().hex}.bin", 0)
        self._digests, self._entries = np.zeros(0, DIGEST), np.zeros(0, ENTRY)

    def __len__(self) -> int:
        return len(self._digests)

    def digests(self, *, of_derived: bool = False) -> np.ndarray:
        """Return the digests of all files and samples, or else those of the `derived` entries."""
        return np.asarray(self._digests[(self._digests.astype("S4") == _DERIVED) == of_derived])

    def find_one(self, digest: bytes) -> tuple[Any, ...] | None:
        """Return the entry of one digest, if there is one."""
        place = self._digests.searchsorted(digest)
        known = place < len(self) and self._digests[place] == digest.rstrip(b"\0")
        return self._entries[place].item() if known else None

    def find(self, digests: np.ndarray) -> np.ndarray:
        """Return the entry of each digest."""
        found = np.zeros(digests.shape, ENTRY)
        if len(self._digests):
            # Searching in order of the first two bytes spares most of the CPU's cache misses.
            flat, places = digests.ravel(), np.empty(digests.size, np.intp)
            order = np.argsort(flat.astype("S2").view(">u2").astype(np.uint16), kind="stable")
            places[order] = np.searchsorted(self._digests, flat[order])
            places = places.reshape(digests.shape).clip(max=len(self._digests) - 1)
            known = self._digests[places] == digests
            found[known] = self._entries[places[known]]
        return found

    def has(self, digests: np.ndarray) -> np.ndarray:
        """Return whether each digest has an entry."""
        return np.asarray(self.find(digests)["dtype"] != b"")

    def require_space(self, size: float) -> None:
        """Raise unless the disk has `size` bytes free."""
        free = shutil.disk_usage(self.folder).free
        if size > free:
            raise OSError(
                f"The cache '{self.folder}' needs about {size / 1e9:.2f} GB more, and {free / 1e9:.2f} GB "
                "are free. Free some space, choose another folder, or shrink it with Cache(max_side=...)."
            )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Wait for other writers, and take in what they added."""
        lock = FileLock(self.folder / "lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = lock.acquire(timeout=_SILENT_SECONDS)
            except Timeout:
                notice = f"Waiting for another process to finish writing the cache '{self.folder}'."
                print(f"tvdata: {notice}", file=sys.stderr, flush=True)
                held = lock.acquire()
        except OSError as error:
            raise OSError(
                f"Cannot write the cache '{self.folder}': {error.strerror}. Choose another folder."
            ) from error
        with held:
            if not self._load():
                self._start_again()
            self.sweep()
            yield

    def sweep(self) -> None:
        """Delete the pixel files that the index does not name and no process reads. Use it in `writing`."""
        for path in set(self.folder.glob("pixels-*.bin")) - {self.pixels.path}:
            with suppress(BlockingIOError, PermissionError):
                with path.open("r+b") as file:
                    _lock(file, alone=True)
                path.unlink()

    @contextmanager
    def writing(self) -> Iterator["Writer"]:
        """Take the lock. Whatever is added inside is kept."""
        with self._locked(), self.pixels.path.open("ab", buffering=0) as file:
            file.truncate(self.pixels.size)
            writer = Writer(self, file)
            try:
                yield writer
            except BaseException:
                with suppress(OSError):
                    writer.commit()
                raise
            writer.commit()

    @contextmanager
    def replacing(self) -> Iterator["Writer"]:
        """Fill a new pixel file, which replaces all that is stored once it is whole. Use it in `writing`."""
        self._start_again()
        with self.pixels.path.open("ab", buffering=0) as file:
            writer = Writer(self, file)
            writer.due = math.inf
            try:
                yield writer
            except BaseException:
                file.truncate(0)
                raise
            writer.commit(always=True)
        with suppress(OSError):  # The new index must be on the disk before the old pixels leave it.
            os.fsync(folder := os.open(self.folder, os.O_RDONLY))
            os.close(folder)

    def _commit(self, added: dict[bytes, Any], size: int) -> None:
        joined = np.concatenate([self._digests, np.array(list(added), DIGEST)])
        order, draft = np.argsort(joined, kind="stable"), self.folder / "index.part"
        known = joined[order]
        found = np.concatenate([self._entries, np.array(list(added.values()), ENTRY)])[order]
        kept = found["dtype"] != b""
        kept[:-1] &= known[:-1] != known[1:]  # The later of two entries stands.
        known, found = known[kept], found[kept]
        with draft.open("wb") as file:
            np.savez(
                file, version=VERSION, pixels=self.pixels.path.name, size=size, digests=known, entries=found
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / "index.npz")
        self._digests, self._entries, self.pixels.size = known, found, size


class Writer:
    """Appends to a store. An array whose bytes are there already takes no room.

    Attributes:
        size: The size of the pixel file so far.
        due: The monotonic time of the next commit.
    """

    def __init__(self, store: Store, file: BinaryIO) -> None:
        self._store, self._file, self.size = store, file, store.pixels.size
        self._added: dict[bytes, tuple[Any, ...]] = {}
        self.due = time.monotonic() + _COMMIT_SECONDS

    def add(
        self, array: np.ndarray, original: tuple[int, int], digest: bytes | None = None
    ) -> tuple[Any, ...]:
        """Store a 3-D array, and return its entry. With a `digest` it can be found again."""
        values, form = _bytes(array), (*array.shape, *original, array.dtype.str.encode())
        contents = derived(values.data)
        if not (twin := self._added.get(contents) or self._committed(contents, values)):
            twin = self._added[contents] = (self._append(values), *form)
        entry = (twin[0], *form)
        if digest is not None:
            self._added[digest] = entry
            if time.monotonic() > self.due:
                self.commit()
        return entry

    def _committed(self, contents: bytes, values: np.ndarray) -> tuple[Any, ...] | None:
        entry = self._store.find_one(contents)
        return entry if entry and np.array_equal(_bytes(self._store.pixels.array(entry)), values) else None

    def _append(self, values: np.ndarray) -> int:
        start, padding = self.size, bytes(-len(values) % _ALIGNMENT)
        with self._explained():
            for data in (values.data, memoryview(padding)):
                while data:
                    data = data[self._file.write(data) :]
        self.size += len(values) + len(padding)
        return start

    def recognise(self, entry: tuple[Any, ...]) -> None:
        """Let `add` know a stored array by its bytes, which an earlier tvdata did not note."""
        self._added[derived(_bytes(self._store.pixels.array(entry)).data)] = entry

    def forget(self, digests: np.ndarray) -> None:
        """Take entries out of the index. Their bytes stay, since others may be reading them."""
        self._added |= dict.fromkeys(digests.tolist(), np.zeros((), ENTRY).item())
        self.commit()

    def commit(self, *, always: bool = False) -> None:
        """Make what was added visible, to other processes too."""
        if self._added or always:
            with self._explained():
                os.fsync(self._file.fileno())
                self._store._commit(self._added, self.size)
        self._added, self.due = {}, time.monotonic() + _COMMIT_SECONDS

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot write the cache '{self._store.folder}': {error.strerror or error}. Free some space "
                "and run again, or choose another folder. What is already stored is kept."
            ) from error
