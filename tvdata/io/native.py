"""The way into the compiled readers, for the platforms that can run them.

Decoding windows needs a libjpeg-turbo that Pillow loads as a shared library, as its wheels for Linux and
macOS do. Elsewhere, files are decoded whole, one call each.
"""

import mmap
import os
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace

import numpy as np
import simplejpeg
import torch

from tvdata import memory
from tvdata.io import tables as t

# The versions of libjpeg's interface, each with the size of its struct. libjpeg refuses a wrong pair.
_INTERFACES = ((62, 632), (80, 656))


def _compiles() -> bool:
    return os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


class JpegReader:
    """Runs the kernels on tables with the columns of `io.tables`, from any thread."""

    def __init__(self, version: int, size: int) -> None:
        from tvdata.io.kernels import libjpeg

        self._kernels, self._interface = libjpeg, (version, size)
        self.forget()

    def forget(self) -> None:
        """Start a new record of the files that are undamaged. Processes that are forked later share it."""
        self._sound = np.frombuffer(mmap.mmap(-1, 4 * t.SOUND_FILES), np.int32)

    def read_headers(self, table: np.ndarray, start: int, stop: int) -> None:
        self._kernels.read_headers(table.ctypes.data, start, stop)

    def decode_windows(self, table: np.ndarray, start: int, stop: int) -> None:
        rows, sound = table[start:stop], self._sound
        longest = rows[:, t.LENGTH].max(initial=0, where=(rows[:, t.LENGTH] > rows[:, t.ROOM]))
        scratch = memory.empty((self._kernels.SCRATCH + int(longest),), torch.uint8)
        self._kernels.decode_windows(
            table.ctypes.data, start, stop, scratch.data_ptr(), sound.ctypes.data, *self._interface
        )

    def is_exact(self) -> bool:
        """Tell whether a window of a small file equals the same part of simplejpeg's pixels."""
        pixels = np.random.default_rng(0).integers(0, 256, (56, 88, 3), np.uint8)
        data = simplejpeg.encode_jpeg(pixels, colorsubsampling="420")
        table, window = np.zeros((1, t.COLUMNS), np.int64), np.zeros((18, 20, 3), np.uint8)
        table[0, t.DATA : t.HEIGHT] = np.frombuffer(data, np.uint8).ctypes.data, len(data), len(data)
        table[0, t.REDUCTION : t.DONE] = 1, 19, 41, 37, 61, window.ctypes.data, *window.strides[:2], 3
        self.read_headers(table, 0, 1)
        self.decode_windows(table, 0, 1)
        return bool(table[0, t.DONE]) and np.array_equal(window, simplejpeg.decode_jpeg(data)[19:37, 41:61])


@cache
def jpeg_reader() -> JpegReader | None:
    """Return the compiled reader of JPEG files, or `None` where it cannot run."""
    if os.name != "posix" or not _compiles():
        return None
    try:
        readers = (JpegReader(*interface) for interface in _INTERFACES)
        return next(filter(JpegReader.is_exact, readers), None)
    except Exception:  # numba cannot run, or Pillow does not export libjpeg-turbo's functions.
        return None


def _lines_at(address: int, stride: int, lines: int, size: int) -> np.ndarray:
    interface = {"data": (address, False), "shape": (lines, size), "strides": (stride, 1), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


def _copy_with_numpy(table: np.ndarray) -> None:
    for target, pitch, source, stride, lines, size in table.tolist():
        _lines_at(target, pitch, lines, size)[...] = _lines_at(source, stride, lines, size)


@cache
def line_copier() -> Callable[[np.ndarray], None]:
    """Return a function that copies the blocks in a table's rows, as `kernels.copying` describes them."""
    if not _compiles():
        return _copy_with_numpy
    try:
        from tvdata.io.kernels.copying import copy_lines

        copy_lines(0, 0)
    except Exception:
        return _copy_with_numpy
    return lambda table: copy_lines(table.ctypes.data, len(table))


def compile() -> None:
    """Compile the readers, or load them from numba's cache."""
    jpeg_reader()
    line_copier()
