"""Zip and tar files as stores.

fsspec reads an archive through one shared handle. Here each member is a range of the archive's bytes, so that
many are read at once, and a remote one takes a single request.
"""

import errno
import io
import mmap
import os
import posixpath
import shutil
import struct
import tarfile
import tempfile
import threading
import zipfile
from abc import abstractmethod
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from tvdata.io.remote import urls
from tvdata.io.remote.listing import FOLDER, Listing
from tvdata.io.remote.store import Pending, Span, Store, by_ranges, missing, stamp_of

_WHOLE = 1 << 20  # A larger member is read in parts, unless it is compressed.
_HEADER = struct.Struct("<4s22xHH")  # Of a zip's member: its mark, and the lengths of the fields that follow.


class Local:
    """The machine's own files, as far as an archive needs them."""

    def open(self, path: str) -> BinaryIO:
        return open(f"/{path}" if os.sep == "/" else path, "rb")

    def read(self, path: str, start: int, end: int) -> bytes:
        with self.open(path) as file:
            file.seek(start)
            return file.read(end - start)

    def start(self, spans: list[Span]) -> list[Pending]:
        return [partial(self.read, *span) for span in spans]

    def stamp(self, path: str) -> int:
        with self.open(path) as file:
            status = os.fstat(file.fileno())
        return stamp_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def recheck(self, paths: list[str]) -> None:
        """Nothing is remembered."""


class _Unpacked(Local):
    """A copy of a stream in a temporary file, which goes when the last process that maps it has ended."""

    def __init__(self, stream: Any) -> None:
        with tempfile.TemporaryFile() as file:
            shutil.copyfileobj(stream, file)
            file.flush()
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def read(self, path: str, start: int, end: int) -> bytes:
        return self.data[start:end]


class _Member(NamedTuple):
    start: int
    end: int
    size: int
    info: Any = None


class _Index(NamedTuple):
    stamp: int | None  # Of the archive.
    holder: Store | Local  # What the members' ranges are read from.
    members: dict[str, _Member]
    listing: Listing


class Archive(Store):
    """The members of the file `path` of `outer`. Its index is read when it is first needed."""

    kind: str

    def __init__(self, origin: str, outer: Store | Local, path: str) -> None:
        super().__init__(origin)
        self.outer, self._path = outer, path
        self._known: _Index | None = None
        self._copies: dict[tuple[int, ...], _Unpacked] = {}
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.

    @abstractmethod
    def _scan(
        self, file: BinaryIO, stamp: int | None
    ) -> tuple[Store | Local, list[tuple[str, _Member, int]]]:
        """Return what holds the members' bytes, and each one's name, place and stamp."""

    def _unpack(self, member: _Member, data: bytes) -> bytes:
        """Return a member's contents, given its range of the archive."""
        if len(data) != member.size:
            raise EOFError("it is cut short")
        return data

    def _plain_start(self, member: _Member) -> int | None:
        """Return where a member's contents lie in the archive, if they are not compressed."""
        return member.start

    @property
    def _index(self) -> _Index:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._known is None:
                with self.outer.open(self._path) as file:
                    stamp = self._outer_stamp()
                    try:
                        holder, found = self._scan(file, stamp)
                    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
                        problem = (
                            f"it is not a {self.kind} file, or is damaged ({str(error).splitlines()[0]})"
                        )
                        raise OSError(errno.EIO, problem, self.origin) from None
                paths = [posixpath.normpath("/" + name.replace("\\", "/")).strip("/") for name, *_ in found]
                (listing := Listing()).add("", zip(paths, (each[2] for each in found), strict=True))
                members = {
                    path: each[1] for path, each in zip(paths, found, strict=True) if each[2] != FOLDER
                }
                self._known = _Index(stamp, holder, members, listing)
            return self._known

    def _outer_stamp(self) -> int | None:
        with suppress(PermissionError):  # A signed URL allows nothing but reading.
            return self.outer.stamp(self._path)
        return None

    def _member(self, path: str) -> _Member:
        if (member := self._index.members.get(path)) is None:
            raise missing(urls.joined(self.origin, path))
        return member

    def _contents(self, path: str) -> bytes:
        member = self._member(path)
        data = self._index.holder.read(self._path, member.start, member.end)
        try:
            return self._unpack(member, data)
        except Exception as error:  # Each method of compression has errors of its own.
            problem = f"it cannot be unpacked: {error}"
            raise OSError(errno.EIO, problem, urls.joined(self.origin, path)) from None

    def open(self, path: str) -> BinaryIO:
        member = self._member(path)
        if member.size <= _WHOLE or (first := self._plain_start(member)) is None:
            return io.BytesIO(self._contents(path))
        read = partial(self._index.holder.read, self._path)
        return by_ranges(lambda start, end: read(first + start, first + end), member.size)

    def download(self, paths: list[str], limits: list[int]) -> list[Pending]:
        def whole(pending: Pending | None, member: _Member | None) -> bytes | None:
            with suppress(Exception):  # It fails again when the file is opened.
                if pending and member and (data := pending()) is not None:
                    return self._unpack(member, data)
            return None

        index = self._index
        members = list(map(index.members.get, paths))
        spans = {
            row: (self._path, member.start, member.end)
            for row, member in enumerate(members)
            if member and 0 < member.size < limits[row]
        }
        started = dict(zip(spans, index.holder.start(list(spans.values())), strict=True))
        return [partial(whole, started.get(row), member) for row, member in enumerate(members)]

    def read(self, path: str, start: int, end: int) -> bytes:
        return self._inner_archive(path).read(path, start, end)

    def start(self, spans: list[Span]) -> list[Pending]:
        return [partial(self.read, *span) for span in spans]

    def _inner_archive(self, path: str) -> _Unpacked:
        """Return a copy of a member that is an archive itself, so that it is unpacked once."""
        with self._locks.setdefault(-os.getpid(), threading.Lock()):
            member = self._member(path)
            if (copy := self._copies.get(member[:3])) is None:
                with self.open(path) as file:
                    copy = self._copies[member[:3]] = _Unpacked(file)
            return copy

    def stamp(self, path: str) -> int | None:
        return self._index.listing.stamp(path)

    def children(self, folder: str) -> tuple[list[str], list[str]] | None:
        return self._index.listing.children(folder)

    def forget(self) -> None:
        self.recheck([])

    def recheck(self, paths: list[str]) -> None:
        with suppress(FileNotFoundError, PermissionError):  # What is known of it is then all that there is.
            self.outer.recheck([self._path])
            if self._known and self._outer_stamp() != self._known.stamp:
                self._known = None
                self._copies.clear()


class Zip(Archive):
    kind = "zip"

    def _scan(
        self, file: BinaryIO, stamp: int | None
    ) -> tuple[Store | Local, list[tuple[str, _Member, int]]]:
        with zipfile.ZipFile(file) as archive:
            infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
            ends = [*(info.header_offset for info in infos[1:]), archive.start_dir]
        return self.outer, [
            (
                _zip_name(info),
                _Member(info.header_offset, end, info.file_size, info),
                FOLDER if info.is_dir() else stamp_of(info.file_size, info.CRC),
            )
            for info, end in zip(infos, ends, strict=False)
        ]

    @staticmethod
    def _header_length(member: _Member, data: bytes) -> int:
        mark, name, extra = _HEADER.unpack_from(data.ljust(_HEADER.size))
        if mark != b"PK\3\4":
            raise OSError("the archive is damaged, or has changed since it was listed")
        if member.info.flag_bits & 1:
            raise OSError("it is encrypted. Make the archive without a password")
        return int(_HEADER.size + name + extra)

    def _unpack(self, member: _Member, data: bytes) -> bytes:
        (file := io.BytesIO(data)).seek(self._header_length(member, data))
        return zipfile.ZipExtFile(file, "r", member.info).read()  # It compares the checksum too.

    def _plain_start(self, member: _Member) -> int | None:
        if member.info.compress_type != zipfile.ZIP_STORED:
            return None
        header = self.outer.read(self._path, member.start, member.start + _HEADER.size)
        return member.start + self._header_length(member, header)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS and `zip` write UTF-8 without setting the flag that says so."""
    if not info.flag_bits & 0x800:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


class Tar(Archive):
    kind = "tar"

    def _scan(
        self, file: BinaryIO, stamp: int | None
    ) -> tuple[Store | Local, list[tuple[str, _Member, int]]]:
        holder: Store | Local = self.outer
        archive = tarfile.open(fileobj=file)  # noqa: SIM115
        if archive.fileobj is not file:  # A compressed stream can only be read from its start.
            archive.fileobj.seek(0)
            holder = unpacked = _Unpacked(archive.fileobj)
            archive = tarfile.open(fileobj=by_ranges(partial(holder.read, ""), len(unpacked.data)))  # noqa: SIM115
        found = []
        for entry in archive.getmembers():
            data: Any = None
            with suppress(KeyError, RecursionError):  # A link may lead out of the archive.
                data = archive.extractfile(entry)
            if entry.isdir():
                found.append((entry.name, _Member(0, 0, 0), FOLDER))
            elif data is not None and not entry.issparse():
                start, size = data.raw.offset, data.raw.size
                found.append((entry.name, _Member(start, start + size, size), stamp_of(stamp, start, size)))
        return holder, found


ARCHIVES: dict[str, type[Archive]] = {"zip": Zip, "tar": Tar}
