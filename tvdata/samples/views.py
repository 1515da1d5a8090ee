"""Seeing stacks, and tensors on a device, as HWC images without a step per sample on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tvdata.io.images import READABLE, Block, ImageViews, numpy_dtype, torch_dtype
from tvdata.samples.values import Rows, as_array, is_on_device, numpy_knows

_READABLE = tuple(map(torch_dtype, READABLE))


def _is_addressable(stack: Any) -> bool:
    """Tell whether an array or tensor can serve as a block of host memory."""
    if isinstance(stack, torch.Tensor):
        return stack.is_cpu and numpy_knows(stack.dtype)
    return bool(min(stack.strides) >= 0 and stack.flags.aligned)


def _on_device(flat: torch.Tensor, given: torch.dtype, *layout: np.ndarray) -> ImageViews:
    starts, shape, strides = layout
    dtype = numpy_dtype(torch.float32 if given.is_floating_point else given)
    return ImageViews(flat, dtype, starts, shape, strides)


def of_stack(values: Any, arrange: Callable[[Any], Any], stays: bool) -> ImageViews:
    """Return views of the `Rows` of an array or tensor, or of all of it.

    Args:
        arrange: Returns the HWC view of one row.
        stays: Whether a tensor on a device may stay there.
    """
    stack = values.array if isinstance(values, Rows) else values
    stays = stays and is_on_device(stack)
    rows, key = np.arange(len(values)), None
    if isinstance(values, Rows):
        if _is_addressable(stack):
            rows, key = values.indices, values.resident
        else:
            stack = values.stacked()

    def tiled(*layout: Any) -> list[np.ndarray]:
        step, shape, strides = layout
        return [
            rows * step,
            *(np.tile(np.array(each, np.int64), (len(rows), 1)) for each in (shape, strides)),
        ]

    if stays:
        given, stack = stack.dtype, (stack if stack.dtype in _READABLE else stack.float()).detach()
        first, extent = arrange(stack[0]), 1 + int(np.dot(np.subtract(stack.shape, 1), stack.stride()))
        return _on_device(
            stack.as_strided((extent,), (1,)), given, *tiled(stack.stride(0), first.shape, first.stride())
        )
    stack = as_array(stack)
    stack = stack if _is_addressable(stack) else stack.copy()
    first, size = arrange(stack[0]), stack.itemsize
    starts, shape, strides = tiled(stack.strides[0] // size, first.shape, np.array(first.strides) // size)
    return ImageViews(Block.under(stack, key), stack.dtype, starts, shape, strides, resident=key is not None)


def of_device_tensors(images: list[torch.Tensor]) -> ImageViews:
    """Return views of one copy of HWC tensors that share a device and a dtype. Each keeps its layout."""
    planar = [image.stride(2) > image.stride(1) for image in images]
    stored = [image.permute(2, 0, 1) if each else image for image, each in zip(images, planar, strict=True)]
    flat = torch.cat([image.reshape(-1) for image in stored])
    shape = np.array([image.shape for image in images], np.int64)
    (height, width, channels), one = shape.T, np.ones(len(shape), np.int64)
    strides = np.where(planar, [width, one, height * width], [width * channels, channels, one]).T
    starts = np.cumsum(shape.prod(1)) - shape.prod(1)
    return _on_device(flat if flat.dtype in _READABLE else flat.float(), flat.dtype, starts, shape, strides)
