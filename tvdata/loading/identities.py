"""Telling which samples are the same, within a dataset, between splits and between runs, without decoding.

A sample's id is a 64-bit hash. Checkpoints hold ids, so a change here needs a new `state.VERSION`.
"""

import os
import zlib
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tvdata.internals.datasets import selection
from tvdata.io import storage
from tvdata.loading import huggingface
from tvdata.loading.labels import labels_of
from tvdata.loading.wrappers import leaves, reads_like
from tvdata.plan.random import sample_keys
from tvdata.samples.values import as_array
from tvdata.sources._arrays import Arrays
from tvdata.sources._base import Source
from tvdata.sources._files import IMAGE_SUFFIXES
from tvdata.sources._tiles import Tiles

Ids = NDArray[np.uint64]
Paths = Callable[[np.ndarray], Any]  # From indices to a folder and paths from it.

_CHUNK = 1 << 13
_PROBED = 4
_ENDLESS = 10**8  # A length that only stands for "more than will ever be read".


def _hashes(texts: list[str]) -> Ids:
    codes = np.array(texts, str).reshape(-1, 1).view(np.uint32)  # The zeros that pad a text add nothing.
    places = np.arange(codes.shape[1])
    return np.asarray(np.einsum("ij,j->i", codes, sample_keys(0, 0, places, places) | np.uint64(1)))


def _paths_of(leaf: Any, number: int) -> Paths | None:
    """Return what lists the image files of a source, or of a dataset like torchvision's `ImageFolder`.

    Args:
        number: The dataset's among those of `train`, or -1.
    """

    def listed(indices: np.ndarray) -> list[str]:
        return [os.fspath(samples[index][0]) for index in indices.tolist()]

    if (column := huggingface.image_paths(leaf)) is not None:
        return lambda indices: ("", column.take(indices).to_pylist())
    ends = np.array([0, len(leaf) - 1])
    # `samples` may be anything, and a subclass of a source may count its samples otherwise.
    with suppress(AttributeError, LookupError, TypeError):
        if isinstance(leaf, Source):
            return leaf._image_paths if leaf._image_paths(ends) else None
        samples = leaf.samples
        if len(samples) == len(leaf) and all(path.lower().endswith(IMAGE_SUFFIXES) for path in listed(ends)):
            # Names from a folder that only the dataset knows say nothing about another dataset's.
            root = "" if any(map(os.path.exists, listed(ends))) else f"<dataset {number}>"
            return lambda indices: (root, listed(indices))
    return None


class _Files:
    """The samples of a dataset that are known by their image's path."""

    def __init__(self, paths: Paths, count: int) -> None:
        self.paths, self._names, self._folder = paths, np.empty(count, np.uint64), np.empty(count, np.int32)
        root, found = "", dict[str, int]()
        for start in range(0, count, _CHUNK):
            root, some = paths(np.arange(start, stop := min(start + _CHUNK, count)))
            some = some if os.sep == "/" else [path.replace(os.sep, "/") for path in some]
            folders = [path[: path.rfind("/") + 1] for path in some]
            self._names[start:stop] = _hashes(list(map(str.removeprefix, some, folders)))
            for folder in dict.fromkeys(folders):
                found.setdefault(folder, len(found))
            self._folder[start:stop] = list(map(found.__getitem__, folders))
        self.folders = [f"{storage.normal(storage.join(root, each))}/".replace(os.sep, "/") for each in found]

    def ids(self, root: str) -> Ids:
        folders = list(map(str.removeprefix, self.folders, repeat(root)))
        hashes = [_hashes(folders[start : start + _CHUNK]) for start in range(0, len(folders), _CHUNK)]
        return sample_keys(0, 0, np.concatenate(hashes)[self._folder], self._names)


def _checksum(leaf: Any) -> int:
    """Return a checksum of what shows, without reading a sample, that a dataset without files has changed."""
    stacks = leaf.tensors if reads_like(leaf, TensorDataset) else ()
    stacks = leaf._arrays.values() if isinstance(leaf, Arrays) else stacks
    rows = (as_array(each[:: -(-len(each) // _PROBED)]) for each in stacks if hasattr(each, "dtype"))
    checksum = len(leaf)
    for values in (labels_of(leaf), selection(leaf), *rows):
        if values is not None and not values.dtype.hasobject:
            checksum = zlib.crc32(values.tobytes(), checksum)
    return checksum


class Identities:
    """The ids of a data module's samples.

    A sample with an image file is known by its path. Any other is known by its index, but only in a dataset
    that `train` draws from: those of separate datasets are taken to differ. A tile is known by its scene.

    Args:
        datasets: Datasets under `split` or `split/name`, as the user gave them.
    """

    def __init__(self, datasets: Mapping[str, Any]) -> None:
        self._datasets = datasets
        self._trained = list(leaves(datasets["train"])) if self._is_finite("train") else []
        self._numbers = {id(leaf): number for number, leaf in enumerate(self._trained)}
        self._found: dict[int, _Files | None] = {}

    def _is_finite(self, key: str) -> bool:
        return key in self._datasets and all(
            isinstance(leaf, Sized) and len(leaf) <= _ENDLESS for leaf in leaves(self._datasets[key])
        )

    def _files(self, leaf: Any) -> _Files | None:
        if id(leaf) not in self._found:
            paths = _paths_of(leaf, self._numbers.get(id(leaf), -1)) if len(leaf) else None
            self._found[id(leaf)] = paths and _Files(paths, len(leaf))
        return self._found[id(leaf)]

    @cached_property
    def root(self) -> str:
        """The folder that holds all of `train`'s files. Paths count from it, so that data can be moved."""
        folders = [each for files in filter(None, map(self._files, self._trained)) for each in files.folders]
        root, last = min(folders, default=""), max(folders, default="")
        while not last.startswith(root):
            root = root[: root.rfind("/", 0, -1) + 1]
        return root

    def of(self, key: str, root: str | None = None) -> Ids | None:
        """Return the ids of a dataset's samples if they can be listed, with paths that count from `root`."""
        if self._is_finite(key):
            root = self.root if root is None else root
            with suppress(IndexError, TypeError, ValueError):  # A `Subset` may hold keys of any kind.
                return self._ids(self._datasets[key], root).reshape(len(self._datasets[key]))
        return None

    def _ids(self, dataset: Any, root: str) -> Ids:
        if reads_like(dataset, Subset):
            return self._ids(dataset.dataset, root)[as_array(dataset.indices).astype(np.int64)]
        if reads_like(dataset, ConcatDataset):
            return np.concatenate([self._ids(each, root) for each in dataset.datasets])
        if files := self._files(dataset):
            return files.ids(root)
        indices = dataset.scenes if reads_like(dataset, Tiles) else np.arange(len(dataset))
        number = self._numbers.get(id(dataset), -1)
        return sample_keys(_checksum(dataset) if len(dataset) else 0, number, indices, indices)

    def path(self, sample: np.uint64) -> str | None:
        """Return the file of the sample of `train` that has this id, if it has one."""
        for files in filter(None, map(self._files, self._trained)):
            if len(rows := np.flatnonzero(files.ids(self.root) == sample)):
                root, (path,) = files.paths(rows[:1])
                return storage.join(root, path)
        return None
