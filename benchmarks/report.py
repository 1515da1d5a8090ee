"""Results as Markdown, and the machine and versions that they came from."""

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Result

_PACKAGES = (
    "tvdata-lightning torch numpy numba triton pillow simplejpeg torchvision kornia albumentations "
    "opencv-python-headless opencv-python"
)


def _cpu() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def environment(device: torch.device) -> dict[str, object]:
    """Return the hardware, and the versions of what is installed."""
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return {
        "CPU": f"{_cpu()} ({torch.backends.cpu.get_cpu_capability()})",
        "Threads": torch.get_num_threads(),
        "Device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "System": platform.platform(),
        "Versions": ", ".join(versions),
    }


def heading(setup: Mapping[str, object]) -> str:
    return "\n".join(["# Benchmarks", "", *(f"- {name}: {value}" for name, value in setup.items()), ""])


def table(result: Result) -> str:
    """Return a case's table: medians and quartiles over the rounds, and times as multiples of the first."""
    rates = ["µs an image", "Images/s"] if result.images else []
    header = ["", "Median, ms", "Quartiles, ms", *rates, "Relative time", "Rounds"]
    rows, medians = [header, ["---", *["---:"] * (len(header) - 1)]], result.medians
    for name, median in medians.items():
        low, high = 1000 * np.percentile(result.seconds[name], [25, 75])
        rates = [f"{1e6 * median / result.images:,.1f}", f"{result.images / median:,.0f}"] if rates else []
        relative = median / next(iter(medians.values()))
        times = [f"{1000 * median:,.3f}", f"{low:,.3f} to {high:,.3f}"]
        rows.append([name, *times, *rates, f"{relative:.2f}x", str(len(result.seconds[name]))])
    notes = [result.remark, *(f"Left out: {name}, as {why}." for name, why in result.left_out.items())]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"## {result.title}", lines, *filter(None, notes)]) + "\n"
