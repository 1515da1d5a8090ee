"""What cached datasets share: filling a store with what it lacks, and reading pixels from it."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tvdata.caching import clips, records, usage
from tvdata.caching.settings import Cache
from tvdata.caching.shrinking import Shrunk, loaded, shrink
from tvdata.caching.snapshots import of_value
from tvdata.caching.store import ENTRY, Store, Writer
from tvdata.fields import PIXEL_KINDS, Field
from tvdata.io.images import ImageList, Images, Pixels
from tvdata.io.lazy import LazyPixels
from tvdata.packing.trimming import weight
from tvdata.samples import columns
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.samples.review import warn_of_encodings
from tvdata.sources._base import Source
from tvdata.sources._warnings import DataWarning

Decoded = dict[str, tuple[np.ndarray, tuple[int, int]]]  # Pixels and their original size.
_PROBES = 8
_ESTIMATE_AFTER = 16
_COMPARED_BYTES = 1 << 28
_HASHES_PER_DECODE = 16  # About how many stored arrays can be hashed in the time that decoding one takes.


def are_close(stored: np.ndarray, fresh: np.ndarray, slack: int = 0) -> bool:
    """Tell whether two arrays are equal but for rounding, which depends on the CPU and on its threads.

    Args:
        slack: By how much integers may differ.
    """
    if (stored.shape, stored.dtype) != (fresh.shape, fresh.dtype):
        return False
    if np.array_equal(stored, fresh):
        return True
    if stored.dtype.kind != "f":
        return slack > 0 and bool(np.abs(stored.astype(np.int64) - fresh.astype(np.int64)).max() <= slack)
    scale = np.abs(stored).max(where=np.isfinite(stored), initial=0)
    return bool(np.allclose(stored, fresh, rtol=1e-5, atol=1e-6 * float(scale), equal_nan=True))


def _recognise_old_arrays(store: Store, writer: Writer) -> None:
    """Hash the arrays that tvdata 0.1.0 stored, so that they too are not stored a second time."""
    entries = records.arrays(store, store.digests())
    entries = entries[np.unique(entries["start"], return_index=True)[1]]
    entries = entries[~np.isin(entries["start"], store.find(store.digests(of_derived=True))["start"])]
    for entry in tqdm(entries.tolist(), "Indexing the cache", leave=False, delay=2):
        writer.recognise(entry)
    writer.commit()


class Cached(Source):
    """Stands in for `dataset`. A sample that cannot be read is not stored, and fails when it is used.

    Attributes:
        digests: (samples, entries per sample), empty where there is nothing to store.
    """

    def __init__(
        self, dataset: Any, cache: Cache, fields: Mapping[str, Field], declared: dict[str, Any]
    ) -> None:
        self._dataset, self._cache, self._declared = dataset, cache, fields
        self._kinds: dict[str, Field] = {}
        count = len(dataset)
        self._probes = self._read_probes(
            np.unique(np.linspace(0, count - 1, min(count, _PROBES)).astype(int))
        )
        self._weight = max([1, *map(weight, self._probes.values())])
        warn_of_encodings(self._probes, fields)
        self._all_fields: dict[str, Field] = {}
        if self._probes:
            self._all_fields = columns.classify(
                columns.gather(list(self._probes.values()), fields)[0], fields
            )
        self._kinds = {key: field for key, field in self._all_fields.items() if field.kind in PIXEL_KINDS}
        for key, field in self._kinds.items():
            if field.kind == "clip" and cache.max_side:
                raise ValueError(
                    f"The cache keeps clips as they are, so max_side cannot shrink those of {key!r}. Drop "
                    "max_side. To read videos faster, encode them smaller and with more key frames."
                )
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
    def _digests(self, store: Store) -> np.ndarray:
        """Return the `digests`."""

    @abstractmethod
    def _family(self, place: str) -> bytes:
        """Return what this dataset's versions share, and its variants too."""

    @abstractmethod
    def _slots(self, place: str) -> np.ndarray:
        """Return a number for each digest, which only a later version of the same data has too."""

    @abstractmethod
    def _is_stored_as_read(self, index: int) -> bool:
        """Read a sample again, and tell whether what is stored of it is the same."""

    @abstractmethod
    def is_current(self, chosen: np.ndarray) -> bool:
        """Tell whether the dataset is as it was when it was opened, with a look at the `chosen` samples."""

    @abstractmethod
    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        """Store what is `missing`, and yield after each sample."""

    def may_drift(self) -> bool:
        """Tell whether reads change what the dataset holds, and nothing else has since `settle`."""
        return False

    def settle(self) -> None:
        """Put down to reading whatever has changed in the dataset, such as a memo that has grown."""

    def identify(self, store: Store, place: str) -> None:
        """Find the `digests`. `place` says which dataset of the data module this is."""
        self.digests, self._probes = self._digests(store), {}
        usage.note(store, self._family(place), self.digests, lambda: self._slots(place))

    def open(self, store: Store, workers: int, chosen: np.ndarray) -> None:
        """Store whatever is new or has changed, and read from `store` from now on.

        Args:
            chosen: The samples that are read again, to catch a change that the digests miss.
        """
        self._look_up(store)
        rows = np.flatnonzero(self._missing().any(1)).tolist()
        # Unreadable samples are always missing, which must not shut others out of a read-only store.
        lacking = rows and (
            os.access(store.folder, os.W_OK) or not store.pixels.size or any(map(self._is_readable, rows))
        )
        if lacking or self._first_changed(chosen) is not None:
            with store.writing() as writer:
                self._look_up(store)  # Another process may have done the work.
                self._forget_if_changed(store, writer, chosen)
                self._store_missing(store, writer, workers, chosen)

    def _look_up(self, store: Store) -> None:
        self._entries, self._pixels = store.find(self.digests), store.pixels
        self._pixels.mapped()

    def _missing(self) -> np.ndarray:
        return np.asarray((self._entries["dtype"] == b"") & (self.digests != b""))

    def _first_changed(self, chosen: np.ndarray) -> int | None:
        """Return one of the `chosen` samples that differs from what is stored, if any does."""
        for index in chosen[: max(_COMPARED_BYTES // self._weight, _PROBES)].tolist():
            try:
                if self._is_stored_as_read(index):
                    continue
                if of_value(self._read(index)) == of_value(self._read(index)):
                    return int(index)
            except Exception:  # What cannot be read just now may still be right.
                continue
            # An error would end only those runs that happen to choose this sample.
            warnings.warn(
                f"Sample {index} of {type(self._dataset).__name__} is different each time that it is read, "
                "and the cache has frozen one version of it. If the dataset returns a random sample in "
                'place of an unreadable file, raise instead and pass on_error="skip". Move random '
                "transforms into train_transforms.",
                DataWarning,
                stacklevel=2,
            )
        return None

    def _forget_if_changed(self, store: Store, writer: Writer, chosen: np.ndarray) -> None:
        if (index := self._first_changed(chosen)) is None:
            return
        if self._first_changed(np.array([index])) is None:
            raise self._random()
        warnings.warn(
            f"Sample {index} of {type(self._dataset).__name__} is not what the cache '{self._cache.folder}' "
            "holds, so all its samples are read again. Such a change is found only by chance, and earlier "
            "runs may have used old samples. Give each version of the data its own Cache(key=...).",
            DataWarning,
            stacklevel=2,
        )
        writer.forget(self.digests.ravel())
        self._look_up(store)

    def _store_missing(self, store: Store, writer: Writer, workers: int, chosen: np.ndarray) -> None:
        missing = self._missing()
        count, before = int(missing.any(1).sum()), writer.size
        if count * _HASHES_PER_DECODE >= len(store):
            _recognise_old_arrays(store, writer)
        steps = self._fill(writer, self.digests, missing, workers)
        for done, _ in enumerate(tqdm(steps, "Caching", count, leave=False, disable=not count), 1):
            if done == _ESTIMATE_AFTER or done % 1024 == 0:
                store.require_space((writer.size - before) / done * (count - done))
        writer.commit()
        self._look_up(store)
        added = (missing & ~self._missing()).any(1)
        if self._first_changed(chosen[added[chosen]]) is not None:
            writer.forget(self.digests.ravel())
            raise self._random()

    def _random(self) -> ValueError:
        return ValueError(
            f"{type(self._dataset).__name__} returns another sample each time that an index is read, and a "
            "cache would freeze one of them. Move its random transforms into train_transforms, or drop "
            "cache=."
        )

    def _holds(self, key: str, entry: tuple[Any, ...], array: np.ndarray, original: tuple[int, int]) -> bool:
        """Tell whether an entry has the pixels that were just decoded."""
        rounded = self._kinds[key].kind == "image" and array.shape[:2] != original and array.dtype != bool
        return entry[4:6] == original and are_close(self._pixels.array(entry), array, int(rounded))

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
            pixels = PIXEL_COLUMNS[field.kind].pixels(sample[key], field)
            if field.kind == "clip":
                if kept := clips.to_store(pixels):
                    decoded[key] = kept
            elif (array := loaded(pixels, field)).size:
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
        if self._kinds[key].kind == "clip":
            return clips.from_store(self._pixels, entries, self._kinds[key], files)
        planes, names = self._kinds[key].kind == "instance_masks", entries["dtype"]
        if not names[0] or (names != names[0]).any():
            rows = enumerate(entries.tolist())
            items = [
                self._stored(key, each) if each[-1] else self._limited(key, files[row]) for row, each in rows
            ]
            return ImageList(items, planes)
        return self._pixels.views(entries, planes, self._cache.on_device)
