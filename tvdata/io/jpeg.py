"""JPEG headers, and decoding without the GIL."""

import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

from tvdata import memory

MAGIC = b"\xff\xd8\xff"
ORIENTATION_TAG = 0x0112

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_COLOUR_SPACES = {  # (channels in the file, mode): the conversions that give exactly Pillow's pixels
    (1, None): "GRAY",
    (1, "L"): "GRAY",
    (1, "RGB"): "RGB",
    (1, "RGBA"): "RGBA",
    (3, None): "RGB",
    (3, "RGB"): "RGB",
    (3, "RGBA"): "RGBA",
}


class Header(NamedTuple):
    """An image as it is stored, before it is turned upright."""

    height: int
    width: int
    channels: int
    orientation: int


def read_header(data: bytes) -> Header | None:
    """Return a JPEG's header, or `None` for another format or a JPEG that is not laid out plainly."""
    if not data.startswith(MAGIC):
        return None
    frame, orientation, at = None, None, 2
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, at + 1)
        if marker == _START_OF_SCAN:
            return Header._make((*frame, orientation or 1)) if frame and all(frame) else None
        if marker in _FRAME_MARKERS:
            frame = struct.unpack_from(">HHB", data, at + 5)
        elif marker == _APP1 and orientation is None and data.startswith(b"Exif\0\0", at + 4):
            orientation = _orientation(data[at + 10 : at + 2 + length])
        at += 1 if marker == 0xFF else 2 + length  # 0xFF is padding before a marker
    return None


def _orientation(exif: bytes) -> int:
    """Return the orientation in an EXIF block. A damaged block leaves the image as it is stored."""
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("H" if kind in (3, 8) else "I"), exif, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def can_decode(header: Header, mode: str | None) -> bool:
    """Return whether `decode` takes this file."""
    return (header.channels, mode) in _COLOUR_SPACES


def decode(data: bytes, header: Header, mode: str | None, reduction: int) -> np.ndarray | None:
    """Return HWC pixels as stored, or `None` for an irregular file that Pillow should judge."""
    space = _COLOUR_SPACES[header.channels, mode]
    height, width = -(-header.height // reduction), -(-header.width // reduction)
    try:
        pixels: np.ndarray = simplejpeg.decode_jpeg(
            data,
            colorspace=space,
            min_height=height if reduction > 1 else 0,
            min_width=width if reduction > 1 else 0,
            buffer=memory.scratch(height * width * (1 if space == "GRAY" else len(space))),
        )
    except ValueError as error:
        if "premature end of data segment" in str(error):  # Pillow would paint the missing part grey
            raise ValueError("the JPEG data is truncated or corrupt") from error
        return None
    return pixels
