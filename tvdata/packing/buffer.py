"""Laying arrays out in one buffer."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import get_worker_info

from tvdata import memory
from tvdata.internals.torch import shared_storage
from tvdata.io.images import torch_dtype
from tvdata.packing.batch import Slot

_ALIGNMENT = 64


def _shared(size: int) -> torch.Tensor:
    """Return bytes in shared memory, as the default collation does to save a copy."""
    try:
        storage = shared_storage(size)
    except RuntimeError as error:
        for name in re.findall(rf"</(torch_{os.getpid()}_\w+)>", str(error)):  # torch may leave it behind
            Path("/dev/shm", name).unlink(missing_ok=True)
        raise RuntimeError(
            f"A loader worker could not get {size / 2**20:.1f} MiB of shared memory for a batch, and each "
            "worker holds about two. Enlarge /dev/shm (Docker: --shm-size=8g), lower num_workers or "
            f"batch_size, or set num_workers=0. The cause: {error}"
        ) from error
    return torch.empty(0, dtype=torch.uint8).set_(storage)


def _allocate(size: int, pin: bool) -> torch.Tensor:
    if get_worker_info() is not None:
        return _shared(size)
    if pin:
        # torch's pinned allocator reuses a block, and only once the copies from it have ended.
        return torch.empty(size, dtype=torch.uint8, pin_memory=True)
    return memory.empty((size,), torch.uint8)


class BufferBuilder:
    """Hands out slots, and then fills a buffer with what was promised for them."""

    def __init__(self) -> None:
        self._writers: list[tuple[int, Callable[[np.ndarray], object]]] = []
        self._size = 0

    def reserve(
        self, shape: tuple[int, ...], dtype: torch.dtype, write: Callable[[np.ndarray], object]
    ) -> Slot:
        """Return a slot. `write` is later given the buffer's bytes from that slot on."""
        slot = Slot(self._size, dtype, shape)
        self._writers.append((self._size, write))
        self._size += math.prod(shape) * dtype.itemsize
        self._size += -self._size % _ALIGNMENT
        return slot

    def add(self, values: np.ndarray | torch.Tensor) -> Slot | torch.Tensor:
        """Return the slot of `values`, or a copy of them if they are on a device already."""
        shape = tuple(values.shape)
        if isinstance(values, np.ndarray):
            array, dtype = values, torch_dtype(values.dtype)
        elif values.is_cpu:
            raw = values.resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
            array, dtype = raw.view(torch.uint8).numpy(), values.dtype
        else:
            return values.clone()
        return self.reserve(
            shape, dtype, lambda raw: np.copyto(np.ndarray(array.shape, array.dtype, raw), array)
        )

    def seal(self, pin: bool) -> torch.Tensor:
        """Return the filled buffer."""
        buffer = _allocate(self._size, pin)
        raw = buffer.numpy()
        for start, write in self._writers:
            write(raw[start:])
        return buffer
