"""The renderer's resize, crop and pad on `(B, C, H, W)` tensors, written so that sizes stay free in a graph.

No Python branch looks at a size. Sizes are float64 scalar tensors, as in the transforms' own arithmetic, so
that they round the same way. A size that is a plain `int` stays fixed in the graph.
"""

from typing import Any

import torch
from torch import Tensor

from tvdata.internals.torch import assume

Size = int | Tensor
_RADIUS = {"bilinear": 1, "bicubic": 2}


def exact(value: Any) -> Tensor:
    """Return a size as a float64 scalar on the CPU."""
    return value if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.int64).double()


def sides(images: Tensor) -> tuple[Tensor, Tensor]:
    return exact(images.shape[2]), exact(images.shape[3])


def _count(size: Size, like: Tensor) -> Tensor:
    """Return 0, 1, ... up to a size."""
    length = size if isinstance(size, int) else size.long().item()
    assume(length >= 1)
    return torch.arange(length, device=like.device)


def _weight(distance: Tensor, interpolation: str, antialias: bool) -> Tensor:
    d = distance.abs()
    if interpolation == "bilinear":
        return (1 - d).clamp(min=0)
    a = -0.5 if antialias else -0.75
    far = (((d - 5) * d + 8) * d - 4) * a * (d < 2).float()
    return torch.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _resize_rows(images: Tensor, size: Size, interpolation: str, antialias: bool) -> Tensor:
    last = exact(images.shape[2]).long() - 1
    scale = (exact(images.shape[2]) / exact(size)).float()
    centre = (_count(size, images).float() + 0.5) * scale
    if interpolation == "nearest":
        return images.index_select(2, centre.long().minimum(last)).float()
    spread = scale.clamp(min=1) if antialias else torch.ones_like(scale)
    radius, centre = _RADIUS[interpolation] * spread, centre[:, None]
    index = (centre - radius + 0.5).floor().long() + _count((2 * radius).ceil(), images)
    weight = _weight((index.float() + 0.5 - centre) / spread, interpolation, antialias)
    inside = index.clamp(min=0).minimum(last)
    if antialias or interpolation == "bilinear":  # The sharper cubic filter repeats the edge instead.
        weight = weight * (index == inside).float()
    weight = weight / weight.sum(1, keepdim=True)
    return (images[:, :, inside].float() * weight[..., None]).sum(3)


def resize(images: Tensor, height: Size, width: Size, interpolation: str, antialias: bool) -> Tensor:
    """Return float32 images of a new size."""
    for size in (height, width):
        size = size if isinstance(size, int) else size.clamp(min=1)
        images = _resize_rows(images, size, interpolation, antialias).transpose(2, 3)
    return images


def _shown(index: Tensor, length: Tensor, mode: str) -> Tensor:
    """Return the pixel that a padding mode shows at `index`."""
    if mode in ("constant", "edge"):
        return index.clamp(min=0).minimum(length - 1)
    repeats_edge = int(mode == "symmetric")
    period = (2 * (length - 1 + repeats_edge)).clamp(min=1)
    phase = index % period
    return torch.minimum(phase, period - repeats_edge - phase)


def window(
    images: Tensor, corner: tuple[Size, Size], size: tuple[Size, Size], fill: Tensor, mode: str = "constant"
) -> Tensor:
    """Return a window of the images. Beyond them it shows `fill`, or what the padding mode puts there."""
    inside = []
    for axis, start, length in zip((2, 3), corner, size, strict=True):
        index = _count(length, images) + exact(start).long()
        shown = _shown(index, exact(images.shape[axis]).long(), mode)
        images = images.index_select(axis, shown)
        inside.append(index == shown)
    if mode != "constant":
        return images
    return torch.where(inside[0][:, None] & inside[1], images.float(), fill)
