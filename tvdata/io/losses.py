"""What is lost of an image when it is given the channels and depth of a mode."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from tvdata.io import files, headers, npy, pil

DEPTH, OPACITY, BANDS = "depth", "opacity", "bands"
STRETCHED = (
    "grey PNGs of 2 or 4 bits, or PGMs with their own maximum, whose values are stretched to 8 or 16 bits as "
    "they are read. Save them as PNGs of that depth"
)
_SAMPLES_PER_PIXEL_TAG = 277
_TRANSPARENT_SHARE = 0.05
_FEW_LEVELS = 64
_REVIEWED_SIDE = 2048


def thinned(pixels: np.ndarray) -> np.ndarray:
    """Return at most 128 x 128 pixels, spread evenly over an HW or HWC image."""
    return pixels[:: -(-pixels.shape[0] // 128), :: -(-pixels.shape[1] // 128)]


def of_file(file: files.ImageFile) -> list[str]:
    """Return what loading a file loses. It is decoded only if its header says that it has more to lose."""
    data, shape = file._open()
    if shape.header is not None:
        return []
    if data.startswith((*headers.TIFF, npy.MAGIC)):
        if file.mode is None:
            return []
        if isinstance(stored := file._stored(_REVIEWED_SIDE), np.ndarray):
            return list(_of_values(stored, file.mode))
        lost = [BANDS] if (stored.is_rgb and stored.unnamed_bands) or stored.is_stack() else []
        if stored.has_alpha or stored.is_16_bit:
            lost += _of_values(stored.pixels()[..., : 3 + stored.has_alpha], file.mode)
        return lost
    image = pil.open_image(data)
    if file.mode is None:
        return of_pillow(image)
    if image.mode.startswith("I") or pil.has_deep_colour(image):
        return list(_of_values(pil.full_depth(data), file.mode))
    return [OPACITY] if file.mode != "RGBA" and _is_transparent(image) else []


def is_stretched(file: files.File) -> bool:
    """Tell whether a file loads as other numbers than it stores."""
    data = file._open()[0]
    return data.startswith((b"\x89PNG", b"P")) and pil.is_stretched(pil.open_image(data))


def of_pillow(image: Image.Image) -> list[str]:
    """Return what an image loses as an array of its own channels, or has lost when Pillow opened it."""
    stored = getattr(image, "tag_v2", {}).get(_SAMPLES_PER_PIXEL_TAG, 1)
    lost = [BANDS] if stored > len(image.getbands()) else []
    return [*lost, OPACITY] if image.mode == "P" and _is_transparent(image) else lost


def _is_transparent(image: Image.Image) -> bool:
    return image.has_transparency_data and _hides_much(thinned(pil.eight_bit(image, "RGBA"))[..., 3])


def _hides_much(alpha: np.ndarray) -> bool:
    return bool(1 - alpha.mean() / np.iinfo(alpha.dtype).max > _TRANSPARENT_SHARE)


def _of_values(pixels: np.ndarray, mode: str) -> Iterator[str]:
    values = thinned(pixels)
    if values.dtype.kind != "u":
        return
    if values.shape[2] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1]
        if mode != "RGBA" and _hides_much(alpha):
            yield OPACITY
    if values.dtype == np.uint16:
        levels = pil.to_uint8(values)
        low, high = np.percentile(levels, [1, 99])  # Dead and hot pixels are no part of the range.
        if high - low <= _FEW_LEVELS and len(np.unique(values)) > 2 * len(np.unique(levels)):
            yield DEPTH
