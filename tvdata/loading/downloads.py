"""Asking for remote files some batches early, so that no loader thread waits for the network."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from tvdata.io import storage
from tvdata.io.remote.store import Pending
from tvdata.loading.indexing import by_leaf, gives_columns
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest
from tvdata.loading.skipping import BatchResult
from tvdata.loading.wrappers import leaves

# How far downloads run ahead of the batches that are being packed: in files, and as a part of the bytes that
# the loader may hold.
_FILES, _SHARE = 512, 8
Read = Callable[[BatchRequest], BatchResult]


def downloading(
    reader: BatchReader, requests: Iterator[BatchRequest], prefetch: Prefetch
) -> tuple[Read, Iterator[BatchRequest]]:
    """Return a way to read `requests`, and those same requests. For local files, both are as they were."""
    if not _lists_urls(reader.part.whole):
        return reader.__getitem__, requests
    downloads = _Downloads(reader, prefetch.limit // _SHARE)
    return downloads.read, downloads.started(requests)


def download(dataset: Any, indices: np.ndarray) -> dict[str, Pending]:
    """Start reading some samples' remote files. They are taken from memory while the result is held."""
    with suppress(Exception):  # It fails again when the samples are read, where `on_error` decides.
        if _lists_urls(dataset):
            return storage.download(by_leaf(dataset, indices, _sources, lambda parts, _: list(chain(*parts))))
    return {}


def _lists_urls(dataset: Any) -> bool:
    return any(map(storage.reads_urls, leaves(dataset))) and gives_columns(dataset)


def _sources(leaf: Any, indices: np.ndarray) -> list[Any]:
    files = leaf._list_files(indices) if storage.reads_urls(leaf) else {}
    return [source for each in files.values() for source in each.sources]


class _Downloads:
    def __init__(self, reader: BatchReader, most_bytes: int) -> None:
        self._reader, self._most_bytes = reader, most_bytes
        self._held: dict[int, dict[str, Pending]] = {}  # By the id of a request.
        self._batches = 0  # So many are downloaded early. The size of one is known once it has been read.

    def started(self, requests: Iterator[BatchRequest]) -> Iterator[BatchRequest]:
        """Yield the requests, each once the downloads of the next ones have begun."""
        early: deque[BatchRequest] = deque()
        for request in requests:
            self._held[id(request)] = download(self._reader.part.whole, request.indices)
            early.append(request)
            while len(early) > max(self._batches, 1):
                yield early.popleft()
        yield from early

    def read(self, request: BatchRequest) -> BatchResult:
        files = self._held.pop(id(request), {})
        result = self._reader[request]
        if files and not self._batches:
            size = sum(len(pending() or b"") for pending in files.values())
            self._batches = max(min(-(-_FILES // len(files)), self._most_bytes // max(size, 1)), 1)
        return result
