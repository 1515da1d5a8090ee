"""Trains one model on one recipe through tvdata and through torchvision, and compares the results.

python -m benchmarks.accuracy fashion /usr/share/datasets/fashion-mnist
python -m benchmarks.accuracy finetune FOLDER
python -m benchmarks.accuracy agreement FOLDER
"""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision.transforms import v2

import tvdata
from benchmarks.contenders import IMAGENET
from tvdata import sources
from tvdata import transforms as T

PRETRAINED = "resnet18.a1_in1k"
Batches = Callable[[str, int], Iterable[tuple[Tensor, Tensor]]]


@dataclass(frozen=True)
class Experiment:
    """What both libraries share. `steps` makes the train and eval lists from a module of transforms."""

    train: Any
    val: Any
    steps: Callable[[Any], tuple[list[Any], list[Any]]]
    normalize: dict[str, list[float]]
    model: Callable[[], nn.Module]
    epochs: int
    batch_size: int
    learning_rate: float


def fashion(folder: Path) -> Experiment:
    def split(name: str) -> sources.Idx:
        return sources.Idx(
            folder / f"{name}-images-idx3-ubyte.gz", folder / f"{name}-labels-idx1-ubyte.gz", mode="L"
        )

    def model() -> nn.Module:
        return nn.Sequential(
            *(nn.Conv2d(1, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
        )

    def steps(library: Any) -> tuple[list[Any], list[Any]]:
        crop = library.RandomResizedCrop(28, scale=(0.7, 1))
        return [crop, library.RandomHorizontalFlip(), library.ColorJitter(0.3, 0.3)], []

    return Experiment(
        split("train"), split("t10k"), steps, {"mean": [0.286], "std": [0.353]}, model, 1, 128, 1e-2
    )


def finetune(folder: Path) -> Experiment:
    photos = sources.ImageFolder(folder)

    def steps(library: Any) -> tuple[list[Any], list[Any]]:
        crop = library.RandomResizedCrop(128, scale=(0.35, 1))
        return [crop, library.RandomHorizontalFlip()], [library.Resize(144), library.CenterCrop(128)]

    def model() -> nn.Module:
        return timm.create_model(PRETRAINED, pretrained=True, num_classes=len(photos.classes or ()))

    train, val = (Subset(photos, range(first, len(photos), 2)) for first in (0, 1))
    normalize = {"mean": list(IMAGENET.mean), "std": list(IMAGENET.std)}
    return Experiment(train, val, steps, normalize, model, 5, 20, 2e-3)


def through_tvdata(experiment: Experiment, seed: int) -> Batches:
    train_steps, eval_steps = experiment.steps(T)
    data = tvdata.DataModule(
        train=experiment.train,
        val=experiment.val,
        train_transforms=train_steps,
        eval_transforms=eval_steps,
        normalize=experiment.normalize,
        batch_size=experiment.batch_size,
        num_workers=0,
        seed=seed,
    )
    return lambda split, epoch: ((b["image"], b["label"]) for b in data.batches(split, epoch=epoch))


class _Transformed(Dataset[tuple[Tensor, int]]):
    def __init__(self, dataset: Any, steps: list[Any], normalize: dict[str, list[float]]) -> None:
        finish = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(**normalize)]
        self.dataset, self.transform = dataset, v2.Compose([*steps, *finish])

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        sample = self.dataset[index]
        return self.transform(Image.fromarray(np.squeeze(sample["image"]))), sample["label"]


def through_torchvision(experiment: Experiment, seed: int) -> Batches:
    steps = dict(zip(("train", "val"), experiment.steps(v2), strict=True))

    def batches(split: str, epoch: int) -> Iterable[tuple[Tensor, Tensor]]:
        dataset = _Transformed(getattr(experiment, split), steps[split], experiment.normalize)
        for images, labels in DataLoader(dataset, experiment.batch_size, shuffle=split == "train"):
            yield images.to(memory_format=torch.channels_last), labels

    return batches


def accuracy(experiment: Experiment, batches: Batches, seed: int) -> float:
    """Train with AdamW and a one-cycle schedule, and return the validation accuracy."""
    torch.manual_seed(seed)
    model = experiment.model().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = experiment.epochs * -(-len(experiment.train) // experiment.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, experiment.learning_rate, steps)
    for epoch in range(experiment.epochs):
        for images, labels in batches("train", epoch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        return sum(int((model(x).argmax(1) == y).sum()) for x, y in batches("val", 0)) / len(experiment.val)


def compare(experiment: Experiment, seeds: int) -> None:
    """Print each library's results. They take turns, after a first batch that compiles and downloads."""
    libraries = {"tvdata": through_tvdata, "torchvision": through_torchvision}
    for through in libraries.values():
        experiment.model()(next(iter(through(experiment, 0)("train", 0)))[0])
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in libraries}
    for seed, (name, through) in product(range(seeds), libraries.items()):
        start = time.perf_counter()
        score = 100 * accuracy(experiment, through(experiment, seed), seed)
        runs[name].append((score, time.perf_counter() - start))
    print("| Transforms | Accuracy by seed, % | Mean ± deviation | Seconds by seed |\n|---|---|---|---|")
    for name, results in runs.items():
        scores, seconds = zip(*results, strict=True)
        each, times = ", ".join(f"{s:.1f}" for s in scores), ", ".join(f"{s:.0f}" for s in seconds)
        print(f"| {name} | {each} | {mean(scores):.1f} ± {stdev(scores):.1f} | {times} |")


def agreement(folder: Path) -> None:
    """Compare the pretrained model's ImageNet classes under timm's evaluation transforms and under ours."""
    model: Any = timm.create_model(PRETRAINED, pretrained=True).eval()
    data: Any = timm.data
    theirs = data.create_transform(**data.resolve_model_data_config(model))
    ours = tvdata.Pipeline([T.Resize(235, "bicubic"), T.CenterCrop(224)], normalize="imagenet")
    photos, same = sources.ImageFolder(folder), 0
    with torch.no_grad():
        for index in range(len(photos)):
            record = photos.record(index)
            pair = torch.stack(
                [ours([record])["image"][0], theirs(Image.open(record["path"]).convert("RGB"))]
            )
            same += len(model(pair).argmax(1).unique()) == 1
    print(f"The top class is the same for {same} of {len(photos)} photos.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=["fashion", "finetune", "agreement"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.experiment == "agreement":
        agreement(options.folder)
    else:
        compare({"fashion": fashion, "finetune": finetune}[options.experiment](options.folder), options.seeds)
