"""Images of 32 px in memory, as in CIFAR, beside batched torch written by hand."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import TensorDataset

import tvdata
from benchmarks.contenders import MEAN_255, STD_255
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.loaders import last
from benchmarks.workload import Workload
from tvdata import sources
from tvdata import transforms as T

SIDE, PADDING = 32, 4
STEPS = [T.RandomCrop(SIDE, padding=PADDING), T.RandomHorizontalFlip()]
_MEAN, _STD = (torch.tensor(values).view(3, 1, 1) for values in (MEAN_255, STD_255))
_CHUNK = 128  # So many float32 images stay in the CPU's cache.
_SECTION = Section(
    "Small images in memory",
    "Shuffled epochs of eight batches, padded by 4 px, cropped, flipped and normalised on the CPU. By hand, "
    "torch pads each batch and indexes its windows. Tuned, it pads the dataset once beforehand, selects the "
    "crops in one call, and uses its buffers again.",
)


def dataset(work: Workload, length: int) -> tuple[Tensor, Tensor]:
    """Return the photos, repeated, as `length` small uint8 images in NCHW, and a label for each."""
    pixels = np.stack([np.asarray(image.resize((SIDE, SIDE))) for image in work.pil_images()])
    labels = torch.arange(length) % len(pixels)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)[labels].contiguous(), labels


def arrays(images: Tensor, labels: Tensor) -> Any:
    return sources.Arrays({"image": images, "label": labels})


def _tvdata(source: Callable[[Tensor, Tensor], Any], images: Tensor, labels: Tensor, batch_size: int) -> Run:
    module = tvdata.DataModule(
        train=source(images, labels),
        train_transforms=STEPS,
        normalize="imagenet",
        batch_size=batch_size,
        num_workers=0,
    )
    epochs = count()
    return lambda: last(module.batches("train", epoch=next(epochs)))


def _by_hand(
    make: Callable[[Tensor, int], Callable[[Tensor], Tensor]], images: Tensor, labels: Tensor, batch_size: int
) -> Run:
    augment = make(images, batch_size)
    return lambda: last(
        {"image": augment(indices), "label": labels[indices]}
        for indices in torch.randperm(len(images)).view(-1, batch_size)
    )


def _usual(images: Tensor, batch_size: int) -> Callable[[Tensor], Tensor]:
    def augment(indices: Tensor) -> Tensor:
        windows = pad(images[indices], [PADDING] * 4).unfold(2, SIDE, 1).unfold(3, SIDE, 1)
        top, left = torch.randint(2 * PADDING + 1, (2, batch_size))
        crops, flipped = windows[torch.arange(batch_size), :, top, left], torch.rand(batch_size) < 0.5
        crops[flipped] = crops[flipped].flip(3)
        return (crops - _MEAN) / _STD

    return augment


def _tuned(images: Tensor, batch_size: int) -> Callable[[Tensor], Tensor]:
    padded = pad(images, [PADDING] * 4)
    image, plane, row, _ = padded.stride()
    # Window n is the crop whose first pixel is the n-th byte of the dataset.
    starts = (len(padded) - 1) * image + 2 * PADDING * (row + 1) + 1
    windows = padded.as_strided((starts, 3, SIDE, SIDE), (1, plane, row, 1))
    crops = torch.empty(batch_size, 3, SIDE, SIDE, dtype=torch.uint8)
    batch = torch.empty(crops.shape)
    gain, bias = (each.expand(3, SIDE, SIDE).contiguous() for each in (1 / _STD, -_MEAN / _STD))

    def augment(indices: Tensor) -> Tensor:
        top, left = torch.randint(2 * PADDING + 1, (2, batch_size))
        torch.index_select(windows, 0, indices * image + top * row + left, out=crops)
        flipped = (torch.rand(batch_size) < 0.5).nonzero()[:, 0]
        crops.index_copy_(0, flipped, crops.index_select(0, flipped).flip(3))
        for start in range(0, batch_size, _CHUNK):
            chunk = batch[start : start + _CHUNK].copy_(crops[start : start + _CHUNK])
            torch.addcmul(bias, chunk, gain, out=chunk)
        return batch

    return augment


def small(work: Workload, batch_size: int = 1024) -> Iterator[Case]:
    images, labels = dataset(work, 8 * batch_size)
    given = images, labels, batch_size
    ours = {
        "tvdata, Arrays": partial(_tvdata, arrays, *given),
        "tvdata, TensorDataset": partial(_tvdata, TensorDataset, *given),
    }
    theirs = {
        "torch by hand, usual": partial(_by_hand, _usual, *given),
        "torch by hand, tuned": partial(_by_hand, _tuned, *given),
    }
    title = f"Crop and flip {SIDE} px images from memory, batch {batch_size}"
    goals = [Goal(1.5, peer, of=name) for peer in theirs for name in ours]
    yield Case(title, ours | theirs, len(images), section=_SECTION, goals=goals)
