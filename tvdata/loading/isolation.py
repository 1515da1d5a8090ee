"""Reading a user's dataset without disturbing the global random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from tvdata.internals.torch import outside_worker


class IsolatedRng:
    """What a dataset sees while it is read: no worker to split by, and global generators of its own."""

    def __init__(self, seed: int) -> None:
        self._states: tuple[Any, ...] = (
            random.Random(seed).getstate(),
            np.random.RandomState(seed).get_state(),
            torch.Generator().manual_seed(seed).get_state(),
        )

    def _swap(self) -> None:
        (python, numpy, tensors), self._states = (
            self._states,
            (random.getstate(), np.random.get_state(), torch.get_rng_state()),
        )
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(tensors)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self._swap()
        try:
            with outside_worker():
                yield
        finally:
            self._swap()
