"""Looking at a bounded number of samples for data that would be trained on wrongly without an error."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tvdata.fields import Field, Normalization, main_label
from tvdata.samples.batch import Samples
from tvdata.samples.columns import gather
from tvdata.samples.findings import Finding, Findings
from tvdata.samples.kinds.base import Context
from tvdata.samples.kinds.instances import BoxesColumn, InstanceColumn
from tvdata.samples.kinds.pixels import PixelColumn

SAMPLES = 16
_EMPTY = 1 / 8  # What a sample counts for if it tells nothing, as one without objects does.
_PIXELS = 1 << 22  # A larger sample counts for several.


def evenly(count: int, first: int) -> list[int]:
    """Return all numbers below `count`, in an order whose `first` few are spread over the whole range."""
    step = math.ceil(count / first)
    return [number for start in range(step) for number in range(start, count, step)]


class Review:
    """Reviews the first samples that have each key. Later batches cost it nothing per sample.

    Args:
        normalize: Of the image fields that have none of their own.
        classes: The length of mixed labels, 0 if it is not known, or `None` where nothing is mixed.
        limit: How many samples are reviewed per key.
    """

    def __init__(self, normalize: Normalization, classes: int | None = None, limit: float = SAMPLES) -> None:
        self.findings = Findings()
        self._normalize, self._classes, self._limit = normalize, classes, limit
        self._spent: dict[str, float] = {}

    def add(self, samples: Samples) -> None:
        """Review some of a batch's samples. Values on a device are left alone, so the host never waits."""
        for column in samples.columns:
            if isinstance(column, BoxesColumn):
                column.count_reversed(self.findings)
            if self._spent.get(column.key, 0) >= self._limit or not column.needs_review:
                continue
            kinds = {each.field.kind for each in samples.columns}
            main = main_label({each.key: each.field for each in samples.columns})
            settings = kinds, column.key in samples.declared, self._normalize, self._classes, main
            for row in evenly(len(samples.size), SAMPLES):
                (height, width), told = samples.original_size[row].tolist(), True
                objects = [each.of_sample(row) for each in samples.of(InstanceColumn)]
                context = Context(self.findings, (height, width), objects, *settings)
                with suppress(Exception):  # What cannot be read fails later, where `on_error` decides.
                    told = column.review(row, context)
                cost = max(height * width / _PIXELS, 1 if told else _EMPTY)
                self._spent[column.key] = spent = self._spent.get(column.key, 0) + cost
                if spent >= self._limit:
                    break

    def warnings(self) -> list[Finding]:
        """Return what the user should hear during training."""
        return [each for each in self.findings.report() if each.substantial or each.check.always]


def warn_of_encodings(samples: Mapping[int, Any], fields: Mapping[str, Field]) -> None:
    """Warn of what only the files and Pillow images of these samples show, for a cache that replaces them."""
    findings = Findings()
    for index, sample in samples.items():
        with suppress(Exception):  # What cannot be read fails later, where `on_error` decides.
            read = Samples(gather([sample], fields)[0], fields, np.array([index]))
            context = Context(findings, (0, 0), [], set(), True, Normalization(), None)
            for column in read.of(PixelColumn):
                column.review_encoding(0, context)
    for each in findings.report():
        if each.substantial:
            warnings.warn(each.message, each.category, stacklevel=2)
