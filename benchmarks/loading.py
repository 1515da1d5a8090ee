"""What a batch costs the host, from JPEG files and from the cache."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import simplejpeg
import torch
from PIL import Image

import tvdata
from benchmarks.contenders import torchvision_ending
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload
from tvdata import sources
from tvdata import transforms as T

_STEPS = RECIPES["basic"].tvdata


def data_module(work: Workload, folder: Path, **options: Any) -> tvdata.DataModule:
    """Return a data module that crops, flips and normalises the files in `folder`."""
    return tvdata.DataModule(
        train=sources.ImageFolder(folder),
        train_transforms=_STEPS(T, work.size),
        normalize="imagenet",
        batch_size=len(work.photos),
        **options,
    )


def last(items: Iterable[Any]) -> Any:
    """Go through `items` as a training loop does, keeping only the latest."""
    return deque(items, maxlen=1)[0]


def _packing(work: Workload, folder: Path, num_workers: int = 0, **options: Any) -> Run:
    return partial(last, data_module(work, folder, num_workers=num_workers, **options).train_dataloader())


def rendering(work: Workload, folder: Path, **options: Any) -> Run:
    """Load an epoch and render it on the workload's device."""
    module = data_module(work, folder, **options)
    return lambda: last(module.batches("train", device=work.device))


def _decoding(folder: Path, *, reads: bool) -> Run:
    files = sorted(folder.rglob("*.jpg"))
    held = [file.read_bytes() for file in files]
    return lambda: last(map(simplejpeg.decode_jpeg, map(Path.read_bytes, files) if reads else held))


def _torchvision(work: Workload, folder: Path, *, pil: bool) -> Run:
    from torchvision.transforms import v2

    def decode(file: Path) -> Any:
        if pil:
            return Image.open(file).convert("RGB")
        return torch.from_numpy(simplejpeg.decode_jpeg(file.read_bytes())).permute(2, 0, 1)

    transform = v2.Compose([decode, *_STEPS(v2, work.size), *torchvision_ending(pil)])
    files, count = sorted(folder.rglob("*.jpg")), len(work.photos)
    groups = [files[start : start + count] for start in range(0, len(files), count)]
    return lambda: last({"image": torch.stack([transform(file) for file in group])} for group in groups)


def jpeg(work: Workload) -> Iterator[Case]:
    section = Section(
        "Host cost from JPEG files",
        "The data module's loader, with `num_workers=0`, reads, plans, decodes and packs, and nothing is "
        "rendered. The bare decode is given the same files' bytes in memory, so it does not read them.",
    )
    with work.on_disk(batches=2) as (folder, count):
        contenders = {
            "tvdata, packed": partial(_packing, work, folder),
            "simplejpeg, bare decode": partial(_decoding, folder, reads=False),
            "simplejpeg, read and decode": partial(_decoding, folder, reads=True),
        }
        goal = Goal(1.2, "simplejpeg, bare", "cost")
        yield Case("Packed batches from JPEG files", contenders, count, section=section, goals=[goal])


def cache(work: Workload) -> Iterator[Case]:
    section = Section(
        "Host cost from the cache",
        "*Packed* is all that the host does when a GPU renders, and with `on_device=True` it packs no "
        "pixels. torchvision reads, decodes, crops, flips, normalises and stacks, all on the host; its "
        "tensor path decodes with simplejpeg. Only *rendered on the CPU* ends in the same batch as that.",
    )
    with work.on_disk(batches=4) as (folder, count):
        store = folder.with_name("cache")
        contenders = {
            "tvdata, packed": partial(_packing, work, folder, cache=store),
            "tvdata, on_device=True": partial(_packing, work, folder, cache=tvdata.Cache(store, None, True)),
            "tvdata, rendered on the CPU": partial(rendering, work, folder, cache=store, num_workers=0),
            "torchvision, PIL": partial(_torchvision, work, folder, pil=True),
            "torchvision, uint8 tensor": partial(_torchvision, work, folder, pil=False),
        }
        goal = Goal(25, "torchvision")
        yield Case("Packed batches from the cache", contenders, count, section=section, goals=[goal])


def threads(work: Workload) -> Iterator[Case]:
    section = Section("Loader threads", "Epochs of eight packed batches, with the start of the threads.")
    with work.on_disk(batches=8) as (folder, count):
        contenders = {
            "Two threads": partial(_packing, work, folder, 2),
            "One thread": partial(_packing, work, folder, 1),
        }
        goal = Goal(1.7, "One thread")
        yield Case("Two loader threads, from JPEG files", contenders, count, section=section, goals=[goal])
