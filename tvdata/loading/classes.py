"""One class list for all splits, and renumbering each dataset's labels to match it."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset, Subset

from tvdata.loading import huggingface
from tvdata.loading.labels import Ints, labels_of
from tvdata.loading.wrappers import leaves, map_leaves
from tvdata.sources._base import Source
from tvdata.sources._warnings import DataWarning

_MOST_GAPS = 100_000  # With more unused ids than this, labels are codes, and no places in a list.


def _classes_of(leaf: Any) -> list[Any] | None:
    classes = getattr(leaf, "classes", huggingface.class_names(leaf))
    if classes is None and isinstance(leaf, Subset):
        return class_list([leaf.dataset])
    if isinstance(classes, np.ndarray):
        classes = classes.tolist()
    return list(classes) if isinstance(classes, Sequence) and len(classes) else None


def _own_ids(leaf: Any) -> dict[Any, int] | None:
    """Return a dataset's `class_to_idx`, if its labels follow that and not the order of its `classes`."""
    given, names = getattr(leaf, "class_to_idx", None), _classes_of(leaf)
    if given is None and isinstance(leaf, Subset) and not hasattr(leaf, "classes"):
        return _shared_ids([leaf.dataset])
    if not isinstance(given, Mapping) or isinstance(leaf, Source) or _is_transformed(leaf):
        return None
    if not all(isinstance(given.get(name), int | np.integer) for name in names or given):
        return None
    ids = {name: int(given[name]) for name in names or given if given[name] >= 0}
    if not ids or (names and all(ids.get(name) == place for place, name in enumerate(names))):
        return None
    # A user who renumbers `targets` and `classes` tends to leave the old mapping behind.
    labels = labels_of(leaf)
    return ids if labels is None or np.isin(labels[labels >= 0], list(ids.values())).all() else None


def _ids_of(leaf: Any) -> dict[Any, int]:
    return _own_ids(leaf) or _places(_classes_of(leaf) or [])


def _places(names: list[Any]) -> dict[Any, int]:
    """Return each name's first place in `names`."""
    places: dict[Any, int] = {}
    for place, name in enumerate(names):
        places.setdefault(name, place)
    return places


def _is_transformed(leaf: Any) -> bool:
    return getattr(leaf, "target_transform", None) is not None or huggingface.is_transformed(leaf)


def _shared_ids(datasets: Sequence[Any]) -> dict[Any, int] | None:
    """Return each class's label in all `datasets`, or `None` if none of them has ids of its own.

    The first dataset to have a class decides its label, unless an earlier one uses that for another class.
    """
    every = [leaf for dataset in datasets for leaf in leaves(dataset)]
    if not any(map(_own_ids, every)):
        return None
    shared: dict[Any, int] = {}
    for own in map(_ids_of, every):
        known = {old: shared[name] for name, old in own.items() if name in shared}
        new = {old: old for old in set(own.values()).difference(shared.values())} | known
        spare = count(max([*shared.values(), *new.values()], default=0) + 1)
        for name, old in own.items():
            if old not in new:
                new[old] = next(spare)
            shared.setdefault(name, new[old])
    return shared


class Classes(NamedTuple):
    """The classes of all splits.

    Attributes:
        names: The list that labels index, or `None` if there is none.
        ids: Each name's label. A dataset's `class_to_idx` may leave gaps, or give several names one label.
    """

    names: list[Any] | None
    ids: dict[Any, int]

    @classmethod
    def of(cls, datasets: Sequence[Any]) -> "Classes":
        if (ids := _shared_ids(datasets)) is None:
            names = class_list(datasets)
            return cls(names, _places(names or []))
        size, named = max(max(ids.values()) + 1, len(ids)), {ids[name]: name for name in reversed(ids)}
        if size > len(ids) + _MOST_GAPS:
            return cls(None, ids)
        return cls([named.get(label, f"(unused {label})") for label in range(size)], ids)


def class_list(datasets: Sequence[Any]) -> list[Any] | None:
    """Return one list that holds all the `classes` of `datasets`, or `None` if none has any.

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


def with_classes(dataset: Any, shared: Classes, where: str) -> Any:
    """Return `dataset` with the labels of `shared`. `where` names it in messages."""
    classes = shared.names or list(shared.ids)

    def relabel(leaf: Any) -> Any:
        own_ids = _own_ids(leaf)
        own = list(own_ids) if own_ids else _classes_of(leaf)
        if own is None or (own == shared.names and not own_ids):
            return leaf
        if unknown := [name for name in own if name not in shared.ids]:
            warnings.warn(
                f"{where} has classes that the other splits lack ({unknown[:5]}), so its labels index its "
                "own class list and not the data module's.",
                DataWarning,
                stacklevel=2,
            )
            return leaf
        if isinstance(leaf, Source) and shared.names:
            return leaf.with_classes(classes)
        old, new = own_ids.values() if own_ids else range(len(own)), [shared.ids[name] for name in own]
        if list(old) == new or (not own_ids and own == (shared.names or [])[: len(own)]):
            return leaf
        labels, pairs = labels_of(leaf), np.unique(np.column_stack([list(old), new]), axis=0)
        if labels is None or _is_transformed(leaf) or len(pairs) > len(set(old)):
            raise ValueError(
                f"{where} numbers its classes differently from the other splits ({own[:5]} against "
                f"{classes[:5]}), and its labels cannot be renumbered. Give every split the same `classes` "
                "and `class_to_idx`, or give this dataset a `targets` list and no `target_transform`."
            )
        renumbered = pairs[np.searchsorted(pairs[:, 0], labels), 1]
        return Relabelled(leaf, np.where(labels < 0, labels, renumbered), classes)

    return map_leaves(dataset, relabel)


class Relabelled(Dataset[Any]):
    """A classification dataset with other labels."""

    def __init__(self, dataset: Any, labels: Ints, classes: list[Any]) -> None:
        self.dataset = dataset
        self.labels = labels
        self.classes = classes
        self.key = huggingface.label_column(dataset) or "label"

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        sample, label = self.dataset[int(index)], int(self.labels[index])
        if isinstance(sample, Mapping):
            return {**sample, self.key: label}
        return (sample[0], label, *sample[2:])
