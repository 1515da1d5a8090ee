"""The private parts of Hugging Face's `datasets`: which rows a dataset has picked, and a stream's steps.

A stream is cut by `take`, `skip` or a filter on indices. `datasets` reseeds every shuffle for a new epoch,
also one that comes before such a cut, and divides a cut's count among the readers. Both change which samples
the cut keeps.
"""

import math
import sys
import zlib
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np


def is_a(value: Any, name: str) -> bool:
    """Tell whether `value` is of the class that `datasets` has under `name`, without importing it."""
    return isinstance(value, getattr(sys.modules.get("datasets"), name, ()))


def is_stream(value: Any) -> bool:
    """Return whether `value` is what `load_dataset` gives with `streaming=True`."""
    return is_a(value, "IterableDataset")


def copied(dataset: Any) -> Any:
    """Return a shallow copy. That which `copy` makes of a stream shares the original's `__dict__`."""
    other = copy(dataset)
    other.__dict__ = dict(vars(other))
    return other


def for_all_ranks(dataset: Any) -> Any:
    """Return `dataset` without the effect of `split_dataset_by_node`, which would split it a second time."""
    if is_stream(dataset) and dataset._distributed is not None:
        dataset = copied(dataset)
        dataset._distributed = None
    return dataset


def selection(dataset: Any) -> np.ndarray | None:
    """Return the stored rows that `select`, `shuffle` or `train_test_split` has picked, if any has."""
    picked = dataset._indices if is_a(dataset, "Dataset") else None
    return None if picked is None else np.asarray(picked.column(0))


def _is_step(step: Any, kind: str) -> bool:
    return type(step).__name__.startswith(kind)


def _inputs(step: Any) -> list[Any]:
    return [step.ex_iterable] if hasattr(step, "ex_iterable") else list(getattr(step, "ex_iterables", ()))


def _steps(step: Any) -> Iterator[Any]:
    """Yield `step` and all that come before it, from the last to the first."""
    yield step
    for each in _inputs(step):
        yield from _steps(each)


def _is_cut(step: Any, takes: bool = True) -> bool:
    if _is_step(step, "Filtered"):
        return any(getattr(each, "with_indices", False) for each in _steps(step))
    return _is_step(step, "Skip") or (takes and _is_step(step, "Take"))


def _cuts(step: Any, takes: bool = True) -> list[Any]:
    return [each for each in _steps(step) if _is_cut(each, takes)]


def _shuffles(step: Any) -> list[Any]:
    return [each for each in _steps(step) if hasattr(each, "shift_rngs") or _is_step(each, "BufferShuffled")]


def _joins_cuts(last: Any, takes: bool = True) -> bool:
    """Tell whether `concatenate_datasets` has joined a cut, which it then applies to each shard apart."""
    joins = (step for step in _steps(last) if _is_step(step, "VerticallyConcatenated"))
    return any(cut.num_shards > 1 for join in joins for cut in _cuts(join, takes))


def is_cut(dataset: Any, takes: bool = True) -> bool:
    """Tell whether `dataset` is a stream that is cut. `takes` says whether `take` counts as a cut."""
    return is_stream(dataset) and bool(_cuts(dataset._ex_iterable, takes))


def follows_epoch(dataset: Any, takes: bool) -> bool:
    """Tell whether `set_epoch` would change which samples the cuts of `dataset` keep."""
    if not is_stream(dataset):
        return False
    last = dataset._ex_iterable
    return _joins_cuts(last, takes) or any(
        _is_step(c, "Filtered") or _shuffles(c) for c in _cuts(last, takes)
    )


def shuffles_after(dataset: Any, takes: bool) -> bool:
    """Tell whether `dataset` has a shuffle that no cut follows."""
    before = {id(step) for cut in _cuts(dataset._ex_iterable, takes) for step in _shuffles(cut)}
    return any(id(step) not in before for step in _shuffles(dataset._ex_iterable))


def is_miscut(dataset: Any, takes: bool) -> bool:
    """Tell whether the installed `datasets` itself may keep the wrong samples of a cut stream.

    Before version 4.6, a stream's last shuffle also reorders what comes before its cuts. In 4.8, `skip` drops
    too few samples.
    """
    if sys.modules["datasets"].__version__.startswith("4.8."):
        return any(_is_step(cut, "Skip") for cut in _cuts(dataset._ex_iterable))
    return hasattr(dataset, "_shuffling") and follows_epoch(dataset, takes) and shuffles_after(dataset, takes)


def at_epoch(dataset: Any, epoch: int, takes: bool) -> Any:
    """Return `dataset` with its shuffles reseeded as `set_epoch` would, except those before a cut."""

    def reseeded(step: Any) -> Any:
        if not epoch or _is_cut(step, takes):
            return step
        step = step.shift_rngs(epoch) if hasattr(step, "shift_rngs") else copy(step)
        if hasattr(step, "ex_iterable"):
            step.ex_iterable = reseeded(step.ex_iterable)
        elif hasattr(step, "ex_iterables"):
            step.ex_iterables = list(map(reseeded, step.ex_iterables))
        return step

    dataset = copied(dataset)
    dataset.set_epoch(0)
    dataset._ex_iterable = reseeded(dataset._ex_iterable)
    return dataset


def describe_cuts(dataset: Any) -> str:
    """Return the cuts of `dataset` in words, with a checksum of the shuffles that come before them."""
    cuts = _cuts(dataset._ex_iterable)[::-1]
    calls = (f"{type(cut).__name__[:4].lower()}({cut.n})" if hasattr(cut, "n") else "filter" for cut in cuts)
    seeds = [step.generator.bit_generator.state for cut in cuts for step in _shuffles(cut)]
    shuffle = f" of shuffle {zlib.crc32(repr(seeds).encode()):08x}" if seeds else ""
    return f"{'.'.join(calls)}{shuffle}"


def _overlap(first: Any, second: Any) -> bool:
    """Tell whether the stretches overlap that two streams keep of the ones that they were cut from."""
    spans = []
    for dataset in (first, second):
        start, stop = 0, math.inf
        for step in _cuts(dataset._ex_iterable)[::-1]:
            if _is_step(step, "Skip"):
                start += step.n
            elif _is_step(step, "Take"):
                stop = min(stop, start + step.n)
        spans.append((start, stop))
    return max(start for start, _ in spans) < min(stop for _, stop in spans)


def overlap_when_divided(first: Any, second: Any, readers: int) -> bool:
    """Tell whether two cut streams that lie apart can share samples once so many readers divide each."""
    if readers == 1 or _overlap(first, second):
        return False
    return any(_joins_cuts(each._ex_iterable) for each in (first, second)) or any(
        _overlap(first.shard(readers, index), second.shard(readers, index)) for index in range(readers)
    )
