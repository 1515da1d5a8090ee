"""Caching a source, file by file."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tvdata.caching import fingerprints
from tvdata.caching.base import Cached, Decoded
from tvdata.caching.store import DIGEST, Writer
from tvdata.errors import SampleError
from tvdata.io.files import ImageFile, MaskFile

_CHUNK = 64


class CachedSource(Cached):
    """A source whose files are stored one by one. Its annotations are read from the source itself."""

    def _read(self, index: int) -> dict[str, Any]:
        return self._dataset.record(index)  # type: ignore[no-any-return]

    def _digests(self) -> np.ndarray:
        digests = np.zeros((len(self), len(self._kinds)), DIGEST)
        for index in tqdm(range(len(self)), "Checking the cache", leave=False, delay=2):
            with suppress(SampleError):
                sample = self._read(index)
                for column, (key, field) in enumerate(self._kinds.items()):
                    if isinstance(sample.get(key), ImageFile | MaskFile):
                        digests[index, column] = fingerprints.of_file(sample[key], field)
        return digests

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        keys, rows = list(self._kinds), np.flatnonzero(missing.any(1)).tolist()
        seen: set[bytes] = set()  # Several samples may share a file.

        def decode(index: int) -> Decoded:
            wanted = [
                key for n, key in enumerate(keys) if missing[index, n] and digests[index, n] not in seen
            ]
            try:
                return self._decode(self._read(index), wanted)
            except SampleError:
                return {}

        with ThreadPoolExecutor(max(workers, 1), "tvdata-cache") as pool:
            for first in range(0, len(rows), _CHUNK):
                chunk = rows[first : first + _CHUNK]
                for index, decoded in zip(chunk, pool.map(decode, chunk), strict=True):
                    for key, (array, original) in decoded.items():
                        if (digest := bytes(digests[index, keys.index(key)])) not in seen:
                            seen.add(digest)
                            writer.add(array, original, digest)
                    yield

    def _record(self, index: int) -> dict[str, Any]:
        return self._records([index])[0]

    def _records(self, indices: list[int]) -> list[dict[str, Any]]:
        if not 0 <= min(indices) <= max(indices) < len(self):
            return super()._records(indices)  # `record` wraps negative indices, and refuses the others.
        samples: list[dict[str, Any]] = list(map(self._dataset._record, indices))
        for key, entries in zip(self._kinds, self._entries[indices].T.tolist(), strict=True):
            for sample, entry in zip(samples, entries, strict=True):
                if entry[-1]:
                    sample[key] = self._stored(key, entry)
        return list(map(self._limited, samples)) if self._cache.max_side else samples
