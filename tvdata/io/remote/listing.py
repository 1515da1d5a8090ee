"""What a store's folders hold, kept without a Python object per file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

FOLDER, EMPTY = 0, 2  # Two stamps. Any other file's is an odd number that changes when the file does.
# What the file systems call a file's version. A checksum is best, since times are rounded in several ways.
_CHECKSUMS = ("ETag", "etag", "md5Hash", "crc32c", "Content-MD5", "blob_id", "sha")
_TIMES = ("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "created")


def stamp_of(*version: object) -> int:
    """Return the stamp of a file that is at this version."""
    return xxh3_64_intdigest(repr(version).encode(errors="replace")) | 1


def stamp_of_info(info: Mapping[str, Any]) -> int:
    """Return the stamp of what fsspec describes so."""
    if info["type"] == "directory" or str(info["name"]).endswith("/"):
        return FOLDER
    size, version = info.get("size"), next(filter(None, map(info.get, _CHECKSUMS + _TIMES)), "")
    return EMPTY if size == 0 else stamp_of(size, str(version))


def above(path: str) -> Iterator[str]:
    """Yield a path and each folder that it is in, up to the origin's own `""`."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield ""


class _Folder(NamedTuple):
    folders: tuple[str, ...]
    files: str  # Their names, between slashes.
    hashes: np.ndarray  # Of those names, sorted.
    stamps: np.ndarray  # In the order of the hashes.


class Listing:
    """The folders that were listed, each with all that lies below it."""

    def __init__(self) -> None:
        self._tops: set[str] = set()
        self._folders: dict[str, _Folder] = {}

    def covers(self, path: str) -> bool:
        return not self._tops.isdisjoint(above(path))

    def add(self, top: str, entries: Iterable[tuple[str, int]]) -> None:
        """Take in the paths and stamps of all that lies below `top`."""
        files: dict[str, dict[str, int]] = {}
        for path, stamp in entries:
            if stamp == FOLDER:
                files.setdefault(path, {})
            elif path != top:
                folder, _, name = path.rpartition("/")
                files.setdefault(folder, {})[name] = stamp
        inside: dict[str, set[str]] = {folder: set() for folder in files}
        for folder in files:
            while len(folder) > len(top):
                folder, _, name = folder.rpartition("/")
                inside.setdefault(folder, set()).add(name)
        for folder, names in inside.items():
            own = files.get(folder, {})
            hashes = np.fromiter(map(hash, own), np.int64, len(own))
            stamps, order = np.fromiter(own.values(), np.uint64, len(own)), np.argsort(hashes)
            self._folders[folder] = _Folder(tuple(names - {""}), "/".join(own), hashes[order], stamps[order])
        self._tops.add(top)

    def children(self, folder: str) -> tuple[list[str], list[str]] | None:
        """Return the names of a folder's subfolders and files, if there is such a folder."""
        found = self._folders.get(folder)
        return found and (list(found.folders), found.files.split("/") if found.files else [])

    def stamp(self, path: str) -> int | None:
        """Return the stamp of a file or folder, or `None` if there is none."""
        if path in self._folders:
            return FOLDER
        folder, _, name = path.rpartition("/")
        if found := self._folders.get(folder):
            place = found.hashes.searchsorted(key := hash(name))
            if place < len(found.hashes) and found.hashes[place] == key:
                return int(found.stamps[place])
        return None
