"""A batch's masks as they were read, before any step."""

from dataclasses import dataclass, field

import numpy as np

from tvdata.io.block_counts import BlockCounts, Classes
from tvdata.io.images import Images, ImageViews


@dataclass
class StoredMasks:
    """The mask field that transforms read.

    Attributes:
        images: Its values. There are none in the plan of an independent image, which has no labels.
        fill: The id of uncovered pixels.
        zoom: How many pixels of the plan's first canvas a stored pixel covers along each side.
        was_read: Whether a transform has asked for it.
    """

    key: str
    images: Images
    ignore_index: int
    fill: int
    zoom: int = 1
    was_read: bool = False
    _counts: dict[tuple[int, Classes], BlockCounts] = field(default_factory=dict)

    def open(self, rows: list[int]) -> None:
        """Make these samples' ids readable on the host."""
        if isinstance(self.images, ImageViews):
            self.images = self.images.on_host()
        self.images.keep(rows)
        self.was_read = True

    def at(self, row: int, pixels: np.ndarray) -> np.ndarray:
        """Return the ids under (xy, k) pixels of the first canvas."""
        x, y = pixels // self.zoom
        corner, end = np.array([y.min(), x.min()]), np.array([y.max(), x.max()]) + 1
        return np.asarray(self.images.window(row, 1, corner, end)[y - corner[0], x - corner[1], 0])

    def counts(self, row: int, classes: Classes) -> BlockCounts:
        if (row, classes) not in self._counts:
            self._counts[row, classes] = BlockCounts(self.images, row, classes)
        return self._counts[row, classes]
