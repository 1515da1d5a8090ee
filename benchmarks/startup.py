"""What the first batch of a fresh process costs beyond a later one, with and without compiled kernels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import torch

from benchmarks.goals import Goal
from benchmarks.harness import Case, Section, self_timed, wall_clock
from benchmarks.loaders import tvdata_finished
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload

_SECTION = Section(
    "Starting up",
    "The time that a data module's first batch from JPEG files takes beyond its second, once torch and "
    "tvdata are imported. A cold start has empty folders for numba's and Triton's caches, and the second "
    "start finds what it left there.",
)


class _Starts:
    """Fresh processes that render `recipe` from `folder`."""

    def __init__(self, work: Workload, folder: Path, recipe: str) -> None:
        self.command = [
            sys.executable,
            "-m",
            __name__,
            str(work.device),
            str(folder),
            str(len(work.photos)),
            recipe,
        ]
        self.parent = folder.parent

    def cold(self) -> float:
        self.caches = {name: mkdtemp(dir=self.parent) for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR")}
        return self.again()

    def again(self) -> float:
        root = Path(__file__).parents[1]
        return float(
            subprocess.check_output(self.command, cwd=root, env=os.environ | self.caches).split()[-1]
        )


def _case(work: Workload, folder: Path, recipe: str) -> Case:
    starts = _Starts(work, folder, recipe)
    return Case(
        f"{RECIPES[recipe].title}: a fresh process's first batch",
        {"Cold start": lambda: starts.cold, "Second start": lambda: starts.again},
        clock=self_timed,
        section=_SECTION,
        goals=[Goal(30, kind="seconds", of="Cold start")],
        warm_up=False,
        least_rounds=1,
    )


def startup(work: Workload) -> Iterator[Case]:
    """Time a pipeline that only resizes, and on the CPU also one that needs numba's general kernel."""
    with work.on_disk(batches=1) as (folder, _):
        yield from map(
            partial(_case, work, folder), ["basic", "jitter"] if work.device.type == "cpu" else ["basic"]
        )


def _extra_seconds(device: str, folder: str, batch_size: str, recipe: str) -> float:
    torch.zeros(1, device=device)  # Starting CUDA is no cost of the kernels.
    work = Workload.load(int(batch_size), torch.device(device))
    run = tvdata_finished(work, Path(folder), recipe=recipe, num_workers=0)
    return wall_clock(run) - wall_clock(run)


if __name__ == "__main__":
    print(_extra_seconds(*sys.argv[1:]))
