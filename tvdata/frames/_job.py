"""A launch that stays ready for the CPU kernels. Setting one up costs as much as rendering a frame."""

from collections import deque

import numpy as np
import torch

from tvdata.plan import table as t
from tvdata.plan.table import Launch
from tvdata.render import numba as backend
from tvdata.render.numba import kernels
from tvdata.render.numba import layout as at

WRITTEN = (torch.float32, torch.bfloat16)
_LINE = 64  # Bytes of a cache line.


class _Workspace:
    """The kernel's record, address table and scratch memory, for one call at a time."""

    def __init__(self, launch: Launch) -> None:
        pitch, axis_pitch, parts = backend._scratch([launch])
        starts = np.cumsum([0, *(size + backend._SLACK for size in parts)]) * 4 // _LINE * _LINE
        self.scratch, self.ints = np.zeros(starts[-1] + _LINE, np.uint8), launch.ints[0].copy()
        self.record = record = np.zeros(at.JOB + at.RECORD, np.int64)
        record[[at.LAUNCHES, at.PITCH, at.AXIS_PITCH]] = 1, pitch, axis_pitch
        record[at.LINES : at.JOB] = starts[:-1] - -self.scratch.ctypes.data // _LINE * _LINE
        tables = launch.floats.ctypes.data, launch.columns, self.ints.ctypes.data, len(self.ints)
        record[at.JOB :] = *tables, *(getattr(launch, name) for name in at.COPIED)
        self.address = record.ctypes.data


class Job:
    """A launch of one row, which any number of threads may run at once."""

    def __init__(self, launch: Launch) -> None:
        backend.check(torch.device("cpu"))
        self._launch = launch
        self._kernel = kernels.render_everything if launch.slots else kernels.render_resizes
        self._idle: deque[_Workspace] = deque()

    def run(self, image: np.ndarray, target: int, itemsize: int = 4, planar: bool = True) -> None:
        """Read an HWC `image` where it lies. Write CHW or HWC of a `WRITTEN` dtype at address `target`."""
        launch, size = self._launch, image.itemsize
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(launch)
        width, depth = launch.width, launch.channels
        written = (width, 1, launch.height * width) if planar else (width * depth, depth, 1)
        space.ints[t.STRIDE_Y : t.STRIDE_C + 1] = [stride // size for stride in image.strides]
        space.ints[t.TARGET_Y : t.TARGET_C + 1] = written
        space.record[at.SOURCE : at.TARGET_TYPE + 1] = image.ctypes.data, size, target, itemsize
        self._kernel(space.address, 0, 1)
        self._idle.append(space)
