"""The Lightning adapter: it tells the loaders what the Trainer knows, and finishes their batches."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Literal, Self

import torch
from lightning.pytorch import Trainer
from PIL import Image
from torch.utils.data import DataLoader

from tvdata.arguments import integer
from tvdata.caching.settings import Cache
from tvdata.internals.lightning import has_started, mend_progress
from tvdata.loading import datasets, state
from tvdata.loading.arguments import Arguments
from tvdata.loading.at_exit import closed_at_exit
from tvdata.loading.class_batches import ClassBatches
from tvdata.loading.factory import LoaderFactory, Run, missing
from tvdata.loading.loader import Live, Loader
from tvdata.loading.stream_loader import StreamLoader
from tvdata.packing.batch import PackedBatch
from tvdata.preview.drawing import contact_sheet
from tvdata.trainer import restoring, running
from tvdata.trainer.attributes import Assignable, warn_if_fixed, with_advice
from tvdata.trainer.history import History, warn_of_changes
from tvdata.trainer.packages import BaseDataModule

_BATCH_SIZE = 32
_STAGES = {"val": "validate", "test": "test", "predict": "predict"}
Loaders = DataLoader[Any] | dict[str, DataLoader[Any]]


class DataModule(BaseDataModule):
    """Loads datasets, and augments each batch on the device that trains on it.

    The splits, the lists of transforms, the batch sizes and `num_workers` are attributes too. Assigning one
    applies to the next loader.

    Args:
        train: A source, a map-style or iterable dataset, or a function without arguments that returns one.
            A function is called once a node in `prepare_data`, where it may download, and on every rank in
            `setup`.
        val: As `train`, or a mapping of names to these.
        test: As `val`.
        predict: As `train`, or `"val"` or `"test"` to predict on that split.
        fields: Each key's kind, added to what the sources declare.
        train_transforms: A list of transforms, or a mapping of names to transforms or `None`.
        eval_transforms: The same, for every split but `train`.
        predict_transforms: The same, for `predict`. `None` uses `eval_transforms`.
        normalize: `None` for values in 0..1, `"imagenet"`, or a mapping with `mean` and `std`.
        memory_format: `"channels_last"` or `"contiguous"`.
        dtype: Of image fields. `None` follows the Trainer's precision.
        output: Keys, such as `("image", "label")`, whose values make up the batch as a tuple.
        batch_size: Training samples per step on each device.
        eval_batch_size: The same for the other splits. `None` uses `batch_size`.
        num_workers: Threads for sources, processes for other datasets. `"auto"` shares the
            available CPUs among a node's ranks, and 0 loads in the calling thread.
        prefetch_bytes: The most that a rank holds in batches ahead of the model, pinned memory included. One
            batch is always allowed. `None` stands for 4 GiB.
        shuffle: Whether each training epoch has a new order.
        drop_last: Whether to drop a last training step that is not full.
        sample_weights: `"balanced"`, or a weight for each sample of `train`. Draws with replacement.
        sampler: A function `(dataset, epoch)` that returns the epoch's indices into `dataset`, the training
            samples left after any split. It must return the same on every rank and in every run. Or a
            `ClassBatches`.
        repeats: How often each drawn sample comes, freshly augmented. The epoch keeps its length.
        epoch_size: Training samples per epoch, if that is not the dataset's length.
        batch_by: `"aspect"` makes training batches of similar shape, so that `PadToLargest` pads less.
        val_fraction: The share of `train` to hold out for validation if `val` is not given.
        test_fraction: The same for `test`.
        groups: Samples of `train` that must stay in one split: the name of a `Table`'s column, one value per
            sample, or a function that returns those values for the dataset.
        folds: Into how many folds `train` is divided for cross-validation.
        fold: Which of them is `val`, counted from 0. `None` is the first.
        split_seed: Decides which samples are held out.
        seed: Decides order and augmentation. `None` follows `seed_everything`, or else is 0.
        cache: A folder, or a `Cache`, that keeps decoded pixels. It is filled when the first loader is made.
        decode: `"host"`, or `"device"` to decode JPEG files on the GPU where there is one.
        on_error: `"raise"`, or `"skip"` to put a stand-in, marked as filler, in an unreadable sample's place.
        max_skipped: The share of a split's samples that may be skipped before that is an error too.
        backend: `"auto"`, `"triton"`, `"numba"` or `"torch"`.
    """

    train = Assignable()
    val = Assignable()
    test = Assignable()
    predict = Assignable()
    train_transforms = Assignable()
    eval_transforms = Assignable()
    predict_transforms = Assignable()

    @with_advice
    def __init__(
        self,
        *,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        predict: Any = None,
        fields: Mapping[str, Any] | None = None,
        train_transforms: Sequence[Any] | Mapping[str, Any] | None = None,
        eval_transforms: Sequence[Any] | Mapping[str, Any] | None = None,
        predict_transforms: Sequence[Any] | Mapping[str, Any] | None = None,
        normalize: str | Mapping[str, Any] | None = None,
        memory_format: str | torch.memory_format = "channels_last",
        dtype: str | torch.dtype | None = None,
        output: Sequence[str] | None = None,
        batch_size: int = _BATCH_SIZE,
        eval_batch_size: int | None = None,
        num_workers: int | Literal["auto"] = "auto",
        prefetch_bytes: int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        sample_weights: Any = None,
        sampler: Callable[[Any, int], Iterable[int]] | ClassBatches | None = None,
        repeats: int = 1,
        epoch_size: int | None = None,
        batch_by: Literal["aspect"] | None = None,
        val_fraction: float | None = None,
        test_fraction: float | None = None,
        groups: Any = None,
        folds: int | None = None,
        fold: int | None = None,
        split_seed: int = 0,
        seed: int | None = None,
        cache: str | os.PathLike[str] | Cache | None = None,
        decode: Literal["host", "device"] = "host",
        on_error: Literal["raise", "skip"] = "raise",
        max_skipped: float = 0.01,
        backend: str = "auto",
    ) -> None:
        values = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        for name, attribute in vars(DataModule).items():
            if isinstance(attribute, Assignable) and values[name] is None:
                values[name] = vars(self).pop(name, None)
        self._arguments = Arguments(values)
        factory = self._arguments.latest
        held = factory.holding.arguments()
        if held and "train" not in factory.given and type(self).setup is DataModule.setup:
            raise ValueError(
                f"{held[0].partition('=')[0]} holds out part of train, so it needs train= as well."
            )
        self._seed = None if seed is None else integer("seed", seed, 0)
        self.batch_size = (batch_size == _BATCH_SIZE and factory.sampling.batch_size) or batch_size
        self.eval_batch_size, self.num_workers = eval_batch_size, num_workers
        factory.sampling.check_batch_size(self._batch_size(True))  # Fail now, not at the first batch.
        self._batch_size(False)
        self._workers()

        self._prepared = self._is_set_up = False
        self._run_seed: int | None = None
        self._seed_offset = 0
        self._stage_begun = False
        self._history = History()
        self._loaded: Mapping[str, Any] = {}
        self._loaders: Live[Loader | StreamLoader] = Live()

    def __setattr__(self, name: str, value: Any) -> None:
        """Warn of an assignment to an argument that only the constructor takes."""
        if hasattr(self, "_loaders"):
            warn_if_fixed(self, self._arguments.values, name, value)
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _arguments=copy(self._arguments), _history=copy(self._history))
        other._arguments.values = dict(self._arguments.values)
        return other

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *positional: Any, **named: Any) -> Self:
        """Return a data module with a checkpoint's evaluation transforms, fields, normalisation and classes.

        Pass the datasets and any other argument by name. Those, and what a subclass sets, take precedence.
        """
        data = super().load_from_checkpoint(checkpoint_path, *positional, **named)
        passed = restoring.taken(cls, named)
        recorded = data._loaded.get("preprocessing")
        if not data._loaded and cls is DataModule:
            recorded = restoring.of_another_class(checkpoint_path)
        if recorded:
            restoring.restore(data._arguments, recorded, passed)
        elif cls.setup is DataModule.setup:
            restoring.warn_of_raw_images(data._arguments, checkpoint_path, cls)
        return data

    @property
    def classes(self) -> list[Any] | None:
        """The class names that labels index in every split, or `None` if no dataset names them."""
        classes = self._ready().build().classes
        return None if classes is None else list(classes)

    @property
    def num_classes(self) -> int | None:
        """The length of `classes`, or else the largest known label plus one, or else `None`."""
        return self._ready().build().num_classes

    @property
    def skipped(self) -> dict[str, list[str]]:
        """For each split, a message for each sample that `on_error="skip"` has skipped on this rank."""
        skip_logs = self._arguments.latest.skip_logs.items()
        return {key: list(skip_log.messages.values()) for key, skip_log in skip_logs if skip_log.messages}

    def batches(self, split: str, *, epoch: int = 0, device: torch.device | str = "cpu") -> Iterator[Any]:
        """Yield one epoch of finished batches, with no need of a Trainer.

        Args:
            split: `"train"`, `"val"`, `"test"` or `"predict"`. Named sets come one after the other, and
                `"val/name"` picks one.
            epoch: The training epoch, which decides order and augmentation. Other splits ignore it.
            device: Where batches are rendered.
        """
        epoch, device = integer("epoch", epoch, 0), torch.device(device)
        loaders = [self._loader(key, epoch, device, follow=False) for key in self._ready(split).keys(split)]
        return closed_at_exit(self._finished(loaders, device))

    def _finished(self, loaders: list[Loader | StreamLoader], device: torch.device) -> Iterator[Any]:
        for loader in loaders:
            try:
                for packed in loader:
                    yield self.finish(packed.to(device))
            finally:
                loader.close()

    def preview(
        self,
        split: str = "train",
        *,
        samples: int | Sequence[int] = 4,
        draws: int | None = None,
        epoch: int = 0,
        size: int = 224,
        path: str | os.PathLike[str] | None = None,
        device: torch.device | str = "cpu",
    ) -> Image.Image:
        """Return a picture of samples beside their augmentations, targets drawn. Training is unaffected.

        Args:
            split: As for `batches`. Of several named sets, the first is shown.
            samples: The number of rows, or their indices as in `batch["tvdata"]["index"]`.
            draws: Augmentations of each sample. By default five columns' worth, and one outside training.
            epoch: The training epoch, whose own draw comes first.
            size: The longer side of each image, in pixels.
            path: A file to save the picture to as well.
            device: Where the draws are rendered.
        """
        return contact_sheet(
            self._ready(split), self._run(torch.device(device)), split, samples, draws, epoch, size, path
        )

    def finish(self, packed: PackedBatch) -> Any:
        """Render a packed batch on the device where it lies, with the settings of the module that made it."""
        if not isinstance(packed, PackedBatch) or packed.origin is None:
            raise TypeError(
                f"finish() takes what this data module's loaders yield, not {type(packed).__name__}. "
                "Batches from a Trainer or from batches() are already finished."
            )
        return self._arguments.latest.finish(packed, running.dtype(self._running))

    def prepare_data(self) -> None:
        """Call each dataset function, so that it can download."""
        factory = self._arguments.factory()
        if not self._prepared and not factory.is_built:
            for key, make in factory.given.items():
                if datasets.is_factory(make) and key not in factory.called:
                    make()
        self._prepared = True

    def setup(self, stage: str | None = None) -> None:
        """Build every split, whatever the stage, because all of them decide the class list."""
        self._is_set_up = True
        self._arguments.factory().build()
        self._begin(stage)

    def train_dataloader(self) -> DataLoader[Any]:
        """Return a loader of packed training batches."""
        if self._fitting and not self._stage_begun:  # A subclass's `setup` need not call this class's.
            self._begin("fit")
        (key,) = self._ready().keys("train")
        self._history.run = self._run()
        return self._loader(key, self._fitting.current_epoch if self._fitting else 0)

    def val_dataloader(self) -> Loaders:
        """Return a loader of packed validation batches, or one for each named set."""
        if self._fitting and not self._ready().build().keys("val"):
            warnings.warn(f"Validation is skipped. {missing('val')}", stacklevel=2)
            return {}
        return self._eval_loaders("val")

    def test_dataloader(self) -> Loaders:
        """Return a loader of packed test batches, or one for each named set."""
        return self._eval_loaders("test")

    def predict_dataloader(self) -> Loaders:
        """Return a loader of packed batches to predict on."""
        return self._eval_loaders("predict")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Finish a packed batch, and return anything else untouched."""
        return self.finish(batch) if isinstance(batch, PackedBatch) else batch

    def state_dict(self) -> dict[str, Any]:
        """Return, as plain values, the seed, each split's members and what else an exact resume needs."""
        saved: dict[str, Any] = {"version": state.VERSION, "seed": self._current_seed()}
        # The Tuner reloads a checkpoint from before the first step with another batch size.
        started = self.trainer is None or has_started(self.trainer)
        factory = self._arguments.factory()
        if factory.is_built or (started and "train" in factory.given):
            factory = self._ready()
            saved["preprocessing"] = factory.describe_preprocessing()
        if not started or "train" not in factory.given:
            return saved
        return saved | self._history.record(factory, self._run(), self._global_batch())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over the seed unless one was given, and warn of a leak or of a resume that is not exact."""
        state.check_version(state_dict)
        self._run_seed, self._loaded, self._stage_begun = state_dict["seed"], state_dict, bool(self._running)
        if self._fitting:
            mend_progress(self._fitting)
        resumes, members = bool(self._fitting or not self._running), state_dict.get("members")
        if resumes:
            self._history.earlier = members
        if members or ("samples" in state_dict and "train" in self._arguments.factory().given):
            now = self._ready(), self._run(), self._global_batch(), self._current_seed()
            warn_of_changes(state_dict, *now, resumes)
        if self._running and (recorded := state_dict.get("preprocessing")):
            restoring.warn_of_other_classes(self._ready(), recorded)

    def teardown(self, stage: str | None = None) -> None:
        """End the loaders' threads and processes."""
        self._stage_begun = self._stage_begun and stage is None
        for loader in list(self._loaders):
            loader.close()

    def on_exception(self, exception: BaseException) -> None:
        """End the loaders' threads and processes, since Lightning skips `teardown` after an error."""
        self._stage_begun = False
        self.teardown()

    @property
    def _running(self) -> Trainer | None:
        """The Trainer while it runs. It stays attached afterwards, but then has no say."""
        return self.trainer if self.trainer is not None and self.trainer.state.status == "running" else None

    @property
    def _fitting(self) -> Trainer | None:
        return self.trainer if self._running and self._running.state.fn == "fit" else None

    def _begin(self, stage: str | None) -> None:
        if stage == "fit":
            self._history.earlier = None
        if stage is not None and (trainer := self._running):
            # Ranks share one order even if each has seeded itself differently.
            self._run_seed, self._stage_begun = trainer.strategy.broadcast(running.global_seed()), True

    def _ready(self, split: str = "") -> LoaderFactory:
        """Return the factory, once its datasets are prepared, and those of the stage of `split` too."""
        if not self._arguments.factory().is_built and not self._running and not self._is_set_up:
            self._is_set_up = True  # A subclass's `setup` may itself ask for the classes.
            try:
                with running.in_turn():  # No Trainer has picked one rank to download.
                    self.prepare_data()
                self.setup(None)
                if not self._arguments.factory().given:  # A subclass may set them for that stage alone.
                    self.setup("fit")
            except BaseException:
                self._is_set_up = False
                raise
        stage = _STAGES.get(name := split.partition("/")[0])
        if stage and not self._running and not self._arguments.factory().build().keys(name):
            self.setup(stage)
        return self._arguments.factory()

    def _has_made(self, packed: PackedBatch) -> bool:
        factory = self._arguments.latest
        return factory.maker(packed.origin[2]).owner == factory.owner

    def _current_seed(self) -> int:
        return next(seed for seed in (self._seed, self._run_seed, running.global_seed()) if seed is not None)

    def _batch_size(self, training: bool) -> int:
        if training or self.eval_batch_size is None:
            return integer("batch_size", self.batch_size, 1)
        return integer("eval_batch_size", self.eval_batch_size, 1)

    def _workers(self) -> int:
        if self.num_workers != "auto":
            return integer('num_workers, unless "auto",', self.num_workers, 0)
        return running.workers(self._running)

    def _global_batch(self) -> int:
        return self._batch_size(True) * running.ranks(self.trainer)[1]

    def _eval_loaders(self, split: str) -> Loaders:
        keys = self._ready().keys(split)
        if keys == [split]:
            return self._loader(split)
        return {key.partition("/")[2]: self._loader(key) for key in keys}

    def _loader(
        self, key: str, epoch: int = 0, device: torch.device | None = None, follow: bool = True
    ) -> Loader | StreamLoader:
        position = partial(self._start, key == "train") if follow else None
        return self._ready().loader(key, self._run(device), epoch, position)

    def _run(self, device: torch.device | None = None) -> Run:
        trainer = self._running
        return Run(
            seed=self._current_seed() + (self._seed_offset << 32),
            train_batch_size=self._batch_size(True),
            eval_batch_size=self._batch_size(False),
            ranks=running.ranks(trainer),
            workers=self._workers(),
            exact_workers=self.num_workers != "auto",
            in_order=getattr(trainer, "overfit_batches", 0) > 0,
            device=device or (trainer.strategy.root_device if trainer else None),
        )

    def _start(self, training: bool, loader: Loader | StreamLoader, first: bool) -> tuple[int, ...] | None:
        """Note that a pass over `loader` begins, and return its epoch and first step if they are fixed."""
        self._loaders.add(loader)  # Here, to catch the copies that Lightning makes too.
        if not training or (trainer := self._fitting) is None:
            return None if training else (0, 0, 0)
        if isinstance(loader, StreamLoader):
            return running.stream_position(trainer, loader, first)
        return running.position(trainer, loader, first)


def prepared(data: DataModule, device: torch.device | None = None) -> tuple[LoaderFactory, Run]:
    """Return what a data module makes its loaders of, for commands and callbacks that look at its data."""
    return data._ready(), data._run(device)


def join(data: DataModule, number: int) -> None:
    """Give a data module other draws than the others that it trains beside, which have other numbers."""
    data._seed_offset = number
