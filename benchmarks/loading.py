"""The suites that load from JPEG files and from the cache, on the CPU."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import tvdata
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section, self_timed
from benchmarks.loaders import (
    all_workers,
    bare_decoding,
    dali_crops,
    dali_epoch,
    data_module,
    last,
    on_one_core,
    torchvision_epoch,
    turboloader_epoch,
    tvdata_finished,
    tvdata_packed,
)
from benchmarks.workload import Workload
from tvdata.io import native

_FINISHED = Section(
    "JPEG files to a finished batch",
    "Each loader reads, decodes, crops, flips and normalises into a float32 batch on the CPU, in epochs "
    "after its first. torchvision uses a `DataLoader`, with processes in the row for all cores. Tuned, it "
    "decodes with simplejpeg, keeps its workers, sends uint8 and fills a batch that it uses again. DALI "
    "reuses its buffers by itself. TurboLoader does less than the others: it reads one TAR archive, and "
    "decodes with libjpeg's fast, less exact DCT. It has no setting for threads, so the row for one thread "
    "binds them all to one core.",
)
_TURBOLOADER = {
    "TurboLoader, antialiased": partial(turboloader_epoch, tuned=False),
    "TurboLoader, antialiased, tuned": partial(turboloader_epoch, tuned=True),
    "TurboLoader, tuned (no antialiasing)": partial(turboloader_epoch, tuned=True, antialias=False),
}


def _peers(work: Workload, folder: Path, workers: int) -> dict[str, Callable[[], Run]]:
    """Return the peers' loaders, each with that many workers, or on one thread if there are none."""

    def turboloader(prepare: Callable[[Workload, Path], Run]) -> Run:
        return prepare(work, folder) if workers else on_one_core(prepare(work, folder))

    return {
        "torchvision, PIL": partial(torchvision_epoch, work, folder, workers, tuned=False),
        "torchvision, uint8 tensor, tuned": partial(torchvision_epoch, work, folder, workers, tuned=True),
        "DALI": partial(dali_epoch, work, folder, max(workers, 1)),
        **{name: partial(turboloader, prepare) for name, prepare in _TURBOLOADER.items()},
    }


def files(work: Workload) -> Iterator[Case]:
    with work.on_disk(batches=2) as (folder, count):
        ours = {"tvdata": partial(tvdata_finished, work, folder, num_workers=0)}
        goals = [Goal(1.6, "DALI"), Goal(1.6, "TurboLoader, antialiased")]
        title = "JPEG files to a finished batch, one thread"
        yield Case(title, ours | _peers(work, folder, 0), count, section=_FINISHED, goals=goals)


def _on_all_cores(work: Workload, folder: Path, workers: int) -> Run:
    """Let tvdata render on as many threads as it loads on, as it does when nothing limits torch's."""
    epoch = tvdata_finished(work, folder, num_workers=workers)

    def run() -> Any:
        before = torch.get_num_threads()
        torch.set_num_threads(workers)
        try:
            return epoch()
        finally:
            torch.set_num_threads(before)

    return run


def cores(work: Workload) -> Iterator[Case]:
    workers = all_workers()
    with work.on_disk(batches=6 * workers) as (folder, count):
        ours = {"tvdata": partial(_on_all_cores, work, folder, workers)}
        title = f"JPEG files to a finished batch, all {workers} cores"
        yield Case(title, ours | _peers(work, folder, workers), count, section=_FINISHED)


def _first_epoch(work: Workload, folder: Path) -> Any:
    if reader := native.jpeg_reader():
        reader.forget()
    return tvdata_packed(work, folder)()


def jpeg(work: Workload) -> Iterator[Case]:
    section = Section(
        "Host cost from JPEG files",
        "The data module's loader, with `num_workers=0`, reads, plans, decodes and packs, and nothing is "
        "rendered. A *first epoch* lists the folder, and scans each file to its end to find damage. The "
        "bare decode is given the same files' bytes in memory, and decodes them whole. DALI reads the files "
        "and decodes only a random crop of each.",
    )
    with work.on_disk(batches=2) as (folder, count):
        contenders: dict[str, Callable[[], Run]] = {
            "tvdata, later epochs": partial(tvdata_packed, work, folder),
            "tvdata, first epoch": lambda: partial(_first_epoch, work, folder),
            "simplejpeg, bare decode": partial(bare_decoding, folder),
            "simplejpeg, read and decode": partial(bare_decoding, folder, reads=True),
            "DALI, crop decoder": partial(dali_crops, work, folder),
        }
        goal = Goal(0.9, "simplejpeg, bare", "cost")
        yield Case("Packed batches from JPEG files", contenders, count, section=section, goals=[goal])


def cache(work: Workload) -> Iterator[Case]:
    section = Section(
        "Host cost from the cache",
        "*Packed* is all that the host does when a GPU renders, and with `on_device=True` it packs no "
        "pixels. Only *rendered on the CPU* ends in a finished batch.",
    )
    with work.on_disk(batches=4) as (folder, count):
        store = folder.with_name("cache")
        contenders = {
            "tvdata, packed": partial(tvdata_packed, work, folder, cache=store),
            "tvdata, on_device=True": partial(
                tvdata_packed, work, folder, cache=tvdata.Cache(store, on_device=True)
            ),
            "tvdata, rendered on the CPU": partial(tvdata_finished, work, folder, cache=store, num_workers=0),
        }
        yield Case("Batches from the cache", contenders, count, section=section)


def threads(work: Workload) -> Iterator[Case]:
    section = Section("Loader threads", "Epochs of eight packed batches, with the start of the threads.")
    with work.on_disk(batches=8) as (folder, count):
        contenders = {
            "Two threads": partial(tvdata_packed, work, folder, 2),
            "One thread": partial(tvdata_packed, work, folder, 1),
        }
        goal = Goal(1.7, "One thread")
        yield Case("Two loader threads, from JPEG files", contenders, count, section=section, goals=[goal])


def _until_first_batch(work: Workload, folder: Path, workers: int) -> Run:
    module = data_module(work, folder, num_workers=workers)
    loader = module.train_dataloader()
    last(loader)  # No later pass is the first to read a file.

    def run() -> float:
        start = time.perf_counter()
        batches = iter(loader)
        next(batches)
        seconds = time.perf_counter() - start
        module.teardown()  # The threads must not work on into the next turn.
        return seconds

    return run


def first_batch(work: Workload, workers: int = 16) -> Iterator[Case]:
    section = Section(
        "The start of an epoch",
        "The time from `iter(loader)` to the first packed batch from JPEG files, in epochs after the first. "
        "One batch's work is that time with `num_workers=0`.",
    )
    with work.on_disk(batches=2 * workers) as (folder, _):
        contenders = {
            f"tvdata, {workers} threads": partial(_until_first_batch, work, folder, workers),
            "One batch's work": partial(_until_first_batch, work, folder, 0),
        }
        title, goal = f"First batch of a pass, with {workers} loader threads", Goal(2, "One batch", "cost")
        yield Case(title, contenders, clock=self_timed, section=section, goals=[goal])
