"""From a data module's datasets and settings to its loaders."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import torch

from tvdata import preprocessing
from tvdata.caching.settings import Cache
from tvdata.engine import Engine, Target
from tvdata.errors import choices
from tvdata.fields import Field, parse_fields
from tvdata.io import device as device_decoder
from tvdata.io.limits import PixelLimit
from tvdata.loading import datasets, prefetching
from tvdata.loading.caching import CachedParts
from tvdata.loading.holding import Holding
from tvdata.loading.loader import Loader
from tvdata.loading.order import Order
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import RankSampler, SequentialRankSampler
from tvdata.loading.settings import Sampling
from tvdata.loading.sizes import ImageSizes
from tvdata.loading.skipping import SkipLog
from tvdata.loading.splits import Part, Splits, Trained
from tvdata.loading.stream_loader import StreamLoader, parts_of, useful_workers
from tvdata.loading.stream_reader import StreamReader
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import leaves
from tvdata.packing.batch import PackedBatch, indexed

_by_name: "WeakValueDictionary[str, LoaderFactory]" = WeakValueDictionary()


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a data module's settings and its Trainer say at one moment.

    Attributes:
        ranks: This rank, and the number of ranks.
        exact_workers: Whether the user chose the number of workers.
        in_order: Whether training, too, takes the dataset's own order.
        device: Where batches go, if that is known.
    """

    seed: int
    train_batch_size: int
    eval_batch_size: int
    ranks: tuple[int, int]
    workers: int
    exact_workers: bool
    in_order: bool
    device: torch.device | None

    def batch_size(self, key: str) -> int:
        return self.train_batch_size if key == "train" else self.eval_batch_size


@dataclass(kw_only=True, eq=False, repr=False)
class LoaderFactory:
    """Builds the splits, their cache and their engines when each is first needed, and keeps them.

    Attributes:
        given: Datasets and dataset functions, under `split` or `split/name`.
        called: What those functions have returned, by key.
        predict_on: The split whose samples are those of `predict` too.
        trained: The classes of the checkpoint from which the data module was loaded.
        split_transforms: Under `train`, `eval` and `predict`.
        output: The keys that make up a batch, if it is a tuple.
        owner: Names the data module, which makes a new factory when a dataset or a transform changes.
        new_engine: Makes an engine of some transforms, with the output settings that all splits share.
        encoded: Whether JPEG files are left for a GPU to decode.
        skip: Whether a sample that cannot be read gets a stand-in.
        prefetch_bytes: What all the loaders together may hold ahead of the model.
        skip_logs: The samples skipped so far, by key.
    """

    given: Mapping[str, Any]
    called: dict[str, Any]
    holding: Holding
    predict_on: str | None
    trained: Trained | None
    sampling: Sampling
    drop_last: bool
    cache: Cache | None
    fields: Any
    split_transforms: Mapping[str, Any]
    output: tuple[str, ...] | None
    owner: str
    new_engine: Callable[..., Engine]
    encoded: bool
    skip: bool
    max_skipped: float
    prefetch_bytes: int
    skip_logs: dict[str, SkipLog] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._splits: Splits | None = None
        self._cached = self.cache and CachedParts(self.cache, self.fields)
        self._engines: dict[tuple[str, int], Engine] = {}
        self._sizes = ImageSizes()
        self._pixel_limit = PixelLimit()  # It acts when a spawned rank unpickles it.
        self._name = uuid4().hex

    def with_transforms(self, split_transforms: Mapping[str, Any]) -> "LoaderFactory":
        """Return a factory with the same splits and cache. This one goes on finishing its own batches."""
        other = copy(self)
        other.split_transforms, other._engines, other._name = split_transforms, {}, uuid4().hex
        return other

    @property
    def is_built(self) -> bool:
        return self._splits is not None

    def build(self) -> Splits:
        """Return the splits, calling the dataset functions the first time."""
        if self._splits is None:
            built = datasets.build(self.given, self.fields, self.called)
            if isinstance(built.get("train"), Stream):
                self._check_streamable()
            self._splits = Splits(built, self.holding, self.predict_on, self.trained)
        return self._splits

    def _check_streamable(self) -> None:
        asked = {
            **{f"{split}_fraction": True for split in self.holding.fractions},
            "folds": self.holding.folds is not None,
            "groups": self.holding.groups is not None,
            "epoch_size": self.sampling.size is not None,
            "sample_weights": self.sampling.weights is not None,
            "sampler": self.sampling.sampler is not None,
            "repeats": self.sampling.repeats > 1,
            "batch_by": self.sampling.batch_by is not None,
        }
        if names := [name for name, given in asked.items() if given]:
            raise ValueError(
                f"train is an iterable dataset, so it has no indices for {' and '.join(names)} to pick. "
                "Split and sample in the stream itself, or pass a dataset with `__getitem__` and `__len__`."
            )

    def keys(self, split: str) -> list[str]:
        """Return the keys of the parts that `split` stands for, or raise if there is none."""
        if keys := self.build().keys(split):
            return keys
        if split in datasets.SPLITS:
            raise ValueError(missing(self.predict_on if split == "predict" and self.predict_on else split))
        raise ValueError(f"There is no split {split!r}. {choices(split, self.build().parts)}")

    def transforms(self, key: str) -> Any:
        split, lists = key.partition("/")[0], self.split_transforms
        given = lists["eval"] if split != "train" and lists.get(split) is None else lists[split]
        return () if given is None else given

    def fields_of(self, key: str) -> dict[str, Field]:
        """Return a part's fields: the user's, laid over those that its datasets declare."""
        return parse_fields(self.fields, datasets.declared_fields(key, self.build().parts[key].whole))

    def describe_training(self) -> dict[str, Any]:
        """Return, as plain values, what decides the training samples and their order besides the seed."""
        part = self.build().parts["train"]
        return {
            "samples": None if isinstance(part.whole, Stream) else len(part),
            "held_out": self.build().rule,
            "order": f"{self.sampling}, drop_last={self.drop_last}",
        }

    def describe_preprocessing(self) -> dict[str, Any]:
        """Return, as plain values, how the samples of an evaluation split become the model's input."""
        splits = self.build()
        key = next(iter(splits.parts), "train")
        whole = splits.parts[key].whole if splits.parts else None
        engine = self.new_engine(self.transforms("val"), declared=datasets.declared_fields(key, whole))
        side = self.cache.max_side if self.cache else None
        return preprocessing.record(engine, splits.classes, datasets=leaves(whole), max_side=side)

    def readers(self, run: Run) -> dict[str, int]:
        """Return into how many parts each stream is divided."""
        streams = {key: part.whole for key, part in self.build().parts.items()}
        return {
            key: parts_of(stream, run.workers, run.ranks[1], not run.exact_workers)
            for key, stream in streams.items()
            if isinstance(stream, Stream)
        }

    def read_from(self, key: str, workers: int, *, check: bool = True) -> Part:
        """Return the part that a loader reads: the split itself, or the same from the cache, once filled."""
        parts = self.build().parts
        return self._cached.read_from(parts, key, workers, check) if self._cached else parts[key]

    def maker(self, name: str) -> "LoaderFactory":
        """Return the factory that a batch's `origin` names."""
        if (found := self if name == self._name else _by_name.get(name)) is None:
            raise ValueError(
                "This batch was packed by another data module, or before a dataset or a transform was "
                "assigned, and its loader is gone or lives in another process. Finish each batch with the "
                "data module whose loader yielded it, while that loader exists."
            )
        return found

    def finish(self, packed: PackedBatch, dtype: torch.dtype) -> Any:
        """Render a batch of any factory, with that one's settings."""
        key, seed, name = packed.origin
        maker = self.maker(name)
        batch = maker.engine(key, seed).finish(packed, default_dtype=dtype)
        if maker.output is None:
            return batch
        # Samples to predict on need no targets.
        for name in maker.output[: 1 if key.startswith("predict") else None]:
            if name not in batch:
                raise KeyError(f"output names {name!r}, which the {key} batch lacks. {choices(name, batch)}")
        return tuple(map(batch.get, maker.output))

    def engine(self, key: str, seed: int, maker: str | None = None) -> Engine:
        """Return a split's engine. The arguments are a batch's `origin`, which may name another factory."""
        if maker not in (None, self._name):
            return self.maker(maker).engine(key, seed)
        if (key, seed) not in self._engines:
            self._engines[key, seed] = self.new_engine(
                self.transforms(key),
                declared=datasets.declared_fields(key, self.read_from(key, 0, check=False).whole),
                seed=seed,
                num_classes=self.build().num_classes,
            )
        return self._engines[key, seed]

    def _target(self, engine: Engine, device: torch.device | None, at_once: bool) -> Target:
        if device is not None:
            return engine.target(device, at_once=at_once, decodes=self.encoded)
        gpu = torch.cuda.is_available()
        return Target(pinned=gpu, decodes=gpu and self.encoded and device_decoder.works(indexed("cuda")))

    def loader(self, key: str, run: Run, epoch: int = 0, position: Any = None) -> Loader | StreamLoader:
        """Return a new loader of one rank's share. `position` is asked where each of its passes starts."""
        training, part, (rank, world_size) = key == "train", self.build().parts[key], run.ranks
        seed, workers, batch_size = run.seed, run.workers, run.batch_size(key)
        share: dict[str, Any] = {
            "batch_size": batch_size,
            "drop_last": training and self.drop_last,
            "rank": rank,
            "world_size": world_size,
            "epoch": epoch if training else 0,
        }
        read = self.read_from(key, workers)
        engine = self.engine(key, seed)
        target = self._target(engine, run.device, at_once=not workers and not isinstance(part.whole, Stream))
        _by_name[self._name] = self
        batch_reader = BatchReader(read, engine, (key, seed, self._name), target, self.skip)
        limit = prefetching.share(self.prefetch_bytes, key, self.build().parts)
        prefetch = prefetching.Prefetch(limit, target.pinned, run.device if target.pinned else None)
        skip_log = self.skip_logs.setdefault(key, SkipLog(key, self.max_skipped))
        if isinstance(part.whole, Stream):
            if training:
                self.build().members.warn_of_cuts(self.readers(run)[key])
            return StreamLoader(
                part.whole,
                reader=StreamReader(part.whole, batch_reader, **share),
                skip_log=skip_log,
                prefetch=prefetch,
                position=position,
                maker=self,
                batch_size=batch_size,
                num_workers=useful_workers(part.whole, workers, world_size, not run.exact_workers),
            )
        order = Order(part.dataset, seed)
        if training and not run.in_order:
            sizes = partial(self._sizes.of, read.dataset, engine.fields, workers)
            order = self.sampling.order(part, seed, world_size, batch_size, sizes)
        rank_sampler = (SequentialRankSampler if order.is_sequential else RankSampler)(
            order, part.indices, **share
        )
        return Loader(
            order.dataset,
            rank_sampler=rank_sampler,
            batch_reader=batch_reader,
            skip_log=skip_log,
            prefetch=prefetch,
            position=position,
            maker=self,
            sampler=rank_sampler,
            batch_size=batch_size,
            drop_last=rank_sampler.drop_last,
            num_workers=workers,
            persistent_workers=workers > 0,
        )


def missing(split: str) -> str:
    """Return the message for a split that was not given."""
    hold_out = f", or {split}_fraction= to hold out part of train" if split in ("val", "test") else ""
    return f"The data module has no {split} data. Pass {split}={hold_out}."
