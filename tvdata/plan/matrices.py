"""Batches of 3x3 matrices that act on columns (x, y, 1)."""

import numpy as np
from numpy.typing import ArrayLike


def identity(count: int) -> np.ndarray:
    matrix = np.zeros((count, 3, 3))
    matrix.reshape(count, 9)[:, ::4] = 1
    return matrix


def axis_aligned(count: int, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> np.ndarray:
    """Scale, then shift, both given as (y, x)."""
    matrix = identity(count)
    entries = matrix.reshape(count, 9)
    entries[:, 4::-4], entries[:, 5:1:-3] = scale, shift
    return matrix


def affine(
    centre: np.ndarray,
    degrees: ArrayLike = 0.0,
    *,
    translate: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    shear_x: ArrayLike = 0.0,
    shear_y: ArrayLike = 0.0,
) -> np.ndarray:
    """Shear, scale and turn clockwise about the (B, xy) `centre`, then translate, as torchvision does."""
    turn, slant_x, slant_y = np.radians(degrees), np.tan(np.radians(shear_x)), np.radians(shear_y)
    a, c = np.cos(turn - slant_y) / np.cos(slant_y), np.sin(turn - slant_y) / np.cos(slant_y)
    matrix = identity(len(centre))
    matrix[:, 0, 0], matrix[:, 0, 1] = scale * a, scale * (-a * slant_x - np.sin(turn))
    matrix[:, 1, 0], matrix[:, 1, 1] = scale * c, scale * (-c * slant_x + np.cos(turn))
    matrix[:, :2, 2] = centre + translate - np.einsum("bij,bj->bi", matrix[:, :2, :2], centre)
    return matrix


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert matrices. Affine ones take a formula, since LAPACK would take a call for each."""
    if matrix[:, 2, :2].any():
        return np.linalg.inv(matrix)
    a, b, x, c, d, y, _, _, w = matrix.reshape(-1, 9).T
    result, determinant = np.zeros((9, len(matrix))), a * d - b * c
    result[:6] = d, -b, (b * y - d * x) / w, -c, a, (c * x - a * y) / w
    result[:6] /= determinant
    result[8] = 1 / w
    return result.T.reshape(-1, 3, 3)


def project(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (n, k, xy) points by (n, 3, 3) matrices."""
    mapped = points @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]
    return np.asarray(mapped[..., :2] / np.maximum(mapped[..., 2:], 1e-9))


def corners(boxes: np.ndarray) -> np.ndarray:
    """Return the (n, 4, xy) corners of xyxy boxes, clockwise from the top left."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float64)


def canvas(size: np.ndarray) -> np.ndarray:
    """Return the xyxy boxes of (n, yx) sizes."""
    return np.concatenate([np.zeros_like(size), size[:, ::-1]], axis=1)


def stretch(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return how fast the mapped (x, y) change, at most, as each of the (n, xy) points moves."""
    depth = np.einsum("bj,bj->b", matrix[:, 2, :2], points) + matrix[:, 2, 2]
    mapped = project(matrix, points[:, None])[:, 0]
    jacobian = matrix[:, :2, :2] - mapped[:, :, None] * matrix[:, None, 2, :2]
    return np.asarray(np.linalg.norm(jacobian, axis=2) / np.maximum(np.abs(depth), 1e-9)[:, None])


def homography(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the matrices that map four (n, 4, xy) points to four others."""
    system = np.zeros((len(start), 4, 2, 8))
    system[:, :, 0, :2], system[:, :, 1, 3:5] = start, start
    system[:, :, 0, 2] = system[:, :, 1, 5] = 1
    system[..., 6:] = -end[..., None] * start[:, :, None]
    entries = np.linalg.solve(system.reshape(-1, 8, 8), end.reshape(-1, 8, 1))
    return np.concatenate([entries, np.ones_like(entries[:, :1])], axis=1).reshape(-1, 3, 3)
