"""The parameters of the steps on whole images, as the backends read them."""

import numpy as np

from tvdata.plan.steps import Op, Opcode

# The quantisation tables for luma and chroma in Annex K of the JPEG standard, which are those of quality 50.
_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
        [17, 18, 24, 47, 99, 99, 99, 99],
        [18, 21, 26, 66, 99, 99, 99, 99],
        [24, 26, 56, 99, 99, 99, 99, 99],
        [47, 66, 99, 99, 99, 99, 99, 99],
        *[[99] * 8] * 4,
    ]
).ravel()


def _quantisation(quality: np.ndarray) -> np.ndarray:
    percent = np.where(quality < 50, 5000 // np.maximum(quality, 1), 200 - 2 * quality)
    return np.asarray(np.clip((_STEPS * percent + 50) // 100, 1, 255))


def _tiles(clip_limit: np.ndarray, grid: np.ndarray, size: np.ndarray) -> np.ndarray:
    # Unless the grid divides both sides, OpenCV enlarges the tiles along both.
    tile = size // grid + (size % grid).any(1, keepdims=True)
    area = tile.prod(1)
    limit = np.clip(np.floor(clip_limit * area / 256), 1, area)
    return np.column_stack([grid, tile, limit, 255 / area])


def parameters(op: Op, size: np.ndarray, eight_bit: np.ndarray | bool) -> np.ndarray:
    """Return an effect's `(B, k)` parameters for images of `size`. They are these, by opcode.

    - `CONVOLVE`: the number of taps, then dy, dx and the weight of each.
    - `MEDIAN`: the window's side, and whether the image is first rounded to 8 bits.
    - `JPEG`: the 64 steps of luma's coefficients, then those of chroma's.
    - `CLAHE`: the rows and columns of tiles, a tile's height and width, the most pixels that a level keeps,
      and the levels that one pixel is worth.
    """
    given = op.parameters
    if op.code == Opcode.CONVOLVE:
        return np.column_stack([np.full(len(given), given.shape[1] // 3), given])
    if op.code == Opcode.MEDIAN:
        return np.column_stack([given, np.broadcast_to(eight_bit, len(given))])
    if op.code == Opcode.JPEG:
        return _quantisation(given.astype(np.int64))
    return _tiles(given[:, 0], given[:, 1:].astype(np.int64), size)
