"""What the first batch of a fresh process costs beyond a later one."""

import subprocess
import sys
from pathlib import Path

import torch

from benchmarks.contenders import tvdata_batch
from benchmarks.harness import wall_clock
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload, generated_photo


def in_fresh_process(device: torch.device) -> float:
    """Return the seconds that loading and checking the kernels take, once torch and tvdata are imported."""
    command = [sys.executable, "-m", __name__, str(device)]
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


def _extra_seconds(device: torch.device) -> float:
    torch.zeros(1, device=device)  # Starting CUDA is no cost of the kernels.
    run = tvdata_batch(RECIPES["basic"].tvdata, Workload([generated_photo(0)], "generated", device))
    return wall_clock(run) - wall_clock(run)


if __name__ == "__main__":
    print(_extra_seconds(torch.device(sys.argv[1])))
