"""Choosing the frames of a clip."""

from abc import abstractmethod

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform


class _Clip(Transform):
    def __init__(self, frames: int, step: int = 1) -> None:
        self.frames = arguments.integer("frames", frames, 1)
        self.step = arguments.integer("step", step, 1)

    @abstractmethod
    def _start(self, spare: np.ndarray, rng: Rng) -> np.ndarray:
        """Return each clip's first frame, from 0 to `spare`."""

    def plan(self, plan: Plan, rng: Rng) -> None:
        offsets, last = np.arange(self.frames) * self.step, plan.length - 1
        start = self._start(np.maximum(last - offsets[-1], 0), rng)
        plan.select_frames(np.minimum(start[:, None] + offsets, last[:, None]))


class RandomClip(_Clip):
    """Takes evenly spaced frames from a random place in each video. Only those frames are decoded.

        T.RandomClip(frames=16, step=4)

    A video that is too short is taken from its start, and its last frame is repeated.

    Args:
        frames: The number of frames to take.
        step: The distance between them. With 2, every second frame is taken.
    """

    def _start(self, spare: np.ndarray, rng: Rng) -> np.ndarray:
        return rng.integers(0, spare + 1)


class CenterClip(_Clip):
    """Takes evenly spaced frames from the middle of each video. Only those frames are decoded.

    A video that is too short is taken from its start, and its last frame is repeated.

    Args:
        frames: The number of frames to take.
        step: The distance between them. With 2, every second frame is taken.
    """

    def _start(self, spare: np.ndarray, rng: Rng) -> np.ndarray:
        return np.asarray(spare // 2)
