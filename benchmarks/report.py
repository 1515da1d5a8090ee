"""Results as Markdown, and the machine and versions that they came from."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

from benchmarks.harness import Result

_PACKAGES = (
    "tvdata-lightning torch lightning numpy numba triton pillow simplejpeg torchcodec torchvision kornia "
    "albumentations opencv-python-headless opencv-python nvidia-dali-cuda130 nvidia-dali-cuda120 turboloader "
    "av rasterio imagecodecs s3fs py-spy"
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
        "CPU": f"{_cpu()} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} logical cores",
        "Threads": torch.get_num_threads(),
        "Device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "System": platform.platform(),
        "Versions": ", ".join(versions),
    }


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def listing(setup: Mapping[str, object]) -> str:
    return "\n".join(f"- {name}: {value}" for name, value in setup.items())


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """Return a table whose columns after the first `words` are aligned to the right."""
    rule = ["---"] * words + ["---:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def notes(result: Result) -> list[str]:
    missing = [f"Left out: {name}, as {why}." for name, why in result.left_out.items()]
    return [result.remark, *missing] if result.remark else missing


def targets(results: Iterable[Result]) -> str:
    """Return the table of the results' targets, or nothing if they have none."""
    rows = [
        [
            f"{result.title} ({each.of})" if each.of else result.title,
            each.against,
            each.wanted,
            each.measured,
            each.outcome.replace("missed", "**missed**"),
        ]
        for result in results
        for each in result.verdicts
    ]
    return markdown(["Work", "Against", "Target", "Measured", "Outcome"], rows, words=2) if rows else ""


def _times(result: Result) -> str:
    rates = ["µs per image", "Images/s"] if result.images else []
    header = ["", "Median, ms", "Quartiles, ms", *rates, "Relative time", "Rounds"]
    rows, medians = [], result.medians
    for name, median in medians.items():
        low, high = (1000 * each for each in result.quartiles(name))
        rates = [f"{1e6 * median / result.images:,.1f}", f"{result.images / median:,.0f}"] if rates else []
        relative = median / next(iter(medians.values()))
        times = [f"{1000 * median:,.3f}", f"{low:,.3f} to {high:,.3f}"]
        busy = [f"{result.busy[name]:.2f}"] if result.busy else []
        rows.append([name, *times, *rates, f"{relative:.2f}x", str(len(result.seconds[name])), *busy])
    return markdown([*header, "CPU / wall time"] if result.busy else header, rows)


def _counts(result: Result) -> str:
    return markdown(["", result.counts], [[name, rounded(count)] for name, count in result.medians.items()])


def table(result: Result) -> str:
    """Return a case's table: medians and quartiles over the rounds, and times as multiples of the first."""
    figures = _counts(result) if result.counts else _times(result)
    return "\n\n".join([f"## {result.title}", figures, *notes(result)]) + "\n"
