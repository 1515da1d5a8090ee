"""Telling single-label, multi-label and regression data apart."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from tvdata.datamodule import DataModule, prepared
from tvdata.loading.isolation import IsolatedRng
from tvdata.loading.labels import label_sets
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import undecoded
from tvdata.samples.columns import as_dict
from tvdata.samples.values import as_array

_PROBED = 256


def is_multi_label(data: DataModule) -> bool:
    """Tell whether some of the training labels are vectors that do not add up to 1."""
    factory, _ = prepared(data)
    part = factory.build().parts.get("train")
    if part is None:
        return False
    sets = label_sets(part.whole)  # A look at some samples would miss the few that have a second class.
    if sets is not None and sets.shape[1] == data.num_classes and (abs(sets.sum(1) - 1) > 0.01).any():
        return True
    fields = factory.fields_of("train")
    with IsolatedRng(0)():  # A dataset may draw from the global generators as it is read.
        for sample in _some_samples(part):
            label = as_array(as_dict(sample, fields).get("label"))
            if label.ndim != 1 or label.dtype.kind not in "buif" or len(label) != data.num_classes:
                return False
            if len(label) == 1 or not abs(label.sum() - 1) <= 0.01:  # The sum may be NaN.
                return True
    return False


def target_scales(data: DataModule) -> dict[str, dict[str, list[float]]]:
    """Return the mean and std of each target field in some training samples, unless there are classes."""
    factory, _ = prepared(data)
    part = factory.build().parts.get("train")
    if part is None:
        return {}
    fields = factory.fields_of("train")
    keys = [key for key, field in fields.items() if field.kind == "target"]
    if not keys or (data.num_classes and "label" not in keys):
        return {}
    with IsolatedRng(0)():
        samples = (as_dict(sample, fields) for sample in _some_samples(part))
        rows = [[sample.get(key) for key in keys] for sample in samples]
    return {key: _scales(key, [row[place] for row in rows]) for place, key in enumerate(keys)}


def can_score(data: DataModule, split: str, keys: Iterable[str]) -> bool:
    """Tell whether the samples of a split have `keys`, as far as the first of each set shows."""
    factory, _ = prepared(data)
    for name in factory.keys(split):
        part, fields = factory.build().parts[name], factory.fields_of(name)
        with IsolatedRng(0)():
            if any(set(keys) - as_dict(each, fields).keys() for each in islice(_some_samples(part), 1)):
                return False
    return True


def _scales(key: str, values: list[Any]) -> dict[str, list[float]]:
    vectors = [as_array(value).reshape(-1) for value in values if value is not None]
    if len({each.shape for each in vectors}) != 1 or any(each.dtype.kind not in "buif" for each in vectors):
        raise ValueError(
            f"The target {key!r} must be a number, or a vector of one length, in every training sample. "
            "`tvdata check` names the samples that cannot be read."
        )
    known = np.ma.masked_invalid(np.array(vectors, np.float64))
    std = known.std(0).filled(0)
    return {"mean": known.mean(0).filled(0).tolist(), "std": np.where(std > 0, std, 1).tolist()}


def _some_samples(part: Part) -> Iterator[Any]:
    if isinstance(part.whole, Stream):
        with suppress(Exception):
            yield from islice(deepcopy(part.whole), _PROBED)  # A stream may count its passes.
        return
    records = undecoded(part.whole)
    indices = np.arange(len(part)) if part.indices is None else part.indices
    for index in np.random.default_rng(0).choice(indices, min(_PROBED, len(indices)), replace=False).tolist():
        with suppress(Exception):  # It fails again in training, where `on_error` decides.
            yield records[index]
