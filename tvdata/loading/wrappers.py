"""Seeing through `Subset` and `ConcatDataset` to the datasets that hold the samples."""

from collections.abc import Callable, Iterator
from copy import copy
from operator import is_not
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from tvdata.sources._base import Source


def reads_like(dataset: Any, base: type[Any]) -> bool:
    """Return whether `dataset` is a `base` whose class leaves `__getitem__` as it is."""
    return isinstance(dataset, base) and type(dataset).__getitem__ is base.__getitem__


def leaves(dataset: Any) -> Iterator[Any]:
    """Yield the datasets inside `dataset`. A wrapper with its own `__getitem__` counts as one."""
    if reads_like(dataset, Subset):
        yield from leaves(dataset.dataset)
    elif reads_like(dataset, ConcatDataset):
        for part in dataset.datasets:
            yield from leaves(part)
    else:
        yield dataset


def read_in_batches(dataset: Any) -> Iterator[Any]:
    """Yield the datasets and wrappers inside `dataset` that have a `__getitems__` of their own."""
    if reads_like(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        yield from read_in_batches(dataset.dataset)
    elif hasattr(dataset, "__getitems__"):
        yield dataset
    elif reads_like(dataset, ConcatDataset):
        for part in dataset.datasets:
            yield from read_in_batches(part)


def map_leaves(dataset: Any, change: Callable[[Any], Any]) -> Any:
    """Return `dataset` with `change` applied to each of its `leaves`.

    A wrapper is copied only if something in it changes. Otherwise the user's later changes to it still apply.
    """
    if reads_like(dataset, Subset):
        if (inner := map_leaves(dataset.dataset, change)) is not dataset.dataset:
            dataset = copy(dataset)
            dataset.dataset = inner
    elif reads_like(dataset, ConcatDataset):
        parts = [map_leaves(part, change) for part in dataset.datasets]
        if any(map(is_not, parts, dataset.datasets)):
            dataset = copy(dataset)
            dataset.datasets = parts
    else:
        dataset = change(dataset)
    return dataset


def selections(dataset: Any) -> Iterator[Any]:
    """Yield the indices of each `Subset` inside `dataset`."""
    if reads_like(dataset, Subset):
        yield dataset.indices
        yield from selections(dataset.dataset)
    elif reads_like(dataset, ConcatDataset):
        for part in dataset.datasets:
            yield from selections(part)


class _Records:
    """A source read without decoding, so that the engine can decode only what its plan needs."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        return self.source.record(self.source._position(index))


def undecoded(dataset: Any) -> Any:
    """Return `dataset` with its sources giving records."""
    return map_leaves(dataset, lambda leaf: _Records(leaf) if reads_like(leaf, Source) else leaf)


def is_threaded(dataset: Any) -> bool:
    """Tell whether several threads may read `dataset` at once."""
    return all(isinstance(leaf, Source) for leaf in leaves(dataset))
