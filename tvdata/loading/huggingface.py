"""What a Hugging Face dataset's features say, read without decoding and without importing `datasets`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tvdata.fields import DEFAULT_KINDS, INSTANCE_KINDS, Field
from tvdata.internals.datasets import copied, is_a, is_stream, selection

_CHOSEN, _FURTHER, _NO_OBJECTS = "_tvdata_label", "_tvdata_further_labels", "_tvdata_no_objects"


def is_dataset_dict(value: Any) -> bool:
    """Return whether `value` is what `load_dataset` gives without `split=`."""
    return is_a(value, "DatasetDict") or is_a(value, "IterableDatasetDict")


def _features(dataset: Any) -> dict[str, Any]:
    if is_stream(dataset):
        return dict(dataset.features or {})
    if not is_a(dataset, "Dataset"):
        return {}
    form = dataset.format
    shown = dataset.column_names if form["output_all_columns"] else form["columns"]
    return {name: feature for name, feature in dataset.features.items() if name in shown}


def _only(features: dict[str, Any], usual: str, feature: str) -> str | None:
    """Return the column called `usual`, else the only one with `feature`."""
    found = [usual] if usual in features else [name for name, own in features.items() if is_a(own, feature)]
    return found[0] if len(found) == 1 else None


def label_column(dataset: Any) -> str | None:
    """Return the column that holds a Hugging Face dataset's labels."""
    features = {name: own for name, own in _features(dataset).items() if not is_a(own, "Image")}
    return _only(features, getattr(dataset, _CHOSEN, "label"), "ClassLabel")


def _lists_classes(feature: Any) -> bool:
    return is_a(getattr(feature, "feature", None), "ClassLabel")


def with_fields(dataset: Any, declared: Mapping[str, Field]) -> Any:
    """Return `dataset`, marked with what a user's fields decide about its columns.

    The first label among them is its label column, and the others keep their own classes. A list of classes
    called `labels` has one per object only if some other column holds objects.
    """
    features = _features(dataset)
    labels = (key for key, field in declared.items() if field.kind == "label")
    chosen = [key for key in labels if is_a(features.get(key), "ClassLabel")]
    if chosen[1:]:
        setattr(dataset := copied(dataset), _FURTHER, chosen[1:])
    if chosen and chosen[0] != label_column(dataset):
        setattr(dataset := copied(dataset), _CHOSEN, chosen[0])
    kinds = DEFAULT_KINDS | {"labels": "keep"} | {key: field.kind for key, field in declared.items()}
    if _lists_classes(features.get("labels")) and all(
        kinds.get(key) not in INSTANCE_KINDS for key in features
    ):
        setattr(dataset := copied(dataset), _NO_OBJECTS, True)
    return dataset


def listed_classes(dataset: Any) -> dict[str, list[str]]:
    """Return the class names of each column that holds a list of classes."""
    return {name: own.feature.names for name, own in _features(dataset).items() if _lists_classes(own)}


def is_transformed(dataset: Any) -> bool:
    """Return whether a function of the user's stands between the stored rows and the samples."""
    return is_a(dataset, "Dataset") and dataset.format["type"] == "custom"


def is_plain(dataset: Any) -> bool:
    """Return whether `dataset` is a Hugging Face one that gives its stored rows."""
    return is_a(dataset, "Dataset") and not is_transformed(dataset)


def class_names(dataset: Any) -> list[str] | None:
    """Return the names of the label column's `ClassLabel`."""
    column = label_column(dataset)
    return None if column is None else getattr(dataset.features[column], "names", None)


def stored_labels(dataset: Any) -> np.ndarray | None:
    """Return the label column's values, in the dataset's current order."""
    if (column := label_column(dataset)) is None:
        return None
    return np.asarray(dataset.with_format("arrow", columns=[column]).select_columns(column)[:][column])


def image_paths(dataset: Any) -> Any:
    """Return an Arrow array of each row's image file, unless the rows hold the images themselves."""
    features = _features(dataset) if is_a(dataset, "Dataset") else {}
    if (column := _only(features, "image", "Image")) is None or not is_a(features[column], "Image"):
        return None
    stored = dataset.data.column(column)
    parts = dict(zip((field.name for field in stored.type), stored.flatten(), strict=True))
    if parts["bytes"].null_count < len(stored) or parts["path"].null_count:
        return None
    paths, picked = parts["path"].combine_chunks(), selection(dataset)
    return paths if picked is None else paths.take(picked)


def fields(dataset: Any) -> dict[str, Any]:
    """Return the kinds of the image and label columns, whatever they are called."""
    if is_transformed(dataset):
        return {}
    features = _features(dataset)
    declared = {"label": "mask"} if is_a(features.get("label"), "Image") else {}
    others = {name: own for name, own in features.items() if name not in ("mask", *declared)}
    if image := _only(others, "image", "Image"):
        declared[image] = "image"
    if label := label_column(dataset):
        declared[label] = "label"
    for name in (name for name in features if name in DEFAULT_KINDS):
        # By its name alone, a list of class ids would pass for a vector of shares, for objects or for a mask.
        if _lists_classes(features[name]) and (name != "labels" or hasattr(dataset, _NO_OBJECTS)):
            declared[name] = "keep"
        elif is_a(features[name], "ClassLabel") and name != "labels":
            declared.setdefault(name, "keep")
    further = getattr(dataset, _FURTHER, ())
    return declared | {key: {"kind": "label", "classes": features[key].names} for key in further}
