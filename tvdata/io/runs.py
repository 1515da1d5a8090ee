"""Binary masks as horizontal runs of pixels, whose cost follows a mask's outline and not its area."""

from dataclasses import dataclass

import numpy as np


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `counts` consecutive numbers from each of `starts`, all in a row."""
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))


@dataclass(frozen=True)
class Runs:
    """`count` masks. Run i covers the pixels from `start[i]` up to `end[i]` in line `y[i]` of `mask[i]`.

    Runs are ordered by mask, line and start. None is empty, and none overlaps another.
    """

    count: int
    mask: np.ndarray
    y: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def between(cls, changes: np.ndarray, count: int, height: int, width: int) -> "Runs":
        """Return masks that turn on and off at these sorted places of a (count, height, width + 1) array."""
        line, start = np.divmod(changes[::2], width + 1)
        return cls(count, *np.divmod(line, height), start, start + changes[1::2] - changes[::2])

    @classmethod
    def of(cls, planes: np.ndarray) -> "Runs":
        """Return the runs of (n, H, W) bools."""
        count, height, width = planes.shape
        flat = np.zeros(count * height * (width + 1) + 1, bool)
        flat[1:].reshape(count, height, width + 1)[..., :width] = planes
        return cls.between(np.flatnonzero(flat[1:] != flat[:-1]), count, height, width)

    @classmethod
    def joined(cls, parts: list["Runs"]) -> "Runs":
        """Return the masks of all parts, one part after the other."""
        firsts = np.cumsum([0, *(part.count for part in parts)]).tolist()
        columns = [(p.mask + first, p.y, p.start, p.end) for p, first in zip(parts, firsts, strict=False)]
        return cls(firsts[-1], *map(np.concatenate, zip(*columns, strict=True)))

    def __getitem__(self, masks: np.ndarray) -> "Runs":
        """Return the masks that these numbers name."""
        rows, counts = self.rows_of(masks)
        mask = np.repeat(np.arange(len(masks)), counts)
        return Runs(len(masks), mask, self.y[rows], self.start[rows], self.end[rows])

    def rows_of(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the runs of some masks, and how many each has."""
        first, end = np.searchsorted(self.mask, masks), np.searchsorted(self.mask, masks, "right")
        return ranges(first, end - first), end - first

    def areas(self) -> np.ndarray:
        return np.bincount(self.mask, self.end - self.start, self.count)

    def boxes(self) -> np.ndarray:
        """Return the xyxy box of each mask, or zeros for an empty one."""
        bounds, boxes = np.searchsorted(self.mask, np.arange(self.count + 1)), np.zeros((self.count, 4))
        filled = np.flatnonzero(np.diff(bounds))
        first, last = bounds[filled], bounds[filled + 1] - 1
        left, right = np.minimum.reduceat(self.start, first), np.maximum.reduceat(self.end, first)
        boxes[filled] = np.column_stack([left, self.y[first], right, self.y[last] + 1])
        return boxes

    def holds(self, masks: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Tell which of the (n, k, xy) points lie on their row's mask."""
        height, pitch = self._extent()
        x, y = np.floor(points.clip(-1, (pitch - 1, height))).astype(np.int64).transpose(2, 0, 1)
        changes = np.column_stack(self._places(self.mask, height, pitch)).ravel()
        within = np.searchsorted(changes, (masks[:, None] * height + y) * pitch + x, "right") % 2 == 1
        return np.asarray(within & (y >= 0) & (y < height))

    def cut(self, start: np.ndarray, end: np.ndarray, rows: np.ndarray) -> "Runs":
        """Return the pieces from `start` to `end` of the runs `rows`, without the empty ones."""
        kept = np.flatnonzero(start < end)
        return Runs(self.count, self.mask[rows[kept]], self.y[rows[kept]], start[kept], end[kept])

    def united(self, into: np.ndarray, count: int) -> "Runs":
        """Return `count` masks, each the union of those whose entry in `into` is its number."""
        height, pitch = self._extent()
        start, end = map(np.sort, self._places(into[self.mask], height, pitch))
        apart = np.ones(len(start) + 1, bool)
        apart[1:-1] = start[1:] > end[:-1]
        changes = np.column_stack([start[apart[:-1]], end[apart[1:]]]).ravel()
        return Runs.between(changes, count, height, pitch - 1)

    def without(self, cover: "Runs", which: np.ndarray) -> "Runs":
        """Return what is left of each mask under the one of `cover` that `which` names for it."""
        height, pitch = map(max, self._extent(), cover._extent())
        start, end = self._places(which[self.mask], height, pitch)
        covered, free = cover._places(cover.mask, height, pitch)
        free, covered = np.append(-1, free), np.append(covered, np.iinfo(np.int64).max)
        first = np.searchsorted(covered, start, "right")
        counts = np.maximum(np.searchsorted(free, end) - first, 0)
        rows, gaps = np.repeat(np.arange(len(start)), counts), ranges(first, counts)
        line = (start - self.start)[rows]
        return self.cut(
            np.maximum(start[rows], free[gaps]) - line, np.minimum(end[rows], covered[gaps]) - line, rows
        )

    def flat(self, planes: np.ndarray, height: int, width: int) -> np.ndarray:
        """Return where each run starts in a stack of images, in which each mask has one of `planes`."""
        return np.asarray((planes[self.mask] * height + self.y) * width + self.start)

    def _extent(self) -> tuple[int, int]:
        """Return a height and a pitch at which no run touches one of another line."""
        return int(self.y.max(initial=0)) + 1, int(self.end.max(initial=0)) + 1

    def _places(self, mask: np.ndarray, height: int, pitch: int) -> tuple[np.ndarray, np.ndarray]:
        line = (mask * height + self.y) * pitch
        return line + self.start, line + self.end
