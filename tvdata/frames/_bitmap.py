"""Bitmaps, whatever the order of their channels."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from tvdata.errors import one_of
from tvdata.frames._launches import on_host
from tvdata.frames._output import Output
from tvdata.io.pil import pil_pixels
from tvdata.samples.kinds.image import unit_of
from tvdata.samples.kinds.pixels import readable

# Where each order keeps grey, or red, green and blue. The first of each length is the default.
_COLOURS = {
    "L": slice(1),
    "LA": slice(1),
    "RGB": slice(3),
    "BGR": slice(2, None, -1),
    "RGBA": slice(3),
    "BGRA": slice(2, None, -1),
    "ARGB": slice(1, None),
    "ABGR": slice(3, 0, -1),
}
_MOST_CHANNELS = 4


def _interleaved(image: object) -> np.ndarray:
    """Return an HWC view. A shape that cannot be its type's usual layout is read as the other."""
    if isinstance(image, Image.Image):
        return pil_pixels(image)
    array = on_host("image", image)
    if array.ndim == 2:
        return array[..., None]
    if array.ndim != 3 or min(array.shape[0], array.shape[2]) > _MOST_CHANNELS:
        raise ValueError(
            f"image must be one HW, HWC or CHW bitmap of 1 to 4 channels, not shape {array.shape}. "
            "To fill a batch, call once per frame with out= and offset=."
        )
    if isinstance(image, torch.Tensor):
        return array.transpose(1, 2, 0) if array.shape[0] <= _MOST_CHANNELS else array
    return array if array.shape[2] <= _MOST_CHANNELS else array.transpose(1, 2, 0)


def _colours(array: np.ndarray, order: str | None) -> np.ndarray:
    fitting = [name for name in _COLOURS if len(name) == array.shape[2]]
    if order is not None and one_of("order", order, _COLOURS) not in fitting:
        raise ValueError(
            f"order={order!r} does not fit an image of {array.shape[2]} channel(s). "
            f"Choose from: {', '.join(fitting)}."
        )
    return array[..., _COLOURS[order or fitting[0]]]


def to_tensor(
    image: Image.Image | np.ndarray | torch.Tensor,
    *,
    order: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    memory_format: str | torch.memory_format = "channels_last",
    out: torch.Tensor | None = None,
    offset: int = 0,
) -> torch.Tensor:
    """Turn a bitmap into a normalised batch of one image, without resizing it. Any alpha is dropped.

    ```python
    screenshot = np.zeros((224, 224, 4), np.uint8)
    image = tvdata.frames.to_tensor(screenshot, order="BGRA", mean=0.5, std=0.25)
    ```

    Args:
        image: A PIL image, an HWC array, a CHW tensor, or a 2-D array or tensor, with any strides. uint8 and
            uint16 values are scaled to 0..1, and floats are taken as they are.
        order: The order of the image's channels: `"RGB"`, `"BGR"`, `"RGBA"`, `"BGRA"`, `"ARGB"`, `"ABGR"`, or
            `"L"` and `"LA"` for grey. By default red comes first and alpha last.
        mean: What to subtract from the scaled values. Give one value, or one each for red, green and blue.
        std: What to divide them by afterwards, in the same form.
        memory_format: The result's layout, `"channels_last"` or `"contiguous"`. `out` keeps its own.
        out: An `(N, C, H, W)` floating-point tensor to write into.
        offset: The index of the frame in `out` to write.

    Returns:
        A `(1, C, H, W)` tensor that is RGB or has one grey channel. It is a new float32 tensor, or the view
        `out[offset:offset + 1]` if `out` is given.
    """
    array = _interleaved(image)
    if not array.size:
        raise ValueError(f"image is empty: as HWC, its shape is {array.shape}.")
    if array.dtype.kind != "f" and (array.dtype.kind != "u" or array.itemsize > 2):
        raise TypeError(f"image must be uint8, uint16 or float, not {array.dtype}. Convert it first.")
    array = _colours(array, order)
    height, width, channels = array.shape
    output = Output((channels, height, width), mean, std, memory_format, out, offset, array.dtype.kind != "f")
    return output.write(readable(array), unit_of(array.dtype))
