"""The files of one bucket or host, through fsspec."""

import errno
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
from fsspec.spec import AbstractBufferedFile

from tvdata.io.remote import urls
from tvdata.io.remote.errors import missing, without_secrets
from tvdata.io.remote.listing import EMPTY, FOLDER, Listing, above, stamp_of_info

T = TypeVar("T")
Span = tuple[str, int, int]  # A path, and where a piece of its bytes starts and ends.
Pending = Callable[[], bytes | None]  # Waits for some bytes. It gives `None` where they have to be read anew.
_THREADS, _S3_CONNECTIONS = 32, 256
_BLOCK = 1 << 18  # The least that a request asks for, which is all of a small file.
_SINGLE_LOOK_UPS = 32  # After so many, a listing is likely to be cheaper.


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "tvdata-remote")


def _piece(future: Future[list[Any]], row: int, most: int) -> bytes | None:
    data = None if future.exception() else future.result()[row]
    return data if isinstance(data, bytes) and len(data) <= most else None


class _File(AbstractBufferedFile):  # type: ignore[misc]
    def _fetch_range(self, start: int, end: int) -> bytes:
        return cast(bytes, self.fs(start, min(end, self.size)))


def by_ranges(read: Callable[[int, int], bytes], size: int) -> BinaryIO:
    """Return a file of `size` bytes, of which `read(start, end)` gives those that are needed."""
    return cast(BinaryIO, io.BufferedReader(_File(read, "", block_size=_BLOCK, size=size)))


class Store:
    """The files of one origin, by their paths in it. It connects when first used, in each process anew.

    Args:
        options: For fsspec, or `None` if they were left behind when the source was pickled.

    Attributes:
        roots: The folders and files that a source has named.
        signed: The address of each path that has a query.
    """

    def __init__(self, address: urls.Address, options: Mapping[str, Any] | None) -> None:
        self.address, self._options = address._replace(path="", query=""), options
        self.is_listable = address.protocol not in urls.WEB
        self.roots, self.signed = set[str](), dict[str, urls.Address]()
        # By process and thread. A parent's stay in here, since a forked child must not close them.
        self._connections: dict[tuple[int, int], tuple[Any, str]] = {}
        self._is_renewed = False
        self._forget()

    def _forget(self) -> None:
        self._listing, self._stamps, self._sizes = Listing(), dict[str, int | None](), dict[str, int]()
        self._may_list = self.is_listable

    def _name(self, path: str) -> str:
        return urls.joined(self.address.origin, path)

    def _connection(self) -> tuple[Any, str]:
        """Return the file system and the prefix of its paths. Each thread has its own blocking one."""
        shared, own = (os.getpid(), 0), (os.getpid(), threading.get_ident())
        if known := self._connections.get(shared) or self._connections.get(own):
            return known
        if self._options is None:
            raise OSError("the source was pickled without its credentials. Make it again")
        address = self.address._replace(path="x")
        options = urls.options_by_protocol(address, self._options, fsspec.available_protocols())
        last = options[address.protocol]
        if address.protocol in ("s3", "s3a"):  # botocore's own limit is ten.
            given = last.get("config_kwargs") or fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            last["config_kwargs"] = {"max_pool_connections": _S3_CONNECTIONS, **given}
        for each in options.values():
            each["skip_instance_cache"] = True  # A shared instance would remember old listings.
        fs, path = fsspec.url_to_fs(address.url, **options)
        return self._connections.setdefault(
            shared if fs.async_impl or address.caches else own, (fs, path.removesuffix("x"))
        )

    def _call(self, path: str, work: Callable[[Any, str], T]) -> T:
        """Return `work(fs, what fs calls path)`. No failure shows a credential."""
        try:
            fs, prefix = self._connection()
            return work(fs, prefix + self._with_query(path))
        except Exception as error:  # Each file system has errors of its own.
            address = self.signed.get(path) or self.address._replace(path=path)
            failure = without_secrets(error, address, self._options)
        raise failure  # Outside the handler, so that it does not hold the first error.

    def _with_query(self, path: str) -> str:
        return path.rpartition("?")[0] + self.signed[path].query if path in self.signed else path

    # Reading.

    def _cat(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self._call(path, lambda fs, inner: fs.cat_file(inner, start=start, end=end)))

    def read(self, path: str, start: int, end: int) -> bytes:
        """Return a piece of a file."""
        if len(data := self._cat(path, start, end)) > end - start:
            problem = "the server does not send parts of files. Download the file, or use another server"
            raise OSError(errno.EIO, problem, self._name(path))
        return data

    def open(self, path: str) -> BinaryIO:
        """Open a file for reading and seeking. A small one takes a single request."""
        if self._listing.stamp(path) == EMPTY:
            return io.BytesIO()
        if (size := self._sizes.get(path)) is None:
            try:
                head = self._cat(path, 0, _BLOCK)
            except OSError as error:
                if error.errno != errno.EIO or self._fresh_stamp(path) != EMPTY:
                    raise
                head = b""  # An empty file has no range to ask for.
            if len(head) != _BLOCK:  # It is longer where a web server ignores the range.
                return io.BytesIO(head)
            if (size := self._call(path, lambda fs, inner: fs.size(inner))) is None:
                return io.BytesIO(self._cat(path))
            self._sizes[path] = size
        return by_ranges(partial(self.read, path), size)

    def start(self, spans: list[Span]) -> list[Pending]:
        """Start reading pieces of files, all at once. One that fails is left to `open`, which says why."""

        def read(some: list[Span]) -> list[Any]:
            (fs, prefix), (paths, starts, ends) = self._connection(), zip(*some, strict=True)
            inner = [prefix + self._with_query(path) for path in paths]
            return list(fs.cat_ranges(inner, list(starts), list(ends), on_error="return"))

        overlaps = self._call("", lambda fs, _: type(fs).async_impl)  # Else it takes a thread to do so.
        step, pool = len(spans) // (1 if overlaps else _THREADS) + 1, _pool(os.getpid())
        futures = [pool.submit(read, spans[row : row + step]) for row in range(0, len(spans), step)]
        return [
            partial(_piece, futures[row // step], row % step, end - start)
            for row, (_, start, end) in enumerate(spans)
        ]

    def download(self, limits: Mapping[str, int]) -> dict[str, Pending]:
        """Start reading whole files, all at once. One that reaches its limit in bytes is left out."""

        def whole(pending: Pending, limit: int) -> bytes | None:
            return data if (data := pending()) is not None and len(data) < limit else None

        spans = [(path, 0, limit) for path, limit in limits.items() if self._sizes.get(path, 0) < limit]
        started = zip(spans, self.start(spans), strict=True)
        return {path: partial(whole, pending, limit) for (path, _, limit), pending in started}

    # Listing.

    def _fresh_stamp(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            return stamp_of_info(self._call(path, lambda fs, inner: fs.info(inner)))
        return None

    def _list(self, top: str) -> None:
        def entries(fs: Any, inner: str) -> Iterator[tuple[str, int]]:
            found, skip = fs.find(inner, withdirs=True, detail=True), len(inner) - len(top)
            fs.invalidate_cache()
            return ((name[skip:].strip("/"), stamp_of_info(info)) for name, info in found.items())

        try:
            self._listing.add(top, self._call(top, entries))
        except FileNotFoundError:
            self._listing.add(top, ())

    def look_up(self, paths: Iterable[str]) -> None:
        """Learn the stamps of some files: of many by listing the source's folder, if that is allowed."""
        left = [path for path in paths if path not in self._stamps and not self._listing.covers(path)]
        if left and self._may_list and len(left) + len(self._stamps) > _SINGLE_LOOK_UPS:
            folder = left[0].rpartition("/")[0]
            try:
                self._list(next(filter(self.roots.__contains__, above(folder)), folder))
            except OSError:
                self._may_list = False
            left = [path for path in left if not self._listing.covers(path)]
        self._stamps |= zip(left, _pool(os.getpid()).map(self._fresh_stamp, left), strict=True)

    def stamp(self, path: str) -> int | None:
        """Return a number that changes when a file does, `FOLDER`, or `None` if there is neither."""
        if path not in self._stamps and not self._listing.covers(path):
            self.look_up([path])
        return self._stamps[path] if path in self._stamps else self._listing.stamp(path)

    def recheck(self, paths: list[str]) -> None:
        """Ask anew about some files, and forget all stamps if one of them has changed."""
        fresh = zip(paths, _pool(os.getpid()).map(self._fresh_stamp, paths), strict=True)
        if any(stamp not in (None, self.stamp(path)) for path, stamp in fresh):
            self._forget()

    def renew(self) -> None:
        """Make the stamps current for a cache. The first time, the source's own listing serves."""
        if self._is_renewed:
            self._forget()
        self._is_renewed = True

    def glance(self, folder: str) -> tuple[list[str], list[str]]:
        """Return `children`, without listing what lies deeper."""
        found = self._call(folder, lambda fs, inner: fs.ls(inner, detail=True)) if self.is_listable else []
        kinds = {info["name"].rstrip("/").rpartition("/")[2]: stamp_of_info(info) for info in found}
        return [name for name in kinds if kinds[name] == FOLDER], [name for name in kinds if kinds[name]]

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        """Return the names of a folder's subfolders and files."""
        if not self.is_listable:
            raise OSError(
                f"'{self._name(folder)}' cannot be listed, since HTTP has no folders. Name the files in a "
                "Table or a COCO file, or serve an archive, as in 'zip://::https://host/a.zip'."
            )
        if not self._listing.covers(folder):
            self._list(folder)
        if (found := self._listing.children(folder)) is None:
            raise missing(self._name(folder))
        return found
