"""The files of one bucket or host, through fsspec."""

import asyncio
import errno
import io
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

import fsspec  # type: ignore[import-untyped]
from fsspec.asyn import AsyncFileSystem  # type: ignore[import-untyped]

from tvdata.io.remote import urls
from tvdata.io.remote.listing import FOLDER, Listing, above
from tvdata.io.remote.store import Pending, Span, Store, by_ranges, missing, stamp_of

T = TypeVar("T")
IN_FLIGHT = 256  # Requests at once to an asynchronous file system.
THREADS = 32  # For any other.
_HEAD = 1 << 18  # A file is opened by reading so many bytes, which is all of a small one.
_SINGLE_LOOK_UPS = 32  # After so many, a listing is likely to be cheaper.
# What the file systems call a file's version. A checksum is best, since times are rounded in several ways.
_CHECKSUMS = ("ETag", "etag", "md5Hash", "crc32c", "Content-MD5", "blob_id", "sha")
_TIMES = ("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "created")
_DENIED = "Check the credentials in storage_options= or in the environment"
_INHERITED: list[object] = []  # A forked process must not close its parent's connections.


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "tvdata-remote")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _stamp(info: Mapping[str, Any]) -> int:
    if info["type"] == "directory" or str(info["name"]).endswith("/"):
        return FOLDER
    return stamp_of(info.get("size"), str(next(filter(None, map(info.get, _CHECKSUMS + _TIMES)), "")))


def _options_by_protocol(address: urls.Address, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return each link's options. Those that are under no protocol's name are for the last link."""
    links = [*address.caches, address.protocol]
    while address.outer:
        address = address.outer
        links += [*address.caches, address.protocol]
    known = {*fsspec.available_protocols(), *fsspec.registry}
    nested = {key for key, value in options.items() if key in known and isinstance(value, Mapping)}
    own = {link: dict(options[link]) if link in nested else {} for link in links}
    last = own[links[-1]]
    last |= {key: value for key, value in options.items() if key not in nested and value is not None}
    last["skip_instance_cache"] = True  # A shared instance would remember old listings.
    if links[-1] in ("s3", "s3a"):  # botocore's own limit is ten connections.
        given = last.get("config_kwargs") or fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        last["config_kwargs"] = {"max_pool_connections": IN_FLIGHT, **given}
    return own


def _row(future: Future[list[bytes | None]], row: int) -> bytes | None:
    return future.result()[row]


class FileSystem(Store):
    """A store that connects when it is first used, in each process anew.

    Args:
        options: For fsspec, or `None` if they were left behind when the source was pickled.
    """

    def __init__(self, address: urls.Address, options: Mapping[str, Any] | None) -> None:
        super().__init__(address.origin)
        self.address, self._options = address._replace(path="", query=""), options
        self.is_listable = address.protocol not in urls.WEB
        self.queries: dict[str, str] = {}
        self._shared = SimpleNamespace(pid=None)
        self.forget()

    def forget(self) -> None:
        self._listing, self._stamps, self._sizes = Listing(), dict[str, int | None](), dict[str, int]()
        self._may_list = self.is_listable

    def _connected(self) -> Any:
        """Return the file system as `fs`, with the `prefix` of its paths.

        A blocking one may hold a single connection, so each thread has its own, as in fsspec itself.
        """
        if (shared := self._shared).pid != os.getpid():
            _INHERITED.extend([shared] if shared.pid else [])
            self._shared = shared = SimpleNamespace(pid=os.getpid(), own=threading.local(), all=None)
        if link := shared.all or getattr(shared.own, "link", None):
            return link
        if self._options is None:
            raise PermissionError(
                "a source is pickled without its credentials, unless that starts a process. Make it again"
            )
        options = _options_by_protocol(self.address, self._options)
        fs, probe = fsspec.core.url_to_fs(self.address._replace(path="x").url, **options)
        link = SimpleNamespace(fs=fs, prefix=probe[:-1], slots=None)
        if issubclass(type(fs), AsyncFileSystem):  # fsspec's caches pass `isinstance` for what they wrap.
            link.slots = asyncio.Semaphore(IN_FLIGHT)
        if link.slots or self.address.caches:
            shared.all = link
        else:
            shared.own.link = link
        return link

    def _inner(self, link: Any, path: str) -> str:
        """Return what the file system calls a path."""
        if path in self.queries:
            return f"{link.prefix}{path.rpartition('?')[0]}{self.queries[path]}"
        return f"{link.prefix}{path}"

    def _call(self, path: str, work: Callable[[Any, str], T]) -> T:
        try:
            link = self._connected()
            return work(link.fs, self._inner(link, path))
        except Exception as error:  # Each file system has errors of its own.
            failure = self._without_secrets(error, path)
        raise failure  # Outside the handler, so that it does not hold the first error.

    def _without_secrets(self, error: Exception, path: str) -> Exception:
        name, text = urls.joined(self.origin, path), str(error) or type(error).__name__
        if isinstance(error, ImportError):
            extra = " Run pip install 'tvdata-lightning[s3]'." if "s3://" in name else ""
            return ImportError(f"'{name}' needs a package that is missing: {text.rstrip('.')}.{extra}")
        cause: Any = error.__cause__ if isinstance(error, FileNotFoundError) else None
        if not self.is_listable and cause and getattr(cause, "status", None) != 404:
            error, text = cause, str(cause)  # Any failure of HTTP to describe a file is called a missing one.
        if isinstance(error, FileNotFoundError):
            return missing(name)
        secrets = [str(value) for key, value in urls.leaves(self._options) if urls.is_secret(key, value)]
        secrets += [*re.split("[:@]", self.address.login), self.queries.get(path, "")[1:]]
        text = urls.redact(text)
        for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) > 3 else text
        denied = isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403)
        if (denied or "Credentials" in type(error).__name__) and self._options is not None:
            return PermissionError(errno.EACCES, f"{text.rstrip('.')}. {_DENIED}", name)
        return OSError(
            errno.EIO, text if isinstance(error, OSError) else f"{type(error).__name__}: {text}", name
        )

    # Reading.

    def _cat(self, path: str, start: int, end: int) -> bytes:
        return bytes(self._call(path, lambda fs, inner: fs.cat_file(inner, start=start, end=end)))

    def read(self, path: str, start: int, end: int) -> bytes:
        if len(data := self._cat(path, start, end)) > end - start:
            raise OSError(
                errno.EIO, "the server does not send parts of files", urls.joined(self.origin, path)
            )
        return data

    def open(self, path: str) -> BinaryIO:
        head = b""
        if path not in self._sizes:
            try:
                head = self._cat(path, 0, _HEAD)
            except OSError as error:
                if error.errno != errno.EIO or not self._is_empty(path):  # It has no range to ask for.
                    raise
            if len(head) != _HEAD:  # It is longer where a web server ignores the range.
                return io.BytesIO(head)
            if (size := self._info(path).get("size")) is None:
                return io.BytesIO(self._call(path, lambda fs, inner: fs.cat_file(inner)))
            self._sizes[path] = size
        return by_ranges(partial(self.read, path), self._sizes[path], head)

    def _is_empty(self, path: str) -> bool:
        with suppress(OSError):
            return self._info(path).get("size") == 0 and self.stamp(path) != FOLDER
        return False

    def start(self, spans: list[Span]) -> list[Pending]:
        link = self._call("", lambda fs, inner: self._connected())

        def blocking(span: Span) -> bytes | None:
            with suppress(OSError):  # It fails again when the file is opened.
                return self.read(*span)
            return None

        async def one(path: str, start: int, end: int) -> bytes | None:
            async with link.slots:
                with suppress(Exception):
                    data: bytes = await link.fs._cat_file(self._inner(link, path), start=start, end=end)
                    return data if len(data) <= end - start else None
            return None

        async def every() -> list[bytes | None]:
            return await asyncio.gather(*(one(*span) for span in spans))

        if link.slots is None:
            return [partial(_pool().submit(blocking, span).result) for span in spans]
        future = asyncio.run_coroutine_threadsafe(every(), link.fs.loop)
        return [partial(_row, future, row) for row in range(len(spans))]

    def download(self, paths: list[str], limits: list[int]) -> list[Pending]:
        def whole(pending: Pending | None, limit: int) -> bytes | None:
            data = pending() if pending else None
            return data if data is not None and len(data) < limit else None

        sizes = self._sizes
        spans = [
            (path, 0, most) for path, most in zip(paths, limits, strict=True) if sizes.get(path, 0) < most
        ]
        started = {span[0]: pending for span, pending in zip(spans, self.start(spans), strict=True)}
        return [partial(whole, started.get(path), most) for path, most in zip(paths, limits, strict=True)]

    # Listing.

    def _info(self, path: str) -> dict[str, Any]:
        return dict(self._call(path, lambda fs, inner: fs.info(inner)))

    def _fresh_stamp(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            return _stamp(self._info(path))
        return None

    def _list(self, top: str) -> None:
        def entries(fs: Any, inner: str) -> Iterator[tuple[str, int]]:
            found, skip = fs.find(inner, withdirs=True, detail=True), len(inner) - len(top)
            fs.invalidate_cache()
            return ((name[skip:].strip("/"), _stamp(info)) for name, info in found.items())

        try:
            self._listing.add(top, self._call(top, entries))
        except FileNotFoundError:
            self._listing.add(top, ())

    def _list_around(self, path: str) -> None:
        """List the source's folder that holds a path. A reader may have the right to its files alone."""
        folder = path.rpartition("/")[0]
        try:
            self._list(next(filter(self.roots.__contains__, above(folder)), folder))
        except OSError:
            self._may_list = False

    def stamp(self, path: str) -> int | None:
        if not self._listing.covers(path) and path not in self._stamps:
            if self._may_list and len(self._stamps) >= _SINGLE_LOOK_UPS:
                self._list_around(path)
            if not self._listing.covers(path):
                self._stamps[path] = self._fresh_stamp(path)
        return self._stamps[path] if path in self._stamps else self._listing.stamp(path)

    def look_up(self, paths: Iterable[str]) -> None:
        def unknown() -> list[str]:
            return [path for path in paths if path not in self._stamps and not self._listing.covers(path)]

        if len(left := unknown()) > _SINGLE_LOOK_UPS and self._may_list:
            self._list_around(left[0])
            left = unknown()
        self._stamps |= zip(left, _pool().map(self._fresh_stamp, left), strict=True)

    def recheck(self, paths: list[str]) -> None:
        fresh = zip(paths, _pool().map(self._fresh_stamp, paths), strict=True)
        if any(stamp not in (None, self.stamp(path)) for path, stamp in fresh):
            self.forget()

    def glance(self, folder: str) -> tuple[list[str], list[str]]:
        found = self._call(folder, lambda fs, inner: fs.ls(inner, detail=True)) if self.is_listable else []
        kinds = {info["name"].rstrip("/").rpartition("/")[2]: _stamp(info) == FOLDER for info in found}
        return [name for name in kinds if kinds[name]], [name for name in kinds if not kinds[name]]

    def children(self, folder: str) -> tuple[list[str], list[str]] | None:
        if not self.is_listable:
            raise OSError(
                f"'{urls.joined(self.origin, folder)}' cannot be listed, since HTTP knows no folders. Name "
                "the files in a Table or a COCO file, or serve an archive, as in 'zip://::https://host/a.zip'."
            )
        if not self._listing.covers(folder):
            self._list(folder)
        return self._listing.children(folder)
