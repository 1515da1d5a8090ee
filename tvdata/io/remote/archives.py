"""Zip and tar files as stores.

fsspec reads an archive through one handle, and so one member at a time. Here a member is a range of the
archive's bytes, which fsspec reads for a whole batch at once.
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
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast

from tvdata.io.remote import urls
from tvdata.io.remote.errors import missing
from tvdata.io.remote.listing import FOLDER, Listing, stamp_of
from tvdata.io.remote.store import Pending, Store, by_ranges

_WHOLE = 1 << 20  # A larger member of a tar file is read in parts.
_HEADER = struct.Struct("<26xHH")  # Of a zip's member. It ends with the lengths of the fields that follow.


class _Member(NamedTuple):
    start: int
    end: int
    zipped: zipfile.ZipInfo | None = None

    def unpack(self, data: bytes) -> bytes:
        """Return its contents, given its range of the archive."""
        if len(data) != self.end - self.start:
            raise EOFError("the archive is cut short. Download or copy it again")
        if self.zipped is None:
            return data
        if self.zipped.flag_bits & 1:
            raise ValueError("it is encrypted. Make the archive without a password")
        (file := io.BytesIO(data)).seek(_HEADER.size + sum(_HEADER.unpack_from(data)))
        return zipfile.ZipExtFile(file, "r", self.zipped).read()  # It compares the checksum too.


class Archive(Store):
    """The members of the file that `address.outer` names in the store `outer`."""

    def __init__(self, address: urls.Address, outer: Store) -> None:
        assert address.outer is not None
        super().__init__(address, {})
        self._outer, self._path = outer, address.outer.path
        self._members: dict[str, _Member] = {}
        self._version: int | None = None
        self._unpacked: mmap.mmap | None = None
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.

    def _zip(self, file: BinaryIO) -> Iterator[tuple[str, _Member, int]]:
        archive = zipfile.ZipFile(file)
        infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
        ends = [*(info.header_offset for info in infos[1:]), archive.start_dir]
        for info, end in zip(infos, ends, strict=False):
            name, stamp = info.filename, FOLDER if info.is_dir() else stamp_of(info.file_size, info.CRC)
            with suppress(UnicodeError):  # macOS and `zip` write UTF-8 without the flag that says so.
                name = name if info.flag_bits & 0x800 else name.encode("cp437").decode()
            yield name.replace("\\", "/"), _Member(info.header_offset, end, info), stamp

    def _tar(self, file: BinaryIO) -> Iterator[tuple[str, _Member, int]]:
        archive, self._unpacked = tarfile.open(fileobj=file), None  # noqa: SIM115
        if archive.fileobj is not file:  # A compressed stream can only be read from its start.
            with tempfile.TemporaryFile() as copy:
                archive.fileobj.seek(0)
                shutil.copyfileobj(cast(BinaryIO, archive.fileobj), copy)
                copy.flush()
                self._unpacked = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
            archive = tarfile.open(fileobj=by_ranges(self._range, len(self._unpacked)))  # noqa: SIM115
        for entry in archive.getmembers():
            with suppress(KeyError, RecursionError):  # A link may lead nowhere.
                data: Any = archive.extractfile(entry)
                if entry.isdir():
                    yield entry.name, _Member(0, 0), FOLDER
                elif data is not None and not entry.issparse():
                    member = _Member(data.raw.offset, data.raw.offset + data.raw.size)
                    yield entry.name, member, stamp_of(self._version, member)

    def _list(self, top: str) -> None:
        kind = self.address.protocol
        with self._outer.open(self._path) as file:
            self._version = self._outer_stamp()
            try:
                found = list(self._zip(file) if kind == "zip" else self._tar(file))
            except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
                problem = f"it is not a {kind} file, or is damaged ({str(error).splitlines()[0]})"
                raise OSError(errno.EIO, problem, self.address.origin) from None
        found = [(posixpath.normpath(f"/{name}").strip("/"), each, stamp) for name, each, stamp in found]
        self._members = {path: member for path, member, stamp in found if stamp != FOLDER}
        (listing := Listing()).add("", ((path, stamp) for path, _, stamp in found))
        self._listing = listing

    def _outer_stamp(self) -> int | None:
        with suppress(PermissionError):  # A signed URL allows nothing but reading.
            return self._outer.stamp(self._path)
        return None

    def look_up(self, paths: Iterable[str] = ()) -> None:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if not self._listing.covers(""):
                self._list("")

    def recheck(self, paths: list[str]) -> None:
        with suppress(PermissionError):
            self._outer.recheck([self._path])
        if self._outer_stamp() != self._version:
            self._forget()

    def renew(self) -> None:
        self.recheck([])

    def glance(self, folder: str) -> tuple[list[str], list[str]]:
        return self.children(folder)

    def _range(self, start: int, end: int) -> bytes:
        return self._unpacked[start:end] if self._unpacked else self._outer.read(self._path, start, end)

    def open(self, path: str) -> BinaryIO:
        self.look_up()
        if (member := self._members.get(path)) is None:
            raise missing(self._name(path))
        first, size = member.start, member.end - member.start
        if size > _WHOLE and not member.zipped:
            return by_ranges(lambda start, end: self._range(first + start, first + end), size)
        data = self._range(first, member.end) if size else b""
        try:
            return io.BytesIO(member.unpack(data))
        except Exception as error:  # Each method of compression has errors of its own.
            raise OSError(errno.EIO, f"it cannot be unpacked: {error}", self._name(path)) from None

    def download(self, limits: Mapping[str, int]) -> dict[str, Pending]:
        def whole(pending: Pending, member: _Member) -> bytes | None:
            with suppress(Exception):  # It fails again when the file is opened.
                return member.unpack(pending() or b"")
            return None

        self.look_up()
        members = {path: self._members[path] for path in limits if path in self._members}
        members = {path: each for path, each in members.items() if 0 < each.end - each.start < limits[path]}
        spans = [(self._path, each.start, each.end) for each in members.values()]
        started: Sequence[Pending] = (
            [partial(self._range, *at) for _, *at in spans] if self._unpacked else self._outer.start(spans)
        )
        return {
            path: partial(whole, each, members[path]) for path, each in zip(members, started, strict=True)
        }
