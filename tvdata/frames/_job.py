"""A launch that stays ready for the CPU kernels. Setting one up costs as much as rendering a frame."""

from collections import deque
from dataclasses import replace

import numpy as np
import torch

from tvdata.plan import table as t
from tvdata.plan.table import Launch
from tvdata.render import numba as backend
from tvdata.render.numba.workspace import Workspace

WRITTEN = (torch.float32, torch.bfloat16)


class Job:
    """A launch of one row, which any number of threads may run at once."""

    def __init__(self, launch: Launch) -> None:
        backend.check(torch.device("cpu"))
        self._launch = launch
        self._idle: deque[tuple[Workspace, np.ndarray]] = deque()

    def run(self, image: np.ndarray, target: int, itemsize: int = 4, planar: bool = True) -> None:
        """Read an HWC `image` where it lies. Write CHW or HWC of a `WRITTEN` dtype at address `target`."""
        launch, size = self._launch, image.itemsize
        try:
            space, ints = self._idle.pop()
        except IndexError:
            own = replace(launch, ints=launch.ints.copy())
            space, ints = Workspace([own], (0, 1)), own.ints[0]
        width, depth = launch.width, launch.channels
        written = (width, 1, launch.height * width) if planar else (width * depth, depth, 1)
        ints[t.STRIDE_Y : t.STRIDE_C + 1] = [stride // size for stride in image.strides]
        ints[t.TARGET_Y : t.TARGET_C + 1] = written
        space.render((image.ctypes.data, size), (target, itemsize))
        self._idle.append((space, ints))
