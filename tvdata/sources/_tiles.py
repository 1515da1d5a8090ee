"""Large scenes as grids of tiles."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from tvdata import arguments
from tvdata.fields import merge_fields, parse_fields
from tvdata.io.lazy import Area
from tvdata.io.windows import RecentScenes
from tvdata.samples import columns, tiles
from tvdata.samples.batch import Samples
from tvdata.samples.decoded import DecodedSamples
from tvdata.sources._base import Source

_READERS = 8


class Tiles(Source):
    """Cuts each large image of a source, called a scene, into a grid of tiles that covers it.

    ```python
    tiles = sources.Tiles(sources.ImageFolder("photos"), 16, overlap=4)
    ```

    Tiles come scene by scene and row by row. A sample has the keys of its scene, cut to the tile, and a dict
    `tile`. That holds the index of the `scene` in `source`, the tile's `corner` as (top, left), the
    `scene_size`, and the `count` of the scene's tiles. `tvdata.Stitcher` uses it to put predictions together
    again.

    The last tile of a row or column ends at the scene's edge, so it may overlap its neighbour more. A scene
    that is smaller than `size` gives a smaller tile.

    Args:
        source: The source of the scenes. The constructor reads the size of each from its header.
        size: The side of a square tile, or `(height, width)`.
        overlap: How many pixels neighbouring tiles share, as one number or as `(vertically, horizontally)`.
        fields: Declarations that are added to the source's own. A scene's size may depend on a field's
            `layout` or `stride`, so declare those here.

    Attributes:
        scenes: For each tile, the index of its scene in `source`.

    Raises:
        SampleError: If a scene's header cannot be read.
    """

    def __init__(
        self,
        source: Source,
        size: int | Sequence[int],
        *,
        overlap: int | Sequence[int] = 0,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(source, Source) or isinstance(source, Tiles):
            raise TypeError(
                f"Tiles takes a source of whole scenes, such as ImageFolder or Arrays, not "
                f"{type(source).__name__}. Put a Subset around the tiles, and for other data subclass Source."
            )
        self.source, self.size = source, arguments.height_width("size", size)
        self.overlap = _overlap(overlap, self.size)
        self.fields = merge_fields(fields, getattr(source, "fields", None)) | {tiles.KEY: {"kind": "keep"}}
        self._declared, self._recent = parse_fields(self.fields), RecentScenes()
        with ThreadPoolExecutor(_READERS) as pool:
            self._sizes = np.array(list(pool.map(self._measure, range(len(source)))), np.int64).reshape(-1, 2)
        self._step = np.subtract(self.size, self.overlap)
        self._grids = -(-np.maximum(self._sizes - self.size, 0) // self._step) + 1
        counts = self._grids.prod(1)
        self.scenes, self._starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        self._follow(source)

    def _follow(self, source: Source) -> None:
        self.source, self.classes = source, source.classes
        self.labels = None if source.labels is None else np.asarray(source.labels)[self.scenes]

    def _measure(self, scene: int) -> np.ndarray:
        """Return a scene's size, without the pixels that its coarser fields lack."""
        values, _ = columns.gather([self.source.record(scene)], self._declared)
        if tiles.KEY in values:
            raise ValueError(f"{self.source!r} has the key {tiles.KEY!r}, which Tiles needs. Rename it.")
        read = Samples(values, self._declared, np.array([scene]))
        if math.gcd(*self.size, *self.overlap) % read.grid:
            raise ValueError(
                f"size={self.size} and overlap={self.overlap} must be multiples of {read.grid}, so that "
                "tiles hold whole pixels of the fields with a stride."
            )
        return np.asarray(read.size[0] - read.size[0] % read.grid)

    def __len__(self) -> int:
        return len(self.scenes)

    def __getattr__(self, name: str) -> Any:
        if name in ("mode", "bands", "_session"):  # They say how the files are read, and from where.
            return getattr(self.source, name)
        raise AttributeError(f"'Tiles' object has no attribute {name!r}")

    def _record(self, index: int) -> dict[str, Any]:
        scene = int(self.scenes[index])
        whole, grid = self._sizes[scene], self._grids[scene]
        end = np.minimum(np.divmod(index - self._starts[scene], grid[1]) * self._step + self.size, whole)
        area = Area(*np.maximum(end - self.size, 0).tolist(), *end.tolist())
        tile = tiles.Tile(scene, area, tuple(whole.tolist()), int(grid.prod()), self._recent)
        return {**self.source.record(scene), tiles.KEY: tile}

    def _decoded(self, index: int) -> dict[str, Any]:
        values, _ = columns.gather([self.record(index)], self._declared)
        return DecodedSamples(values, self._declared, np.array([index]))[0]

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]] | None:
        return self.source._image_paths(self.scenes[indices])

    def _label_sets(self) -> Any:
        sets = self.source._label_sets()
        return None if sets is None else sets[self.scenes]

    def with_classes(self, classes: Iterable[str]) -> Self:
        other = copy.copy(self)
        other._follow(self.source.with_classes(classes))
        return other

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r}, {self.size})"


def _overlap(value: Any, size: tuple[int, int]) -> tuple[int, int]:
    sides = list(value) if arguments.is_sequence(value) else [value] * 2
    if len(sides) != 2:
        raise ValueError(f"overlap must be one number of pixels, or one per axis, not {value!r}.")
    down, across = (arguments.integer("overlap", side, 0) for side in sides)
    if down >= size[0] or across >= size[1]:
        raise ValueError(f"overlap={value!r} must be smaller than the tiles, whose size is {size}.")
    return down, across
