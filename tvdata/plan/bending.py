"""Masks under the steps that no matrix describes: displacements, and borders that repeat the image."""

import numpy as np

from tvdata.io.runs import Runs
from tvdata.plan.steps import Border, Warp

_BITS = 32


def padded(masks: Runs, size: np.ndarray, low: np.ndarray, high: np.ndarray, border: Border) -> Runs:
    """Return masks on a canvas of `size`, of which a `border` fills all but the (y, x) `low` to `high`."""
    y, x = (_beyond(np.arange(size[i]) + 0.5 - low[i], high[i] - low[i], border) + low[i] for i in (0, 1))
    return _gathered(masks, size, x, y[:, None])


def warped(masks: Runs, size: np.ndarray, warp: Warp, sample: int) -> Runs:
    """Return the masks of a sample of `size` after a warp."""
    height, width = warp.size[sample].tolist()
    x, y = np.arange(width, dtype=np.float32) + 0.5, np.arange(height, dtype=np.float32)[:, None] + 0.5
    if (grid := warp.grids.get(sample)) is not None:
        x, y = (own + _spread(grid[..., i], warp.spacing, height, width) for i, own in enumerate((x, y)))
    if (warp.matrix[sample] != np.eye(3)).any():
        inverse = np.linalg.inv(warp.matrix[sample]).astype(np.float32)
        x, y, depth = (along_x * x + (along_y * y + shift) for along_x, along_y, shift in inverse)
        x, y = (place / np.maximum(depth, 1e-9) for place in (x, y))
    return _gathered(masks, size, _beyond(x, size[1], warp.border), _beyond(y, size[0], warp.border))


def _spread(nodes: np.ndarray, spacing: int, height: int, width: int) -> np.ndarray:
    """Return a grid's value at every pixel."""
    nodes = nodes.astype(np.float32)
    for count in (width, height):
        nodes = np.ascontiguousarray(nodes.T)
        place = np.minimum(np.arange(count) / spacing, len(nodes) - 1)
        low = place.astype(np.int64)
        nodes = (
            nodes[low] + np.diff(nodes, axis=0, append=nodes[-1:])[low] * (place - low).astype("f")[:, None]
        )
    return nodes


def _beyond(place: np.ndarray, side: int, border: Border) -> np.ndarray:
    """Return the position that a border shows at each `place` along a side."""
    length = float(side)
    if border == Border.CONSTANT:
        return place
    if border != Border.EDGE:
        mirror = 0.5 if border == Border.REFLECT else 0.0
        period, distance = max(2 * length - 4 * mirror, 1), place - mirror
        place = np.abs(distance - np.floor(distance / period + 0.5) * period) + mirror
    return place.clip(0.5, length - 0.5)


def _gathered(masks: Runs, size: np.ndarray, x: np.ndarray, y: np.ndarray) -> Runs:
    """Return masks whose pixels are those at (x, y) of the given ones, which lie on a canvas of `size`."""
    height, width = size.tolist()
    index = (y.clip(-1, height) + 1).astype(np.intp) * (width + 2) + (x.clip(-1, width) + 1).astype(np.intp)
    groups = []
    for first in range(0, masks.count, _BITS):  # Each mask is one bit of an image with an empty rim.
        own = masks[np.arange(first, min(first + _BITS, masks.count))]
        bits = np.zeros((height + 2, width + 2), np.min_scalar_type(2**own.count - 1))
        for column in (own.start, own.end):
            np.bitwise_xor.at(bits, (own.y + 1, column + 1), (1 << own.mask).astype(bits.dtype))
        lines = np.zeros((len(index), index.shape[1] + 2), bits.dtype)
        lines[:, 1:-1] = np.bitwise_xor.accumulate(bits, axis=1, dtype=bits.dtype).take(index)
        steps = (lines[:, 1:] ^ lines[:, :-1]).ravel()
        places = np.flatnonzero(steps != 0)
        mask, step = np.nonzero(steps[places] >> np.arange(own.count)[:, None] & 1)
        groups.append(Runs.between(mask * len(steps) + places[step], own.count, *index.shape))
    return Runs.joined(groups)
