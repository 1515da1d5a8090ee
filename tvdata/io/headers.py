"""Recognising a file's format by its content, and reading its size without decoding it."""

import io
from contextlib import suppress
from typing import IO, TYPE_CHECKING, NamedTuple

from PIL import UnidentifiedImageError

from tvdata.io import jpeg, npy, pil, storage
from tvdata.io.limits import check_pixels
from tvdata.io.tiff_directory import Directory

if TYPE_CHECKING:
    from tvdata.io.tiff import Tiff

HELD_BYTES = 1 << 18  # A larger file is read twice, for its size and for its pixels, so that it is not held.
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_tiff(file: IO[bytes]) -> "Tiff":
    from tvdata.io.tiff import Tiff  # Importing tifffile takes time that other formats need not pay.

    return Tiff(file)


class Shape(NamedTuple):
    """What a file's header says.

    Attributes:
        height, width, orientation: Its size as stored, and the EXIF orientation that is still to be applied.
        header: Its header, if it is a plain JPEG.
        blocks: Where its pixels lie, if windows can be read alone.
        in_part: Whether only the start of the file was read.
    """

    height: int
    width: int
    orientation: int
    header: jpeg.Header | None = None
    blocks: Directory | npy.Header | None = None
    in_part: bool = False


def _with_blocks(file: IO[bytes], start: bytes, layout: str | None) -> Shape | None:
    """Return the shape of a file that has such a `start`, if its windows can be read alone."""
    if start.startswith(npy.MAGIC):
        header = npy.Header(file, layout)
        return Shape(*header.size, 1, blocks=header)
    if start.startswith(TIFF):
        with suppress(Exception):  # tifffile judges an irregular one.
            directory = Directory(file)
            return Shape(*directory.size, 1, blocks=directory)
    return None


def read_shape(source: str | bytes, layout: str | None) -> tuple[bytes, Shape]:
    """Return a file's bytes and shape. Of a large file with blocks, only the header is read."""
    if isinstance(source, str):
        with storage.open_file(source) as file:
            if len(start := file.read(HELD_BYTES + 1)) > HELD_BYTES:
                if shape := _with_blocks(file, start, layout):
                    return start[: len(npy.MAGIC)], shape._replace(in_part=True)
                file.seek(len(start))
                start += file.read()
        source = start
    return source, _with_blocks(io.BytesIO(source), source, layout) or _parse(source)


def _parse(data: bytes) -> Shape:
    if not data:
        raise ValueError("the file is empty")
    if header := jpeg.read_header(data):
        check_pixels(header.height, header.width)
        return Shape(header.height, header.width, header.orientation, header)
    if data.startswith(TIFF):
        tiff = open_tiff(io.BytesIO(data))
        check_pixels(*tiff.size, tiff.bands)
        return Shape(*tiff.size, 1)
    try:
        image = pil.open_image(data)
    except UnidentifiedImageError:
        if data[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
            raise ValueError("HEIC needs a plugin: call pillow_heif.register_heif_opener()") from None
        raise ValueError(
            f"it is not an image in a known format, or its header is damaged (it starts with {data[:12]!r})"
        ) from None
    return Shape(image.height, image.width, pil.orientation(image, data))
