"""Laying arrays out in one buffer."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from tvdata import memory
from tvdata.packing.batch import BorrowedPixels, Slot

_ALIGNMENT = 64
_LINE_ALIGNMENT = 32


@cache
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def _shared(size: int) -> torch.Tensor:
    """Return bytes in shared memory, as the default collation does to save a copy."""
    try:
        storage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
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
        self._copies: list[tuple[int, np.ndarray]] = []
        self._crops: list[tuple[np.ndarray, Sequence[np.ndarray], np.ndarray]] = []
        self.size = 0

    def add(self, values: np.ndarray | torch.Tensor) -> Slot | torch.Tensor:
        """Return the slot of `values`, or a copy of them if they are on a device already."""
        if isinstance(values, np.ndarray):
            return self.add_array(values)
        if values.device.type != "cpu":
            return values.clone()
        raw = values.resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)
        return Slot(self._reserve([raw.numpy()]), values.dtype, tuple(values.shape))

    def add_array(self, values: np.ndarray) -> Slot:
        return Slot(self._reserve([values]), torch_dtype(values.dtype), values.shape)

    def add_images(self, images: Sequence[np.ndarray]) -> tuple[Slot, np.ndarray, np.ndarray]:
        """Return the slot of HWC `images` of one dtype, where each starts in it, and their strides.

        An image is copied in the order in which it is stored, so that no layout is slower than another.
        """
        stored, strides = [], []
        for image in images:
            height, width, channels = image.shape
            if image.strides[2] == 0:
                stored.append(image[..., 0])
                strides.append((width, 1, 0))
            elif abs(image.strides[2]) > abs(image.strides[1]):
                stored.append(image.transpose(2, 0, 1))
                strides.append((width, 1, height * width))
            else:
                stored.append(image)
                strides.append((width * channels, channels, 1))
        sizes = np.array([array.size for array in stored], np.int64)
        slot = Slot(self._reserve(stored), torch_dtype(images[0].dtype), (int(sizes.sum()),))
        return slot, np.cumsum(sizes) - sizes, np.array(strides)

    def add_crops(
        self, images: Sequence[np.ndarray], addresses: np.ndarray, corner: np.ndarray, end: np.ndarray
    ) -> tuple[Slot, np.ndarray, np.ndarray]:
        """Do as `add_images` does for the (n, yx) windows of contiguous uint8 `images` at `addresses`."""
        channels = images[0].shape[2]
        lines, size = ((end - corner) * (1, channels)).T
        pitch = size + -size % _LINE_ALIGNMENT
        stride = np.array([image.shape[1] for image in images]) * channels
        ends = np.cumsum(lines * pitch)
        starts, total = ends - lines * pitch, int(ends[-1])
        source = addresses + corner[:, 0] * stride + corner[:, 1] * channels
        blocks = np.array([self.size + starts, pitch, source, stride, lines, size]).T
        self._crops.append((blocks, images, corner))
        slot, self.size = Slot(self.size, torch.uint8, (total,)), self.size + total + -total % _ALIGNMENT
        return slot, starts, pitch[:, None] * (1, 0, 0) + (0, channels, 1)

    def seal(self, pin: bool, copy_lines: Callable[[int, int], None] | None = None) -> torch.Tensor:
        """Return the filled buffer. A compiled `copy_lines` takes the crops, if there is one."""
        buffer = _allocate(self.size, pin)
        raw, address = buffer.numpy(), buffer.data_ptr()
        for blocks, images, corner in self._crops:
            if copy_lines and address % _LINE_ALIGNMENT == 0:
                table = blocks.copy("C")
                table[:, 0] += address
                copy_lines(table.ctypes.data, len(table))
                continue
            for image, block, (top, left) in zip(images, blocks.tolist(), corner.tolist(), strict=True):
                (start, pitch, _, _, lines, size), channels = block, image.shape[2]
                crop = image[top : top + lines, left : left + size // channels]
                np.ndarray(crop.shape, np.uint8, raw, start, (pitch, channels, 1))[...] = crop
        for start, array in self._copies:
            np.ndarray(array.shape, array.dtype, raw, start)[...] = array
        return buffer

    def _reserve(self, arrays: Sequence[np.ndarray]) -> int:
        start = self.size
        for array in arrays:
            self._copies.append((self.size, array))
            self.size += array.nbytes
        self.size += -self.size % _ALIGNMENT
        return start


def lend(images: Sequence[np.ndarray]) -> tuple[BorrowedPixels, np.ndarray, np.ndarray]:
    """Return what `Cargo.add_images` does, for images that are read where they lie."""
    size = images[0].itemsize
    starts = np.array([image.ctypes.data for image in images], np.int64) // size
    strides = np.array([image.strides for image in images]) // size
    return BorrowedPixels(list(images), torch_dtype(images[0].dtype)), starts, strides
