"""What a Hugging Face dataset's features say, read without decoding and without importing `datasets`."""

import sys
from copy import copy
from typing import Any

import numpy as np

_CHOSEN = "_tvdata_label"


def _is(value: Any, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("datasets"), name, ()))


def is_dataset_dict(value: Any) -> bool:
    """Return whether `value` is what `load_dataset` gives without `split=`."""
    return _is(value, "DatasetDict") or _is(value, "IterableDatasetDict")


def is_stream(value: Any) -> bool:
    """Return whether `value` is what `load_dataset` gives with `streaming=True`."""
    return _is(value, "IterableDataset")


def for_all_ranks(dataset: Any) -> Any:
    """Return `dataset` without the effect of `split_dataset_by_node`, which would split it a second time."""
    if is_stream(dataset) and dataset._distributed is not None:
        dataset = copy(dataset)
        dataset._distributed = None
    return dataset


def _features(dataset: Any) -> dict[str, Any]:
    if is_stream(dataset):
        return dict(dataset.features or {})
    if not _is(dataset, "Dataset"):
        return {}
    form = dataset.format
    shown = dataset.column_names if form["output_all_columns"] else form["columns"]
    return {name: feature for name, feature in dataset.features.items() if name in shown}


def _only(features: dict[str, Any], usual: str, feature: str) -> str | None:
    """Return the column called `usual`, else the only one with `feature`."""
    found = [usual] if usual in features else [name for name, own in features.items() if _is(own, feature)]
    return found[0] if len(found) == 1 else None


def label_column(dataset: Any) -> str | None:
    """Return the column that holds a Hugging Face dataset's labels."""
    features = {name: own for name, own in _features(dataset).items() if not _is(own, "Image")}
    return _only(features, getattr(dataset, _CHOSEN, "label"), "ClassLabel")


def with_label(dataset: Any, declared: list[str]) -> Any:
    """Return `dataset` with the first of the `declared` label keys that it has as its label column."""
    features = _features(dataset)
    chosen = next((key for key in declared if _is(features.get(key), "ClassLabel")), None)
    if chosen is not None and chosen != label_column(dataset):
        setattr(dataset := copy(dataset), _CHOSEN, chosen)
    return dataset


def is_transformed(dataset: Any) -> bool:
    """Return whether a function of the user's stands between the stored rows and the samples."""
    return _is(dataset, "Dataset") and dataset.format["type"] == "custom"


def is_plain(dataset: Any) -> bool:
    """Return whether `dataset` is a Hugging Face one that gives its stored rows."""
    return _is(dataset, "Dataset") and not is_transformed(dataset)


def class_names(dataset: Any) -> list[str] | None:
    """Return the names of the label column's `ClassLabel`."""
    column = label_column(dataset)
    return None if column is None else getattr(dataset.features[column], "names", None)


def stored_labels(dataset: Any) -> np.ndarray | None:
    """Return the label column's values, in the dataset's current order."""
    if (column := label_column(dataset)) is None:
        return None
    return np.asarray(dataset.with_format("arrow", columns=[column]).select_columns(column)[:][column])


def fields(dataset: Any) -> dict[str, str]:
    """Return the kinds of the image and label columns, whatever they are called."""
    if is_transformed(dataset):
        return {}
    features = _features(dataset)
    declared = {"label": "mask"} if _is(features.get("label"), "Image") else {}
    others = {name: own for name, own in features.items() if name not in ("mask", *declared)}
    if image := _only(others, "image", "Image"):
        declared[image] = "image"
    if label := label_column(dataset):
        # A list of class ids would pass for a vector of shares.
        listed = _is(getattr(dataset.features[label], "feature", None), "ClassLabel")
        declared[label] = "keep" if listed else "label"
    return declared
