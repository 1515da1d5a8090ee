"""The suites for a GPU. Nothing in them needs CUDA, so the tests run them on the CPU."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.contenders import everyone
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.loaders import tvdata_finished
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload


def on_device(work: Workload) -> Iterator[Case]:
    section = Section(
        "Pixels on the device",
        "A stack of photos of one size, timed by the clock with planning included. torchvision takes one "
        "sample after another, so that each has its own draws.",
    )
    even = work.of_one_size()
    for name in ("basic", "jitter", "randaugment", "simclr"):
        contenders = everyone(RECIPES[name], even, on_host=False)
        title, goals = f"{RECIPES[name].title}, on the device", [Goal(10, "Kornia"), Goal(10, "torchvision")]
        yield Case(title, contenders, len(even.photos), section=section, goals=goals)


def _decoding_on_device(work: Workload, folder: Path) -> Run:
    import_module("torchcodec")  # Without it, this contender is left out.
    return tvdata_finished(work, folder, decode="device")


def decoding(work: Workload) -> Iterator[Case]:
    section = Section("Where JPEG files are decoded", 'From files to batches, with `num_workers="auto"`.')
    with work.on_disk(batches=16) as (folder, count):
        contenders = {
            'decode="host"': partial(tvdata_finished, work, folder),
            'decode="device"': partial(_decoding_on_device, work, folder),
        }
        yield Case("Rendered batches from JPEG files", contenders, count, section=section)
