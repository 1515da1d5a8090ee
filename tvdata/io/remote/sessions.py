"""Which store, and so which credentials, a name belongs to.

Paths are plain strings everywhere. Each source owns a `Session` with its options, and for as long as the
source lives, the names below its folders lead to that session's stores.
"""

import gc
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tvdata.io.remote import urls
from tvdata.io.remote.archives import ARCHIVES, Local
from tvdata.io.remote.listing import above
from tvdata.io.remote.store import Store

if TYPE_CHECKING:
    from tvdata.io.remote.filesystem import FileSystem

_OPENING: ContextVar["Session | None"] = ContextVar("session", default=None)
_SESSIONS: WeakValueDictionary[str, "Session"] = WeakValueDictionary()  # By token, the oldest first.
_BY_FOLDER: WeakValueDictionary[tuple[str, str], Store] = WeakValueDictionary()


def _plain(value: Any) -> Any:
    """Return a copy of options in dicts, which Hydra's mappings are not."""
    return {key: _plain(each) for key, each in value.items()} if isinstance(value, Mapping) else value


class Session:
    """The stores that one source reads, and its options for them."""

    def __init__(self, options: Mapping[str, Any] | None) -> None:
        self._token, self._options = uuid.uuid4().hex, _plain(options)
        self.stores: dict[str, Store] = {}
        self._addresses: dict[str, urls.Address] = {}  # Those that the stores were made of, by origin.
        self._signed: dict[str, urls.Address] = {}  # Those with a query, by name.
        self._place = {key: value for key, value in urls.leaves(options) if key in urls.PLACES}

    def __repr__(self) -> str:
        return f"Session({list(self.stores)})"

    def names(self) -> list[str]:
        """Return the folders and files that its source has named."""
        return sorted(
            urls.joined(origin, root) for origin, store in self.stores.items() for root in store.roots
        )

    def store(self, address: urls.Address) -> Store:
        """Return the store of an address, which learns the address's credentials."""
        known = self._addresses.get(address.origin)
        if known is None or address.login not in ("", known.login):
            self.stores[address.origin], self._addresses[address.origin] = self._new(address), address
        store = self.stores[address.origin]
        if address.query:
            signed: FileSystem = store  # type: ignore[assignment]
            signed.queries[address.path], self._signed[address.name] = address.query, address
            store.roots.add(address.path)
        return store

    def _new(self, address: urls.Address) -> Store:
        from tvdata.io.remote.filesystem import FileSystem  # Local programs need not import fsspec.

        if (outer := address.outer) is None and address.protocol in ARCHIVES:
            raise ValueError(
                f"'{address.name}' does not name its archive. Write '{address.protocol}://folder::archive', "
                "where the folder is inside the archive and may be empty."
            )
        if outer is None or address.protocol not in ARCHIVES:
            return FileSystem(address, self._options)
        holder = Local() if outer.protocol == "file" else self.store(outer)
        return ARCHIVES[address.protocol](address.origin, holder, outer.path)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Read every URL with these options while a source is made. If that succeeds, keep them in use."""
        token = _OPENING.set(self)
        try:
            yield
        finally:
            _OPENING.reset(token)
        if self._shared_name():
            gc.collect()
            if name := self._shared_name():
                raise ValueError(
                    f"Another source reads '{name}' with a different {', '.join(urls.PLACES[:-1])} or "
                    f"{urls.PLACES[-1]}, and one name cannot stand for two files. Give both the same "
                    "storage_options=, or delete the other source first."
                )
        self._register()

    def _shared_name(self) -> str | None:
        """Return a name that a living session reads from another place."""
        for other in list(_SESSIONS.values()) if self.stores else ():
            for origin in self.stores.keys() & other.stores.keys() if other._place != self._place else ():
                ours, theirs = self.stores[origin].roots, other.stores[origin].roots
                for roots, outer in ((ours, theirs), (theirs, ours)) if "file://" not in origin else ():
                    for root in (root for root in roots if not outer.isdisjoint(above(root))):
                        return urls.joined(origin, root)
        return None

    def _register(self) -> None:
        if self.stores:
            _SESSIONS[self._token] = self
            _BY_FOLDER.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        """Give the credentials to a process that is being started, and to no other pickle."""
        roots = {origin: sorted(store.roots) for origin, store in self.stores.items()}
        options, addresses = self._options, [*self._addresses.values(), *self._signed.values()]
        if get_spawning_popen() is None:
            in_urls = any(urls.redact(each.url) != each.url for each in addresses)
            if in_urls or any(urls.is_secret(*each) for each in urls.leaves(options)):
                options, addresses = None, list(map(urls.parse, self.stores))
        return _restored, (self._token if self.stores else "", options, addresses, roots)


def _restored(
    token: str, options: dict[str, Any] | None, addresses: list[urls.Address], roots: dict[str, list[str]]
) -> Session:
    if (session := _SESSIONS.get(token)) is None:
        session = Session(options)
        session._token = token
        for address in addresses:
            session.store(address)
        for origin, paths in roots.items():
            session.stores[origin].roots.update(paths)
        session._register()
    return session


_DEFAULT = Session({})  # For URLs that no source has named. Its options are fsspec's own configuration.


def named(address: urls.Address, *, is_folder: bool | None = None) -> None:
    """Note an address that the user gave. A file stands for its folder, unless `is_folder` is given."""
    if session := _OPENING.get():
        root = address.path.rpartition("/")[0] if is_folder is None else address.path
        session.store(address).roots.update(() if address.query else [root])
    elif address.url != urls.parse(address.name).url:  # It says more than its name does.
        _DEFAULT.store(address)


def owner(origin: str, path: str) -> Store | None:
    """Return the store of the newest source that holds a path, or else that reads the same origin."""
    sessions = (*reversed(list(_SESSIONS.values())), _DEFAULT)
    stores = [
        store for session in sessions if session._options is not None if (store := session.stores.get(origin))
    ]
    stores = stores or [store for session in sessions if (store := session.stores.get(origin))]
    holders = (store for store in stores if not store.roots.isdisjoint(above(path)))
    return next(holders, stores[0] if stores else None)


def find(name: str) -> tuple[Store, str]:
    """Return the store of a name, and its path there."""
    origin, path = urls.split(name)
    if session := _OPENING.get():
        return session.stores.get(origin) or session.store(urls.parse(name)), path
    key = origin, path if "?" in path else path.rpartition("/")[0]
    if (store := _BY_FOLDER.get(key)) is None:
        _BY_FOLDER[key] = store = owner(origin, path) or _DEFAULT.store(urls.parse(name))
    return store, path
