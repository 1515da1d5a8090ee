"""Where the kernels find a field's pixels: in the batch's buffer, or where they already are."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from tvdata.io import native
from tvdata.io.device import Jpegs
from tvdata.io.file_list import FileList
from tvdata.io.files import ImageFile
from tvdata.io.images import Block, ImageViews, map_rows, torch_dtype
from tvdata.io.runs import ranges
from tvdata.packing.batch import BorrowedPixels, DevicePixels, EncodedPixels, PixelSource
from tvdata.packing.buffer import BufferBuilder
from tvdata.parallel import spread
from tvdata.plan.program import Storage

Windows = tuple[np.ndarray, np.ndarray]  # The (B, yx) first pixels and ends of what is read.

_LINE_ALIGNMENT = 32
_BYTES_PER_PIECE = 1 << 22


class Placement:
    """Places the pixels of one batch.

    Args:
        borrows: Whether images in host memory stay where they are.
        encodes: Whether JPEG files are left for the device to decode.

    Attributes:
        jpegs: The files that were left so.
    """

    def __init__(self, buffer: BufferBuilder, borrows: bool, encodes: bool) -> None:
        self.buffer, self.borrows, self.encodes = buffer, borrows, encodes
        self.jpegs: list[Jpegs] = []

    def views(self, images: ImageViews, windows: Callable[[], Windows]) -> tuple[PixelSource, Storage]:
        """Place decoded images. Only their `windows()` are copied, if anything is."""
        memory, dtype, storage = images.memory, images.dtype, Storage(images.starts, images.strides)
        if isinstance(memory, torch.Tensor):
            return memory, storage
        if isinstance(memory, Block) and images.resident:
            return DevicePixels(memory, torch_dtype(dtype)), storage
        if not self.borrows:
            return self._copied(images, *windows())
        addresses, owners = _located(images)
        return BorrowedPixels(owners, torch_dtype(dtype)), Storage(
            addresses // dtype.itemsize, images.strides
        )

    def _copied(self, images: ImageViews, corner: np.ndarray, end: np.ndarray) -> tuple[PixelSource, Storage]:
        """Copy each window in the order in which it is stored, so that no layout is slower than another."""
        first = corner
        if not (regular := _has_lines(images)).all():
            parts = [images.window(row, 1, corner[row], end[row]) for row in range(len(images))]
            images = ImageViews.of(
                [each if kept else each.copy() for each, kept in zip(parts, regular, strict=True)]
            )
            first, end = np.zeros_like(corner), images.size
        (height, width), channels, size = (end - first).T, images.shape[:, 2], images.dtype.itemsize
        along_y, along_x, along_c = images.strides.T
        planar = along_c > along_x
        planes = np.where(planar, channels, channels > 0)
        span = ((width - 1) * along_x + np.where(planar, 0, (channels - 1) * along_c) + 1) * size
        pitch, starts, total = lines(height * planes, span)
        addresses, owners = _located(images)
        origins = addresses + (first[:, 0] * along_y + first[:, 1] * along_x) * size
        blocks = np.repeat(np.stack([starts, pitch, origins, along_y * size, height, span], 1), planes, 0)
        plane = ranges(np.zeros_like(planes), planes)
        blocks[:, 0] += plane * np.repeat(height * pitch, planes)
        blocks[:, 2] += plane * np.repeat(along_c * size, planes)

        def write(raw: np.ndarray, owners: object = owners) -> None:  # It keeps them alive.
            blocks[:, 0] += raw.ctypes.data
            copy, least = native.line_copier(), len(blocks) * _BYTES_PER_PIECE // max(total, 1) + 1
            spread(lambda start, stop: copy(blocks[start:stop]), len(blocks), least)

        strides = np.stack([pitch // size, along_x, np.where(planar, height * pitch // size, along_c)], 1)
        slot = self.buffer.reserve((total // size,), torch_dtype(images.dtype), write)
        return slot, Storage(starts // size, strides, corner)

    def left_encoded(self, files: FileList) -> dict[int, bytes]:
        """Return, by row, the bytes of the files that the device will decode."""
        if not self.encodes:
            return {}
        found = map_rows(lambda row: ImageFile._plain_jpeg(files[row]), range(len(files)))  # type: ignore[arg-type]
        return {row: data for row, data in enumerate(found) if data is not None}

    def files(
        self, files: FileList, factors: np.ndarray, windows: Windows, encoded: dict[int, bytes]
    ) -> tuple[PixelSource, Storage]:
        """Place 8-bit files. Their windows are decoded straight into the buffer, unless `encoded`."""
        (corner, end), rows, depth = windows, list(encoded), len(files.mode or "")
        corner[rows] = end[rows] = 0
        height, width = (end - corner).T
        pitch, starts, total = lines(height, width * depth)
        slot = self.buffer.reserve(
            (total,), torch.uint8, partial(files.decode, factors, corner, end, starts, pitch)
        )
        strides = pitch[:, None] * (1, 0, 0) + (0, depth, 1)
        if not encoded:
            return slot, Storage(starts, strides, corner)
        self.jpegs.append(Jpegs(list(encoded.values()), [files[row] for row in rows]))
        starts, area = starts.copy(), files.size[rows].prod(1)
        starts[rows] = total + 3 * (np.cumsum(area) - area)
        strides[rows] = np.stack([files.size[rows, 1], np.ones_like(area), area], axis=1)
        return EncodedPixels(slot, self.jpegs[-1]), Storage(starts, strides, corner)


def _located(images: ImageViews) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the addresses of images on the host, and the arrays that own them."""
    offsets = images.starts * images.dtype.itemsize
    if isinstance(images.memory, Block):
        owner = images.memory.mapped()
        return owner.ctypes.data + offsets, [owner]
    assert isinstance(images.memory, list)
    return offsets, images.memory


def _has_lines(images: ImageViews) -> np.ndarray:
    """Tell which images consist of lines that run forwards through memory, with little between the pixels."""
    along_y, along_x, along_c = images.strides.T
    most = np.where(along_c > along_x, 1, images.shape[:, 2] + 1)
    return np.asarray((along_y > 0) & (along_x > 0) & (along_c >= 0) & (along_x <= most))


def lines(counts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Lay out `counts` lines of `sizes` bytes per image. Return their pitches, their starts and the total."""
    pitch = sizes + -sizes % _LINE_ALIGNMENT
    ends = np.cumsum(counts * pitch)
    return pitch, ends - counts * pitch, int(ends[-1])
