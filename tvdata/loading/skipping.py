"""Samples that cannot be read: packing a batch around them, and keeping count."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from tvdata.errors import SampleError
from tvdata.packing.batch import PackedBatch

Failures = dict[Hashable, str]


class BatchResult(NamedTuple):
    """A worker's batch, and a message per skipped sample, for the training process to report."""

    packed: PackedBatch
    failures: Failures


def unreadable(error: Exception, name: str) -> SampleError:
    """Return `error` as one that names its sample."""
    if isinstance(error, SampleError):
        return error
    named = SampleError(f"Cannot read {name}: {type(error).__name__}: {str(error).rstrip('.')}.")
    named.__cause__ = error
    return named


def culprit(
    attempt: Callable[[list[int]], object], rows: Iterable[int], kind: type[Exception]
) -> tuple[int, Exception] | None:
    """Return the first row for which `attempt` alone raises an error of `kind`, and that error."""
    for row in rows:
        try:
            attempt([row])
        except kind as error:
            return row, error
    return None


class SkipLog:
    """The samples of one split that this rank has skipped, over all epochs.

    Args:
        split: Names it in messages.
        share: The share of the samples that may be skipped.
    """

    def __init__(self, split: str, share: float) -> None:
        self.split, self.share = split, share
        self.messages: Failures = {}

    def add(self, failures: Mapping[Hashable, str], samples: int) -> None:
        """Report each new failure, and raise once there are too many among `samples`."""
        allowed = math.ceil(round(self.share * samples, 6))
        for sample, message in failures.items():
            if sample not in self.messages:
                self.messages[sample] = message
                warnings.warn(f"Skipped a sample of {self.split}. {message}", stacklevel=2)
            if len(self.messages) > allowed:
                raise SampleError(
                    f"{len(self.messages)} samples of {self.split} could not be read, and max_skipped="
                    f"{self.share:g} allows {allowed} of {samples}. Repair or remove them, or raise "
                    f"max_skipped. The latest: {message}"
                )
