"""What all origins of files share."""

import errno
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, cast

from xxhash import xxh3_64_intdigest

Span = tuple[str, int, int]  # A path, and where a piece of its bytes starts and ends.
Pending = Callable[[], bytes | None]  # Waits for some bytes. It gives `None` where they have to be read anew.
_LEAST_AHEAD, _MOST_AHEAD = 1 << 16, 1 << 24


def stamp_of(*version: object) -> int:
    """Return the stamp of a file that is at this version."""
    return xxh3_64_intdigest(repr(version).encode(errors="replace")) | 1


def missing(name: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file or directory", name)


class Store(ABC):
    """The files of one origin, by their paths in it. Every failure is an `OSError` without credentials.

    Attributes:
        roots: The folders and files that a source has named.
        is_listable: Whether the origin knows of folders at all.
    """

    is_listable = True

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.roots: set[str] = set()
        self._stamped = False

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for reading and seeking."""

    @abstractmethod
    def read(self, path: str, start: int, end: int) -> bytes:
        """Return a piece of a file, which is shorter where the file ends."""

    @abstractmethod
    def start(self, spans: list[Span]) -> list[Pending]:
        """Start reading pieces of files, all at once."""

    @abstractmethod
    def download(self, paths: list[str], limits: list[int]) -> list[Pending]:
        """Start reading whole files, all at once. One that reaches its limit in bytes is left out."""

    @abstractmethod
    def stamp(self, path: str) -> int | None:
        """Return a number that changes when a file does, `FOLDER`, or `None` if there is neither."""

    @abstractmethod
    def children(self, folder: str) -> tuple[list[str], list[str]] | None:
        """Return the names of a folder's subfolders and files, if there is such a folder."""

    @abstractmethod
    def forget(self) -> None:
        """Drop all that is known about the files."""

    @abstractmethod
    def recheck(self, paths: list[str]) -> None:
        """Ask anew about some files, and `forget` all if one of them has changed."""

    def glance(self, folder: str) -> tuple[list[str], list[str]]:
        """Return `children`, without listing what lies deeper."""
        return self.children(folder) or ([], [])

    def look_up(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Prepare for `stamp` to be called on many files."""

    def renew(self) -> None:
        """Make the stamps current for a cache. The first time, the source's own listing serves."""
        if self._stamped:
            self.forget()
        self._stamped = True


class _Ranges(io.RawIOBase):
    """A file that is read by requests for pieces, which grow for as long as it is read in order."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, head: bytes) -> None:
        self._read, self._size, self._position = read, size, 0
        self._start, self._held, self._ahead = 0, head, _LEAST_AHEAD

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0)) or b""

    def readinto(self, buffer: Any, /) -> int:
        target = memoryview(buffer).cast("B")
        start, end = self._position, min(self._position + len(target), self._size)
        if end <= start:
            return 0
        held_end = self._start + len(self._held)
        if start < self._start or end > held_end:
            in_order = self._start <= start <= held_end + self._ahead
            self._ahead = min(2 * self._ahead, _MOST_AHEAD) if in_order else _LEAST_AHEAD
            kept = self._held[start - self._start :] if in_order else b""
            stop = min(max(end, start + self._ahead), self._size)
            self._start, self._held = start, kept + self._read(start + len(kept), stop)
        piece = memoryview(self._held)[start - self._start : end - self._start]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def by_ranges(read: Callable[[int, int], bytes], size: int, head: bytes = b"") -> BinaryIO:
    """Return a file of `size` bytes that `read(start, end)` gives, and of which `head` is known."""
    return cast(BinaryIO, io.BufferedReader(_Ranges(read, size, head)))
