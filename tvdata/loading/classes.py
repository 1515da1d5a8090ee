"""Class names and labels, read without decoding, and one class list for all splits."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from tvdata.loading import huggingface
from tvdata.loading.wrappers import leaves, map_leaves, reads_like
from tvdata.sources._base import Source
from tvdata.sources._warnings import DataWarning

Ints = NDArray[np.int64]


def labels_of(dataset: Any) -> Ints | None:
    """Return one class index a sample, or `None` if they cannot be known without reading samples."""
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
    else:  # torchvision's datasets use all three names.
        candidates = [getattr(dataset, name, None) for name in ("labels", "targets", "_labels")]
    return next((x for x in map(_as_labels, candidates) if x is not None and len(x) == len(dataset)), None)


def _as_labels(value: Any) -> Ints | None:
    if isinstance(value, torch.Tensor):
        value = None if value.is_floating_point() else value.cpu().numpy()
    elif isinstance(value, Sequence) and all(isinstance(item, int | np.integer) for item in value):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu":
        return value.astype(np.int64, copy=False)
    return None


def _classes_of(leaf: Any) -> list[Any] | None:
    classes = getattr(leaf, "classes", huggingface.class_names(leaf))
    if classes is None and isinstance(leaf, Subset):
        return class_list([leaf.dataset])
    if isinstance(classes, np.ndarray):
        classes = classes.tolist()
    return list(classes) if isinstance(classes, Sequence) and len(classes) else None


def class_list(datasets: Sequence[Any]) -> list[Any] | None:
    """Return one list that holds every class of `datasets`, or `None` if none names its classes.

    A list that already holds them all is kept in its order. Sorted lists merge into a sorted one.
    """
    lists = [classes for dataset in datasets for leaf in leaves(dataset) if (classes := _classes_of(leaf))]
    union = list(dict.fromkeys(name for classes in lists for name in classes))
    for classes in lists:
        if len(set(classes)) == len(union):
            return classes
    if all(classes == sorted(classes, key=str) for classes in lists):
        union.sort(key=str)
    return union or None


def with_classes(dataset: Any, classes: list[Any], where: str) -> Any:
    """Return `dataset` with labels that index `classes`. `where` names it in messages."""

    def relabel(leaf: Any) -> Any:
        own = _classes_of(leaf)
        if own is None or own == classes:
            return leaf
        if unknown := [name for name in own if name not in classes]:
            warnings.warn(
                f"{where} has classes that the other splits lack ({unknown[:5]}), so its labels index its "
                "own class list and not the data module's.",
                DataWarning,
                stacklevel=2,
            )
            return leaf
        if isinstance(leaf, Source):
            return leaf.with_classes(classes)
        if own == classes[: len(own)]:
            return leaf
        labels = labels_of(leaf)
        transformed = getattr(leaf, "target_transform", None) is not None or huggingface.is_transformed(leaf)
        if labels is None or transformed:
            raise ValueError(
                f"{where} numbers its classes differently from the other splits ({own[:5]} against "
                f"{classes[:5]}), and its labels cannot be renumbered. Give every split the same `classes`, "
                "or give this dataset a `targets` list and no `target_transform`."
            )
        return Relabelled(leaf, labels, np.array([classes.index(name) for name in own]), classes)

    return map_leaves(dataset, relabel)


class Relabelled(Dataset[Any]):
    """A classification dataset whose class `i` becomes `renumber[i]`. Negative labels stay."""

    def __init__(self, dataset: Any, labels: Ints, renumber: Ints, classes: list[Any]) -> None:
        self.dataset = dataset
        self.labels = np.where(labels < 0, labels, renumber[labels.clip(0)])
        self.classes = classes
        self.key = huggingface.label_column(dataset) or "label"

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        sample, label = self.dataset[index], int(self.labels[index])
        if isinstance(sample, Mapping):
            return {**sample, self.key: label}
        return (sample[0], label, *sample[2:])
