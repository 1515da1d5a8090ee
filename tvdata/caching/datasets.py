"""Caching any other dataset, sample by sample."""

import os
import pickle
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import DataLoader
from xxhash import xxh3_64_intdigest

from tvdata.caching import fingerprints, records, released, table
from tvdata.caching.base import Cached, Decoded, are_close
from tvdata.caching.fingerprints import digest
from tvdata.caching.snapshots import Snapshot, of_value
from tvdata.caching.store import ENTRY, Store, Writer, derived
from tvdata.samples import columns
from tvdata.samples.values import Columns, as_array
from tvdata.workers import end_with_parent

_CHUNK, _CHUNK_BYTES = 16, 1 << 24  # What a worker reads at a time.
_LARGEST_TABLE = 1 << 29  # Bytes of records.
_WORTH_WORKERS = 256  # Samples.
_REREADS, _REREAD_BYTES = 128, 1 << 27  # Of each probe, if reading it draws random numbers.


def _random_state() -> bytes:
    return of_value((random.getstate(), np.random.get_state(), torch.get_rng_state()))


def _are_alike(stored: Any, fresh: Any) -> bool:
    if isinstance(stored, Mapping) and isinstance(fresh, Mapping):
        return stored.keys() == fresh.keys() and all(_are_alike(stored[key], fresh[key]) for key in stored)
    if of_value(stored) == of_value(fresh):
        return True
    numbers = type(stored) is type(fresh) and isinstance(stored, float | np.floating | np.ndarray | Tensor)
    if not numbers or of_value(getattr(stored, "__dict__", 0)) != of_value(getattr(fresh, "__dict__", 0)):
        return False
    return as_array(stored).dtype.kind == "f" and are_close(as_array(stored), as_array(fresh))


class CachedDataset(Cached):
    """A user's dataset, whose samples are stored whole: pixels as arrays, and the rest as a pickle."""

    _changes_as_read = False

    def _read(self, index: int) -> dict[str, Any]:
        return dict(columns.as_dict(self._dataset[index], self._declared))

    def _read_as_stored(self, index: int) -> tuple[dict[str, Any], Decoded]:
        """Return a sample with `None` for its pixels, and those."""
        decoded = self._decode(sample := self._read(index), self._kinds)
        return sample | dict.fromkeys(decoded), decoded

    def _refuse_random(self) -> None:
        if any(of_value(self._read(index)) != seen for index, seen in self._seen.items()):
            raise self._random()

    def _digests(self, store: Store) -> np.ndarray:
        self._seen = {index: of_value(sample) for index, sample in self._probes.items()}
        self._probes = {}
        before, drawn = Snapshot(self._dataset), _random_state()
        self._refuse_random()
        now = Snapshot(self._dataset)
        self._draws = (before.draws, drawn) != (now.draws, _random_state())
        self._state, self._holds_open_file = (now.values, now.code), now.holds_open_file
        layouts = {key: fingerprints.form_of(field) for key, field in self._kinds.items()}
        form = layouts, list(self._declared)
        self._identity = digest(now.lasting(before), len(self), *form)
        has_clips = any(field.kind == "clip" for field in self._kinds.values())
        on_disk = fingerprints.of_paths(now.texts, videos=has_clips)
        version = digest(self._identity, now.code, on_disk, self._seen, self._cache.key)
        if self._cache.key is not None:
            digests = fingerprints.numbered(version, len(self))
        else:
            probes = ((index, self._read(index)) for index in self._seen)
            digests = released.adopted(
                store, version, len(self), lambda: released.of_dataset(self._dataset, probes, *form)
            )
        self._adopted = digests[:1].tobytes() != digest(version, 0)
        return digests[:, None]

    def _family(self, place: str) -> bytes:
        return digest(place, type(self._dataset).__qualname__, len(self))

    def _slots(self, place: str) -> np.ndarray:
        first = np.uint64(xxh3_64_intdigest(digest(place, self._identity)))
        return first + np.arange(len(self), dtype=np.uint64)[:, None]

    def _is_stored_as_read(self, index: int) -> bool:
        if not self._present[index]:
            return True
        (stored, entries), (fresh, decoded) = self._unpickled(index), self._read_as_stored(index)
        return (
            entries.keys() == decoded.keys()
            and all(self._holds(key, entries[key], *each) for key, each in decoded.items())
            and _are_alike(stored, pickle.loads(records.pickled(fresh)))
        )

    def open(self, store: Store, workers: int, chosen: np.ndarray) -> None:
        super().open(store, workers, chosen)
        self._table = {key: table.Column(*column) for key, column in self._tabulate(store).items()}

    def _state_now(self) -> tuple[dict[str, bytes], list[bytes]]:
        now = Snapshot(self._dataset)
        return now.values, now.code

    def may_drift(self) -> bool:
        return self._changes_as_read and self._state_now() == self._state

    def settle(self) -> None:
        before, self._state = self._state, self._state_now()
        self._changes_as_read |= before != self._state

    def is_current(self, chosen: np.ndarray) -> bool:
        same = len(self) == len(self.digests) and self._state_now() == self._state
        return same and self._first_changed(chosen) is None

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        if self._draws and missing.all():  # A transform that seldom applies may be hiding.
            for _ in range(min(max(_REREAD_BYTES // self._weight, 16), _REREADS)):
                self._refuse_random()
        rows, size = np.flatnonzero(missing).tolist(), min(max(_CHUNK_BYTES // self._weight, 1), _CHUNK)
        reader: Any = _Reader(self)
        for chunk in DataLoader(
            reader,
            batch_sampler=[rows[first : first + size] for first in range(0, len(rows), size)],
            # Forked workers would share the position in an open file, which the probes may have opened.
            num_workers=workers if len(rows) > _WORTH_WORKERS and not self._holds_open_file else 0,
            collate_fn=list,
            worker_init_fn=end_with_parent,
            generator=Generator(),
        ):
            for index, rest, decoded in chunk:
                if rest is not None:
                    entries = {key: writer.add(*each) for key, each in decoded.items()}
                    records.add(writer, (rest, entries), bytes(digests[index, 0]))
                yield

    def _look_up(self, store: Store) -> None:
        super()._look_up(store)
        self._present = self._entries["dtype"][:, 0] != b""

    def _unpickled(self, index: int) -> tuple[dict[str, Any], records.Entries]:
        """Return a stored sample without its pixels, and their entries."""
        rest, entries = records.load(self._pixels, self._entries[index, 0].item())
        return pickle.loads(rest), entries

    def _tabulate(self, store: Store) -> table.Table:
        """Return the records as a table. One that is stored spares later runs a read of every record."""
        kinds, present = {key: field.kind for key, field in self._all_fields.items()}, self._present
        name = derived(digest(kinds, self._pixels.path.name) + self._entries.tobytes())
        if entry := store.find_one(name):
            return dict(records.load(self._pixels, entry))
        if not present.any() or self._entries["third"].sum(dtype=np.int64) > _LARGEST_TABLE:
            return {}
        rows = np.where(present, np.arange(len(self)), present.argmax())  # An absent one's row is not used.
        found = table.build(map(self._unpickled, rows.tolist()), kinds)
        if not self._adopted and os.access(store.folder, os.W_OK):
            with suppress(OSError), store.writing() as writer:
                records.add(writer, found, name)
        return found

    def _record(self, index: int) -> dict[str, Any]:
        if not self._present[index]:
            sample = self._read(index)
            return sample | {key: self._limited(key, sample[key]) for key in self._kinds if key in sample}
        sample, entries = self._unpickled(index)
        return sample | {key: self._stored(key, each) for key, each in entries.items()}

    def _gives_columns(self) -> bool:
        return True

    def _batch(self, indices: np.ndarray) -> Columns:
        if not self._table or not self._present[indices].all():
            return self._gathered(indices)
        return Columns(
            (
                key,
                self._images(key, column.take(indices)) if column.form == "pixels" else column.take(indices),
            )
            for key, column in self._table.items()
        )

    def _gathered(self, indices: np.ndarray) -> Columns:
        """Return a batch that is read record by record. Its pixels still come straight from the store."""
        if not self._present[indices].all():
            return columns.gather(list(map(self._record, indices.tolist())), self._declared)[0]
        samples, entries = zip(*map(self._unpickled, indices.tolist()), strict=True)
        batch = columns.gather(samples, self._declared)[0]
        for key in self._kinds.keys() & batch.keys():
            if all(key in own for own in entries):
                batch[key] = self._images(key, np.array([own[key] for own in entries], ENTRY))
            else:
                pairs = zip(entries, batch[key], strict=True)
                batch[key] = [self._stored(key, own[key]) if key in own else value for own, value in pairs]
        return batch


class _Reader:
    """Gives a user's samples as they are stored, in whichever process asks."""

    def __init__(self, cached: CachedDataset) -> None:
        self._cached = cached

    def __getitem__(self, index: int) -> tuple[int, bytes | None, Decoded]:
        try:
            rest, decoded = self._cached._read_as_stored(index)
        except Exception:  # It fails again when it is used, where `on_error` decides.
            return index, None, {}
        return index, records.pickled(rest), decoded
