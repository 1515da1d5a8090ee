"""A dataset's labels, found without reading its samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tvdata.loading import huggingface
from tvdata.loading.wrappers import reads_like
from tvdata.samples.values import as_array
from tvdata.sources._base import Source

Ints = NDArray[np.int64]
_LABEL_ATTRIBUTES = ("labels", "targets", "_labels")  # torchvision's datasets use all three names.


def labels_of(dataset: Any) -> Ints | None:
    """Return one class index per sample, or `None` if they cannot be known without reading samples."""
    if isinstance(dataset, Subset):
        labels = labels_of(dataset.dataset)
        return None if labels is None else labels[np.asarray(dataset.indices, dtype=np.int64)]
    if isinstance(dataset, ConcatDataset):
        parts = [labels for part in dataset.datasets if (labels := labels_of(part)) is not None]
        return np.concatenate(parts) if len(parts) == len(dataset.datasets) else None
    if reads_like(dataset, TensorDataset):
        candidates: Sequence[Any] = dataset.tensors[1:2]
    elif (stored := huggingface.stored_labels(dataset)) is not None:
        candidates = (stored,)
    else:
        candidates = [getattr(dataset, name, None) for name in _LABEL_ATTRIBUTES]
    return next((x for x in map(_as_labels, candidates) if x is not None and len(x) == len(dataset)), None)


def _as_labels(value: Any) -> Ints | None:
    if isinstance(value, torch.Tensor):
        value = None if value.is_floating_point() else value.cpu().numpy()
    elif isinstance(value, Sequence) and all(isinstance(item, int | np.integer) for item in value):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu":
        return value.astype(np.int64, copy=False)
    return None


def label_sets(dataset: Any) -> NDArray[np.float32] | None:
    """Return each sample's shares of the classes as (N, K), or `None` unless they are known without reading.

    Shares lie within 0..1. One that is NaN, which stands for an unknown label, counts as 0.
    """
    if isinstance(dataset, Subset):
        sets = label_sets(dataset.dataset)
        return None if sets is None else sets[np.asarray(dataset.indices, dtype=np.int64)]
    if isinstance(dataset, ConcatDataset):
        parts = [sets for part in dataset.datasets if (sets := label_sets(part)) is not None]
        alike = len(parts) == len(dataset.datasets) and len({sets.shape[1] for sets in parts}) == 1
        return np.concatenate(parts) if alike else None
    if reads_like(dataset, TensorDataset):
        candidates: Sequence[Any] = dataset.tensors[1:2]
    else:
        own = dataset._label_sets() if isinstance(dataset, Source) else None
        candidates = [own, *(getattr(dataset, name, None) for name in _LABEL_ATTRIBUTES)]
    return next((x for x in map(_as_sets, candidates) if x is not None and len(x) == len(dataset)), None)


def _as_sets(value: Any) -> NDArray[np.float32] | None:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.tolist()
    if not isinstance(value, np.ndarray | torch.Tensor | list):
        return None
    try:
        sets = as_array(value)
    except ValueError:  # Lists of different lengths hold class ids or objects.
        return None
    if sets.ndim != 2 or not sets.size or sets.dtype.kind not in "buif" or ((sets < 0) | (sets > 1)).any():
        return None
    return np.nan_to_num(sets.astype(np.float32), copy=False)
