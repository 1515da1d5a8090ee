"""Caching a source, file by file."""

import copy
import os
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, cast

import numpy as np
from tqdm.auto import tqdm
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from tvdata.caching import fingerprints
from tvdata.caching.base import Cached, Decoded
from tvdata.caching.snapshots import Snapshot
from tvdata.caching.store import DIGEST, Store, Writer
from tvdata.errors import SampleError
from tvdata.fields import Field
from tvdata.io import storage
from tvdata.io.files import ENCODED, EncodedFile
from tvdata.io.images import Images
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.samples.values import Columns

_CHUNK = 1024
_FILES = (str, os.PathLike, EncodedFile, *ENCODED)


def _checksum(file: EncodedFile) -> int:
    return zlib.crc32(
        file.source if isinstance(file.source, bytes) else file.source.encode("utf-8", "surrogatepass")
    )


def _is_gone(file: EncodedFile) -> bool:
    return isinstance(file.source, str) and not storage.exists(file.source)


@lru_cache
def _is_users(kind: type) -> bool:
    return issubclass(kind, EncodedFile) and not kind.__module__.startswith("tvdata.")


class _Digester:
    """Digests files. A user's subclass may load other pixels, so its code counts, and any value it holds."""

    def __init__(self, key: str | None) -> None:
        self._key = key
        self._classes: dict[type, bytes] = {}
        self._values: dict[object, tuple[Any, bytes]] = {}  # Holds each value, so that its id stays its own.

    def digest(self, file: EncodedFile, field: Field) -> bytes:
        kind: type = type(file)
        own = [self._of_class(file), *self._settings(file)] if _is_users(kind) else None
        digest = fingerprints.of_file(file, field, own)
        return digest if self._key is None else fingerprints.digest(digest, self._key)

    def slot(self, file: EncodedFile, field: Field) -> int:
        """Return what stays of a file's digest when its contents, its class's code or the key change."""
        which = storage.normal(file.source) if isinstance(file.source, str) else xxh3_128_digest(file.source)
        how = type(file).__qualname__, *fingerprints.form_of(field), self._settings(file)
        return xxh3_64_intdigest(fingerprints.digest(which, *how))

    def _of_class(self, file: EncodedFile) -> bytes:
        if (kind := type(file)) not in self._classes:
            before = Snapshot(kind)
            with suppress(Exception):  # It fails again when it is used, where `on_error` decides.
                copy.copy(file).load()
            now = Snapshot(kind)
            self._classes[kind] = fingerprints.digest(now.lasting(before), now.code)
        return self._classes[kind]

    def _settings(self, file: EncodedFile) -> list[object]:
        return [self._of_setting(value) for value in fingerprints.settings_of(file)]

    def _of_setting(self, value: object) -> object:
        if isinstance(value, int | float | None):
            return value
        if type(value) is tuple:
            return list(map(self._of_setting, value))
        if (name := value if type(value) is str else id(value)) not in self._values:
            if len(self._values) > _CHUNK:
                self._values.clear()
            whole = Snapshot(value)
            named = fingerprints.of_paths(whole.texts, folders=False)  # It may name a second file.
            self._values[name] = value, fingerprints.digest(whole.values, whole.code, named)
        return self._values[name][1]


class CachedSource(Cached):
    """A source whose files are stored one by one. Its annotations are read from the source itself."""

    def __init__(self, dataset: Any, *others: Any) -> None:
        super().__init__(dataset, *others)
        probes = self._probes.values()
        files = {key for key in self._kinds if any(isinstance(each.get(key), _FILES) for each in probes)}
        paths = (value.source for each in probes for value in each.values() if isinstance(value, EncodedFile))
        self._urls = [path for path in paths if isinstance(path, str) and storage.is_remote(path)]
        self._is_remote = storage.reads_urls(dataset) or bool(self._urls)
        # `Arrays` can hold paths and bytes, without knowing that they are files.
        self._lists_its_files = dataset._gives_columns() and files <= set(dataset._list_files(np.arange(0)))

    def _read(self, index: int) -> dict[str, Any]:
        sample = dict(self._dataset.record(index))
        for key, field in self._kinds.items():
            if isinstance(sample.get(key), _FILES) and field.kind != "instance_masks":
                sample[key] = PIXEL_COLUMNS[field.kind].pixels(sample[key], field)
        return sample

    def _files(self, chosen: np.ndarray) -> Iterator[dict[str, Any]]:
        """Yield each sample's values by key, or at least its files."""
        if not self._gives_columns():
            for index in chosen.tolist():
                sample = {}
                with suppress(Exception):  # It fails again when it is used, where `on_error` decides.
                    sample = self._read(index)
                yield sample
            return
        for start in range(0, len(chosen), _CHUNK):
            indices = chosen[start : start + _CHUNK]
            files = self._dataset._list_files(indices)
            for remote, paths in storage.by_store(self._sources(indices)).items():
                remote.look_up(paths.values())
            yield from ({key: each[row] for key, each in files.items()} for row in range(len(indices)))

    def _sources(self, indices: np.ndarray) -> list[object]:
        """Return the paths of some samples' files, or nothing if all files are local."""
        if not self._is_remote:
            return []
        if self._gives_columns():
            return [source for each in self._dataset._list_files(indices).values() for source in each.sources]
        values = (value for sample in self._files(indices) for value in sample.values())
        return [value.source for value in values if isinstance(value, EncodedFile)]

    def _digests(self, store: Store) -> np.ndarray:
        for remote in storage.by_store(self._urls):
            remote.renew()
        digests, of_file = np.zeros((len(self), len(self._kinds)), DIGEST), _Digester(self._cache.key).digest
        self._named = np.zeros(digests.shape, np.uint32)
        samples, kinds = self._files(np.arange(len(self))), list(enumerate(self._kinds.items()))
        for index, sample in enumerate(tqdm(samples, "Checking the cache", len(self), leave=False, delay=2)):
            for column, (key, field) in kinds:
                if isinstance(file := sample.get(key), EncodedFile):
                    digests[index, column] = of_file(file, field)
                    self._named[index, column] = _checksum(file)
        return digests

    def _family(self, place: str) -> bytes:
        return xxh3_128_digest(self.digests.tobytes())  # Its slots say all that is known.

    def _slots(self, place: str) -> np.ndarray:
        slots, digester = np.zeros(self.digests.shape, np.uint64), _Digester(self._cache.key)
        for index, sample in enumerate(self._files(np.arange(len(self)))):
            for column, (key, field) in enumerate(self._kinds.items()):
                if isinstance(file := sample.get(key), EncodedFile):
                    slots[index, column] = digester.slot(file, field)
        return slots

    def _is_stored_as_read(self, index: int) -> bool:
        if self._gives_columns():  # tvdata's own files hold nothing that their digests miss.
            return True
        sample = self._read(index)
        entries = {
            key: entry
            for column, (key, entry) in enumerate(
                zip(self._kinds, self._entries[index].tolist(), strict=True)
            )
            if entry[-1]
            and _is_users(cast(type, type(sample.get(key))))
            and self._is_listed(sample[key], index, column)
        }
        return all(self._holds(key, entries[key], *own) for key, own in self._decode(sample, entries).items())

    def is_current(self, chosen: np.ndarray) -> bool:
        if len(self) != len(self.digests):
            return False
        of_file = _Digester(self._cache.key).digest
        for remote, paths in storage.by_store(self._sources(chosen)).items():
            remote.recheck(list(paths.values()))
        for index, sample in zip(chosen.tolist(), self._files(chosen), strict=True):
            for column, (key, field) in enumerate(self._kinds.items()):
                file = sample.get(key)
                if not isinstance(file, EncodedFile) or (
                    self._is_listed(file, index, column) and _is_gone(file)
                ):
                    continue
                if of_file(file, field).rstrip(b"\0") != self.digests[index, column]:
                    return False
        return self._first_changed(chosen) is None

    def _is_listed(self, value: Any, index: int, column: int) -> bool:
        """Tell whether a record names the same file as when the cache was opened. A user's source may not."""
        return isinstance(value, EncodedFile) and _checksum(value) == self._named[index, column]

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        keys, lacking = list(self._kinds), np.flatnonzero(missing.any(1)).tolist()
        rows = storage.ahead(lacking, lambda some: self._sources(np.array(some)))
        seen: set[bytes] = set()  # Several samples may share a file.

        def decode(index: int) -> tuple[int, Decoded]:
            try:
                sample = self._read(index)
                wanted = [
                    key
                    for n, key in enumerate(keys)
                    if missing[index, n]
                    and digests[index, n] not in seen
                    and self._is_listed(sample.get(key), index, n)
                ]
                return index, self._decode(sample, wanted)
            except SampleError:
                return index, {}

        with ThreadPoolExecutor(workers := max(workers, 1), "tvdata-cache") as pool:
            ahead: deque[Future[tuple[int, Decoded]]] = deque()
            for _ in lacking:
                ahead.extend(pool.submit(decode, row) for row in islice(rows, 2 * workers - len(ahead)))
                index, decoded = ahead.popleft().result()
                for key, (array, original) in decoded.items():
                    if (digest := bytes(digests[index, keys.index(key)])) not in seen:
                        seen.add(digest)
                        writer.add(array, original, digest)
                yield

    def _record(self, index: int) -> dict[str, Any]:
        sample = self._read(index)
        for column, (key, entry) in enumerate(zip(self._kinds, self._entries[index].tolist(), strict=True)):
            if entry[-1] and self._is_listed(sample.get(key), index, column):
                sample[key] = self._stored(key, entry)
            elif key in sample:
                sample[key] = self._limited(key, sample[key])
        return sample

    def _gives_columns(self) -> bool:
        return bool(self._lists_its_files)

    def _batch(self, indices: np.ndarray) -> Columns:
        files: dict[str, Images] = self._dataset._list_files(indices)
        stored = {
            key: self._images(key, entries, files[key])
            for key, entries in zip(self._kinds, self._entries[indices].T, strict=True)
            if key in files
        }
        columns = Columns(self._dataset._describe(indices, files | stored))
        for key in self._kinds.keys() - stored.keys() if self._cache.max_side else ():
            columns[key] = [self._limited(key, value) for value in columns[key]]
        return columns
