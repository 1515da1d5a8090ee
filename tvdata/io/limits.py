"""The limit on how many pixels are decoded at once, which follows Pillow's."""

import math
from typing import Any

from PIL import Image


class PixelLimit:
    """Takes Pillow's pixel limit along, inside a pickle, to a process that imports Pillow afresh."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt_limit, (Image.MAX_IMAGE_PIXELS,)


def _adopt_limit(limit: int | None) -> PixelLimit:
    Image.MAX_IMAGE_PIXELS = limit
    return PixelLimit()


def pixel_limit() -> float:
    """Return the most pixels that are decoded at once. Pillow has the same limit for its own formats."""
    return math.inf if Image.MAX_IMAGE_PIXELS is None else 2 * Image.MAX_IMAGE_PIXELS


def check_pixels(height: int, width: int, bands: int = 1) -> None:
    if height * width * max(bands / 4, 1) > (limit := pixel_limit()):
        each = f" of {bands} bands, where four count as a pixel," if bands > 4 else ""
        raise Image.DecompressionBombError(f"its {width} x {height} pixels{each} exceed the limit of {limit}")
