"""What cached datasets share: filling a store with what it lacks, and reading pixels from it."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tvdata.caching.settings import Cache
from tvdata.caching.shrinking import Shrunk, loaded, shrink
from tvdata.caching.store import ENTRY, Store, Writer
from tvdata.fields import PIXEL_KINDS, Field
from tvdata.io.images import ImageList, Images, Pixels
from tvdata.io.lazy import LazyPixels
from tvdata.samples import columns
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.sources._base import Source

Decoded = dict[str, tuple[np.ndarray, tuple[int, int]]]  # Pixels and their original size.
_PROBES = 8
_ESTIMATE_AFTER = 16


class Cached(Source):
    """Stands in for `dataset`. A sample that cannot be read is not stored, and fails when it is used."""

    def __init__(
        self, dataset: Any, cache: Cache, fields: Mapping[str, Field], declared: dict[str, Any]
    ) -> None:
        self._dataset, self._cache, self._declared = dataset, cache, fields
        self._kinds: dict[str, Field] = {}
        count = len(dataset)
        self._probes = self._read_probes(
            np.unique(np.linspace(0, count - 1, min(count, _PROBES)).astype(int))
        )
        self._all_fields: dict[str, Field] = {}
        if self._probes:
            self._all_fields = columns.classify(
                columns.gather(list(self._probes.values()), fields)[0], fields
            )
        self._kinds = {key: field for key, field in self._all_fields.items() if field.kind in PIXEL_KINDS}
        self.fields = {key: field.kind for key, field in self._kinds.items()} | declared

    def __len__(self) -> int:
        return len(self._dataset)

    def _read_probes(self, indices: np.ndarray) -> dict[int, Any]:
        probes, errors = {}, []
        for index in indices.tolist():
            try:
                probes[index] = self._read(index)
            except Exception as error:  # It fails again when it is used, where `on_error` decides.
                errors.append(error)
        if errors and not probes:
            raise errors[0]
        return probes

    def _is_readable(self, index: int) -> bool:
        try:
            self._decode(self._read(index), self._kinds)
        except Exception:
            return False
        return True

    @abstractmethod
    def _read(self, index: int) -> dict[str, Any]:
        """Return a sample of the dataset itself."""

    @abstractmethod
    def _digests(self) -> np.ndarray:
        """Return (samples, entries a sample) digests, empty where there is nothing to store."""

    @abstractmethod
    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        """Store what is `missing`, and yield after each sample."""

    def open(self, store: Store, workers: int) -> "Cached":
        """Store whatever is new or has changed, and read from `store` from now on."""
        digests, self._probes = self._digests(), {}

        def missing() -> np.ndarray:
            return np.asarray((store.find(digests)["dtype"] == b"") & (digests != b""))

        rows = np.flatnonzero(missing().any(1)).tolist()
        # Unreadable samples are always missing, which must not shut others out of a read-only store.
        if rows and (
            os.access(store.folder, os.W_OK) or not store.pixels.size or any(map(self._is_readable, rows))
        ):
            with store.writing() as writer:
                absent, before = missing(), writer.size
                count = int(absent.any(1).sum())
                steps = self._fill(writer, digests, absent, workers)
                for done, _ in enumerate(tqdm(steps, "Caching", count, leave=False, disable=not count), 1):
                    if done == _ESTIMATE_AFTER or done % 1024 == 0:
                        store.require_space((writer.size - before) / done * (count - done))
                writer.commit()
                self._read_from(store, digests, writer)
        else:
            self._read_from(store, digests, None)
        return self

    def _read_from(self, store: Store, digests: np.ndarray, writer: Writer | None) -> None:
        """Look the samples up. There is a `writer` if some have just been stored."""
        self._entries, self._pixels = store.find(digests), store.pixels
        if store.pixels.size:
            store.pixels.mapped()

    def count_unreadable(self) -> int:
        """Return how many samples were left out because they cannot be read."""
        absent = self._entries["dtype"] == b""
        absent &= ~absent.all(0)  # A field that is not read from files is never stored.
        return sum(not self._is_readable(index) for index in np.flatnonzero(absent.any(1)).tolist())

    def _decode(self, sample: Mapping[str, Any], keys: Iterable[str]) -> Decoded:
        decoded = {}
        for key in keys:
            if sample.get(key) is None:
                continue
            field = self._kinds[key]
            array = loaded(PIXEL_COLUMNS[field.kind].pixels(sample[key], field), field)
            if array.size:
                small = shrink(array, field, self._cache.max_side)
                decoded[key] = (
                    small.transpose(2, 0, 1) if field.kind == "instance_masks" else small,
                    array.shape[:2],
                )
        return decoded

    def _stored(self, key: str, entry: tuple[Any, ...]) -> Pixels:
        return self._images(key, np.array([entry], ENTRY))[0]

    def _limited(self, key: str, value: Any) -> Any:
        """Return pixels that are not stored at the size that they would have in the store."""
        if value is None or not self._cache.max_side:
            return value
        field = self._kinds[key]
        whole = PIXEL_COLUMNS[field.kind].pixels(value, field)
        return (
            Shrunk(whole, field, self._cache.max_side)
            if isinstance(whole, LazyPixels) or whole.size
            else value
        )

    def _images(self, key: str, entries: np.ndarray, files: Any = None) -> Images:
        """Return the images of a batch's entries, or its `files` where they have none."""
        planes, names = self._kinds[key].kind == "instance_masks", entries["dtype"]
        if not names[0] or (names != names[0]).any():
            rows = enumerate(entries.tolist())
            items = [
                self._stored(key, each) if each[-1] else self._limited(key, files[row]) for row, each in rows
            ]
            return ImageList(items, planes)
        return self._pixels.views(entries, planes, self._cache.on_device)
