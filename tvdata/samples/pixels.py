"""Reading one value of a pixel field as an HWC array, without copying it."""

import os
from typing import Any

import numpy as np
from PIL import Image

from tvdata.fields import LARGEST_ID, Field, is_other_layout
from tvdata.io.files import ImageFile, MaskFile
from tvdata.io.lazy import LazyPixels
from tvdata.io.pil import pil_ids, pil_pixels
from tvdata.samples.columns import as_array

Pixels = np.ndarray | LazyPixels


def is_channels_first(shape: tuple[int, ...], field: Field, is_array: bool) -> bool:
    """Tell the layout of a 3-D value from its field or type, and refuse what is plainly the other one."""
    if field.layout:
        return field.layout == "chw"
    channels, other = (shape[2], shape[0]) if is_array else (shape[0], shape[2])
    if is_other_layout(channels, shape[1], other):
        kind, usual, given = ("An array", "HWC", "chw") if is_array else ("A tensor", "CHW", "hwc")
        raise ValueError(
            f"{kind} is read as {usual}, which gives shape {shape} {channels} channels. Declare its layout "
            f"in fields, as {{'kind': {field.kind!r}, 'layout': {given!r}}}."
        )
    return not is_array


def _numeric(value: Any, expected: str) -> np.ndarray:
    if value is None:
        raise ValueError("the value is missing, but other samples of the batch have it.")
    array = as_array(value)
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected {expected}, not {type(value).__name__}.")
    return array


def _planar_values(value: Any, field: Field) -> np.ndarray:
    array = _numeric(value, "a PIL image, an array, a tensor or a file path")
    if array.ndim == 2:
        return array[..., None]
    if array.ndim != 3:
        raise ValueError(
            f"expected an image of 2 or 3 dimensions, not shape {array.shape}. Video clips and volumes are "
            "not supported; give each frame its own key, or stack them as channels."
        )
    channels_first = is_channels_first(array.shape, field, isinstance(value, np.ndarray | list))
    return array.transpose(1, 2, 0) if channels_first else array


def _ids(value: Any) -> np.ndarray:
    array = _numeric(value, "class ids as a PIL image, an array, a tensor or a file path")
    if array.ndim == 3 and 1 in (array.shape[0], array.shape[2]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.ndim != 2:
        raise ValueError(
            f"a mask is (H, W) class ids, not shape {array.shape}. Declare one plane an object as "
            "'instance_masks', and several channels of values as 'dense'."
        )
    return array[..., None]


def _planes(value: Any) -> np.ndarray:
    array = _numeric([] if value is None else value, "(n, H, W) masks")
    if array.ndim != 3 and array.size:
        raise ValueError(
            f"instance masks are (n, H, W), not shape {array.shape}. Declare a map of class ids as 'mask'."
        )
    return array.transpose(1, 2, 0) if array.size else np.zeros((1, 1, 0), bool)


def _is_plain_photo(array: np.ndarray, field: Field) -> bool:
    """Tell the commonest input, which needs no further look."""
    plain = field.kind == "image" and field.layout is None and array.dtype.char == "B"
    return plain and array.shape[2:] == (3,) and array.size > 0


def _as_declared(file: LazyPixels, field: Field) -> LazyPixels:
    """Return a file that is read in the field's layout, and refuse one that cannot reach its `max_value`."""
    if not isinstance(file, ImageFile):
        return file
    if file.mode is not None and (field.max_value or 0) > 255:
        raise ValueError(
            f"max_value is {field.max_value:g}, but the source reduces '{file}' to 8 bits. Give the source "
            "mode=None."
        )
    return file.with_layout(field.layout) if field.layout else file


def read_pixels(value: Any, field: Field) -> Pixels:
    """Return `value` as an HWC array, instances being channels, or as a file that is yet to be decoded."""
    if isinstance(value, LazyPixels):
        return value if field.layout is None and field.max_value is None else _as_declared(value, field)
    if type(value) is np.ndarray and _is_plain_photo(value, field):
        return value
    if field.kind == "instance_masks":
        return _planes(value)
    if isinstance(value, str | os.PathLike):
        if field.kind == "mask":
            return MaskFile(value)
        mode = "RGB" if field.kind == "image" and field.max_value is None else None
        return _as_declared(ImageFile(value, mode), field)
    if field.kind == "mask":
        array = _ids(pil_ids(value) if isinstance(value, Image.Image) else value)
    else:
        array = pil_pixels(value) if isinstance(value, Image.Image) else _planar_values(value, field)
    if not array.size:
        raise ValueError(f"the image is empty: its shape is {array.shape}.")
    return array


def load(pixels: Pixels, field: Field, reduction: int) -> np.ndarray:
    """Return `pixels` as an HWC array, decoding them if need be."""
    if not isinstance(pixels, LazyPixels):
        return pixels
    array = pixels.load(reduction)
    if field.kind == "instance_masks":
        return array.transpose(1, 2, 0)
    return array if array.ndim == 3 else array[..., None]


def unit(dtype: np.dtype[Any], field: Field) -> float:
    """Return what a stored 1 is worth."""
    if field.kind != "image":
        return 1.0
    if field.max_value is not None:
        return 1 / field.max_value
    if dtype.kind in "fb":
        return 1.0
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return 1 / float(2 ** (8 * dtype.itemsize) - 1)
    raise TypeError(
        f"an image is uint8, uint16 or float, not {dtype}. Convert it, or declare its range in fields, "
        "as {'kind': 'image', 'max_value': 255}."
    )


def readable(array: np.ndarray, field: Field) -> np.ndarray:
    """Return `array` in a dtype that kernels read: uint8, uint16 or float32."""
    if array.dtype.char == "B" and field.kind != "instance_masks":
        return array
    if field.kind == "instance_masks" and array.dtype != bool:
        array = array > 0.5 if array.dtype.kind == "f" else array != 0
    if array.dtype == bool:
        raw = array.view(np.uint8)  # Pillow's bilevel images store true as 255.
        return raw if raw.max(initial=0) <= 1 else np.minimum(raw, 1)
    if field.kind == "mask" and array.dtype not in (np.uint8, np.uint16):
        low, high = array.min(), array.max()
        if array.dtype.kind == "f" and (array != np.round(array)).any():
            raise ValueError("a mask holds whole class ids, but this has fractions. Declare it as 'dense'.")
        if max(-float(low), float(high)) > LARGEST_ID:
            raise ValueError(f"class ids must lie within ±{LARGEST_ID}, not {low} to {high}. Renumber them.")
        if low >= 0 and high <= 255:
            return array.astype(np.uint8)
    if array.dtype in (np.uint8, np.uint16, np.float32) and array.flags.aligned:
        return array
    return array.astype(np.float32)
