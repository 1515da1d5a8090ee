"""What a split's argument may be: a dataset, a function that returns one, or a mapping of these."""

import os
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

from torch.utils.data import DataLoader, Dataset

from tvdata.fields import parse_fields
from tvdata.internals.datasets import is_cut
from tvdata.loading import huggingface
from tvdata.loading.classes import Relabelled
from tvdata.loading.streams import Stream, is_stream
from tvdata.loading.wrappers import leaves, map_leaves
from tvdata.sources._base import Source

SPLITS = ("train", "val", "test", "predict")


def entries(split: str, given: Any) -> dict[str, Any]:
    """Return the datasets and factories in a split's argument, checked, under `split` or `split/name`."""
    if huggingface.is_dataset_dict(given) and split not in ("val", "test"):
        raise TypeError(f"{split}= is a DatasetDict. Pass one of its splits: {', '.join(map(str, given))}.")
    if isinstance(given, Mapping) and not isinstance(given, Dataset):
        if split not in ("val", "test"):
            raise TypeError(
                f"{split}= takes one dataset, not a mapping; only val= and test= take named sets. "
                "Join several datasets with torch.utils.data.ConcatDataset."
            )
        found = {f"{split}/{name}": value for name, value in given.items() if value is not None}
    else:
        found = {} if given is None else {split: given}
    for key, value in found.items():
        if not is_factory(value):
            _check(key, value)
    return found


def is_factory(value: Any) -> bool:
    """Return whether `value` is to be called to get a dataset."""
    return isinstance(value, type) or (
        callable(value) and not hasattr(value, "__getitem__") and not is_stream(value)
    )


def build(given: Mapping[str, Any], fields: Any, called: dict[str, Any]) -> dict[str, Any]:
    """Return the datasets of `given`, which holds `entries`. What a factory returns is kept in `called`."""
    datasets = {}
    for key, value in given.items():
        if is_factory(value) and key not in called:
            called[key] = value()
        made = entries(key, called[key]) if is_factory(value) else {key: value}
        if not made or any(map(is_factory, made.values())):
            raise TypeError(f"The function given as {key} must return a dataset. Does it lack a `return`?")
        datasets.update(made)
    declared, marked = parse_fields(fields), dict[int, Any]()

    def with_fields(leaf: Any) -> Any:  # A dataset that several splits share stays one object.
        return marked.setdefault(id(leaf), huggingface.with_fields(leaf, declared))

    # `take` alone only shortens an epoch. It splits a stream where another split skips what it takes.
    takes = any(is_cut(dataset, takes=False) for key, dataset in datasets.items() if key != "train")
    for key, dataset in dict(datasets).items():
        datasets[key] = dataset = map_leaves(dataset, with_fields)
        if is_stream(dataset):
            datasets[key] = Stream(dataset, takes or key != "train")
        elif len(dataset) == 0:
            raise ValueError(
                f"The {key} dataset has no samples. Check its path and filters, or leave it out."
            )
    return datasets


def _is_columns(dataset: Any) -> bool:
    """Tell whether a list or tuple is like `(images, labels)`, and not one of samples."""
    if type(dataset) not in (tuple, list) or len(dataset) != 2:
        return False
    images, labels = dataset
    numbers = type(labels) in (tuple, list) and labels and all(isinstance(x, Number | str) for x in labels)
    stacked = getattr(images, "ndim", 0) == 4 or getattr(labels, "ndim", 0) == 1
    return bool(stacked or (numbers and len(labels) > 2))


def _check(key: str, dataset: Any) -> None:
    if _is_columns(dataset):
        raise TypeError(
            f"{key} is a pair of images and labels, not a dataset. Pass "
            'tvdata.sources.Arrays({"image": images, "label": labels}).'
        )
    if isinstance(dataset, str | os.PathLike):
        is_table = str(dataset).lower().endswith((".csv", ".tsv", ".parquet"))
        what, source = ("a table", "Table") if is_table else ("a folder of images", "ImageFolder")
        raise TypeError(
            f"{key} is the path {str(dataset)!r}, not a dataset. For {what}, pass "
            f"tvdata.sources.{source}({str(dataset)!r})."
        )
    if type(dataset).__name__ in ("DataFrame", "LazyFrame") or type(dataset).__module__ == "pyarrow.lib":
        raise TypeError(
            f"{key} is a {type(dataset).__name__}, not a dataset. Pass tvdata.sources.Table(frame), with "
            "image= and label= naming its columns."
        )
    if isinstance(dataset, DataLoader):
        raise TypeError(f"{key} is a DataLoader. Pass its `.dataset`: the data module makes the loaders.")
    if isinstance(dataset, Iterator) and not isinstance(dataset, Dataset):
        raise TypeError(
            f"{key} is an iterator ({type(dataset).__name__}), which one epoch would use up. Pass an "
            "iterable dataset whose `__iter__` starts afresh."
        )
    if not is_stream(dataset) and not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
        raise TypeError(
            f"{key} must be a dataset with `__getitem__` and `__len__` or with `__iter__`, or a function "
            f"that returns one, not {type(dataset).__name__}."
        )


def _fields_of(leaf: Any) -> Mapping[str, Any]:
    leaf = leaf.dataset if isinstance(leaf, Relabelled | Stream) else leaf
    return getattr(leaf, "fields", {}) if isinstance(leaf, Source) else huggingface.fields(leaf)


def declared_fields(key: str, dataset: Any) -> dict[str, Any] | None:
    """Return the fields that the parts of `dataset` declare, or `None` if none does."""
    declared: dict[str, Any] = {}
    for leaf in leaves(dataset):
        for name, field in _fields_of(leaf).items():
            if declared.setdefault(name, field) != field:
                raise ValueError(
                    f"The sources joined in {key} disagree on the field {name!r}: {declared[name]!r} "
                    f"against {field!r}. Give them the same options."
                )
    return declared or None
