"""Reading a batch as columns. `Subset` and `ConcatDataset` are only arithmetic on its indices."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tvdata.fields import Field
from tvdata.loading.wrappers import leaves, read_in_batches, reads_like
from tvdata.samples.columns import as_dict
from tvdata.samples.values import Columns, Rows, as_array, join
from tvdata.sources._base import Source

T = TypeVar("T")


def _is_tensors(leaf: Any) -> bool:
    """Tell whether a dataset's samples are just the rows of its tensors."""
    plain = reads_like(leaf, TensorDataset)
    return plain and all(isinstance(each, torch.Tensor | np.ndarray) for each in leaf.tensors)


def gives_columns(dataset: Any) -> bool:
    """Tell whether `read_columns` can read `dataset`."""
    return not list(read_in_batches(dataset)) and all(
        _is_tensors(leaf) or (isinstance(leaf, Source) and leaf._gives_columns()) for leaf in leaves(dataset)
    )


def read_columns(dataset: Any, indices: np.ndarray, fields: Mapping[str, Field]) -> Columns:
    """Return the samples at `indices`. `fields` names the values of tuples."""
    return by_leaf(dataset, indices, partial(_of_leaf, fields), join)


def by_leaf(
    dataset: Any,
    indices: np.ndarray,
    read: Callable[[Any, np.ndarray], T],
    merge: Callable[[list[T], list[np.ndarray]], T],
) -> T:
    """Return what `read` gives of the datasets inside `dataset`. `merge` also gets each one's rows."""
    count = len(dataset)
    if (outside := (indices < -count) | (indices >= count)).any():
        raise IndexError(f"Index {indices[outside][0]} is out of range for {count} samples.")
    indices = indices % count
    if isinstance(dataset, Source):
        return read(dataset, indices)
    if isinstance(dataset, Subset):
        inner: Any = dataset.indices
        if isinstance(inner, np.ndarray | torch.Tensor):
            chosen = as_array(inner)[indices]
        else:
            chosen = np.array([inner[index] for index in indices.tolist()])
        return by_leaf(dataset.dataset, chosen.astype(np.int64, casting="same_kind"), read, merge)
    if isinstance(dataset, ConcatDataset):
        starts = np.array([0, *dataset.cumulative_sizes])
        owner = np.searchsorted(starts, indices, "right") - 1
        rows = {part: np.flatnonzero(owner == part) for part in dict.fromkeys(owner.tolist())}
        parts = [
            by_leaf(dataset.datasets[part], indices[own] - starts[part], read, merge)
            for part, own in rows.items()
        ]
        return parts[0] if len(parts) == 1 else merge(parts, list(rows.values()))
    return read(dataset, indices)


def _of_leaf(fields: Mapping[str, Field], dataset: Any, indices: np.ndarray) -> Columns:
    if isinstance(dataset, Source):
        return dataset._batch(indices)
    plain = (
        each.detach().as_subclass(torch.Tensor) if isinstance(each, torch.Tensor) else each
        for each in dataset.tensors
    )
    return Columns((key, Rows(values, indices)) for key, values in as_dict(tuple(plain), fields).items())
