"""Paths that may be local or the URLs of fsspec. The other functions take what `absolute` returns."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast
from weakref import WeakValueDictionary

from tvdata.io.remote import sessions, urls
from tvdata.io.remote.listing import FOLDER
from tvdata.io.remote.store import Pending, Store

T = TypeVar("T")
Constructor = TypeVar("Constructor", bound=Callable[..., None])
StorageOptions = Mapping[str, Any] | None
is_remote, redact = urls.is_url, urls.redact

# The most bytes of a file that is downloaded whole. Of some formats, a large file is read in parts.
_MOST_BYTES, _MOST_OF_PARTS = 1 << 26, 1 << 20
_READ_IN_PARTS = (".tif", ".tiff", ".npy", ".mp4", ".mov", ".mkv", ".webm", ".avi")
_AHEAD = 64  # Items whose files `ahead` asks for at once.
_PENDING: WeakValueDictionary[str, Pending] = WeakValueDictionary()
if hasattr(os, "register_at_fork"):  # The threads that would finish them are gone.
    os.register_at_fork(after_in_child=_PENDING.clear)


def takes_urls(constructor: Constructor) -> Constructor:
    """Make a source read every URL that its constructor meets with the keyword `storage_options`."""

    @wraps(constructor)
    def construct(source: Any, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(options := keywords.get("storage_options"), Mapping | None):
            raise TypeError(
                f"storage_options= must be a mapping, such as {{'anon': True}}, not {type(options).__name__}."
            )
        try:
            with (session := sessions.Session(options or {})).opening():
                constructor(source, *arguments, **keywords)
        except (OSError, ValueError) as error:  # It may quote a URL from an annotation file.
            error.args = tuple(redact(each) if isinstance(each, str) else each for each in error.args)
            raise
        if session.stores:
            source._session = session

    return cast(Constructor, construct)


def reads_urls(source: object) -> bool:
    """Tell whether a source has met a URL while it was made."""
    return isinstance(getattr(source, "_session", None), sessions.Session)


# Names.


def absolute(path: str, *, is_folder: bool | None = None) -> str:
    """Return a local path from the top, or a URL's name. Its credentials are kept aside.

    Args:
        is_folder: Given for an argument of a source, and not for one of the many files that it lists.
    """
    if not is_remote(path):
        return str(Path(path).expanduser().absolute())
    if (address := urls.parse(path)).protocol == "file":
        return os.path.abspath(address.name.removeprefix("file://"))
    if is_folder and address.query:
        raise ValueError(
            f"'{redact(path)}' is a folder with a query. Pass that as storage_options={{'params': {{...}}}}."
        )
    sessions.named(address, is_folder=is_folder)
    return address.name


def local(argument: str, given: str | os.PathLike[str]) -> Path:
    """Return a path to write to. `Path` would take a URL for the name of a local folder."""
    if is_remote(text := os.fspath(given)):
        raise ValueError(
            f"{argument}='{redact(text)}' is a URL, but tvdata writes only to local paths. Give a path on "
            "a local or mounted disk."
        )
    return Path(text)


def as_listed(path: str) -> str:
    """Return what to keep of a path that an annotation file lists: itself, or a URL's name."""
    return absolute(path) if "://" in path and is_remote(path) else path


def join(folder: str, path: str) -> str:
    """Return a path from a folder. One that is absolute or a URL stands for itself."""
    return absolute(path) if is_remote(path) else os.path.join(folder, path)


def normal(path: str) -> str:
    """Return an absolute path without `.` and `..`."""
    return urls.joined(*urls.split(path)) if is_remote(path) else os.path.abspath(path)


def real(path: str) -> str:
    """Return an absolute path without links."""
    return normal(path) if is_remote(path) else os.path.realpath(path)


def parts(path: str) -> tuple[str, ...]:
    """Return a path's top and its names, which `os.path.join` puts together again."""
    if not is_remote(path):
        return Path(path).parts
    origin, rest = urls.split(path)
    return origin, *filter(None, rest.split("/"))


def parents(path: str) -> list[str]:
    """Return the folders above a path, the nearest first."""
    names = parts(path)
    return [os.path.join(*names[:count]) for count in range(len(names) - 1, 0, -1)]


# Listing.


def stamp(name: str) -> int | None:
    """Return a number that changes when a remote file does, 0 for a folder, or `None` if there is neither."""
    store, path = sessions.find(name)
    return store.stamp(path)


def local_stamp(path: str) -> tuple[object, ...]:
    """Return what changes when a local file does, and nothing for a URL or a missing file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def exists(path: str) -> bool:
    return stamp(path) is not None if is_remote(path) else os.path.exists(path)


def is_same(first: str, second: str) -> bool:
    return first == second if is_remote(first) or is_remote(second) else os.path.samefile(first, second)


def isfile(path: str) -> bool:
    return bool(stamp(path)) if is_remote(path) else os.path.isfile(path)


def isdir(path: str) -> bool:
    return stamp(path) == FOLDER if is_remote(path) else os.path.isdir(path)


def may_be_folder(path: str) -> bool:
    """Tell whether a path is a folder, or may be one of which only the files can be asked for."""
    try:
        return (is_remote(path) and not sessions.find(path)[0].is_listable) or isdir(path)
    except PermissionError:
        return "!" not in path  # An archive that cannot be read has no files to offer.


def may_be_file(path: str) -> bool:
    """Tell whether a path is a file, or may be one that can be read but not asked about."""
    return (is_remote(path) and "?~" in path) or isfile(path)


def children(folder: str) -> tuple[list[str], list[str]]:
    """Return the names of a folder's subfolders and files. A broken link counts as a file.

    All that is below a remote folder is listed at once, and remembered.
    """
    if is_remote(folder):
        store, path = sessions.find(folder)
        return store.children(path)
    folders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            link = entry.is_symlink()
            if os.path.isdir(entry) if link else entry.is_dir():
                folders.append(entry.name)
            elif link or entry.is_file():
                files.append(entry.name)
    return folders, files


def glance(folder: str) -> tuple[list[str], list[str]]:
    """Return `children` for a hint in a message: without looking deeper, and nothing if that fails."""
    with suppress(OSError):
        if not is_remote(folder):
            return children(folder)
        store, path = sessions.find(folder)
        return store.glance(path)
    return [], []


def by_store(sources: Iterable[object]) -> dict[Store, dict[str, str]]:
    """Return the path of each remote name among `sources`, under its store."""
    groups: dict[Store, dict[str, str]] = {}
    for name in sources:
        if isinstance(name, str) and is_remote(name):
            store, path = sessions.find(name)
            groups.setdefault(store, {})[name] = path
    return groups


# Reading.


def open_file(path: str) -> BinaryIO:
    """Open a local or remote file for reading and seeking. A remote one has no `fileno`."""
    if not is_remote(path):
        return open(path, "rb")
    if (pending := _PENDING.get(path)) and (data := pending()) is not None:
        return io.BytesIO(data)
    store, inner = sessions.find(path)
    return store.open(inner)


def download(sources: Iterable[Any]) -> dict[str, Pending]:
    """Start reading the remote files among `sources`, all at once, and return what waits for each.

    While the result is held, `open_file` and further downloads take these files from memory.
    """
    started, wanted = dict[str, Pending](), []
    for name in filter(str.__instancecheck__, sources):  # Local batches come by too: no call per file.
        if "://" in name:
            if pending := _PENDING.get(name):
                started[name] = pending
            else:
                wanted.append(name)
    for store, paths in by_store(wanted).items():
        in_parts = {path for path in paths.values() if path.lower().endswith(_READ_IN_PARTS)}
        new = store.download(
            {path: _MOST_OF_PARTS if path in in_parts else _MOST_BYTES for path in paths.values()}
        )
        for name, path in paths.items():
            if path in new:
                started[name] = _PENDING[name] = new[path]
    return started


def ahead(items: Iterable[T], files: Callable[[list[T]], Iterable[object]] = iter) -> Iterator[T]:
    """Yield `items`, while the remote `files` of the next ones are being downloaded.

    Files stay in memory for a while after their item, which another thread may still be working on.
    """
    rest, queue = iter(items), deque[tuple[list[T], object]]()
    recent = deque[object](maxlen=1)
    while True:
        while len(queue) < 2 and (some := list(islice(rest, _AHEAD))):
            queue.append((some, download(files(some))))
        if not queue:
            return
        yield from (current := queue.popleft())[0]
        recent.append(current)
