"""A user's sample in the store: a pickle of all but its pixels, and the entries of those."""

import io
import pickle
from typing import Any

import numpy as np
import torch

from tvdata.caching.store import PixelFile, Store, Writer
from tvdata.samples.values import numpy_knows

Entries = dict[str, tuple[Any, ...]]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A tensor's own pickle holds its address, so that equal records would not be stored once.
        plain = type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided
        if plain and numpy_knows(value.dtype) and not value.is_quantized:
            return torch.from_numpy, (value.numpy(force=True),)
        return NotImplemented


def pickled(rest: dict[str, Any]) -> bytes:
    """Return the pickle of a sample without its pixels."""
    # A clone, since a view would be pickled with all of its storage.
    rest = {key: value.clone() if isinstance(value, torch.Tensor) else value for key, value in rest.items()}
    _Pickler(file := io.BytesIO(), 4).dump(rest)
    return file.getvalue()


def add(writer: Writer, value: object, digest: bytes) -> None:
    """Store a pickle. Its entry has no height."""
    writer.add(np.frombuffer(pickle.dumps(value, 4), np.uint8)[None, None], (0, 0), digest)


def load(pixels: PixelFile, entry: tuple[Any, ...]) -> Any:
    return pickle.loads(pixels.array(entry).data)


def arrays(store: Store, digests: np.ndarray) -> np.ndarray:
    """Return the entries of those `digests` that are stored, and of the pixels that their records name."""
    found = store.find(digests)
    found = found[found["dtype"] != b""]
    named = (load(store.pixels, entry)[1].values() for entry in found[found["height"] == 0].tolist())
    return np.concatenate([found, np.array([entry for own in named for entry in own], found.dtype)])
