"""Reading class ids on the host while a batch is planned, and no more of a large mask than is asked for."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tvdata.io.block_counts import LARGE, Classes
from tvdata.io.images import map_rows
from tvdata.plan.random import Rng
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Move, Paste
from tvdata.plan.trail import Hole, Mix, mapped, trace, trail_of, within

_PROBES, _CANDIDATES, _BAND = 512, 8, 1 << 18


class MaskReader:
    """Reads masks as they will be after a plan's steps so far."""

    def __init__(self, state: PlanState) -> None:
        self._masks, self._size = state.stored_masks(), state.size
        self._trail = trail_of(state.segments, self._masks.key)
        self._rows = np.flatnonzero(state.mask).tolist() if len(self._masks.images) else []
        self._mixed = any(isinstance(mark.step, Mix | Paste) for mark in self._trail)
        self._masks.open(list(range(state.count)) if self._mixed and self._rows else self._rows)

    def read(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the ids of (B, k) pixels. Those of inactive samples or off the canvas are unlabelled."""
        ids = np.full(y.shape, self._masks.ignore_index)

        def read(row: int) -> None:
            points = np.stack([x[row], y[row]]) + 0.5
            inside = within(points, 0, 0, *self._size[row])
            ids[row, inside] = self._ids(row, points[:, inside])

        map_rows(read, self._rows)
        return ids

    def find(self, rng: Rng, classes: Classes) -> np.ndarray:
        """Return the (B, yx) of a random pixel that has one of `classes`, or -1."""
        found = np.full((len(self._size), 2), -1)
        probes, shares = rng.random((2, _PROBES)), rng.random(_CANDIDATES + 1)

        def find(row: int) -> None:
            for points in self._candidates(row, classes, probes[row], shares[row]):
                if len(hits := np.flatnonzero(classes.holds(self._ids(row, points)))):
                    found[row] = points[::-1, hits[0]].astype(np.int64)
                    return

        map_rows(find, self._rows)
        return found

    def _ids(self, row: int, points: np.ndarray) -> np.ndarray:
        return trace(self._trail, row, points, self._masks.fill, self._masks.at)

    def _candidates(
        self, row: int, classes: Classes, probes: np.ndarray, shares: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield groups of (xy, k) centres of pixels, the cheapest to try first. The last search misses none.

        The order follows from sizes alone, so a sample gets the same pixel however its mask is stored.
        """
        probes = np.floor(probes * self._size[row, ::-1, None]) + 0.5
        large = self._masks.images.size[row].prod() > LARGE  # Probes would read all of it.
        if not large or self._mixed:
            yield probes
        if not self._mixed:
            counts, steps = self._masks.counts(row, classes), [mark.step for mark in self._trail]
            written = [self._masks.fill, *(step.class_id for step in steps if isinstance(step, Hole))]
            if not counts.total and not classes.holds(np.array(written)).any():
                return
            for share in shares[1:] if counts.total else ():
                point = (counts.pixel(share)[::-1, None] + 0.5) * self._masks.zoom
                for move in (step for step in steps if isinstance(step, Move) and step.mask[row]):
                    point = mapped(move.matrix[row], point)
                yield np.floor(point[:, within(point, 0, 0, *self._size[row])]) + 0.5
            if large:
                yield probes
        yield self._search(partial(self._ids, row), self._size[row], classes, shares[0])

    @staticmethod
    def _search(
        ids: Callable[[np.ndarray], np.ndarray], size: np.ndarray, classes: Classes, share: float
    ) -> np.ndarray:
        """Return the pixel that lies `share` of the way through all that have one of `classes`, or none."""

        def hits(start: int) -> np.ndarray:
            numbers = np.arange(start, min(start + _BAND, size.prod()))
            points = np.stack(np.divmod(numbers, size[1])[::-1]) + 0.5
            return np.asarray(points.compress(classes.holds(ids(points)), axis=1))

        starts = range(0, size.prod(), _BAND)
        ends = np.cumsum([0, *(hits(start).shape[1] for start in starts)])
        if not ends[-1]:
            return np.zeros((2, 0))
        number = int(share * ends[-1])
        band = np.searchsorted(ends, number, "right") - 1
        return hits(starts[band]).take([number - ends[band]], axis=1)
