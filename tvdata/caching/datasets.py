"""Datasets whose pixels come from a store, and filling the store with what they lack."""

import pickle
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Generator, Tensor
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

from tvdata.caching import fingerprints
from tvdata.caching.settings import Cache
from tvdata.caching.shrinking import Shrunk, shrink
from tvdata.caching.store import DIGEST, Store, Writer
from tvdata.deferred import Deferred, Stored
from tvdata.errors import SampleError
from tvdata.fetch.decode import ImageFile, MaskFile
from tvdata.fields import PIXEL_KINDS, Field
from tvdata.samples import columns, pixels
from tvdata.sources._base import Source

Decoded = dict[str, tuple[np.ndarray, tuple[int, int]]]  # Pixels and their original size.
_PROBES = 8
_ESTIMATE_AFTER = 16
_CHUNK = 64


class _Cached(Source):
    """Stands in for `dataset`. A sample that cannot be read is not stored, and fails when it is used."""

    def __init__(
        self, dataset: Any, cache: Cache, fields: Mapping[str, Field], declared: dict[str, Any]
    ) -> None:
        self._dataset, self._cache, self._declared = dataset, cache, fields
        count = len(dataset)
        self._probes = self._read_probes(
            np.unique(np.linspace(0, count - 1, min(count, _PROBES)).astype(int))
        )
        self._kinds: dict[str, Field] = {}
        if self._probes:
            values, _ = columns.gather(list(self._probes.values()), fields)
            found = columns.classify(values, fields, np.array(list(self._probes)))
            self._kinds = {c.key: c.field for c in found if c.field.kind in PIXEL_KINDS}
        self.fields = {key: field.kind for key, field in self._kinds.items()} | declared

    def __len__(self) -> int:
        return len(self._dataset)

    def _read_probes(self, indices: np.ndarray) -> dict[int, Any]:
        probes = {}
        for index in indices.tolist():
            with suppress(OSError):
                probes[index] = self._read(index)
        return probes

    @abstractmethod
    def _read(self, index: int) -> dict[str, Any]:
        """Return a sample of the dataset itself."""

    @abstractmethod
    def _digests(self) -> np.ndarray:
        """Return (samples, entries a sample) digests, empty where there is nothing to store."""

    @abstractmethod
    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        """Store what is `missing`, and yield after each sample."""

    def open(self, store: Store, workers: int) -> "_Cached":
        """Store whatever is new or has changed, and read from `store` from now on."""
        digests = self._digests()

        def missing() -> np.ndarray:
            return np.asarray((store.find(digests)["dtype"] == b"") & (digests != b""))

        if missing().any():
            with store.writing() as writer:
                absent, before = missing(), writer.size
                count = int(absent.any(1).sum())
                steps = self._fill(writer, digests, absent, workers)
                for done, _ in enumerate(tqdm(steps, "Caching", count, leave=False, disable=not count), 1):
                    if done == _ESTIMATE_AFTER or done % 1024 == 0:
                        store.require_space((writer.size - before) / done * (count - done))
        self._entries, self._pixels, self._probes = store.find(digests), store.pixels, {}
        if store.pixels.size:
            store.pixels.mapped()
        return self

    def _decode(self, sample: Mapping[str, Any], keys: list[str]) -> Decoded:
        decoded = {}
        for key in keys:
            field = self._kinds[key]
            array = pixels.load(pixels.read_pixels(sample[key], field), field, 1)
            if array.size:
                small = shrink(array, field, self._cache.max_side)
                decoded[key] = (
                    small.transpose(2, 0, 1) if field.kind == "instance_masks" else small,
                    array.shape[:2],
                )
        return decoded

    def _array(self, entry: tuple[Any, ...]) -> np.ndarray:
        return np.ndarray(entry[1:4], entry[6].decode(), self._pixels.mapped(), entry[0])

    def _stored(self, key: str, entry: tuple[Any, ...]) -> Stored:
        size = entry[2:4] if self._kinds[key].kind == "instance_masks" else entry[1:3]
        store = self._pixels if self._cache.on_device else None
        return Stored(self._array(entry), size, entry[4:6], store, entry[0])

    def _limited(self, sample: dict[str, Any]) -> dict[str, Any]:
        """Return `sample` with the pixels that are not stored at the size of those that are."""
        for key, field in self._kinds.items() if self._cache.max_side else ():
            if sample.get(key) is not None and not isinstance(sample[key], Stored):
                whole = pixels.read_pixels(sample[key], field)
                if isinstance(whole, Deferred) or whole.size:
                    sample[key] = Shrunk(whole, field, self._cache.max_side or 0)
        return sample


class CachedSource(_Cached):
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
                        digests[index, column] = fingerprints.of_file(sample[key], field.kind)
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
        sample = self._read(index)
        for key, entry in zip(self._kinds, self._entries[index].tolist(), strict=True):
            if entry[-1]:
                sample[key] = self._stored(key, entry)
        return self._limited(sample)


class CachedDataset(_Cached):
    """A user's dataset, whose samples are stored whole: pixels as arrays, and the rest as a pickle."""

    def _read(self, index: int) -> dict[str, Any]:
        return dict(columns.as_dict(self._dataset[index], self._declared))

    def _digests(self) -> np.ndarray:
        seen = fingerprints.of_value(self._probes)
        if seen != fingerprints.of_value({index: self._read(index) for index in self._probes}):
            raise ValueError(
                f"{type(self._dataset).__name__} returns another sample each time that an index is read, and "
                "a cache would freeze one. Move its random transforms into train_transforms, or drop cache=."
            )
        whole = fingerprints.of_value(self._dataset, on_disk=True)
        layouts = {key: (field.kind, field.layout, field.max_value) for key, field in self._kinds.items()}
        base = fingerprints.digest(whole, seen, len(self), layouts, list(self._declared))
        return np.array([fingerprints.digest(base, index) for index in range(len(self))], DIGEST)[:, None]

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        rows = np.flatnonzero(missing).tolist()
        chunks = [rows[first : first + _ESTIMATE_AFTER] for first in range(0, len(rows), _ESTIMATE_AFTER)]
        workers = workers if len(rows) > 4 * _CHUNK else 0
        reader: Any = _Reader(self)
        for chunk in DataLoader(
            reader, batch_sampler=chunks, num_workers=workers, collate_fn=list, generator=Generator()
        ):
            for index, rest, decoded in chunk:
                if rest is not None:
                    entries = {key: writer.add(*each) for key, each in decoded.items()}
                    record = np.frombuffer(pickle.dumps((rest, entries), 4), np.uint8)
                    writer.add(record[None, None], (0, 0), bytes(digests[index, 0]))
                yield

    def _record(self, index: int) -> dict[str, Any]:
        (entry,) = self._entries[index].tolist()
        if not entry[-1]:
            return self._limited(self._read(index))
        rest, entries = pickle.loads(self._array(entry))
        return pickle.loads(rest) | {key: self._stored(key, each) for key, each in entries.items()}  # type: ignore[no-any-return]


class _Reader:
    """Gives a user's samples as they are stored, in whichever process asks."""

    def __init__(self, cached: CachedDataset) -> None:
        self._cached = cached

    def __getitem__(self, index: int) -> tuple[int, bytes | None, Decoded]:
        try:
            sample = self._cached._read(index)
            decoded = self._cached._decode(
                sample, [k for k in self._cached._kinds if sample.get(k) is not None]
            )
        except Exception:  # It fails again when it is used, where `on_error` decides.
            return index, None, {}
        # A clone, since a view would be pickled with all of its storage.
        rest = {
            key: value.clone() if isinstance(value, Tensor) else value
            for key, value in sample.items()
            if key not in decoded
        }
        return index, pickle.dumps(dict.fromkeys(sample) | rest, 4), decoded
