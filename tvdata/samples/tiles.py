"""Samples that are tiles of scenes.

Such a sample holds its whole scene, undecoded, and a `Tile`. It is cut once the kinds of all its keys are
known, so that keys which only the data module declares are cut too, and a cache stores each scene once.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tvdata.io.lazy import Area, LazyPixels
from tvdata.io.windows import RecentScenes

KEY = "tile"


@dataclass(frozen=True)
class Tile:
    """The `area` of scene number `scene`, which has `scene_size` and is covered by `count` tiles."""

    scene: int
    area: Area
    scene_size: tuple[int, int]
    count: int
    recent: RecentScenes

    def described(self) -> dict[str, Any]:
        """Return what stands for it in a sample that has been cut."""
        sizes = {"corner": np.array(self.area[:2]), "scene_size": np.array(self.scene_size)}
        return {"scene": self.scene, **sizes, "count": self.count}


class Cuts:
    """Where a batch's samples are cut. One without a tile keeps its whole `size`.

    Attributes:
        areas: (B, 4) top, left, bottom and right.
    """

    def __init__(self, values: list[Any], size: np.ndarray) -> None:
        self.tiles = [
            each if isinstance(each, Tile) else Tile(-1, Area(0, 0, *own), tuple(own), 1, RecentScenes())
            for each, own in zip(values, size.tolist(), strict=True)
        ]
        self.areas = np.array([each.area for each in self.tiles], np.int64)

    @property
    def size(self) -> np.ndarray:
        return self.areas[:, 2:] - self.areas[:, :2]

    def misfits(
        self, size: np.ndarray, original_size: np.ndarray, grid: int
    ) -> tuple[np.ndarray, Callable[[int], str]]:
        """Return which scenes of these sizes cannot be cut so, and a function that says why."""
        expected = np.array([each.scene_size for each in self.tiles])
        shrunk, off_grid = (size != original_size).any(1), (np.hstack([self.areas, expected]) % grid).any(1)

        def problem(row: int) -> str:
            if shrunk[row]:
                return "the cache has shrunk its scene, and Tiles cuts at full size. Leave max_side out."
            if off_grid[row]:
                return (
                    f"its edges are not multiples of {grid}, so they cross the pixels of a field with a "
                    "stride. Declare that field to Tiles, in its fields=."
                )
            return (
                f"its scene is {size[row, 0]}x{size[row, 1]}, but Tiles found {expected[row, 0]}x"
                f"{expected[row, 1]}. Give Tiles the same fields=, and leave the files unchanged."
            )

        return shrunk | off_grid | (size - size % grid != expected).any(1), problem

    def decoded(self, key: Hashable, row: int, file: LazyPixels) -> np.ndarray:
        """Return the whole of a sample's file, which its scene's other tiles need too."""
        tile = self.tiles[row]
        return tile.recent.load(tile.scene, (key, str(file)), file)


def has_tiles(values: Mapping[str, Any]) -> bool:
    """Tell whether a batch's columns hold scenes that are yet to be cut."""
    return isinstance(own := values.get(KEY), list) and Tile in map(type, own)
