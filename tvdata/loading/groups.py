"""Samples that must stay in one split, and dealing them into folds."""

import warnings
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from tvdata.loading.identities import Ids
from tvdata.loading.labels import Ints, label_sets, labels_of
from tvdata.loading.order import generator
from tvdata.loading.wrappers import leaves, reads_like
from tvdata.sources._warnings import DataWarning


def _column(dataset: Any, name: str) -> list[str]:
    """Return a column as text, since one table may hold as numbers the ids that another holds as text."""
    if reads_like(dataset, Subset):
        return list(map(_column(dataset.dataset, name).__getitem__, dataset.indices))
    if reads_like(dataset, ConcatDataset):
        return [value for each in dataset.datasets for value in _column(each, name)]
    if not hasattr(dataset, "column"):
        raise TypeError(
            f"groups={name!r} names a column, but train is a {type(dataset).__name__} and not a Table. "
            "Pass one value per sample, or a function that returns them for the dataset."
        )
    return [
        ("" if each != each else str(each).removesuffix(".0")) if isinstance(each, float) else str(each)
        for each in dataset.column(name).tolist()
    ]


def _plain(value: Any) -> Any:
    """Return a tensor, which is hashed by its identity, as a number, and an Arrow scalar as Python's."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "as_py"):
        return value.as_py()
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else _listed(value)


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def group_numbers(groups: Any, train: Any) -> Ints:
    """Return a number for each sample's group, counted in the order in which the groups first come."""
    values = (
        _column(train, groups) if isinstance(groups, str) else groups(train) if callable(groups) else groups
    )
    if isinstance(values, Mapping | Set):
        raise TypeError(
            f"groups must list one value per sample, in the samples' order, and not be a "
            f"{type(values).__name__}. Look up each sample's group, as in [group_of[path] for path in paths]."
        )
    if hasattr(values, "columns"):  # A frame would be read as the names of its columns.
        raise TypeError(
            "groups must be one column, and not a frame. To group by several, join them into one."
        )
    try:
        values = list(_listed(values))
        if not set(map(type, values)) <= {int, float, str}:
            values = list(map(_plain, values))
        numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError("groups must be a column's name, or one number or string per sample.") from error
    if len(values) != len(train):
        raise ValueError(
            f"groups has {len(values)} values, but train has {len(train)} samples. Give one per sample. "
            "A Table may leave rows out, so name its column instead."
        )
    for value in numbers:
        if value is None or str(value) in ("", "<NA>", "NaT") or value != value:
            row = next(row for row, each in enumerate(values) if each is value)
            raise ValueError(
                f"groups has no value for sample {row} of train. Give every sample a group. A sample that "
                "belongs with no other needs a group of its own."
            )
    return np.array(list(map(numbers.__getitem__, values)), np.int64)


def warn_of_shared_groups(name: str, datasets: Mapping[str, Any]) -> None:
    """Warn of each table to score on whose column `name` has values in common with that of `train`."""
    for key, dataset in datasets.items():
        if key == "predict" or dataset is datasets["train"]:
            continue
        if all(hasattr(leaf, "column") for leaf in leaves(dataset)):
            try:
                own = _column(dataset, name)
            except (KeyError, ValueError):  # It lacks the column.
                continue
            if shared := sorted(set(own) & set(_column(datasets["train"], name))):
                warnings.warn(
                    f"{len(shared)} values of {name!r} are in both train and {key}, first {shared[0]!r}, "
                    "which flatters the metrics. Remove them from one of the two.",
                    DataWarning,
                    stacklevel=2,
                )


def joined(groups: Ints | None, ids: Ids | None, size: int) -> Ints:
    """Return the first sample of each sample's group, once the groups that share an image are joined."""
    keys = [np.unique(each, return_inverse=True)[1] for each in (groups, ids) if each is not None]
    first, before = np.arange(size), None
    while before is None or (first != before).any():
        before = first
        for key in keys:
            lowest = np.full(size, size)
            np.minimum.at(lowest, key, first)
            first = lowest[key]
        first = first[first]
    return first


def strata(train: Any) -> Ints | None:
    """Return each sample's class, or the rarest of its several classes, if they are known."""
    if (sets := label_sets(train)) is None:
        return labels_of(train)
    has = sets >= 0.5
    return np.where(has.any(1), np.where(has, has.sum(0), len(has) + 1).argmin(1), -1)


def rarest_in_group(labels: Ints | None, groups: Ints) -> Ints | None:
    """Return, for each sample, the rank by rarity of the rarest class in its group."""
    if labels is None:
        return None
    _, kind, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rarest = np.full(len(labels), len(counts))
    np.minimum.at(rarest, groups, np.argsort(np.argsort(counts, kind="stable"))[kind])
    return rarest[groups]


def deal(groups: Ints, labels: Ints | None, folds: int, seed: int) -> Ints:
    """Return each sample's fold. The folds are as alike in size and in classes as whole groups allow."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < folds:
        raise ValueError(
            f"folds={folds} needs that many groups or different images, but train has {len(sizes)}. "
            "Use fewer folds."
        )
    kind = np.zeros_like(group) if labels is None else np.unique(labels, return_inverse=True)[1]
    totals, line = np.bincount(kind), generator(seed, folds, 0).permutation(len(sizes))
    fold = np.empty(len(sizes), np.int64)
    if len(sizes) == len(group):
        line = line[np.argsort(kind[np.argsort(group)][line], kind="stable")]
        fold[line] = np.arange(len(line)) % folds
        return fold[group]

    # Each group goes where it adds least to the chi-square of the folds' class counts and sizes. Those that
    # weigh most in that go first, so that the light ones can even out what is left.
    pairs, counts = np.unique(group * len(totals) + kind, return_counts=True)
    owner, kinds = np.divmod(pairs, len(totals))
    shares, starts = counts / totals[kinds], np.searchsorted(owner, np.arange(len(sizes) + 1)).tolist()
    line = line[np.argsort(-np.bincount(owner, counts * shares)[line], kind="stable")]
    held, filled = np.zeros((len(totals), folds)), np.zeros(folds)
    for each in line.tolist():
        own = slice(starts[each], starts[each + 1])
        cost = (shares[own, None] * held[kinds[own]]).sum(0) + filled * (sizes[each] / len(group))
        fold[each] = best = cost.argmin()
        held[kinds[own], best] += counts[own]
        filled[best] += sizes[each]
    return fold[group]
