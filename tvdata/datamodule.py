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

    ```python
    dm = tvdata.DataModule(
        train=sources.ImageFolder("photos"),
        val_fraction=0.1,
        train_transforms=[T.RandomResizedCrop(224), T.RandomHorizontalFlip()],
        eval_transforms=[T.Resize(256), T.CenterCrop(224)],
        normalize="imagenet",
    )
    batch = next(dm.batches("train"))  # Or trainer.fit(model, datamodule=dm).
    ```

    The splits, the lists of transforms, the batch sizes and `num_workers` are also attributes. If you assign
    one, the new value applies to the next loader that is made.

    Args:
        train: A source, a map-style or iterable dataset, or a function without arguments that returns one. A
            function is called once per node in `prepare_data`, where it may download, and then on every rank
            in `setup`.
        val: The validation data, in any form that `train` takes, or a mapping of names to several sets.
        test: The test data, in any form that `val` takes.
        predict: The data to predict on, in any form that `train` takes, or `"val"` or `"test"` to predict on
            that split.
        fields: The kind of each key of a sample, such as `{"depth": "dense"}`. These add to the fields that
            the sources declare.
        train_transforms: A list of transforms, or a mapping of names to transforms in which `None` turns an
            entry off.
        eval_transforms: The transforms for every split except `train`, in the same forms.
        predict_transforms: The transforms for `predict`. By default they are `eval_transforms`.
        normalize: `"imagenet"`, a mapping with `mean` and `std`, or `None` to leave values in 0..1.
        memory_format: The layout of the images in memory, `"channels_last"` or `"contiguous"`.
        dtype: The dtype of the images in a batch. By default it follows the Trainer's precision.
        output: Keys such as `("image", "label")`. A batch is then a tuple of their values, instead of a dict.
        batch_size: The number of training samples per step on each device.
        eval_batch_size: The batch size of the other splits. By default it is `batch_size`.
        num_workers: The number of threads that read a source, or of processes that read any other dataset.
            `"auto"` shares the available CPUs among a node's ranks, and 0 loads in the calling thread.
        prefetch_bytes: The most memory that a rank may fill with batches ahead of the model, including pinned
            memory. One batch is always allowed. The default is 4 GiB.
        shuffle: Whether each training epoch has a new order.
        drop_last: Whether to drop the last training step of an epoch if it is not full.
        sample_weights: One weight per sample of `train`, or `"balanced"` to draw all classes equally often.
            Samples are then drawn with replacement.
        sampler: A `ClassBatches`, or a function `(dataset, epoch)` that returns the epoch's indices into
            `dataset`, which holds the training samples that remain after any split. The function must return
            the same indices on every rank and in every run.
        repeats: How many times each drawn sample is used, each time with a new augmentation. The epoch keeps
            its length.
        epoch_size: The number of training samples per epoch. By default it is the dataset's length.
        batch_by: With `"aspect"`, each training batch holds images of similar shape, so that `PadToLargest`
            pads less.
        val_fraction: The share of `train` to hold out for validation if `val` is not given.
        test_fraction: The share of `train` to hold out for testing if `test` is not given.
        groups: Says which samples of `train` must stay in the same split, such as those of one patient. Give
            the name of a `Table`'s column, one value per sample, or a function that takes the dataset and
            returns those values.
        folds: The number of folds into which `train` is divided for cross-validation.
        fold: The fold to validate on, counted from 0. By default it is the first.
        split_seed: The seed that decides which samples are held out.
        seed: The seed that decides the order and the augmentation. By default it is the one given to
            `seed_everything`, or else 0.
        cache: A folder, or a `Cache`, in which to keep decoded pixels. It is filled when the first loader is
            made.
        decode: `"host"` decodes on the CPU, and `"device"` decodes JPEG files on the GPU if there is one.
        on_error: What to do if a sample cannot be read. `"raise"` stops the run. `"skip"` puts another sample
            in its place, and marks that row in `batch["tvdata"]["filler"]`.
        max_skipped: The share of a split's samples that may be skipped. Any more raise an error.
        backend: The kernels that render the batches: `"triton"`, `"numba"`, `"torch"`, or `"auto"` for the
            fastest that work on the device.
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

        Pass the datasets and any other argument by name. What you pass, and what a subclass sets, takes
        precedence over the checkpoint.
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
        """The class names, in the order of the labels of all splits, or `None` if no dataset has any."""
        classes = self._ready().build().classes
        return None if classes is None else list(classes)

    @property
    def num_classes(self) -> int | None:
        """The number of classes, or `None` if it is not known.

        It is the length of `classes`. Without class names, it is the largest known label plus one.
        """
        return self._ready().build().num_classes

    @property
    def skipped(self) -> dict[str, list[str]]:
        """One message per sample that `on_error="skip"` has skipped on this rank, listed by split."""
        skip_logs = self._arguments.latest.skip_logs.items()
        return {key: list(skip_log.messages.values()) for key, skip_log in skip_logs if skip_log.messages}

    def batches(self, split: str, *, epoch: int = 0, device: torch.device | str = "cpu") -> Iterator[Any]:
        """Yield one epoch of finished batches, without a Trainer.

        Args:
            split: `"train"`, `"val"`, `"test"` or `"predict"`. If the split has several named sets, they
                follow one another, and `"val/name"` picks one of them.
            epoch: The training epoch, which decides the order and the augmentation. Other splits ignore it.
            device: The device that renders the batches.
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
        """Return a picture of some samples beside their augmentations, with their targets drawn on.

        Making one does not change what training sees.

        Args:
            split: The split to show, named as in `batches`. Of several named sets, the first is shown.
            samples: The number of samples to show, or their indices as in `batch["tvdata"]["index"]`.
            draws: The number of augmentations per sample. By default there are enough to fill five columns
                for `train`, and one for any other split.
            epoch: The training epoch. The first augmentation shown is the one that this epoch draws.
            size: The longer side of each image, in pixels.
            path: If given, the picture is also saved to this file.
            device: The device that renders the augmentations.
        """
        return contact_sheet(
            self._ready(split), self._run(torch.device(device)), split, samples, draws, epoch, size, path
        )

    def finish(self, packed: PackedBatch) -> Any:
        """Turn a packed batch from one of the loaders into the augmented batch that a model takes.

        A Trainer does this for you. In a loop of your own, call `dm.finish(packed.to(device))`. The batch is
        rendered on that device, with the settings of the data module that packed it.
        """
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
        """Return a loader of packed validation batches, or a dict with one loader per named set."""
        if self._fitting and not self._ready().build().keys("val"):
            warnings.warn(f"Validation is skipped. {missing('val')}", stacklevel=2)
            return {}
        return self._eval_loaders("val")

    def test_dataloader(self) -> Loaders:
        """Return a loader of packed test batches, or a dict with one loader per named set."""
        return self._eval_loaders("test")

    def predict_dataloader(self) -> Loaders:
        """Return a loader of packed batches to predict on."""
        return self._eval_loaders("predict")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Finish a packed batch, and return anything else untouched."""
        return self.finish(batch) if isinstance(batch, PackedBatch) else batch

    def state_dict(self) -> dict[str, Any]:
        """Return the seed, a record of each split's samples, and all else that an exact resume needs."""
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
        """Restore a saved state. Its seed is used unless `seed` was given.

        A warning says if samples that were trained on are now held out, or if resuming will not be exact.
        """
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
    """Mix `number` into a data module's seed, so that the members of a `Combined` draw differently."""
    data._seed_offset = number
