"""A batch of files. Its JPEGs are read and decoded by the kernels, and all others by Python."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from tvdata import memory
from tvdata.io import jpeg, native, storage
from tvdata.io import tables as t
from tvdata.io.files import File, ImageFile
from tvdata.io.headers import HELD_BYTES
from tvdata.io.images import Images, map_rows
from tvdata.io.limits import pixel_limit
from tvdata.io.remote.store import Pending
from tvdata.parallel import spread

_HEADERS_PER_PIECE, _WINDOWS_PER_PIECE = 16, 2
_HELD_PER_BATCH = 1 << 26  # Bytes.


class FileList(Images):
    """Files that are all read in one way.

    Args:
        sources: Paths, or the files' bytes.
        kind: Makes one file, of its source and `options`. If there are `annotated` sizes, its own follows.
        mode: The 8-bit mode in which all of them load, if `kind` does that and nothing more.
        annotated: (B, 2) sizes that the files must have, or zeros. A file of `kind` refuses any other.
        reviewed: Whether their source has looked for doubtful values among its files already.
    """

    def __init__(
        self,
        sources: list[Any],
        kind: Callable[..., File],
        *options: Any,
        mode: str | None = None,
        annotated: np.ndarray | None = None,
        reviewed: bool = False,
    ) -> None:
        self.sources, self.mode, self._annotated = sources, mode, annotated
        self._kind, self._options, self.reviewed = kind, options, reviewed
        self._files: dict[int, File] = {}
        self._table = np.zeros((len(sources), t.COLUMNS), np.int64)
        self._slots: np.ndarray | None = None
        self._size: np.ndarray | None = None
        self._downloads: dict[str, Pending] = {}
        self._contents: list[bytes] = []  # Of files that are, or were brought, in memory.

    @classmethod
    def of_images(cls, sources: list[Any], mode: str | None, bands: tuple[int, ...] | None = None) -> Self:
        return cls(sources, ImageFile, mode, bands, mode=mode)

    @classmethod
    def joined(cls, parts: list[Self], order: np.ndarray) -> Self | None:
        """Return the rows `order` of all the parts' files, if they are read alike."""
        first = parts[0]
        if any((part._kind, part._options) != (first._kind, first._options) for part in parts):
            return None
        sources = [source for part in parts for source in part.sources]
        sizes = [part._annotated for part in parts if part._annotated is not None]
        annotated = np.concatenate(sizes)[order] if sizes else None
        chosen = [sources[row] for row in order.tolist()]
        reviewed = all(part.reviewed for part in parts)
        return cls(
            chosen, first._kind, *first._options, mode=first.mode, annotated=annotated, reviewed=reviewed
        )

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: int) -> File:
        if row not in self._files:
            annotated = () if self._annotated is None else (tuple(self._annotated[row].tolist()),)
            self._files[row] = file = self._kind(self.sources[row], *self._options, *annotated)
            if self._slots is not None and 0 < (length := self._table[row, t.LENGTH]) <= self._slots.shape[1]:
                file._held = self._slots[row, :length].tobytes()
        return self._files[row]

    @property
    def size(self) -> np.ndarray:
        if self._size is None:
            self._size = self._read_headers()
        return self._size

    def _read_headers(self) -> np.ndarray:
        table, self._downloads = self._table, storage.download(self.sources)
        if self.mode and (reader := native.jpeg_reader()) and self._locate():
            spread(partial(reader.read_headers, table), len(self), _HEADERS_PER_PIECE)
        stored = table[:, t.HEIGHT : t.WIDTH + 1]
        size = np.where(jpeg.TURNS[table[:, t.ORIENTATION], 2:], stored[:, ::-1], stored)
        usual = jpeg.can_decode(table[:, t.CHANNELS], self.mode) & (size.prod(1) <= pixel_limit())
        if self._annotated is not None:
            usual &= (self._annotated == size).all(1) | (self._annotated[:, 0] == 0)
        self._others: list[int] = np.flatnonzero(~usual).tolist()
        if self._others:
            table[self._others, t.HEIGHT : t.ORIENTATION + 1] = 0
            size[self._others] = map_rows(lambda row: self[row].size, self._others)
        return size

    def _locate(self) -> bool:
        """Tell the table where the files are, and return whether the kernels can reach them."""
        table, sources = self._table, self.sources
        if downloads := self._downloads:  # A file without bytes is left to Python.
            sources = [((pending := downloads.get(each)) and pending()) or b"" for each in sources]
        if set(map(type, sources)) == {bytes}:
            self._contents = sources
            table[:, t.DATA] = [np.frombuffer(data, np.uint8).ctypes.data for data in sources]
            table[:, t.ROOM] = table[:, t.LENGTH] = list(map(len, sources))
            return True
        with suppress(TypeError, UnicodeError):  # Some are bytes, or no file can have such a name.
            self._paths = np.frombuffer(os.fsencode("\0".join(self.sources) + "\0"), np.uint8)
            if len(ends := np.flatnonzero(self._paths == 0)) == len(self):
                room = min(HELD_BYTES, _HELD_PER_BATCH // len(self))
                self._slots = memory.empty((len(self), room), torch.uint8).numpy()
                table[:, t.PATH] = self._paths.ctypes.data + np.append(0, ends[:-1] + 1)
                table[:, t.DATA] = self._slots.ctypes.data + np.arange(len(self)) * room
                table[:, t.ROOM] = room
                return True
        return False

    def reductions(self, limits: Callable[[], np.ndarray]) -> np.ndarray:
        table, limit = self._table, limits()
        if limit.max() < 2:
            return np.ones(len(self), np.int64)
        factors: np.ndarray = jpeg.reduction(
            table[:, t.HEIGHT], table[:, t.WIDTH], table[:, t.ORIENTATION], limit
        )
        factors[self._others] = [self[row].reduction(limit[row]) for row in self._others]
        return factors

    def decode(
        self,
        factors: np.ndarray,
        corner: np.ndarray,
        end: np.ndarray,
        starts: np.ndarray,
        pitch: np.ndarray,
        buffer: np.ndarray,
    ) -> None:
        """Write each window that is not empty into `buffer`, from `starts` on, at `pitch` bytes per line."""
        table, depth = self._table, len(self.mode or "")
        turn, size = jpeg.TURNS[table[:, t.ORIENTATION]], -(-self.size // factors[:, None])
        steps = np.stack([pitch, np.full_like(pitch, depth)], axis=1)
        # A file's lines come as they are stored, and its orientation only changes where they go.
        low, high, size, steps = (
            np.where(turn[:, 2:], each[:, ::-1], each) for each in (corner, end, size, steps)
        )
        backwards = turn[:, :2]
        table[:, t.TOP : t.LEFT + 1] = np.where(backwards, size - high, low)
        table[:, t.BOTTOM : t.RIGHT + 1] = np.where(backwards, size - low, high)
        table[:, t.TARGET] = buffer.ctypes.data + starts + (backwards * (high - low - 1) * steps).sum(1)
        table[:, t.TARGET_Y : t.TARGET_X + 1] = np.where(backwards, -steps, steps)
        table[:, t.REDUCTION], table[:, t.DEPTH], table[:, t.DONE] = factors, depth, (end == corner).any(1)
        if len(self._others) < len(self) and (reader := native.jpeg_reader()):
            spread(partial(reader.decode_windows, table), len(self), _WINDOWS_PER_PIECE)

        def write(row: int) -> None:
            window = self.window(row, int(factors[row]), corner[row], end[row])
            np.ndarray(window.shape, np.uint8, buffer, starts[row], (pitch[row], depth, 1))[...] = window

        map_rows(write, np.flatnonzero(table[:, t.DONE] == 0).tolist())
