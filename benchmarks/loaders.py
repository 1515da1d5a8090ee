"""Each library's loader of a folder of JPEG files. All crop, flip and normalise, and shuffle each epoch.

A function here returns the work of one epoch, which in turn returns that epoch's last batch. Peers are
imported where they are used, so that a missing one is only left out.
"""

import os
import tarfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import torch
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.dlpack import from_dlpack

import tvdata
from benchmarks.contenders import IMAGENET, MEAN_255, STD_255, torchvision_batch, torchvision_ending
from benchmarks.harness import Run
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload
from tvdata import sources
from tvdata import transforms as T

_STEPS = RECIPES["basic"].tvdata


def last(items: Iterable[Any]) -> Any:
    """Go through `items` as a training loop does, keeping only the latest."""
    return deque(items, maxlen=1)[0]


def jpeg_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.jpg"))


def bare_decoding(folder: Path, *, reads: bool = False) -> Run:
    """Decode every file whole. Unless it `reads` them, their bytes are in memory already."""
    files = jpeg_files(folder)
    held = [file.read_bytes() for file in files]
    return lambda: last(map(simplejpeg.decode_jpeg, map(Path.read_bytes, files) if reads else held))


def data_module(work: Workload, folder: Path, recipe: str = "basic", **options: Any) -> tvdata.DataModule:
    """Return a data module of the files in `folder`."""
    return tvdata.DataModule(
        train=sources.ImageFolder(folder),
        train_transforms=RECIPES[recipe].tvdata(T, work.size),
        normalize="imagenet",
        batch_size=len(work.photos),
        **options,
    )


def all_workers() -> int:
    """Return the workers that tvdata takes by default, so that every peer can be given as many."""
    return tvdata.DataModule(train=TensorDataset(torch.zeros(1, 3, 1, 1))).train_dataloader().num_workers


def tvdata_packed(work: Workload, folder: Path, num_workers: int = 0, **options: Any) -> Run:
    """Do all that the host does when a GPU renders. Each call is the same data module's next epoch."""
    return partial(last, data_module(work, folder, num_workers=num_workers, **options).train_dataloader())


def tvdata_finished(work: Workload, folder: Path, **options: Any) -> Run:
    """Load the next epoch and render it on the workload's device."""
    module, epochs = data_module(work, folder, **options), count()
    return lambda: last(module.batches("train", epoch=next(epochs), device=work.device))


def _decode(file: str) -> torch.Tensor:
    return torch.from_numpy(simplejpeg.decode_jpeg(Path(file).read_bytes())).permute(2, 0, 1)


def torchvision_dataset(work: Workload, folder: Path, *, tuned: bool) -> Any:
    """Return an `ImageFolder` as the tutorials write it, or one that yields uint8 from simplejpeg."""
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    steps = _STEPS(v2, work.size)
    if tuned:
        return ImageFolder(folder, v2.Compose(steps), loader=_decode)
    return ImageFolder(folder, v2.Compose([*steps, *torchvision_ending(pil=True)]))


def torchvision_epoch(work: Workload, folder: Path, workers: int, *, tuned: bool) -> Run:
    """Use a `DataLoader`. Tuned, its workers persist and send uint8, which fills a reused batch."""
    loader = DataLoader(
        torchvision_dataset(work, folder, tuned=tuned),
        len(work.photos),
        shuffle=True,
        num_workers=workers,
        persistent_workers=tuned and workers > 0,
    )
    if not tuned:
        return lambda: last({"image": images, "label": labels} for images, labels in loader)
    collate = torchvision_batch(work)
    return lambda: last(
        collate({"image": image} for image in images) | {"label": labels} for images, labels in loader
    )


def dali_pipeline(work: Workload, folder: Path, threads: int, *, finishes: bool = True, ahead: bool) -> Any:
    """Return DALI's pipeline, which decodes only each crop, on the workload's device.

    Args:
        finishes: Whether it goes on to resize, with antialiasing, and to flip and normalise.
        ahead: Whether it prepares batches in the background, which would run into the next contender's turn.
    """
    dali = import_module("nvidia.dali")
    fn, on_gpu = dali.fn, work.device.type == "cuda"
    executor = {} if ahead else {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}
    device_id = torch.cuda.current_device() if on_gpu else None
    pipeline = dali.Pipeline(len(work.photos), threads, device_id, seed=0, **executor)
    with pipeline:
        encoded, labels = fn.readers.file(file_root=str(folder), shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(encoded, device="mixed" if on_gpu else "cpu")
        if finishes:
            images = fn.crop_mirror_normalize(
                fn.resize(images, size=[work.size, work.size]),
                mirror=fn.random.coin_flip(),
                mean=MEAN_255,
                std=STD_255,
                dtype=dali.types.FLOAT,
                output_layout="HWC",
            )
        pipeline.set_outputs(images, labels.gpu() if on_gpu else labels)
    pipeline.build()
    return pipeline


def dali_crops(work: Workload, folder: Path) -> Run:
    """Read the files and decode a random crop of each, on one thread."""
    pipeline = dali_pipeline(work, folder, 1, finishes=False, ahead=False)
    steps = len(jpeg_files(folder)) // len(work.photos)
    return lambda: last(pipeline.run()[0] for _ in range(steps))


def dali_epoch(work: Workload, folder: Path, threads: int) -> Run:
    """Hand out views of DALI's own buffers, which it uses again."""
    pipeline = dali_pipeline(work, folder, threads, ahead=False)
    steps = len(jpeg_files(folder)) // len(work.photos)

    def batch() -> dict[str, torch.Tensor]:
        images, labels = (from_dlpack(each.as_tensor()) for each in pipeline.run())
        return {"image": images.permute(0, 3, 1, 2), "label": labels[:, 0].long()}

    return lambda: last(batch() for _ in range(steps))


def _bind_threads(cores: set[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):  # It has ended since it was listed.
            os.sched_setaffinity(int(thread.name), cores)


def on_one_core(run: Run) -> Run:
    """Bind all threads of this process to one core during `run`, for a library with no such setting."""
    run()  # Its pool of threads is made now, with a thread for every core.
    cores = os.sched_getaffinity(0)

    def bound() -> Any:
        _bind_threads({max(cores)})
        try:
            return run()
        finally:
            _bind_threads(cores)

    return bound


def turboloader_epoch(work: Workload, folder: Path, *, tuned: bool, antialias: bool = True) -> Run:
    """Read the files from a TAR archive, on all cores. Tuned, its compiled loader fills a reused batch."""
    turboloader = import_module("turboloader")
    files, archive, epochs = jpeg_files(folder), folder.with_suffix(".tar"), count()
    if not archive.exists():
        with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
            for file in files:
                tar.add(file, file.name)
    # An archive has no labels, so they are looked up by each sample's index.
    labels = torch.from_numpy(np.unique([file.parent.name for file in files], return_inverse=True)[1])
    size, batch_size = work.size, len(work.photos)
    options = {"batch_size": batch_size, "shuffle": True, "train_aug": True, "antialias": antialias}

    if not tuned:
        normalize = turboloader.ImageNetNormalize()
        loader = turboloader.DataLoader(
            str(archive), image_size=size, output_format="pytorch", transform=normalize, **options
        )

        def usual() -> Any:
            loader.set_epoch(next(epochs))
            return last(
                {"image": torch.from_numpy(x), "label": labels[meta["indices"]]} for x, meta in loader
            )

        return usual

    # `pin_memory=True` fills buffers in the same way, but allocates them afresh in each of our short epochs.
    core = import_module("_turboloader").DirectBatchLoader(
        str(archive), size, size, chw=False, mean=IMAGENET.mean, std=IMAGENET.std, **options
    )
    images = torch.empty(batch_size, size, size, 3)

    def reusing() -> Any:
        core.begin_epoch(next(epochs))
        filled = iter(partial(core.next_batch_into, images.numpy()), None)
        return last(
            {"image": images.permute(0, 3, 1, 2), "label": labels[meta["indices"]]} for meta in filled
        )

    return reusing
