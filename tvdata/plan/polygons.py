"""Convex outlines as (n, vertices, xy) arrays. A short one repeats its last vertex; an empty one is a dot."""

import numpy as np

_SLACK = 1e-7


def enclose(outlines: np.ndarray) -> np.ndarray:
    """Return the xyxy boxes around the outlines."""
    return np.concatenate([outlines.min(1), outlines.max(1)], axis=1)


def has_area(outlines: np.ndarray) -> np.ndarray:
    return np.asarray((np.ptp(outlines, axis=1) > 1e-4).all(1))


def area(outlines: np.ndarray) -> np.ndarray:
    x, y = (outlines[:, 1:] - outlines[:, :1]).transpose(2, 0, 1)
    return np.asarray(np.abs((x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(1)) / 2)


def share(parts: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Return how much of each outline's area one of its parts has."""
    return np.asarray(np.minimum(area(parts) / np.maximum(area(outlines), 1e-30), 1))


def _widen(outlines: np.ndarray, vertices: int) -> np.ndarray:
    return outlines[:, np.minimum(np.arange(vertices), outlines.shape[1] - 1)]


def concatenate(parts: list[np.ndarray]) -> np.ndarray:
    vertices = max(part.shape[1] for part in parts)
    return np.concatenate([_widen(part, vertices) for part in parts])


def replace(outlines: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return a copy of `outlines` in which `rows` are `new`."""
    vertices = max(outlines.shape[1], new.shape[1])
    outlines = _widen(outlines, vertices)
    outlines[rows] = _widen(new, vertices)
    return outlines


def _cut(outlines: np.ndarray, axis: int, limit: np.ndarray, side: int) -> np.ndarray:
    """Keep what lies above (`side` 1) or below (`side` -1) `limit` along `axis`."""
    depth = side * (outlines[..., axis] - limit[:, None])
    rows = np.flatnonzero((depth < -_SLACK).any(1))
    if not len(rows):
        return outlines
    here, depth = outlines[rows], depth[rows]
    after, next_depth = np.roll(here, -1, 1), np.roll(depth, -1, 1)
    crosses = (depth >= 0) != (next_depth >= 0)
    along = depth / np.where(crosses, depth - next_depth, 1)
    crossing = here + along[..., None] * (after - here)
    crossing[..., axis] = limit[rows, None]
    candidates = np.stack([here, crossing], 2).reshape(len(rows), -1, 2)
    kept = np.stack([(depth >= 0) & (here != after).any(2), crosses], 2).reshape(len(rows), -1)
    count = kept.sum(1)
    places = np.minimum(np.arange(max(count.max(), 1)), np.maximum(count - 1, 0)[:, None])
    order = np.take_along_axis(np.argsort(~kept, axis=1, kind="stable"), places, 1)
    cut = np.take_along_axis(candidates, order[..., None], 1)
    cut[count == 0] = 0
    return replace(outlines, rows, cut)


def _are_upright(outlines: np.ndarray) -> bool:
    """Tell whether all are rectangles whose first edge is level."""
    if outlines.shape[1] != 4:
        return False
    flat = outlines.reshape(-1, 8)
    return bool((flat[:, [0, 1, 2, 5]] == flat[:, [6, 3, 4, 7]]).all())


def _clamp(rectangles: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Clip upright rectangles. This leaves the corners that four cuts would, and is much faster."""
    low, high = boxes[:, None, :2], boxes[:, None, 2:]
    below, above = rectangles - low < -_SLACK, high - rectangles < -_SLACK
    if not (below.any() or above.any()):
        return rectangles
    clamped = np.where(below, low, np.where(above, high, rectangles))
    first, third = rectangles[:, :1], rectangles[:, 2:3]
    misses = (np.maximum(first, third) < low) | (np.minimum(first, third) > high)
    clamped[(misses & (below | above)).any((1, 2))] = 0
    return clamped


def clip(outlines: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Keep what lies within each outline's xyxy box."""
    if _are_upright(outlines):
        return _clamp(outlines, boxes)
    for edge in range(4):
        outlines = _cut(outlines, edge % 2, boxes[:, edge], 1 if edge < 2 else -1)
    return outlines


def cover(outlines: np.ndarray, boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Shrink the outlines in `rows` to the box around what their xyxy box leaves uncovered."""
    if not len(rows):
        return outlines
    parts = [_cut(outlines[rows], edge % 2, boxes[rows, edge], -1 if edge < 2 else 1) for edge in range(4)]
    bounds = np.stack([np.where(has_area(part)[:, None], enclose(part), np.nan) for part in parts])
    left = np.concatenate([np.fmin.reduce(bounds[..., :2]), np.fmax.reduce(bounds[..., 2:])], axis=1)
    return replace(outlines, rows, clip(outlines[rows], np.nan_to_num(left)))


def trace(outlines: np.ndarray, pieces: int) -> np.ndarray:
    """Return `pieces` points along each edge."""
    along = np.arange(pieces)[:, None] / pieces
    edges = np.roll(outlines, -1, 1) - outlines
    points = outlines[:, :, None] + along * edges[:, :, None]
    return np.asarray(points.reshape(len(outlines), outlines.shape[1] * pieces, 2))
