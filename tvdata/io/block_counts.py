"""Finding a random pixel of some classes in a mask, so that a large file is scanned only once."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tvdata.errors import SampleError
from tvdata.io import storage
from tvdata.io.files import File
from tvdata.io.images import Block, Images, StoredPixels

LARGE = 1 << 22  # Pixels. The counts of a larger mask are remembered.
_SIDE, _BLOCKS_PER_READ, _REMEMBERED = 512, 64, 1 << 14


class Classes(NamedTuple):
    """Some class ids, or with `invert` all others."""

    ids: tuple[int, ...]
    invert: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        found = np.zeros(values.shape, bool)
        for each in self.ids:
            found |= values == each
        return ~found if self.invert else found


@dataclass
class _Memo:
    counts: np.ndarray | None = None


@lru_cache(_REMEMBERED)
def _memo(identity: Hashable, classes: Classes) -> _Memo:
    return _Memo()


def _identity(images: Images, row: int) -> Hashable:
    """Return what is equal for masks with the same ids, or `None` for one that may have changed."""
    mask = images[row]
    if isinstance(mask, StoredPixels) and isinstance(block := mask.views.memory, Block) and block.append_only:
        return block.key, int(mask.views.starts[mask.row])
    if not (isinstance(mask, File) and mask.path and mask._has_windows):
        return None
    written = None if storage.is_remote(mask.path) else os.stat(mask.path).st_mtime_ns
    return str(type(mask)), mask.path, written, mask.size, repr(mask._settings())


class BlockCounts:
    """How many pixels of `classes` lie in each square block of a mask. The blocks follow from its size alone.

    Attributes:
        total: Their number in the whole mask.
    """

    def __init__(self, images: Images, row: int, classes: Classes) -> None:
        self._images, self._row, self._classes, self._size = images, row, classes, images.size[row]
        identity = _identity(images, row) if self._size.prod() > LARGE else None
        memo = _Memo() if identity is None else _memo(identity, classes)
        if memo.counts is None:
            memo.counts = self._count()
        self._counts, self._ends = memo.counts, np.cumsum(memo.counts)
        self.total = int(self._ends[-1])

    def _hits(self, corner: np.ndarray, blocks: int = 1) -> np.ndarray:
        end = np.minimum(np.add(corner, (_SIDE, blocks * _SIDE)), self._size)
        return self._classes.holds(self._images.window(self._row, 1, corner, end)[..., 0])

    def _count(self) -> np.ndarray:
        counts = np.zeros(-(-self._size // _SIDE), np.int32)
        for y in range(counts.shape[0]):
            for x in range(0, counts.shape[1], _BLOCKS_PER_READ):
                hits = self._hits(np.array([y, x]) * _SIDE, _BLOCKS_PER_READ)
                for number, left in enumerate(range(0, hits.shape[1], _SIDE), x):
                    counts[y, number] = np.count_nonzero(hits[:, left : left + _SIDE])
        return counts

    def pixel(self, share: float) -> np.ndarray:
        """Return the (y, x) of the pixel that lies `share` of the way through all of them."""
        number = int(share * self.total)
        block = np.searchsorted(self._ends, number, "right")
        corner = np.array(np.unravel_index(block, self._counts.shape)) * _SIDE
        places = np.flatnonzero(hits := self._hits(corner))
        if len(places) != self._counts.flat[block]:
            raise SampleError(
                f"'{self._images[self._row]}' has other ids than it had before. Leave files unchanged while "
                "they are being read."
            )
        return np.asarray(corner + np.unravel_index(places[number - self._ends[block]], hits.shape))
