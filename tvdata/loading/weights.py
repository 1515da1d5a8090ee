"""The `sample_weights` argument, and the probability that it gives each sample of being drawn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvdata.errors import one_of
from tvdata.loading.labels import Ints, label_sets, labels_of

Weights = NDArray[np.float64]


def check_weights(given: Any) -> str | Weights | None:
    """Return the `sample_weights` argument as `None`, `"balanced"` or an array."""
    if given is None:
        return None
    if isinstance(given, str):
        return str(one_of("sample_weights", given, ["balanced"]))
    problem = 'sample_weights must be "balanced" or one finite, non-negative number per sample, not all zero.'
    try:
        weights = np.array(given.tolist() if hasattr(given, "tolist") else list(given), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if weights.ndim != 1 or not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise ValueError(problem)
    return weights


def chances(weights: str | Weights, whole: Any, indices: Ints | None) -> Weights:
    """Return the probability of drawing each of the samples `indices` (all, if `None`) of `whole`."""
    kept = slice(None) if indices is None else indices
    if isinstance(weights, str) and (sets := label_sets(whole)) is not None:
        # A class is drawn, and then a sample that has it. Having none counts as one more class.
        has = np.maximum(sets[kept], 0)
        has = np.column_stack([has, ~has.any(1)])
        totals = has.sum(0, dtype=np.float64)
        shares = (has / np.where(totals > 0, totals, 1)).sum(1)
    elif isinstance(weights, str):
        labels = labels_of(whole)
        if labels is None:
            raise ValueError(
                'sample_weights="balanced" needs labels that are known without decoding. Give the train '
                "dataset a `targets` list, or pass one weight per sample."
            )
        _, group, sizes = np.unique(labels[kept], return_inverse=True, return_counts=True)
        shares = 1 / sizes[group]
    elif len(weights) == len(whole):
        shares = weights[kept]
    else:
        raise ValueError(
            f"sample_weights has {len(weights)} weights, but train has {len(whole)} samples. Give one "
            "weight per sample, including those that are held out."
        )
    if not shares.any():
        raise ValueError(
            "sample_weights is zero for every sample left for training after the split. Give some of them a "
            "weight above 0."
        )
    return np.asarray(shares / shares.sum(), dtype=np.float64)
