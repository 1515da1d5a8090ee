"""Blocks of pixels that a device holds as a whole."""

import warnings
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from tvdata.io.images import Block
from tvdata.packing.batch import DevicePixels

_CHUNK = 1 << 26
_uploads: WeakValueDictionary[tuple[Any, ...], torch.Tensor] = WeakValueDictionary()


def _read_only(array: np.ndarray) -> torch.Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def _upload(block: Block, device: torch.device) -> torch.Tensor:
    host = _read_only(block.mapped())
    if device.type == "cpu":
        return host
    try:
        copy = torch.empty_like(host, device=device)
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            block.too_large(f"{len(host) / 1e9:.1f} GB, which do not fit on {device}")
        ) from error
    for start in range(0, len(host), _CHUNK):
        copy[start : start + _CHUNK].copy_(host[start : start + _CHUNK])
    return copy


def resident(pixels: DevicePixels, device: torch.device, held: dict[Any, torch.Tensor]) -> torch.Tensor:
    """Return a block on `device`. It is copied once, and stays while anyone's `held` has it."""
    key = pixels.block.key, device
    copy = _uploads.get(key)
    if copy is None or len(copy) < len(pixels.block.mapped()):
        copy = _uploads[key] = _upload(pixels.block, device)
    held[key] = copy
    return copy.view(pixels.dtype)
