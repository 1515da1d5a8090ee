"""The sparse convolution and the median."""

import torch
from torch import Tensor

from tvdata.render.effects.images import Images, levels, mirrored, pick, repeated


def convolve(images: Images) -> Tensor:
    taps = images.numbers[:, 1:].unflatten(1, (-1, 3))
    y, x = images.count(0, images.height), images.count(0, images.width)
    pixels = images.read(repeated(y, images.heights), repeated(x, images.widths))
    lines = mirrored(y + taps[..., :1].long(), images.heights[..., None])
    columns = mirrored(x + taps[..., 1:2].long(), images.widths[..., None])
    total = torch.zeros_like(pixels)
    for tap in range(taps.shape[1]):
        total.addcmul_(pick(pixels, lines[:, tap], columns[:, tap]), taps[:, tap, 2, None, None, None])
    return total


def _in_order(bits: Tensor) -> Tensor:
    """Turn the bits of floats into integers of the same order, or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _middle(keys: Tensor, size: int) -> Tensor:
    """Return the median of each window of `(n, H, W, C)` integers, found bit by bit.

    Sorting would copy every window and keep an int64 index for each value.
    """
    windows, kind = (
        keys.unfold(1, size, 1).unfold(2, size, 1).permute(4, 5, 0, 1, 2, 3),
        torch.iinfo(keys.dtype),
    )
    parts = torch.split(windows, 255 // size)  # Each part's count fits a byte.
    found = keys.new_full(windows.shape[2:], kind.min)
    for bit in reversed(range(kind.bits)):
        tried = found + 2**bit if 2**bit <= kind.max else torch.zeros_like(found)
        counts = [(part >= tried).view(torch.uint8).sum((0, 1), dtype=torch.uint8) for part in parts]
        total = counts[0] if len(parts) == 1 else torch.stack(counts).sum(0)
        found = torch.where(total > size * size // 2, tried, found)
    return found


def median(images: Images) -> Tensor:
    size = int(images.host_numbers[0, 0])
    y, x = (images.count(-(size // 2), side + size // 2) for side in (images.height, images.width))
    pixels = images.read(repeated(y, images.heights), repeated(x, images.widths))
    if images.host_numbers[:, 1].all():
        return _middle(levels(pixels).to(torch.uint8), size) * (1 / 255)
    pixels = torch.where(images.numbers[:, 1, None, None, None] != 0, levels(pixels) * (1 / 255), pixels)
    return _in_order(_middle(_in_order(pixels.view(torch.int32)), size)).view(torch.float32)
