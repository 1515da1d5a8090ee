"""The ways in which a field's regions get to the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from tvdata.errors import one_of
from tvdata.fields import Normalization
from tvdata.io.lazy import CachedPixels, LazyPixels
from tvdata.packing.batch import DevicePixels, Encoded
from tvdata.packing.buffer import BufferBuilder, lend
from tvdata.plan.program import Storage


@dataclass(frozen=True)
class Settings:
    """How pictures are packed and rendered.

    Attributes:
        lends: Whether images stay where they are.
        encoded: Whether JPEGs are left for the device to decode.
    """

    cargo: BufferBuilder
    normalize: Normalization
    planar: bool
    lends: bool
    encoded: bool


def decodes_on_device(decode: Any) -> bool:
    """Read the data module's `decode`."""
    on_device = bool(one_of("decode", decode, ("host", "device")) == "device")
    if on_device and find_spec("torchcodec") is None:
        raise ImportError("decode='device' needs torchcodec 1.0 or later. Install it, or use decode='host'.")
    return on_device


def jpegs(items: list[Any]) -> dict[int, tuple[bytes, LazyPixels]]:
    """Return, by row, the files that a device can decode, and their bytes."""
    found = {row: (item.plain_jpeg(), item) for row, item in enumerate(items) if isinstance(item, LazyPixels)}
    return {row: (data, item) for row, (data, item) in found.items() if data is not None}


def _store(items: list[Any]) -> Any:
    """Return the cache's pixel file, if all `items` lie in the same one."""
    stores = {item.store if type(item) is CachedPixels else None for item in items}
    return stores.pop() if len(stores) == 1 else None


def is_resident(items: list[Any]) -> bool:
    """Tell whether all `items` lie in one cache that is kept on the device."""
    return getattr(items[0], "resident", False) and _store(items) is not None


def ship_whole(
    images: list[np.ndarray],
    items: list[Any],
    windows: Callable[[], tuple[np.ndarray, np.ndarray]],
    settings: Settings,
) -> tuple[Any, Storage] | None:
    """Do as `ship` does for whole `images` without a view of each region, if they are uint8 and alike."""
    if {(image.dtype.char, image.shape[2]) for image in images} != {("B", images[0].shape[2])}:
        return None
    if is_resident(items):
        starts, strides = np.array([item.start for item in items]), np.array([i.strides for i in images])
        return DevicePixels(items[0].store, torch.uint8), Storage(starts, strides)
    if settings.lends:
        lent, starts, strides = lend(images)
        return lent, Storage(starts, strides)
    if _store(items) is not None and all(image.base is images[0].base for image in images):
        addresses = np.array([item.start for item in items]) + (images[0].ctypes.data - items[0].start)
    elif all(image.flags.c_contiguous for image in images):
        addresses = np.array([image.ctypes.data for image in images])
    else:
        return None
    corner, end = windows()
    slot, starts, strides = settings.cargo.add_crops(images, addresses, corner, end)
    return slot, Storage(starts, strides, corner)


def ship(
    regions: list[np.ndarray], corner: np.ndarray, items: list[Any], settings: Settings
) -> tuple[Any, Storage]:
    """Return what holds the HWC `regions` of `items` for the kernels, and where they lie in it."""
    if len(items) == len(regions) and is_resident(items):
        lent, starts, strides = lend(regions)
        size = regions[0].itemsize
        wholes = [item.load() for item in items]
        inside = starts * size - [whole.ctypes.data for whole in wholes]
        if ((inside >= 0) & (inside < [whole.nbytes for whole in wholes])).all():
            starts = (inside + [item.start for item in items]) // size
            return DevicePixels(items[0].store, lent.dtype), Storage(starts, strides, corner)
    source, starts, strides = lend(regions) if settings.lends else settings.cargo.add_images(regions)
    return source, Storage(starts, strides, corner)


def ship_encoded(
    regions: list[np.ndarray],
    corner: np.ndarray,
    files: dict[int, tuple[bytes, LazyPixels]],
    cargo: BufferBuilder,
) -> tuple[Encoded, Storage]:
    """Do as `ship` does for uint8 RGB regions, with whole `files` in place of those in their rows."""
    rows = list(files)
    nothing = np.zeros((0, 0, 3), np.uint8)
    slot, starts, strides = cargo.add_images(
        [nothing if n in files else each for n, each in enumerate(regions)]
    )
    height, width = np.array([file.size for _, file in files.values()]).T
    starts[rows] = slot.shape[0] + np.cumsum(3 * height * width) - 3 * height * width
    strides[rows], corner = np.stack([width, np.ones_like(width), height * width], axis=1), corner.copy()
    corner[rows] = 0
    encoded = Encoded(slot, [data for data, _ in files.values()], [file for _, file in files.values()])
    return encoded, Storage(starts, strides, corner)
