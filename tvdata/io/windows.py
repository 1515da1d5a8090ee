"""Parts of scenes, which stand in a sample as images of their own."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tvdata.io import storage
from tvdata.io.files import File
from tvdata.io.images import ImageList, Images, ImageViews
from tvdata.io.lazy import Area, LazyPixels
from tvdata.io.outlines import OutlinedMasks, Outlines

_KEPT_BYTES, _MOST_SCENES = 1 << 28, 32
_LEAST_SCENES = 2  # However large they are, since neighbouring batches are read at once.


class RecentScenes:
    """The last few scenes that had to be decoded whole. Threads share it, and a pickle of it is empty."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._scenes: dict[int, tuple[threading.Lock, dict[Hashable, tuple[object, np.ndarray]]]] = {}
        self._bytes: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentScenes, ()

    def load(self, scene: int, key: Hashable, file: LazyPixels) -> np.ndarray:
        """Return the pixels of one of a scene's files. Other threads wait for them, and do not decode too."""
        with self._lock:
            decoding, held = self._scenes[scene] = self._scenes.pop(scene, (threading.Lock(), {}))
        stamp = storage.local_stamp(str(file))  # The file may have been replaced since the last pass.
        with decoding:
            if key not in held or held[key][0] != stamp:
                held[key] = stamp, file.load()
            size = sum(each.nbytes for _, each in held.values())
        with self._lock:
            self._bytes = {each: self._bytes.get(each, 0) for each in self._scenes} | {scene: size}
            while len(self._scenes) > (
                _LEAST_SCENES if sum(self._bytes.values()) > _KEPT_BYTES else _MOST_SCENES
            ):
                del self._scenes[oldest := next(iter(self._scenes))], self._bytes[oldest]
        return held[key][1]


class Window(LazyPixels):
    """An area of an image or a mask. Where that cannot be read alone, it is cut from `decoded(whole)`."""

    def __init__(self, whole: LazyPixels, area: Area, decoded: Callable[[LazyPixels], np.ndarray]) -> None:
        self.whole, self._area, self._decoded = whole, area, decoded

    def __str__(self) -> str:
        return str(self.whole)

    @property
    def size(self) -> tuple[int, int]:
        return self._area.size

    @property
    def _has_windows(self) -> bool:
        return True

    def load(self, reduction: int = 1) -> np.ndarray:
        return self._load_area(Area(0, 0, *self.size))

    def _load_area(self, area: Area) -> np.ndarray:
        area = area.moved(self._area.top, self._area.left)
        if isinstance(self.whole, File) and not self.whole._has_windows:
            return area.of(self._decoded(self.whole)).copy()
        return self.whole._load_area(area)


class MasksWindow(OutlinedMasks):
    """An area of the instance masks that `kept` numbers."""

    def __init__(self, whole: LazyPixels, area: Area, kept: np.ndarray) -> None:
        self._whole, self._area, self._kept = whole, area, kept

    def __str__(self) -> str:
        return str(self._whole)

    @property
    def size(self) -> tuple[int, int]:
        return self._area.size

    def outlines(self) -> Outlines | None:
        if not isinstance(self._whole, OutlinedMasks) or (whole := self._whole.outlines()) is None:
            return None
        own, corner = whole[self._kept], np.array([self._area.left, self._area.top])
        return replace(own, edges=own.edges - corner[:, None, None])

    def load(self, reduction: int = 1) -> np.ndarray:
        top, left, bottom, right = self._area
        return np.asarray(self._whole.load()[self._kept, top:bottom, left:right])


def windows(images: Images, areas: np.ndarray, decoded: Callable[[int, LazyPixels], np.ndarray]) -> Images:
    """Return a (top, left, bottom, right) area of each image. `decoded(row, file)` loads a whole file."""
    if isinstance(images, ImageViews) and not isinstance(images.memory, list):
        starts = images.starts + (areas[:, :2] * images.strides[:, :2]).sum(1)
        shape = np.column_stack([areas[:, 2:] - areas[:, :2], images.shape[:, 2]])
        return replace(images, starts=starts, shape=shape, shrunk_from=None)
    parts: list[Any] = [
        Window(whole, area, partial(decoded, row)) if isinstance(whole, LazyPixels) else area.of(whole)
        for row, (whole, area) in enumerate(zip(images, map(Area._make, areas.tolist()), strict=True))
    ]
    return ImageViews.of(parts) if isinstance(images, ImageViews) else ImageList(parts)
