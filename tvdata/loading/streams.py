"""Iterable datasets, and how each kind is divided among readers: the workers of all ranks."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import takewhile
from typing import Any

from torch.utils.data import IterableDataset

from tvdata.internals import datasets
from tvdata.loading import huggingface

# These would split the shards a second time, or object to a part of them.
_WEBDATASET_STAGES = ("single_node_only", "split_by_node", "split_by_worker")


def is_stream(dataset: Any) -> bool:
    """Return whether `dataset` can be read only from start to end."""
    indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    return isinstance(dataset, IterableDataset) or (isinstance(dataset, Iterable) and not indexable)


def _is_webdataset_own(stage: Any) -> bool:
    return getattr(stage, "__module__", "").startswith("webdataset.")


def _shard_urls(dataset: Any) -> list[str] | None:
    """Return a WebDataset's shards, unless a stage of the user's comes next, which may split them itself."""
    pipeline: Any = getattr(sys.modules.get("webdataset"), "DataPipeline", ())
    if not isinstance(dataset, pipeline):
        return None
    first, *stages = dataset.pipeline
    plain = all(map(_is_webdataset_own, [first, *takewhile(inspect.isfunction, stages)]))
    return getattr(first, "urls", None) if plain else None


class Stream(IterableDataset[Any]):
    """A user's iterable dataset.

    Args:
        takes: Whether a Hugging Face stream's `take` must keep the same samples in every epoch.

    Attributes:
        shards: Into how many parts it can be cut without being read: 1 if not at all, `None` if any number.
    """

    def __init__(self, dataset: Any, takes: bool = True) -> None:
        self.dataset: Iterable[Any] = dataset
        self.takes = takes
        self.class_to_idx = getattr(dataset, "class_to_idx", None)
        self.classes = getattr(dataset, "classes", None) or huggingface.class_names(dataset)
        self.shards: int | None = 1
        if urls := _shard_urls(dataset):
            self.shards = len(urls)
        elif callable(getattr(dataset, "shard", None)):
            self.shards = getattr(dataset, "num_shards", None) if datasets.is_stream(dataset) else None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.dataset)

    def covers(self, readers: int) -> bool:
        """Return whether each of so many readers can have a part of its own."""
        return self.shards is None or self.shards >= readers

    def open(self, epoch: int, count: int = 1, index: int = 0) -> Iterator[Any]:
        """Return the samples of part `index` out of `count`."""
        dataset: Any = self.dataset
        if urls := _shard_urls(dataset):
            first, *stages = dataset.pipeline
            dataset, first = copy(dataset), copy(first)
            first.urls = urls[index::count]
            dataset.pipeline = [first] + [
                stage
                for stage in stages
                if not (_is_webdataset_own(stage) and getattr(stage, "__name__", "") in _WEBDATASET_STAGES)
            ]
        else:
            dataset = datasets.for_all_ranks(dataset)
            if count > 1:
                dataset = dataset.shard(num_shards=count, index=index)
        if datasets.follows_epoch(self.dataset, self.takes):
            dataset = datasets.at_epoch(dataset, epoch, self.takes)
        elif callable(getattr(dataset, "set_epoch", None)):
            dataset.set_epoch(epoch)
        samples: Iterator[Any] = iter(dataset)
        return samples
