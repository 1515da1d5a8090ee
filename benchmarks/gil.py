"""How long loading JPEG files holds the GIL, as py-spy samples it in a process of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section, Unavailable, self_timed
from benchmarks.loaders import bare_decoding, data_module, last
from benchmarks.workload import Workload

_SAMPLES_PER_SECOND = 500
_LOADING_SECONDS, _HOLDING_SECONDS = 10, 2
_SECTION = Section(
    "Time under the GIL",
    f"One loader thread packs batches from JPEG files for {_LOADING_SECONDS} s, in epochs after the first, "
    "while `py-spy --gil` samples the process. A loop that holds the GIL for a known time in the same "
    "process gives the time that one sample stands for. Both columns are CPU time.",
)


def _hold_the_gil() -> None:
    end = time.thread_time() + _HOLDING_SECONDS / 2
    while time.thread_time() < end:
        sum(range(20_000))


def _load_epochs(loader: Iterable[object]) -> int:
    end, epochs = time.process_time() + _LOADING_SECONDS, 0
    while time.process_time() < end:
        last(loader)
        epochs += 1
    return epochs


def _watched(folder: Path, batch_size: int) -> None:
    """Do what py-spy watches, and write the number of epochs into a file beside `folder`."""
    module = data_module(Workload.load(batch_size, torch.device("cpu")), folder, num_workers=0)
    last(module.train_dataloader())  # The first epoch runs on this thread, where it is not counted.
    module.num_workers = 1
    loader = module.train_dataloader()
    _hold_the_gil()
    epochs = _load_epochs(loader)
    _hold_the_gil()
    folder.with_name("epochs").write_text(str(epochs))


def seconds_held(profile: str) -> float:
    """Return how long loading held the GIL, given py-spy's lines of a stack and its number of samples."""
    stacks = [line.rpartition(" ")[::2] for line in profile.splitlines()]

    def samples(*functions: str) -> int:
        return sum(int(count) for stack, count in stacks if any(f"{name} (" in stack for name in functions))

    # Every thread but the main one starts in `threading`'s `_bootstrap_inner`.
    return _HOLDING_SECONDS * samples("_load_epochs", "_bootstrap_inner") / samples("_hold_the_gil")


def _per_epoch(work: Workload, folder: Path) -> Run:
    spy = shutil.which("py-spy", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if spy is None:
        raise Unavailable("py-spy is not installed")
    profile, epochs = folder.with_name("profile"), folder.with_name("epochs")
    # Pausing the process for each sample would slow its Python, and so overstate the figure.
    options = f"record --gil --idle --nonblocking --nolineno -f raw -r {_SAMPLES_PER_SECOND} -o".split()
    watched = [sys.executable, "-m", __name__, str(folder), str(len(work.photos))]

    def run() -> float:
        epochs.unlink(missing_ok=True)
        command = [spy, *options, str(profile), "--", *watched]
        done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
        if not (epochs.exists() and profile.exists()):  # py-spy's exit status is not that of its child.
            raise RuntimeError(f"py-spy could not watch the loader:\n{done.stderr[-2000:]}")
        return seconds_held(profile.read_text()) / int(epochs.read_text())

    return run


def _cpu_seconds(run: Run) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def gil(work: Workload) -> Iterator[Case]:
    """Measure at two sizes of batch, since most of the Python runs once per batch."""
    yield from _case(work)
    yield from _case(Workload.load(4 * len(work.photos), work.device))


def _case(work: Workload) -> Iterator[Case]:
    with work.on_disk(batches=16) as (folder, count):
        contenders: dict[str, Callable[[], Run]] = {
            "tvdata, holding the GIL": partial(_per_epoch, work, folder),
            "simplejpeg, bare decode": lambda: partial(_cpu_seconds, bare_decoding(folder)),
        }
        yield Case(
            f"Time that loading JPEG files holds the GIL, batch {len(work.photos)}",
            contenders,
            count,
            self_timed,
            section=_SECTION,
            goals=[Goal(0.015, "simplejpeg", "overhead")],
            warm_up=False,
            least_rounds=1,
        )


if __name__ == "__main__":
    _watched(Path(sys.argv[1]), int(sys.argv[2]))
