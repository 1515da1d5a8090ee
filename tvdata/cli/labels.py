"""Telling multi-label data from data with one class per sample."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from tvdata.datamodule import DataModule, prepared
from tvdata.fields import parse_fields
from tvdata.loading.datasets import declared_fields
from tvdata.loading.splits import Part
from tvdata.loading.stream_reader import IsolatedRng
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
    fields = parse_fields(factory.fields, declared_fields("train", part.whole))
    with IsolatedRng(0)():  # A dataset may draw from the global generators as it is read.
        for sample in _some_samples(part):
            label = as_array(as_dict(sample, fields).get("label"))
            if label.ndim != 1 or label.dtype.kind not in "buif" or len(label) != data.num_classes:
                return False
            if len(label) == 1 or abs(label.sum() - 1) > 0.01:
                return True
    return False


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
