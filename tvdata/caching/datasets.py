"""Caching any other dataset, sample by sample."""

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import DataLoader

from tvdata.caching import fingerprints, table
from tvdata.caching.base import Cached, Decoded
from tvdata.caching.store import DIGEST, ENTRY, Store, Writer
from tvdata.packing.trimming import weight
from tvdata.samples import columns
from tvdata.samples.values import Columns

_CHUNK, _CHUNK_BYTES = 16, 1 << 24  # What a worker reads at a time.
_LARGEST_TABLE = 1 << 29  # Bytes of records.
_WORTH_WORKERS = 256  # Samples.
_REREADS = 16


def _random_state() -> bytes:
    return fingerprints.of_value((random.getstate(), np.random.get_state(), torch.get_rng_state()))


class CachedDataset(Cached):
    """A user's dataset, whose samples are stored whole: pixels as arrays, and the rest as a pickle."""

    def _read(self, index: int) -> dict[str, Any]:
        return dict(columns.as_dict(self._dataset[index], self._declared))

    def _refuse_random(self, seen: bytes, probed: list[int]) -> None:
        for _ in range(_REREADS):
            before = _random_state()
            if seen != fingerprints.of_samples((index, self._read(index)) for index in probed):
                raise ValueError(
                    f"{type(self._dataset).__name__} returns another sample each time that an index is "
                    "read, and a cache would freeze one. Move its random transforms into train_transforms, "
                    "or drop cache=."
                )
            if _random_state() == before:  # Otherwise a transform that seldom applies may be hiding.
                return

    def _digests(self) -> np.ndarray:
        seen, probed = fingerprints.of_samples(self._probes.items()), list(self._probes)
        self._chunk = min(max(_CHUNK_BYTES // max([1, *map(weight, self._probes.values())]), 1), _CHUNK)
        self._probes = {}
        self._refuse_random(seen, probed)
        whole = fingerprints.of_value(self._dataset, on_disk=True)
        layouts = {key: (field.kind, field.layout, field.max_value) for key, field in self._kinds.items()}
        self._base = base = fingerprints.digest(whole, seen, len(self), layouts, list(self._declared))
        return np.array([fingerprints.digest(base, index) for index in range(len(self))], DIGEST)[:, None]

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        rows = np.flatnonzero(missing).tolist()
        chunks = [rows[first : first + self._chunk] for first in range(0, len(rows), self._chunk)]
        workers = workers if len(rows) > _WORTH_WORKERS else 0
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

    def _unpickled(self, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a stored sample without its pixels, and their entries."""
        rest, entries = pickle.loads(self._pixels.array(self._entries[index, 0].item()).data)
        return pickle.loads(rest), entries

    def _read_from(self, store: Store, digests: np.ndarray, writer: Writer | None) -> None:
        """Also take the records as a table. One that is stored spares later runs a read of every record."""
        super()._read_from(store, digests, writer)
        self._present = present = self._entries["dtype"][:, 0] != b""
        kinds = {key: field.kind for key, field in self._all_fields.items()}
        digest = fingerprints.digest(self._base, "table", kinds, np.flatnonzero(~present).tolist())
        (entry,) = store.find(np.array([digest], DIGEST)).tolist()
        found: table.Table = {}
        if entry[-1]:
            found = pickle.loads(self._pixels.array(entry).data)
        elif present.any() and self._entries["third"].sum(dtype=np.int64) <= _LARGEST_TABLE:
            rows = np.where(
                present, np.arange(len(self)), present.argmax()
            )  # An absent one's row is not used.
            found = table.build(map(self._unpickled, rows.tolist()), kinds)
            if writer:
                writer.add(np.frombuffer(pickle.dumps(found, 4), np.uint8)[None, None], (0, 0), digest)
        self._table = {key: table.Column(*column) for key, column in found.items()}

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
            sample = self._cached._read(index)
            decoded = self._cached._decode(sample, self._cached._kinds)
        except Exception:  # It fails again when it is used, where `on_error` decides.
            return index, None, {}
        # A clone, since a view would be pickled with all of its storage.
        rest = {
            key: value.clone() if isinstance(value, Tensor) else value
            for key, value in sample.items()
            if key not in decoded
        }
        return index, pickle.dumps(dict.fromkeys(sample) | rest, 4), decoded
