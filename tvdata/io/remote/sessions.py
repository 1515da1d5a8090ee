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
from typing import Any
from weakref import WeakValueDictionary

from tvdata.io.remote import urls
from tvdata.io.remote.archives import Archive
from tvdata.io.remote.listing import above
from tvdata.io.remote.store import Store

_OPENING: ContextVar["Session | None"] = ContextVar("session", default=None)
_SESSIONS: WeakValueDictionary[str, "Session"] = WeakValueDictionary()  # By token, the oldest first.
_BY_FOLDER: WeakValueDictionary[str, Store] = WeakValueDictionary()


def _plain(value: Any) -> Any:
    """Return a copy of options in dicts, which Hydra's mappings are not, and without those that are unset."""
    if not isinstance(value, Mapping):
        return value
    return {key: _plain(each) for key, each in value.items() if each is not None}


class Session:
    """The stores that one source reads, and its options for them."""

    def __init__(self, options: Mapping[str, Any] | None) -> None:
        self._token, self._options = uuid.uuid4().hex, _plain(options)
        self.stores: dict[str, Store] = {}
        self._place = {key: value for key, value in urls.leaves(options) if key in urls.PLACES}

    def __repr__(self) -> str:
        return f"Session({list(self.stores)})"

    def names(self) -> list[str]:
        """Return the folders and files that its source has named."""
        return sorted(
            urls.joined(origin, root) for origin, each in self.stores.items() for root in each.roots
        )

    def store(self, address: urls.Address) -> Store:
        """Return the store of an address, which learns the address's credentials."""
        if (store := self.stores.get(address.origin)) is None:
            outer = address.outer
            store = Archive(address, self.store(outer)) if outer else Store(address, self._options)
            store = self.stores.setdefault(address.origin, store)  # Another thread may have been faster.
        if address.login not in ("", store.address.login):
            store = self.stores[address.origin] = Store(address, self._options)
            _BY_FOLDER.clear()
        if address.query:
            store.signed[address.path] = address
            store.roots.add(address.path)
        return store

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Read every URL with these options while a source is made. If that succeeds, keep them in use."""
        token = _OPENING.set(self)
        try:
            yield
        finally:
            _OPENING.reset(token)
        if self._contested():
            gc.collect()
            if name := self._contested():
                raise ValueError(
                    f"Another source reads '{name}' with a different {', '.join(urls.PLACES[:-1])} or "
                    f"{urls.PLACES[-1]}, and one name cannot stand for two files. Give both the same "
                    "storage_options=, or delete the other source first."
                )
        self._register()

    def _holds(self, name: str) -> bool:
        origin, path = urls.split(name)
        return origin in self.stores and not self.stores[origin].roots.isdisjoint(above(path))

    def _contested(self) -> str | None:
        """Return a name that a living session reads from another place."""
        others = [other for other in list(_SESSIONS.values()) if self.stores and other._place != self._place]
        pairs = [pair for other in others for pair in ((self, other), (other, self))]
        names = (name for one, other in pairs for name in one.names() if other._holds(name))
        return next((name for name in names if "file://" not in name), None)

    def _register(self) -> None:
        if self.stores:
            _SESSIONS[self._token] = self
            _BY_FOLDER.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        """Give the credentials to a process that is being started, and to no other pickle."""
        options = self._options
        addresses = [
            each for store in self.stores.values() for each in (store.address, *store.signed.values())
        ]
        if get_spawning_popen() is None and (
            any(each.login or each.query for each in addresses)
            or any(urls.is_secret(*each) for each in urls.leaves(options))
        ):
            options, addresses = None, []
        return _restored, (self._token if self.stores else "", options, addresses, self.names())


def _restored(token: str, options: Any, addresses: list[urls.Address], names: list[str]) -> Session:
    if (session := _SESSIONS.get(token)) is None:
        session = Session(options)
        session._token = token
        for address in addresses:
            session.store(address)
        for address in map(urls.parse, names):
            session.store(address).roots.add(address.path)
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


def find(name: str) -> tuple[Store, str]:
    """Return a name's path, after the store of the newest source that holds it or else reads its origin."""
    origin, path = urls.split(name)
    if session := _OPENING.get():
        return session.stores.get(origin) or session.store(urls.parse(name)), path
    key = name if "?" in path else f"{origin}/{path.rpartition('/')[0]}"
    if (store := _BY_FOLDER.get(key)) is None:
        readers = [each for each in (*reversed(list(_SESSIONS.values())), _DEFAULT) if origin in each.stores]
        best = max(readers, key=lambda each: (each._options is not None, each._holds(name)), default=_DEFAULT)
        _BY_FOLDER[key] = store = best.store(urls.parse(name))
    return store, path
