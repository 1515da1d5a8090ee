"""Pixels that reach the device by another way than in the packed buffer."""

import warnings
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from tvdata.io.lazy import LazyPixels
from tvdata.packing.batch import DevicePixels, Encoded

_CHUNK = 1 << 26
_uploads: WeakValueDictionary[tuple[Any, ...], torch.Tensor] = WeakValueDictionary()


def _read_only(array: np.ndarray) -> torch.Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def _upload(store: Any, device: torch.device) -> torch.Tensor:
    host = _read_only(store.mapped())
    if device.type == "cpu":
        return host
    try:
        copy = torch.empty_like(host, device=device)
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The cache '{store.path.parent}' holds {len(host) / 1e9:.1f} GB, which do not fit on {device}. "
            "Use on_device=False, a smaller max_side, or a folder that holds only this run's data."
        ) from error
    for start in range(0, len(host), _CHUNK):
        copy[start : start + _CHUNK].copy_(host[start : start + _CHUNK])
    return copy


def resident(pixels: DevicePixels, device: torch.device, held: dict[Any, torch.Tensor]) -> torch.Tensor:
    """Return a store's pixels on `device`. They are copied once, and stay while anyone's `held` has them."""
    key = pixels.store.path, device
    copy = _uploads.get(key)
    if copy is None or len(copy) < pixels.store.size:
        copy = _uploads[key] = _upload(pixels.store, device)
    held[key] = copy
    return copy.view(pixels.dtype)


def _decode_jpeg(data: torch.Tensor | list[torch.Tensor], device: torch.device) -> Any:
    return import_module("torchcodec.decoders").decode_jpeg(data, device=device)


def _decode_each(data: torch.Tensor, file: LazyPixels, device: torch.device) -> torch.Tensor:
    try:
        image = _decode_jpeg(data, device)
        if image.shape == (3, *file.size):
            return image  # type: ignore[no-any-return]
    except RuntimeError:
        pass
    return torch.from_numpy(file.load().transpose(2, 0, 1).copy()).to(device)


def decoded(pixels: Encoded, ahead: torch.Tensor) -> torch.Tensor:
    """Return the pixels `ahead`, then the JPEGs as CHW. What the device cannot decode, the host does."""
    data = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in pixels.data]
    try:
        images = _decode_jpeg(data, ahead.device)
        whole = all(image.shape == (3, *file.size) for image, file in zip(images, pixels.files, strict=True))
    except RuntimeError:
        whole = False
    if not whole:
        images = [_decode_each(*each, ahead.device) for each in zip(data, pixels.files, strict=True)]
    return torch.cat([ahead, *(image.reshape(-1) for image in images)])
