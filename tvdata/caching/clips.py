"""Clips in the store. A video file stays encoded, since its frames would take a hundred times the room."""

import io
import os
from collections.abc import Hashable
from typing import IO, Any

import numpy as np

from tvdata.caching.store import PixelFile
from tvdata.fields import Field
from tvdata.io.clips import Clips
from tvdata.io.video.file import VideoFile
from tvdata.samples.values import as_array

_ENCODED = np.dtype("S1")  # No frames have this dtype.
_LARGEST_FILE = 1 << 30  # Bytes. A file passes through memory as it is stored.


class _Reader(io.RawIOBase):
    """Reads bytes where they lie. `BytesIO` would first copy them all."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._place = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max((0, self._place, len(self._data))[whence] + offset, 0)
        return self._place

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._place : self._place + len(buffer)]
        buffer[: len(piece)] = piece
        self._place += len(piece)
        return len(piece)


class _StoredVideo(VideoFile):
    """A video file that is read from the store. Its `name` is only for messages."""

    _local_path = None

    def __init__(self, name: str, pixels: PixelFile, entry: tuple[Any, ...]) -> None:
        super().__init__(name)
        self._pixels, self._entry = pixels, entry

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self._pixels.array(self._entry)[0, 0].view(np.uint8).data))

    def _version(self) -> Hashable:
        return self._pixels.path, self._entry


def to_store(clip: Any) -> tuple[np.ndarray, tuple[int, int]] | None:
    """Return the 3-D array that holds a video file or THWC frames, and their size. A huge file has none."""
    if not isinstance(clip, VideoFile):
        length, height, width, channels = clip.shape
        return as_array(clip).reshape(length, height * width, channels), (height, width)
    with clip.reading(), clip.open() as file:
        if file.seek(0, os.SEEK_END) > _LARGEST_FILE:
            return None
        file.seek(0)
        data = file.read()
    return np.frombuffer(data, _ENCODED)[None, None], VideoFile(data).size


def from_store(pixels: PixelFile, entries: np.ndarray, field: Field, files: Any) -> Clips:
    """Return the clips of a batch's entries as a dataset would give them, or its `files` for empty ones."""

    def clip(row: int, entry: tuple[Any, ...]) -> Any:
        if not entry[-1]:
            return files[row]
        if (array := pixels.array(entry)).dtype == _ENCODED:
            return _StoredVideo(pixels.name if files is None else str(files[row]), pixels, entry)
        frames = array.reshape(len(array), *entry[4:6], -1)
        return frames.transpose(["thwc".index(axis) for axis in field.layout or "thwc"])

    return Clips([clip(row, entry) for row, entry in enumerate(entries.tolist())])
