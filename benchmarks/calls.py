"""How much Python runs for each sample of a packed batch."""

import cProfile
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

import tvdata
from benchmarks import small
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section, self_timed
from benchmarks.loaders import jpeg_files, last
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload, generated_targets
from tvdata import sources
from tvdata import transforms as T

_SECTION = Section(
    "Function calls on the host",
    "cProfile counts the calls of Python and built-in functions while the loader, with `num_workers=0`, "
    "packs one batch. The figure is the difference between two batch sizes, per further sample.",
)


class Photos(Dataset[tuple[Image.Image, int]]):
    """A dataset as a user writes it."""

    def __init__(self, folder: Path) -> None:
        self.files = jpeg_files(folder)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return Image.open(self.files[index]).convert("RGB"), index % 2


def with_boxes(folder: Path) -> sources.Coco:
    """Return the folder's photos as a COCO dataset with generated boxes."""
    images: list[dict[str, Any]] = []
    objects: list[dict[str, Any]] = []
    for number, file in enumerate(jpeg_files(folder)):
        with Image.open(file) as image:
            width, height = image.size
        name = file.relative_to(folder).as_posix()
        images.append({"id": number, "file_name": name, "height": height, "width": width})
        for box in generated_targets(number, height, width)["boxes"]:
            xywh = np.concatenate([box[:2], box[2:] - box[:2]]).tolist()
            objects.append({"id": len(objects), "image_id": number, "category_id": 1, "bbox": xywh})
    annotations = folder.with_suffix(".json")
    categories = [{"id": 1, "name": "object"}]
    annotations.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    return sources.Coco(folder, annotations)


def _calls(loader: Any) -> int:
    with cProfile.Profile() as profile:
        next(iter(loader))
    return sum(entry.callcount for entry in profile.getstats())


def per_further_sample(make: Callable[[], Any], steps: list[Any], cache: Path | None = None) -> Run:
    """Compare a batch of a quarter of the dataset with one of all of it, in epochs after the first."""
    dataset = make()
    sizes = len(dataset) // 4, len(dataset)
    few, many = (
        tvdata.DataModule(
            train=dataset, train_transforms=steps, batch_size=size, num_workers=0, cache=cache
        ).train_dataloader()
        for size in sizes
    )
    last(few), last(many)
    return lambda: (_calls(many) - _calls(few)) / (sizes[1] - sizes[0])


def calls(work: Workload) -> Iterator[Case]:
    with work.on_disk(batches=4) as (folder, count):
        cache, (images, labels) = folder.with_name("cache"), small.dataset(work, count)
        basic, boxes = (RECIPES[name].tvdata(T, work.size) for name in ("basic", "detection"))
        rows: dict[str, tuple[Callable[[], Any], list[Any], Path | None]] = {
            "the cache": (partial(sources.ImageFolder, folder), basic, cache),
            "the cache, with boxes": (partial(with_boxes, folder), boxes, cache),
            "a user's cached dataset": (partial(Photos, folder), basic, cache),
            "a TensorDataset": (partial(TensorDataset, images, labels), small.STEPS, None),
            "sources.Arrays": (partial(small.arrays, images, labels), small.STEPS, None),
        }
        for name, arguments in rows.items():
            yield Case(
                f"Function calls per further sample, from {name}",
                {"tvdata": partial(per_further_sample, *arguments)},
                clock=self_timed,
                section=_SECTION,
                goals=[Goal(2, kind="calls")],
                counts="Calls",
            )
