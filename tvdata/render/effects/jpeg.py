"""What an image loses as a baseline JPEG with 4:2:0 chroma, in the integer arithmetic of libjpeg."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from tvdata.render.effects.images import Images, levels, pick, repeated
from tvdata.samples.values import sent

# In units of 2**-16. Each row ends with what is added before rounding down. Chroma is centred on 0.
TO_YCC = ((19595, 38470, 7471, 32768), (-11059, -21709, 32768, 32767), (32768, -27439, -5329, 32767))
TO_RGB = ((0, 91881, 32768), (-22554, -46802, 32768), (116130, 0, 32768))  # What chroma adds to luma.

# The left half of the DCT's matrix, in units of 2**-13. The right half mirrors it, negated in odd rows.
DCT = (
    (8192, 8192, 8192, 8192),
    (11363, 9633, 6437, 2260),
    (10703, 4433, -4433, -10703),
    (9633, -2259, -11362, -6436),
    (8192, -8192, -8192, 8192),
    (6437, -11362, 2261, 9633),
    (4433, -10704, 10704, -4433),
    (2260, -6436, 9633, -11363),
)
# The bits that are rounded off after each of the two forward and the two inverse transforms.
SHIFTS = (11, 15, 11, 18)


@cache
def _dct_on(device: torch.device) -> Tensor:
    left = np.array(DCT, np.int32)
    matrix = torch.from_numpy(np.hstack([left, left[:, ::-1] * np.array([[1], [-1]] * 4, np.int32)]))
    return sent(matrix, device)


def _transform(blocks: Tensor, matrix: Tensor, shift: int) -> Tensor:
    """Multiply the rows of `(..., 8, 8)` blocks by `matrix`, round, and return the blocks transposed."""
    total = (blocks[..., None, :, :] * matrix[:, None]).sum(-1, dtype=torch.int32)
    return (total + (1 << shift - 1)) >> shift


def _quantised(planes: Tensor, table: Tensor) -> Tensor:
    """Return `(n, H, W, C)` centred values after the DCT, rounding to `(n, 64)` steps, and the inverse."""
    dct, steps = _dct_on(planes.device), table.reshape(-1, 1, 1, 1, 8, 8)
    blocks = planes.unfold(1, 8, 8).unfold(2, 8, 8)
    blocks = _transform(_transform(blocks, dct, SHIFTS[0]), dct, SHIFTS[1])
    blocks = blocks.sign() * ((blocks.abs() + 4 * steps) // (8 * steps)) * steps
    blocks = _transform(_transform(blocks.mT, dct.T, SHIFTS[2]), dct.T, SHIFTS[3]).mT
    return blocks.clamp(-128, 127).permute(0, 1, 4, 2, 5, 3).reshape(planes.shape)


def _mixed(planes: Tensor, matrix: tuple[tuple[int, ...], ...]) -> Tensor:
    rows = [sum((plane * row[n] for n, plane in enumerate(planes.unbind(3))), row[-1]) for row in matrix]
    return torch.stack([torch.as_tensor(row) for row in rows], dim=3) >> 16


def _halved(chroma: Tensor, images: Images) -> Tensor:
    sums = chroma.unfold(1, 2, 2).unfold(2, 2, 2).sum((4, 5), dtype=torch.int32)
    y, x = images.count(0, sums.shape[1]), images.count(0, sums.shape[2])
    means = (sums + (1 + x % 2).int()[:, None]) >> 2
    return pick(means, repeated(y, (images.heights + 1) // 2), x[None])


def _doubled(chroma: Tensor, images: Images) -> Tensor:
    """Interpolate linearly. An image of up to four columns only repeats its chroma."""
    y, x = images.count(0, 2 * chroma.shape[1]), images.count(0, 2 * chroma.shape[2])
    far_y, far_x = (
        repeated(index // 2 + (index % 2 * 2 - 1) * (images.widths > 4), (sides + 1) // 2)
        for index, sides in ((y, images.heights), (x, images.widths))
    )
    half = images.count(0, chroma.shape[2])[None]
    lines = 3 * pick(chroma, y[None] // 2, half) + pick(chroma, far_y, half)
    total = 3 * pick(lines, y[None], x[None] // 2) + pick(lines, y[None], far_x)
    return (total + (8 - x % 2).int()[:, None]) >> 4


def compress(images: Images) -> Tensor:
    y, x = (images.count(0, -(-side // 16) * 16) for side in (images.height, images.width))
    pixels = levels(images.read(repeated(y, images.heights), repeated(x, images.widths))).int()
    luma_steps, chroma_steps = images.numbers.int().chunk(2, dim=1)
    if pixels.shape[3] == 1:
        return (_quantised(pixels - 128, luma_steps) + 128) * (1 / 255)
    luma, chroma = torch.split(_mixed(pixels, TO_YCC), [1, 2], dim=3)
    chroma = _doubled(_quantised(_halved(chroma, images), chroma_steps), images)
    return (_quantised(luma - 128, luma_steps) + 128 + _mixed(chroma, TO_RGB)).clamp(0, 255) * (1 / 255)
