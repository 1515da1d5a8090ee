"""JPEG headers, and decoding a whole file.

`parse` and its helpers are plain enough for numba, which compiles the same code for `io.kernels`.
"""

from typing import Any, NamedTuple

import numpy as np
import simplejpeg

ORIENTATION_TAG = 0x0112
# By EXIF orientation: whether to reverse the stored rows, to reverse the columns, and then to swap the axes.
TURNS = np.array(
    [(0, 0, 0), (0, 0, 0), (0, 1, 0), (1, 1, 0), (1, 0, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)], bool
)

_START, _PADDING, _APP1, _START_OF_SCAN = 0xFFD8FF, 0xFF, 0xE1, 0xDA
_EXIF, _LITTLE_ENDIAN = int.from_bytes(b"Exif\0\0"), int.from_bytes(b"II")
_SHORT, _SIGNED_SHORT = 3, 8


class Header(NamedTuple):
    """An image as it is stored, before it is turned upright."""

    height: int
    width: int
    channels: int
    orientation: int


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored pixels that is turned as their EXIF orientation says."""
    rows, columns, swap = TURNS[orientation]
    pixels = pixels[:: -1 if rows else 1, :: -1 if columns else 1]
    return pixels.swapaxes(0, 1) if swap else pixels


def number(data: Any, at: int, count: int, little: bool) -> int:
    """Return the unsigned integer in `count` bytes from `at`."""
    value = 0
    for n in range(count):
        value = value * 256 + data[at + (count - 1 - n if little else n)]
    return value


def exif_orientation(data: Any, start: int, end: int) -> int:
    """Return the orientation in an EXIF block. A damaged block leaves the image as it is stored."""
    if start + 8 > end:
        return 1
    little = number(data, start, 2, False) == _LITTLE_ENDIAN
    table = start + number(data, start + 4, 4, little)
    if table + 2 > end:
        return 1
    entry, left = table + 2, number(data, table, 2, little)
    while left and entry + 4 <= end:
        if number(data, entry, 2, little) == ORIENTATION_TAG:
            kind = number(data, entry + 2, 2, little)
            size = 2 if kind in (_SHORT, _SIGNED_SHORT) else 4
            value = number(data, entry + 8, size, little) if entry + 8 + size <= end else 1
            return value if 1 <= value <= 8 else 1
        entry, left = entry + 12, left - 1
    return 1


def parse(data: Any, size: int) -> tuple[int, int, int, int]:
    """Return the values of a `Header`, or zeros for another format or a JPEG that is not laid out plainly."""
    height, width, channels, orientation = 0, 0, 0, 0
    at = 2 if size >= 3 and number(data, 0, 3, False) == _START else size
    while at + 10 <= size and data[at] == _PADDING:
        marker, length = number(data, at + 1, 1, False), number(data, at + 2, 2, False)
        if marker == _START_OF_SCAN:
            if height * width and channels:
                return height, width, channels, max(orientation, 1)
            break
        if marker >> 4 == 0xC and marker not in (0xC4, 0xC8, 0xCC):  # The start of a frame.
            height, width = number(data, at + 5, 2, False), number(data, at + 7, 2, False)
            channels = number(data, at + 9, 1, False)
        elif marker == _APP1 and not orientation and number(data, at + 4, 6, False) == _EXIF:
            orientation = exif_orientation(data, at + 10, min(at + 2 + length, size))
        at += 1 if marker == _PADDING else 2 + length
    return 0, 0, 0, 0


def read_header(data: bytes) -> Header | None:
    """Return a JPEG's header, or `None` where `parse` finds none."""
    header = Header(*parse(data, len(data)))
    return header if header.height else None


def can_decode(channels: Any, mode: str | None) -> Any:
    """Tell whether libjpeg turns files of so many channels into exactly Pillow's pixels for `mode`."""
    return (channels == 1) | ((channels == 3) & (mode != "L"))


def reduction(height: Any, width: Any, orientation: Any, limit: Any) -> Any:
    """Return the largest factor up to `limit` by which files can shrink as they are decoded."""
    turn, factor = TURNS[orientation], np.ones_like(height)
    for each in (2, 4, 8):
        # Reversing a side would bring its last, partly covered pixel to the front.
        even = ~(turn[..., 0] & (height % each != 0) | turn[..., 1] & (width % each != 0))
        factor = np.where(even & (each <= limit), each, factor)
    # Under 8 pixels, several of libjpeg's scales give the same size, and simplejpeg picks by size.
    return np.where(np.maximum(height, width) < 8, 1, factor)


def decode(data: bytes, header: Header, mode: str | None, reduction: int) -> np.ndarray | None:
    """Return HWC pixels as stored, or `None` for an irregular file that Pillow should judge."""
    height, width = -(-header.height // reduction), -(-header.width // reduction)
    grey = mode == "L" or (mode is None and header.channels == 1)
    try:
        pixels: np.ndarray = simplejpeg.decode_jpeg(
            data,
            colorspace="GRAY" if grey else mode or "RGB",
            min_height=height if reduction > 1 else 0,
            min_width=width if reduction > 1 else 0,
        )
    except ValueError as error:
        if "premature end of data segment" in str(error):  # Pillow would paint the missing part grey
            raise ValueError("the JPEG data is truncated or corrupt") from error
        return None
    return pixels
