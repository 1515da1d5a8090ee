"""Contrast-limited adaptive histogram equalisation, with OpenCV's tiles, clipping and interpolation."""

import numpy as np
import torch
from torch import Tensor

from tvdata.render.effects.images import Images, levels, mirrored

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_WHITE_IS_ONE = _XYZ / _XYZ.sum(1, keepdims=True)
TO_XYZ, FROM_XYZ = (
    tuple(map(tuple, each.tolist())) for each in (_WHITE_IS_ONE, np.linalg.inv(_WHITE_IS_ONE))
)
# sRGB is linear below its knee, and so is Lab's cube root below its own.
SRGB_KNEE, SRGB_SLOPE, SRGB_OFFSET, SRGB_POWER = 0.04045, 12.92, 0.055, 2.4
LAB_KNEE, LAB_SLOPE, LAB_BLACK = (6 / 29) ** 3, 841 / 108, 4 / 29


def _mixed(planes: Tensor, matrix: tuple[tuple[float, ...], ...]) -> Tensor:
    first, second, third = planes.unbind(3)
    return torch.stack([first * a + second * b + third * c for a, b, c in matrix], dim=3)


def _to_roots(rgb: Tensor) -> Tensor:
    """Return the cube roots of X, Y and Z. Lightness follows the second; a and b are differences."""
    curved = ((rgb + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    xyz = _mixed(torch.where(rgb > SRGB_KNEE, curved, rgb / SRGB_SLOPE), TO_XYZ)
    return torch.where(xyz > LAB_KNEE, xyz ** (1 / 3), xyz * LAB_SLOPE + LAB_BLACK)


def _from_roots(roots: Tensor) -> Tensor:
    xyz = torch.where(roots > LAB_KNEE ** (1 / 3), roots**3, (roots - LAB_BLACK) / LAB_SLOPE)
    linear = _mixed(xyz, FROM_XYZ).clamp(0, 1)
    curved = linear ** (1 / SRGB_POWER) * (1 + SRGB_OFFSET) - SRGB_OFFSET
    return torch.where(linear > SRGB_KNEE / SRGB_SLOPE, curved, linear * SRGB_SLOPE)


def _curves(counts: Tensor, limit: Tensor, scale: Tensor) -> Tensor:
    """Turn `(n, tiles, 256)` counts into levels, sharing out what exceeds `limit`."""
    kept = torch.minimum(counts, limit)
    excess, passed = (counts - kept).sum(2, keepdim=True), torch.arange(256, device=counts.device)
    rest = excess % 256
    shared = excess // 256 * (passed + 1) + torch.minimum(passed // (256 // rest.clamp(min=1)) + 1, rest)
    return ((kept.cumsum(2) + shared) * scale).round()


def _between(index: Tensor, side: Tensor, tiles: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the tiles whose centres lie on both sides of each pixel, and the share of the second."""
    place = index * (1 / side) - 0.5
    first = place.floor()
    return first.long().clamp(0, tiles - 1), (first.long() + 1).clamp(max=tiles - 1), place - first


def _equalised(lightness: Tensor, y: Tensor, x: Tensor, images: Images) -> Tensor:
    """Return new `(n, H, W)` levels for those of images that are padded to whole tiles."""
    rows, columns = images.host_numbers[0, :2].astype(int).tolist()
    height, width, limit, scale = images.numbers[:, 2:, None, None].unbind(1)
    y, x = y[:, None], x[None]
    line, column = y // height.long(), x // width.long()
    first = images.count(0, len(lightness))[:, None, None] * (rows * columns * 256) + lightness.long()
    tile = line.clamp(max=rows - 1) * columns + column.clamp(max=columns - 1)
    inside = ((line < rows) & (column < columns)).int()
    counts = inside.new_zeros(len(lightness) * rows * columns * 256)
    counts.index_add_(0, (first + tile * 256).flatten(), inside.flatten())
    curves = _curves(counts.view(len(lightness), -1, 256), limit.int(), scale).flatten()

    (top, bottom, down), (left, right, across) = _between(y, height, rows), _between(x, width, columns)
    above, below = (
        curves[start + left * 256] * (1 - across) + curves[start + right * 256] * across
        for start in (first + top * (columns * 256), first + bottom * (columns * 256))
    )
    return (above * (1 - down) + below * down).round() * (1 / 255)


def equalise(images: Images) -> Tensor:
    padded = (images.host_numbers[:, :2] * images.host_numbers[:, 2:4]).max(0)
    y, x = (images.count(0, int(side)) for side in padded)
    pixels = images.read(mirrored(y, images.heights), mirrored(x, images.widths)).clamp(0, 1)
    if pixels.shape[3] == 1:
        return _equalised(levels(pixels[..., 0]), y, x, images)[..., None]
    roots = _to_roots(pixels)
    lightness = _equalised(levels((roots[..., 1] - LAB_BLACK) / (1 - LAB_BLACK)), y, x, images)
    return _from_roots(roots + (lightness * (1 - LAB_BLACK) + LAB_BLACK - roots[..., 1])[..., None])
