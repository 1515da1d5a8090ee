"""What the kernels do to a frame, lowered once for each geometry."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tvdata.fields import Normalization
from tvdata.frames._job import Job
from tvdata.plan import table as t
from tvdata.plan.geometry import Geometry
from tvdata.plan.lowering import FieldFormat, lower
from tvdata.plan.steps import Kernel, Op, Opcode, Pass
from tvdata.plan.table import Launch
from tvdata.samples.values import as_array

_ALL = np.ones(1, bool)


@dataclass(frozen=True)
class Window:
    """The part of a plane that is resized to `size`. It starts at `corner`, in the plane's own pixels.

    Attributes:
        scale: Pixels of the plane to one of the result.
    """

    corner: tuple[float, float]
    scale: float
    size: tuple[int, int]
    kernel: Kernel


def on_host(name: str, value: Any) -> np.ndarray:
    """Return an array or a CPU tensor as an array on the same memory."""
    if not isinstance(value, np.ndarray | torch.Tensor):
        raise TypeError(
            f"{name} must be an array or a tensor, not {type(value).__name__}. "
            "Wrap a buffer with numpy.frombuffer, and open a file with Pillow."
        )
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        raise ValueError(f"{name} is on {value.device}, but frames are read on the CPU. Pass {name}.cpu().")
    return as_array(value)


def _lowered(size: tuple[int, int], channels: int, ops: list[Op]) -> Launch:
    return lower(Pass(ops=ops), Geometry(np.array([size]), []), FieldFormat("frame", channels, _ALL))


@lru_cache(maxsize=32)
def resizing(shape: tuple[int, int, int], window: Window) -> Job:
    """Return the job that resizes a window of an 8-bit plane. Its filter reads past the window's edge."""
    launch, spread, sides = _lowered(window.size, shape[2], []), max(window.scale, 1), shape[:2]
    row = launch.floats[0]
    row[[t.MODE, t.KERNEL, t.UNIT]] = t.RESIZE, window.kernel, 1 / 255
    row[[t.SOURCE_HEIGHT, t.SOURCE_WIDTH]] = sides
    for at, start, count, length in zip((t.AXIS_Y, t.AXIS_X), window.corner, window.size, sides, strict=True):
        axis = row[at : at + t.AXIS_COLUMNS]
        axis[[t.SCALE, t.SHIFT, t.SPREAD, t.LENGTH]] = window.scale, start, spread, length
        axis[t.LOW] = max(math.floor(start - spread), 0)
        axis[t.HIGH] = min(math.ceil(start + count * window.scale + spread), length)
    return Job(launch)


@lru_cache(maxsize=32)
def normalising(
    shape: tuple[int, int, int], unit: float, normalize: Normalization, matrix: tuple[float, ...] = ()
) -> Job:
    """Return the job that normalises an HWC image, after the colour `matrix` if there is one."""
    ops = [Op(_ALL, None, 0, Opcode.MATRIX, np.array([matrix]), "frame")] if matrix else []
    launch, mean, std = _lowered(shape[:2], shape[2], ops), np.array(normalize.mean), np.array(normalize.std)
    row = launch.floats[0]
    row[t.UNIT] = unit
    row[launch.gain_at : launch.bias_at], row[launch.bias_at : launch.clips_at] = 1 / std, -mean / std
    return Job(launch)
