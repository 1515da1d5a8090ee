"""Caching any other dataset, sample by sample."""

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import DataLoader

from tvdata.caching import fingerprints
from tvdata.caching.base import Cached, Decoded
from tvdata.caching.store import DIGEST, Writer
from tvdata.samples import columns

_CHUNK = 16
_WORTH_WORKERS = 256  # Samples.
_REREADS = 16


def _random_state() -> bytes:
    return fingerprints.of_value((random.getstate(), np.random.get_state(), torch.get_rng_state()))


class CachedDataset(Cached):
    """A user's dataset, whose samples are stored whole: pixels as arrays, and the rest as a pickle."""

    def _read(self, index: int) -> dict[str, Any]:
        return dict(columns.as_dict(self._dataset[index], self._declared))

    def _refuse_random(self, seen: bytes) -> None:
        for _ in range(_REREADS):
            before = _random_state()
            if seen != fingerprints.of_value({index: self._read(index) for index in self._probes}):
                raise ValueError(
                    f"{type(self._dataset).__name__} returns another sample each time that an index is "
                    "read, and a cache would freeze one. Move its random transforms into train_transforms, "
                    "or drop cache=."
                )
            if _random_state() == before:  # Otherwise a transform that seldom applies may be hiding.
                return

    def _digests(self) -> np.ndarray:
        seen = fingerprints.of_value(self._probes)
        self._refuse_random(seen)
        whole = fingerprints.of_value(self._dataset, on_disk=True)
        layouts = {key: (field.kind, field.layout, field.max_value) for key, field in self._kinds.items()}
        base = fingerprints.digest(whole, seen, len(self), layouts, list(self._declared))
        return np.array([fingerprints.digest(base, index) for index in range(len(self))], DIGEST)[:, None]

    def _fill(self, writer: Writer, digests: np.ndarray, missing: np.ndarray, workers: int) -> Iterator[None]:
        rows = np.flatnonzero(missing).tolist()
        chunks = [rows[first : first + _CHUNK] for first in range(0, len(rows), _CHUNK)]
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

    def _record(self, index: int) -> dict[str, Any]:
        (entry,) = self._entries[index].tolist()
        if not entry[-1]:
            return self._limited(self._read(index))
        rest, entries = pickle.loads(self._pixels.array(entry).data)
        return pickle.loads(rest) | {key: self._stored(key, each) for key, each in entries.items()}  # type: ignore[no-any-return]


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
