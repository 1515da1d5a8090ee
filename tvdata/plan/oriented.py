"""Oriented boxes, as rows of centre x, centre y, width, height and degrees counter-clockwise.

Their corners are (n, 4, xy), and the edge from the first to the second is the width.
"""

import numpy as np

_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_EDGES = np.array([[0, 1], [3, 2], [0, 3], [1, 2]])
_EDGES_AND_DIAGONALS = np.concatenate([_EDGES, [[0, 2], [1, 3]]])
_TIE = 1e-9  # Areas that differ by a smaller share are equal, and the earlier direction is taken.


def _axes(radians: np.ndarray) -> np.ndarray:
    """Return (..., 2, xy) unit vectors along the width and the height. The y axis points down."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([cos, -sin, sin, cos], axis=-1).reshape(*radians.shape, 2, 2)


def corners(boxes: np.ndarray) -> np.ndarray:
    """Return the corners of boxes, clockwise from the one that is the top left at 0 degrees."""
    return np.asarray(boxes[:, None, :2] + (_SIGNS * boxes[:, None, 2:4]) @ _axes(np.radians(boxes[:, 4])))


def fit(points: np.ndarray, quads: np.ndarray, pairs: np.ndarray = _EDGES) -> np.ndarray:
    """Return the smallest boxes around (n, k, xy) `points` that have a side along an edge of their `quads`.

    The width is the side that is nearer in direction to the first edge.
    """
    lines = quads[:, pairs[:, 1]] - quads[:, pairs[:, 0]]
    turns = np.arctan2(-lines[..., 1], lines[..., 0])
    turns = turns[:, :1] + (turns - turns[:, :1] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    axes = _axes(turns)
    along = axes @ points.transpose(0, 2, 1)[:, None]
    low, high = along.min(3), along.max(3)
    best = np.arange(len(quads)), ((high - low).prod(2) * (1 + _TIE * np.arange(len(pairs)))).argmin(1)
    centre = ((low + high)[best][:, None] / 2 @ axes[best])[:, 0]
    return np.column_stack([centre, (high - low)[best], np.degrees(turns[best])])


def around(quads: np.ndarray) -> np.ndarray:
    """Return the smallest boxes around any four points each, in whichever order, at -90 to 90 degrees."""
    return near(fit(quads, quads, _EDGES_AND_DIAGONALS), 0.0)


def near(boxes: np.ndarray, degrees: np.ndarray | float) -> np.ndarray:
    """Return the same boxes, each turned by half turns to within a quarter turn of `degrees`."""
    beyond = (np.round(boxes[:, 4] - degrees, 7) + 90) % 180 - 90
    return np.column_stack([boxes[:, :4], degrees + beyond])


def scaled(boxes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return boxes whose x and y are multiplied by `factors`."""
    quads = corners(boxes) * factors
    return near(fit(quads, quads), boxes[:, 4])
