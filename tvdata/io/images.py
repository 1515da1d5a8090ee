"""The images of one field of a batch, wherever they are."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np
import torch

from tvdata.errors import SampleError
from tvdata.io.lazy import Area, LazyPixels, Region
from tvdata.parallel import spread

T = TypeVar("T")
Pixels = np.ndarray | LazyPixels
READABLE = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))  # By the kernels.


@cache
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return torch.empty(0, dtype=dtype).numpy().dtype


def map_rows(read: Callable[[int], T], rows: Sequence[int]) -> list[T]:
    """Return `read` of each row, on the loader's threads. A `SampleError` is told its row."""
    results: list[Any] = [None] * len(rows)

    def work(start: int, stop: int) -> None:
        for place in range(start, stop):
            try:
                results[place] = read(rows[place])
            except SampleError as error:
                error.row = rows[place]
                raise

    spread(work, len(rows))
    return results


class Images:
    """One image per sample. A row of it is what a single sample would hold.

    Attributes:
        planes: Whether the images are instance masks, which load as nHW and count as n channels.
    """

    planes: bool = False
    _kept: Mapping[int, np.ndarray] = MappingProxyType({})

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, row: int) -> Pixels: ...

    def __iter__(self) -> Iterator[Pixels]:
        return map(self.__getitem__, range(len(self)))

    @property
    @abstractmethod
    def size(self) -> np.ndarray:
        """(B, 2) heights and widths."""

    @property
    def original_size(self) -> np.ndarray:
        """(B, 2) sizes before a cache shrank any."""
        return self.size

    def reductions(self, limits: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the factors, each up to its entry in `limits()`, by which decoding can shrink the images."""
        return np.ones(len(self), np.int64)

    def load(self, row: int, reduction: int = 1) -> np.ndarray:
        """Return a whole image as HWC."""
        if row in self._kept and reduction == 1:
            return self._kept[row]
        pixels = self[row]
        if not isinstance(pixels, LazyPixels):
            return pixels
        array = pixels.load(reduction)
        array = array.transpose(1, 2, 0) if self.planes else np.atleast_3d(array)
        if array.shape[:2] != (size := tuple((-(-self.size[row] // reduction)).tolist())):
            raise SampleError(
                f"'{pixels}' has a height and width of {array.shape[:2]}, where {size} was announced. "
                "Leave files unchanged while they are being read."
            )
        return array

    def keep(self, rows: Sequence[int]) -> None:
        """Decode now, and only once, those of these images whose windows cannot be read alone."""

        def decoded(row: int) -> np.ndarray | None:
            pixels = self[row]
            return self.load(row) if isinstance(pixels, LazyPixels) and not pixels._has_windows else None

        rows = [row for row in rows if row not in self._kept]
        pairs = zip(rows, map_rows(decoded, rows), strict=True)
        self._kept = {**self._kept, **{row: array for row, array in pairs if array is not None}}

    def window(self, row: int, reduction: int, corner: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return an HWC part of an image, from pixel `corner` up to `end`. A small one lets the rest go."""
        if isinstance(pixels := self[row], Region):
            return pixels.cut(corner, end)
        if isinstance(pixels, LazyPixels) and reduction == 1 and not self.planes and pixels._has_windows:
            return np.atleast_3d(pixels._load_area(Area(*corner.tolist(), *end.tolist())))
        whole = self.load(row, reduction)
        part = whole[corner[0] : end[0], corner[1] : end[1]]
        return part.copy("K") if isinstance(pixels, LazyPixels) and 2 * part.size < whole.size else part


class ImageList(Images):
    """HWC arrays and lazy pixels of any kinds."""

    def __init__(self, items: list[Pixels], planes: bool = False) -> None:
        self.items, self.planes = items, planes
        self._known: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Pixels:
        return self.items[row]

    @property
    def size(self) -> np.ndarray:
        return self._sizes()[:, 0]

    @property
    def original_size(self) -> np.ndarray:
        return self._sizes()[:, 1]

    def _sizes(self) -> np.ndarray:
        def sizes(row: int) -> Any:
            item = self.items[row]
            return (item.size, item.original_size) if isinstance(item, LazyPixels) else [item.shape[:2]] * 2

        if self._known is None:
            self._known = np.array(map_rows(sizes, range(len(self))), np.int64)
        return self._known

    def reductions(self, limits: Callable[[], np.ndarray]) -> np.ndarray:
        pairs = zip(self.items, limits().tolist(), strict=True)
        return np.array(
            [item.reduction(limit) if isinstance(item, LazyPixels) else 1 for item, limit in pairs]
        )


class Block:
    """Host memory that holds many images, and that a device can hold a copy of.

    Attributes:
        key: Equal for blocks that can share that copy.
        name: Names it in messages.
        append_only: Whether the bytes at a place stay the same for as long as its `key` does.
    """

    name, append_only = "array", False

    def __init__(self, data: np.ndarray, key: Hashable) -> None:
        self._bytes, self.key = data, key

    def mapped(self) -> np.ndarray:
        """Return its bytes."""
        return self._bytes

    def too_large(self, contents: str) -> str:
        """Return the message for a block that does not fit on a device."""
        return f"An array holds {contents}. Use on_device=False."

    @classmethod
    def under(cls, array: np.ndarray, key: Hashable) -> Self:
        """Return the memory from the first to the last element of an array without negative strides."""
        first = array[(slice(1),) * array.ndim].reshape(1).view(np.uint8)
        extent = int(np.dot(np.subtract(array.shape, 1), array.strides)) + array.itemsize
        return cls(np.lib.stride_tricks.as_strided(first, (extent,), (1,), writeable=False), key)


class StoredPixels(LazyPixels):
    """One image of a block, as a single sample holds it. It loads as a read-only view."""

    def __init__(self, views: "ImageViews", row: int) -> None:
        self.views, self.row = views, row

    def __str__(self) -> str:
        return str(getattr(self.views.memory, "name", ""))

    @property
    def size(self) -> tuple[int, int]:
        return tuple(self.views.size[self.row].tolist())

    @property
    def original_size(self) -> tuple[int, int]:
        return tuple(self.views.original_size[self.row].tolist())

    def load(self, reduction: int = 1) -> np.ndarray:
        array = self.views.load(self.row)
        return array.transpose(2, 0, 1) if self.views.planes else array

    @staticmethod
    def together(items: list["StoredPixels"]) -> "ImageViews | None":
        """Return the images as views again, if they lie in one block."""
        counts = np.array([len(item.views) for item in items])
        rows = np.cumsum(counts) - counts + [item.row for item in items]
        return ImageViews.joined([item.views for item in items], rows)


@dataclass
class ImageViews(Images):
    """Decoded images of one dtype, each a strided view of `memory`.

    Attributes:
        memory: A block of host memory, a flat tensor on a device, or the arrays themselves.
        dtype: Of the values as they were given. A tensor holds them as float32 if kernels cannot read that.
        starts: (B,) each image's first element. For arrays, that is counted from address 0.
        shape, strides: (B, 3) along y, x and channels, in elements.
        resident: Whether the training device keeps a copy of the block.
        shrunk_from: The `original_size`, if it differs.
    """

    memory: Block | torch.Tensor | list[np.ndarray]
    dtype: np.dtype[Any]
    starts: np.ndarray
    shape: np.ndarray
    strides: np.ndarray
    resident: bool = False
    shrunk_from: np.ndarray | None = None
    planes: bool = False

    @classmethod
    def of(cls, arrays: list[np.ndarray]) -> Self:
        """Return the views that are these aligned HWC arrays of one dtype."""
        table = np.array([(each.ctypes.data, *each.shape, *each.strides) for each in arrays], np.int64)
        dtype = arrays[0].dtype
        return cls(
            arrays, dtype, table[:, 0] // dtype.itemsize, table[:, 1:4], table[:, 4:] // dtype.itemsize
        )

    @property
    def size(self) -> np.ndarray:
        return self.shape[:, :2]

    @property
    def original_size(self) -> np.ndarray:
        return self.size if self.shrunk_from is None else self.shrunk_from

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> Pixels:
        return StoredPixels(self, row) if isinstance(self.memory, Block) else self.load(row)

    def load(self, row: int, reduction: int = 1) -> np.ndarray:
        if isinstance(self.memory, list):
            return self.memory[row]
        assert isinstance(self.memory, Block), "Images on a device are not read on the host."
        size = self.dtype.itemsize
        start, strides = int(self.starts[row]) * size, self.strides[row] * size
        return np.ndarray(self.shape[row], self.dtype, self.memory.mapped(), start, strides)

    def window(self, row: int, reduction: int, corner: np.ndarray, end: np.ndarray) -> np.ndarray:
        return self.load(row)[corner[0] : end[0], corner[1] : end[1]]

    def keep(self, rows: Sequence[int]) -> None:
        """Do nothing, since they are decoded."""

    def on_host(self) -> Self:
        """Return the images in host memory. For those on a device, that waits for a copy."""
        if not isinstance(self.memory, torch.Tensor):
            return self
        flat = self.memory.cpu().numpy()
        return replace(self, memory=Block.under(flat, None), dtype=flat.dtype)

    @classmethod
    def joined(cls, parts: list[Self], order: np.ndarray) -> Self | None:
        """Return the rows `order` of all the parts' images, if they lie in one block."""
        first = parts[0]
        if any(part.memory is not first.memory or part.dtype != first.dtype for part in parts):
            return None
        starts, shape, strides, original = (
            np.concatenate([getattr(part, name) for part in parts])[order]
            for name in ("starts", "shape", "strides", "original_size")
        )
        return replace(first, starts=starts, shape=shape, strides=strides, shrunk_from=original)
