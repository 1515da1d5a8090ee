"""The suites for a GPU. Nothing in them needs CUDA, so the tests run them on the CPU."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import repeat
from pathlib import Path
from typing import Any

import torch

import tvdata
from benchmarks.contenders import everyone
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.loading import data_module, rendering
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload


def on_device(work: Workload) -> Iterator[Case]:
    section = Section(
        "Pixels on the device",
        "A stack of photos of one size, timed by the clock with planning included. torchvision takes one "
        "sample after another, so that each has its own draws.",
    )
    even = work.of_one_size()
    for name in ("basic", "jitter", "randaugment"):
        contenders = everyone(replace(RECIPES[name], albumentations=None), even)
        del contenders["torchvision, PIL"]
        title, goals = f"{RECIPES[name].title}, on the device", [Goal(10, "Kornia"), Goal(10, "torchvision")]
        yield Case(title, contenders, len(even.photos), section=section, goals=goals)


def _decoding_on_device(work: Workload, folder: Path) -> Run:
    import_module("torchcodec")  # Without it, this contender is left out.
    return rendering(work, folder, decode="device")


def decoding(work: Workload) -> Iterator[Case]:
    section = Section("Where JPEG files are decoded", 'From files to batches, with `num_workers="auto"`.')
    with work.on_disk(batches=16) as (folder, count):
        contenders = {
            'decode="host"': partial(rendering, work, folder),
            'decode="device"': partial(_decoding_on_device, work, folder),
        }
        yield Case("Rendered batches from JPEG files", contenders, count, section=section)


def _resnet50() -> Any:
    from torchvision.models import resnet50

    return resnet50()


def _trainer(model: Any, device: torch.device, epoch: Callable[[], Iterable[dict[str, Any]]]) -> Run:
    """Train `model` for an epoch in mixed bfloat16, and return each step's loss."""
    model = model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    def step(batch: dict[str, Any]) -> torch.Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            loss: Any = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()  # type: ignore[no-any-return]

    return lambda: torch.stack([step(batch) for batch in epoch()])


def training(work: Workload, model: Callable[[], Any] = _resnet50, steps: int = 40) -> Iterator[Case]:
    section = Section(
        "Training",
        f"Epochs of {steps} SGD steps in a plain loop, with the start of the loader. The synthetic batch is "
        "one tensor that stays on the device.",
    )
    count = steps * len(work.photos)

    def synthetic() -> Run:
        image = torch.randn(len(work.photos), work.size, work.size, 3).to(work.device, torch.bfloat16)
        batch = {"image": image.permute(0, 3, 1, 2), "label": image.new_zeros(len(image), dtype=torch.int64)}
        return _trainer(model(), work.device, lambda: repeat(batch, steps))

    with work.on_disk(batches=4) as (folder, files):

        def cached(on_device: bool) -> Run:
            cache = tvdata.Cache(folder.with_name("cache"), on_device=on_device)
            order = [index % files for index in range(count)]
            module = data_module(work, folder, cache=cache, dtype="bfloat16", sampler=lambda *_: order)
            return _trainer(model(), work.device, lambda: module.batches("train", device=work.device))

        contenders: dict[str, Callable[[], Run]] = {
            "tvdata, cache": partial(cached, False),
            "tvdata, on_device=True": partial(cached, True),
            "Synthetic tensors": synthetic,
        }
        goal = Goal(0.98, "Synthetic", "share")
        yield Case("ResNet-50 in bf16 from the cache", contenders, count, section=section, goals=[goal])
