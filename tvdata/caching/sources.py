"""Caching a source, file by file."""

import os
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tvdata.caching import fingerprints
from tvdata.caching.base import Cached, Decoded
from tvdata.caching.store import DIGEST, Writer
from tvdata.errors import SampleError
from tvdata.io.files import ENCODED, File
from tvdata.io.images import Images
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.samples.values import Columns

_CHUNK = 1024
_FILES = (str, os.PathLike, File, *ENCODED)


def _checksum(file: File) -> int:
    return zlib.crc32(
        file.source if isinstance(file.source, bytes) else file.source.encode("utf-8", "surrogatepass")
    )


class CachedSource(Cached):
    """A source whose files are stored one by one. Its annotations are read from the source itself."""

    def __init__(self, dataset: Any, *others: Any) -> None:
        super().__init__(dataset, *others)
        probes = self._probes.values()
        files = {key for key in self._kinds if any(isinstance(each.get(key), _FILES) for each in probes)}
        # `Arrays` can hold paths and bytes, without knowing that they are files.
        self._lists_its_files = dataset._gives_columns() and files <= set(dataset._list_files(np.arange(0)))

    def _read(self, index: int) -> dict[str, Any]:
        sample = dict(self._dataset.record(index))
        for key, field in self._kinds.items():
            if isinstance(sample.get(key), _FILES) and field.kind != "instance_masks":
                sample[key] = PIXEL_COLUMNS[field.kind].pixels(sample[key], field)
        return sample

    def _files(self) -> Iterator[dict[str, Any]]:
        """Yield each sample's values by key, or at least its files."""
        if not self._gives_columns():
            for index in range(len(self)):
                sample = {}
                with suppress(Exception):  # It fails again when it is used, where `on_error` decides.
                    sample = self._read(index)
                yield sample
            return
        for start in range(0, len(self), _CHUNK):
            indices = np.arange(start, min(start + _CHUNK, len(self)))
            files = self._dataset._list_files(indices)
            yield from ({key: each[row] for key, each in files.items()} for row in range(len(indices)))

    def _digests(self) -> np.ndarray:
        digests = np.zeros((len(self), len(self._kinds)), DIGEST)
        self._named = np.zeros(digests.shape, np.uint32)
        for index, sample in enumerate(
            tqdm(self._files(), "Checking the cache", len(self), leave=False, delay=2)
        ):
            for column, (key, field) in enumerate(self._kinds.items()):
                if isinstance(file := sample.get(key), File):
                    digests[index, column] = fingerprints.of_file(file, field)
                    self._named[index, column] = _checksum(file)
        return digests

    def _is_listed(self, value: Any, index: int, column: int) -> bool:
        """Tell whether a record names the same file as when the cache was opened. A user's source may not."""
        return isinstance(value, File) and _checksum(value) == self._named[index, column]

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        keys, rows = list(self._kinds), deque(np.flatnonzero(missing.any(1)).tolist())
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
            while rows or ahead:
                while rows and len(ahead) < 2 * workers:
                    ahead.append(pool.submit(decode, rows.popleft()))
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
