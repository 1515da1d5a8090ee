"""Host memory that is used again once its tensor is gone.

Fresh memory costs one page fault per page, which for a batch takes longer than rendering it.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch

_SMALLEST = 1 << 18
_ALIGNMENT = 64
_MOST_IDLE = 1 << 30
_free: deque[np.ndarray] = deque(maxlen=32)


def _release(block: np.ndarray) -> None:
    _free.append(block)
    with suppress(IndexError):
        while len(_free) > 1 and sum(map(len, _free.copy())) > _MOST_IDLE:
            _free.popleft()


def _block(size: int) -> np.ndarray:
    # Popping and appending are atomic, so no lock is needed, and none can be held across a fork.
    for _ in range(len(_free)):
        try:
            block = _free.popleft()
        except IndexError:
            break
        if size <= len(block) <= 2 * size:
            return block
        _free.append(block)
    block = np.empty(size + size // 4 + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :]


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.Tensor:
    """Return an uninitialised tensor. Its memory is reused only after the last view of it has died."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST or torch.device(device).type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    block = _block(size)
    lease = block[:size]
    weakref.finalize(lease, _release, block).atexit = False
    return torch.empty(0, dtype=dtype).set_(torch.from_numpy(lease).untyped_storage()).view(shape)
