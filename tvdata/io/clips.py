"""The clips of one field of a batch, wherever they are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tvdata.io.images import Images, map_rows
from tvdata.io.video.file import VideoFile


class Clips(Images):
    """One clip per sample: a video file, or a `(T, H, W, C)` array or tensor on a device."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self._shape: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Any:
        return self.items[row]

    @property
    def sources(self) -> list[Any]:
        """The paths or bytes of those that are files."""
        return [each.source for each in self.items if isinstance(each, VideoFile)]

    @property
    def shape(self) -> np.ndarray:
        """(B, 4) numbers of frames, heights, widths and numbers of channels."""
        if self._shape is None:
            self._shape = np.array(map_rows(lambda row: self[row].shape, range(len(self))), np.int64)
        return self._shape

    @property
    def size(self) -> np.ndarray:
        return self.shape[:, 1:3]

    def load(self, row: int, reduction: int = 1) -> np.ndarray:
        """Return a whole clip as THWC."""
        clip: np.ndarray | VideoFile = self[row]
        return clip.load() if isinstance(clip, VideoFile) else clip

    def frames(self, row: int, numbers: np.ndarray) -> Iterator[Any]:
        """Yield the HWC frames with these `numbers`, which ascend and do not repeat."""
        clip = self[row]
        return (
            clip.frames(numbers) if isinstance(clip, VideoFile) else map(clip.__getitem__, numbers.tolist())
        )
