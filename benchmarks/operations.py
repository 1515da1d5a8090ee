"""Single operations, beside torchvision's PIL and tensor paths."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

import tvdata
from benchmarks.contenders import torchvision_ending, tvdata_name
from benchmarks.harness import Case, Run, Section, wall_clock
from benchmarks.loaders import last
from benchmarks.recipes import BILINEAR
from benchmarks.workload import Workload
from tvdata import transforms as T

SECTION = Section(
    "Single operations",
    "tvdata always puts out a stacked float32 batch. *Bare* is torchvision's operation alone, on one image "
    "after another, in the input's dtype and with nothing kept, so it does less. *Same work* also converts "
    "to float32 and stacks, and *tuned* does that work into a batch that it uses again. Tensors are given in "
    "the faster of the channels-last and contiguous layouts. The ImageNet pipeline is crop, flip, "
    "TrivialAugmentWide, normalisation and erasing, and ends in float32 even when bare.",
)


@dataclass(frozen=True)
class Operation:
    """Steps from square images of `side` to `size`. `erasing` adds normalisation and erasing with that p."""

    title: str
    side: int
    size: int
    steps: Callable[[Any, int], list[Any]]
    erasing: float = 0


def _imagenet(T: Any, size: int) -> list[Any]:
    policy = T.TrivialAugmentWide(interpolation=BILINEAR)
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), policy]


OPERATIONS = (
    Operation("Resize 500 to 256", 500, 256, lambda T, size: [T.Resize(size)]),
    Operation("Horizontal flip at 256", 256, 256, lambda T, size: [T.RandomHorizontalFlip(p=1)]),
    Operation("RandomResizedCrop 500 to 224", 500, 224, lambda T, size: [T.RandomResizedCrop(size)]),
    Operation("RandAugment at 224", 224, 224, lambda T, size: [T.RandAugment(interpolation=BILINEAR)]),
    Operation("ImageNet pipeline 500 to 224", 500, 224, _imagenet, erasing=0.1),
)


def _tvdata(operation: Operation, images: list[np.ndarray]) -> Run:
    erasing = [T.RandomErasing(p=operation.erasing)] if operation.erasing else []
    steps = [*operation.steps(T, operation.size), *erasing]
    pipeline = tvdata.Pipeline(steps, normalize="imagenet" if erasing else None)
    samples = [{"image": image} for image in images]
    return lambda: pipeline(samples)["image"]


def _torchvision(operation: Operation, images: list[np.ndarray], *, pil: bool, form: str) -> Run:
    from torchvision.transforms import v2

    steps = operation.steps(v2, operation.size)
    if operation.erasing:
        steps += [*torchvision_ending(pil), v2.RandomErasing(p=operation.erasing)]
    elif form != "bare":
        steps += torchvision_ending(pil, normalize=False)
    transform = v2.Compose(steps) if len(steps) > 1 else steps[0]

    shape = (len(images), 3, operation.size, operation.size)
    reused = [torch.empty(shape), torch.empty(shape, memory_format=torch.channels_last)]

    def run(inputs: list[Any]) -> Any:
        done = map(transform, inputs)
        if form != "tuned":
            return last(done) if form == "bare" else torch.stack(list(done))
        for index, image in enumerate(done):
            if index == 0:
                batch = reused[image.stride(0) == 1]  # The layout that the images come in.
            batch[index].copy_(image)
        return batch

    def trial(inputs: list[Any]) -> float:
        torch.manual_seed(0)  # Both layouts get the same draws.
        return min(wall_clock(partial(run, inputs[:8])) for _ in range(3))

    if pil:
        return partial(run, [Image.fromarray(image) for image in images])
    views = [torch.from_numpy(image).permute(2, 0, 1) for image in images]
    return partial(run, min(views, [view.contiguous() for view in views], key=trial))


def single(operation: Operation, work: Workload) -> Iterator[Case]:
    """Time `operation` on uint8 input, and on float32, which PIL cannot hold in colour."""
    squares = [np.array(image.resize((operation.side,) * 2)) for image in work.pil_images()]
    for dtype, paths in (("uint8", ("PIL", "tensor")), ("float32", ("tensor",))):
        images = squares if dtype == "uint8" else [square / np.float32(255) for square in squares]
        contenders = {tvdata_name(work.device): partial(_tvdata, operation, images)}
        for form in ("same work", "tuned", "bare"):
            for path in paths:
                peer = partial(_torchvision, operation, images, pil=path == "PIL", form=form)
                contenders[f"torchvision, {path}, {form}"] = peer
        yield Case(f"{operation.title}, {dtype}", contenders, len(images), section=SECTION)


def operations(work: Workload) -> Iterator[Case]:
    for operation in OPERATIONS:
        yield from single(operation, work)
