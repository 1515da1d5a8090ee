"""A Lightning `Trainer`, fed by each loader in turn. Nothing here needs CUDA, so tests run it on the CPU."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

import tvdata
from benchmarks.contenders import MEAN_255, STD_255
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section, self_timed, wait_for_device
from benchmarks.loaders import all_workers, dali_pipeline, data_module, jpeg_files, torchvision_dataset
from benchmarks.workload import Workload

_FILES, _CACHE, _SYNTHETIC, _TORCHVISION = (
    "tvdata, JPEG files",
    "tvdata, cache",
    "Synthetic tensors",
    "torchvision DataLoader, tuned",
)
_BATCHES_ON_DISK = 4


def _resnet(name: str) -> Any:
    return import_module("torchvision.models").get_model(name)


# By name, a function that makes the network, and its goals.
Networks = Mapping[str, tuple[Callable[[], torch.nn.Module], Sequence[Goal]]]
NETWORKS: Networks = {
    "ResNet-50": (
        partial(_resnet, "resnet50"),
        [Goal(0.98, _SYNTHETIC, "share", of=_CACHE), Goal(0.95, _SYNTHETIC, "share", of=_FILES)],
    ),
    "ResNet-18": (partial(_resnet, "resnet18"), [Goal(2, _TORCHVISION, of=_FILES)]),
}


class Classifier(LightningModule):
    """Trains `network` with SGD, and notes when the device has finished each step that `marks` names."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)
        self.register_buffer("gain", 1 / torch.tensor(STD_255).view(3, 1, 1))
        self.register_buffer("bias", -torch.tensor(MEAN_255).view(3, 1, 1) * self.get_buffer("gain"))
        self.marks: dict[int, float] = {}

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        images, labels = (batch["image"], batch["label"]) if isinstance(batch, Mapping) else batch
        if images.dtype == torch.uint8:  # The DataLoader leaves this step to the device.
            images = images.to(torch.bfloat16, memory_format=torch.channels_last)
            images = images.mul_(self.get_buffer("gain")).add_(self.get_buffer("bias"))
        return torch.nn.functional.cross_entropy(self.network(images), labels)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx + 1 in self.marks:
            wait_for_device()
            self.marks[batch_idx + 1] = time.perf_counter()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.001, momentum=0.9)


def _fit(model: Classifier, data: Any, device: torch.device, untimed: int, timed: int) -> float:
    """Return the seconds that `timed` steps take, after `untimed` others."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    model.marks = dict.fromkeys((untimed, untimed + timed), float("nan"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        Trainer(
            accelerator=device.type,
            devices=1,
            precision="bf16-mixed",
            benchmark=True,
            max_steps=untimed + timed,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(model, data)
    return model.marks[untimed + timed] - model.marks[untimed]


@dataclass(frozen=True)
class _Repeated:
    """An epoch of `steps` batches, each of which `batch()` returns."""

    batch: Callable[[], Any]
    steps: int

    def __iter__(self) -> Iterator[Any]:
        return (self.batch() for _ in range(self.steps))


@dataclass(frozen=True)
class _Feeds:
    """What each contender gives to `Trainer.fit`: an epoch of `steps` batches from the files in `folder`."""

    work: Workload
    folder: Path
    workers: int
    steps: int

    def order(self) -> list[int]:
        """Return an epoch that goes through the few files again and again, shuffled each time."""
        files, rng = len(jpeg_files(self.folder)), np.random.default_rng(0)
        passes = (rng.permutation(files).tolist() for _ in count())
        return list(islice(chain.from_iterable(passes), self.steps * len(self.work.photos)))

    def tvdata(self, **options: Any) -> tvdata.DataModule:
        order = self.order()
        return data_module(
            self.work, self.folder, num_workers=self.workers, sampler=lambda *_: order, **options
        )

    def synthetic(self) -> Iterable[Any]:
        batch_size, size, device = len(self.work.photos), self.work.size, self.work.device
        images = torch.randn(batch_size, size, size, 3).to(device, torch.bfloat16).permute(0, 3, 1, 2)
        labels = (torch.arange(batch_size) % 2).to(device)
        return _Repeated(lambda: (images, labels), self.steps)

    def torchvision(self) -> DataLoader[Any]:
        return DataLoader(
            torchvision_dataset(self.work, self.folder, tuned=True),
            len(self.work.photos),
            sampler=self.order(),
            num_workers=self.workers,
            pin_memory=self.work.device.type == "cuda",
        )

    def dali(self) -> Iterable[Any]:
        pipeline = dali_pipeline(self.work, self.folder, self.workers, ahead=True)
        batches = import_module("nvidia.dali.plugin.pytorch").DALIGenericIterator(
            pipeline, ["image", "label"]
        )

        def batch() -> tuple[Tensor, Tensor]:
            (outputs,) = next(batches)
            return outputs["image"].permute(0, 3, 1, 2), outputs["label"][:, 0].long()

        return _Repeated(batch, self.steps)


def training(
    work: Workload, networks: Networks = NETWORKS, untimed: int = 16, timed: int = 48
) -> Iterator[Case]:
    workers = all_workers()
    section = Section(
        "Training",
        'A Lightning `Trainer` with `precision="bf16-mixed"`, a channels-last model and SGD. Each round is a '
        f"new `fit`, of which {timed} steps are timed after {untimed} that are not. The epoch goes on beyond "
        f"them, so loaders work throughout. Every loader has {workers} workers, and crops, flips and "
        "normalises. The synthetic batch is one tensor that stays on the device. torchvision's workers "
        "decode with simplejpeg and send pinned uint8, which the device normalises. DALI decodes on the "
        "device.",
    )

    def prepare(network: Callable[[], torch.nn.Module], feed: Callable[[], Any]) -> Run:
        fit = partial(_fit, Classifier(network()), feed(), work.device)
        # This fills the cache, compiles kernels, lets cuDNN choose its algorithms, and reads the files once.
        fit(1, _BATCHES_ON_DISK)
        return partial(fit, untimed, timed)

    with work.on_disk(_BATCHES_ON_DISK) as (folder, _):
        feeds, store = _Feeds(work, folder, workers, untimed + timed + 4 * workers), folder.with_name("cache")
        data: dict[str, Callable[[], Any]] = {
            _FILES: feeds.tvdata,
            _CACHE: partial(feeds.tvdata, cache=store),
            "tvdata, on_device=True": partial(feeds.tvdata, cache=tvdata.Cache(store, on_device=True)),
            _SYNTHETIC: feeds.synthetic,
            _TORCHVISION: feeds.torchvision,
            "DALI": feeds.dali,
        }
        for name, (network, goals) in networks.items():
            yield Case(
                f"{name} in bf16",
                {contender: partial(prepare, network, feed) for contender, feed in data.items()},
                timed * len(work.photos),
                self_timed,
                section=section,
                goals=goals,
                warm_up=False,
            )
