"""A video that is not decoded yet. PyAV is imported when the first one is opened."""

import io
import os
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_128_digest

from tvdata.errors import SampleError, install
from tvdata.io import storage
from tvdata.io.files import EncodedFile

if TYPE_CHECKING:
    from tvdata.io.video.index import Index
    from tvdata.io.video.stream import Probe

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv", ".ogv"),
)
_REMEMBERED_BYTES = 1 << 28


class _Indexes:
    """The indexes that this process has read last. It takes no lock, so none can be held across a fork."""

    def __init__(self) -> None:
        self.known: OrderedDict[Hashable, Index] = OrderedDict()
        self._bytes = 0  # Threads may miscount it a little.

    def add(self, key: Hashable, index: "Index") -> None:
        self.known[key] = index
        self._bytes += index.nbytes
        with suppress(KeyError):
            while self._bytes > _REMEMBERED_BYTES:
                self._bytes -= self.known.popitem(last=False)[1].nbytes

    def clear(self) -> None:
        self.known, self._bytes = OrderedDict(), 0


indexes = _Indexes()


def require_decoder() -> None:
    if find_spec("av") is None:
        raise ModuleNotFoundError(f"Reading video files needs PyAV. {install('video')}", name="av")


class VideoFile(EncodedFile):
    """A video on disk, at a URL or in memory."""

    _index: "Index | None" = None

    @property
    def size(self) -> tuple[int, int]:
        return self._indexed().size

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of what `load()` returns."""
        return len(self._indexed().packets), *self.size, 3

    def load(self, reduction: int = 1) -> np.ndarray:
        """Return all frames, as `(T, H, W, 3)` RGB."""
        pixels = np.empty(self.shape, np.uint8)
        for number, frame in enumerate(self.frames(np.arange(len(pixels)))):
            pixels[number] = frame
        return pixels

    def frames(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the frames with these `numbers`, which ascend and do not repeat, as upright HWC RGB."""
        index = self._indexed()
        from tvdata.io.video.decoding import decode

        with self.reading():
            yield from decode(self._opened, index, numbers)

    def _indexed(self) -> "Index":
        if self._index is None:
            require_decoder()
            from tvdata.io.video.index import read_index

            with self.reading():
                if (index := indexes.known.get(key := self._version())) is None:
                    indexes.add(key, index := read_index(self._opened, self.open))
            self._index = index
        return self._index

    def _version(self) -> Hashable:
        """Return what another file, or this one after a change, does not share."""
        if isinstance(self.source, bytes):
            return xxh3_128_digest(self.source)
        if storage.is_remote(self.source):
            return self.source, storage.stamp(self.source)
        status = os.stat(self.source)
        return self.source, status.st_ino, status.st_size, status.st_mtime_ns

    def open(self) -> IO[bytes]:
        """Open the encoded file for reading and seeking."""
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else storage.open_file(self.source)

    @property
    def _local_path(self) -> str | None:
        return None if self.path is None or storage.is_remote(self.path) else self.path

    @contextmanager
    def _opened(self, probe: "Probe | None" = None) -> Iterator[Any]:
        from tvdata.io.video.stream import opened

        with (
            nullcontext(self._local_path) if self._local_path else self.open() as file,
            opened(file, probe) as stream,
        ):
            yield stream

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any failure into a `SampleError` that names the file."""
        try:
            yield
        except Exception as error:  # FFmpeg's errors have many types.
            cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
            raise SampleError(f"Cannot read the video '{self}': {cause}.") from error
