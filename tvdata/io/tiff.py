"""TIFF files, with all their bands and bits."""

import io
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import IO, Any

import numpy as np
import tifffile
import torch
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR

from tvdata import memory
from tvdata.errors import install
from tvdata.io import jpeg, pil

_HAS_IMAGECODECS = find_spec("imagecodecs") is not None
_DEFLATE = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_BUILT_IN = (COMPRESSION.NONE, *_DEFLATE, COMPRESSION.PACKBITS, COMPRESSION.LZMA)
_LENT_BY_PILLOW = (COMPRESSION.LZW, COMPRESSION.ZSTD)
_FAX = (2, 3, 4)  # tifffile has renamed them.
_IN_PILLOW = (*_BUILT_IN, *_LENT_BY_PILLOW, *_FAX, COMPRESSION.JPEG)
_BLOCKS_AT_ONCE = 256
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_NO_DATA_TAG = 42113

# tifffile logs a complaint on every read of a file with some of GDAL's usual values for it.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class Tiff:
    """The first image of a TIFF file. Only its header is read until pixels are asked for.

    Attributes:
        size: Its height and width when upright.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._stream, self._file = file, tifffile.TiffFile(file)
        if not self._file.pages:
            raise ValueError("the TIFF is truncated, or its header is damaged")
        self._page = page = self._file.pages.first
        if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1 or not page.size:
            raise ValueError(
                f"it holds {page.dtype} of shape {page.shape}, and an image has rows, columns and bands of "
                "real numbers"
            )
        self._dtype: np.dtype[np.generic] = page.dtype
        self._bits = int(np.max(page.bitspersample))
        orientation = page.tags.valueof(jpeg.ORIENTATION_TAG)
        self._orientation = int(orientation) if orientation in range(1, 9) else 1
        stored = page.imagelength, page.imagewidth
        self.size = stored[::-1] if jpeg.TURNS[self._orientation, 2] else stored

    @property
    def bands(self) -> int:
        return int(self._page.samplesperpixel)

    @property
    def is_rgb(self) -> bool:
        """Whether the file says that its first three bands are red, green and blue."""
        return bool(self._page.photometric == PHOTOMETRIC.RGB)

    @property
    def is_plain_rgb(self) -> bool:
        """Whether it holds only 8-bit RGB, in a lossless codec that imagecodecs decodes."""
        lossless = _HAS_IMAGECODECS and self._page.compression in (*_BUILT_IN, *_LENT_BY_PILLOW)
        return lossless and self.is_rgb and (self.bands, self._bits, self._dtype.char) == (3, 8, "B")

    @property
    def has_alpha(self) -> bool:
        """Whether opacity follows the grey or colour bands."""
        if not (extra := self._page.extrasamples):
            return self.is_rgb and self.bands == 4
        return bool(extra[0] != EXTRASAMPLE.UNSPECIFIED)

    @property
    def unnamed_bands(self) -> int:
        """How many bands are neither its grey or colour nor its opacity."""
        return max(len(self._page.extrasamples) - self.has_alpha, 0)

    @property
    def is_16_bit(self) -> bool:
        return self._dtype == np.uint16

    @property
    def is_signed_or_wide(self) -> bool:
        """Whether it holds integers whose type names no value as white."""
        return self._dtype.kind == "i" or (self._dtype.kind == "u" and self._dtype.itemsize > 2)

    @property
    def is_packed_grey(self) -> bool:
        """Whether it holds grey of 2 to 7 bits."""
        return 1 < self._bits < 8 and self._page.photometric != PHOTOMETRIC.PALETTE

    @property
    def suits_pillow(self) -> bool:
        """Whether Pillow decodes the values of its grey or colour bands, and its opacity, correctly."""
        page, bits, big_endian = self._page, self._bits, self._file.byteorder == ">"
        if self._needs_conversion:
            return True
        if page.compression not in _IN_PILLOW or not all(page.databytecounts):
            return False
        if (page.compression == COMPRESSION.JPEG and bits != 8) or (self._file.is_bigtiff and big_endian):
            return False
        raw, planar = page.compression == COMPRESSION.NONE, page.planarconfig == PLANARCONFIG.SEPARATE
        if self.bands > 1:
            if self._dtype.kind != "u" or (page.photometric in _GREY and (self.unnamed_bands or planar)):
                return False
            if planar:
                return (
                    bits == 8
                    and not (raw and self._is_premultiplied)
                    and not (self.unnamed_bands and (raw or self.has_alpha))
                )
            return (bits == 8 and self.bands <= 6) or (bits == 16 and self.is_rgb and self.bands <= 4)
        if planar and raw:  # Pillow takes the bytes of such a plane as they are.
            plain = not big_endian and self._dtype in (np.int32, np.float32) and bits == 32
            return plain or (
                bits in (1, 8) and self._dtype.kind != "i" and page.photometric != PHOTOMETRIC.MINISWHITE
            )
        if self._dtype.kind in "if":
            return (raw or not big_endian) and self._dtype in (np.int16, np.int32, np.float32)
        if bits > 8:
            usual = page.photometric == PHOTOMETRIC.MINISBLACK
            return (bits == 16 and (usual or (page.photometric in _GREY and not big_endian))) or (
                bits == 12 and usual and not big_endian
            )
        return bits in (1, 2, 4, 8)

    @property
    def _is_premultiplied(self) -> bool:
        return tuple(self._page.extrasamples[:1]) == (EXTRASAMPLE.ASSOCALPHA,)

    @property
    def _needs_conversion(self) -> bool:
        """Whether its values are not plain grey or RGB, which Pillow makes of them."""
        page = self._page
        if page.photometric == PHOTOMETRIC.YCBCR:
            return bool(page.compression != COMPRESSION.JPEG)  # That codec converts them itself.
        return (
            page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)
            or page.compression == COMPRESSION.OJPEG
            or (page.photometric == PHOTOMETRIC.PALETTE and self.bands > 1)
        )

    def is_stack(self) -> bool:
        """Tell whether a second page is like the first. A thumbnail, an overview or a no-data mask is not."""
        with suppress(Exception):  # There is none, or none that can be read.
            second = self._file.pages[1]
            return (second.shape, second.dtype) == (self._page.shape, self._page.dtype)
        return False

    def palette(self) -> np.ndarray | None:
        """Return the (n, 3) colours that its values index, if they do."""
        colours = self._page.colormap if self._page.photometric == PHOTOMETRIC.PALETTE else None
        return None if colours is None else (colours.T >> 8).astype(np.uint8)

    def pixels(self) -> np.ndarray:
        """Return all bands as upright HWC. Integers other than uint8 and uint16 become float32, unscaled."""
        if self._left_to_pillow():
            return pil.pil_pixels(Image.open(self._stream))
        values = self._values()
        if (palette := self.palette()) is not None:
            return np.asarray(palette[values[..., 0]])
        if self._bits < 8:
            return np.asarray(np.rint(values * (255 / (2**self._bits - 1))), np.uint8)
        if self._is_premultiplied and self._bits == 8 and self.bands in (2, 4):
            mode = "La" if self.bands == 2 else "RGBa"
            return pil.pil_pixels(Image.frombytes(mode, self.size[::-1], values.tobytes()))
        return values.astype(np.float32) if self.is_signed_or_wide else values

    def ids(self) -> np.ndarray:
        """Return the upright HW class ids of a mask."""
        if not self._left_to_pillow():
            return pil.class_ids(self._values(), alpha=self.has_alpha)
        ids = pil.pil_ids(Image.open(self._stream))
        return ids // (255 // (2**self._bits - 1)) if self.is_packed_grey else ids  # Pillow stretches those.

    def _left_to_pillow(self) -> bool:
        """Tell whether Pillow has to decode the file, and raise if nothing that is installed can."""
        page = self._page
        if self._needs_conversion:
            return True
        in_full = self.suits_pillow and not self.unnamed_bands and (self.bands == 1 or self._bits == 8)
        # tifffile refuses JPEG's RGB in separate planes, and imagecodecs may lack the fax codecs.
        if page.compression in (COMPRESSION.JPEG, *_FAX) and in_full:
            return True
        whole_bytes = self._bits == 8 * self._dtype.itemsize
        codecs = (*_BUILT_IN, *_LENT_BY_PILLOW) if whole_bytes else _BUILT_IN if self._bits == 1 else ()
        if _HAS_IMAGECODECS or (page.compression in codecs and page.predictor <= PREDICTOR.HORIZONTAL):
            return False
        if in_full:
            return True
        codec = getattr(page.compression, "name", page.compression)
        raise ImportError(
            f"its encoding (compression {codec}, predictor {int(page.predictor)}, {self._bits} bits) needs "
            f"imagecodecs. {install('tiff').removesuffix('.')}"
        )

    def _values(self) -> np.ndarray:
        """Return the upright HWC numbers in the file, with 0 for black."""
        page = self._page
        ends = np.add(page.dataoffsets, page.databytecounts)
        beyond = page.compression != COMPRESSION.NONE and ends.max() > self._file.filehandle.size
        if beyond or len(ends) < math.prod(page.chunked):  # tifffile would fill in what is missing.
            raise ValueError("the TIFF is truncated")
        with suppress(TypeError, ValueError, OverflowError):  # It fills the blocks that a sparse file omits.
            page.nodata = self._dtype.type(page.tags.valueof(_NO_DATA_TAG, 0)).item()
        if not any(page.dataoffsets):  # It would take the header for a single block that is left out.
            planes = np.full(page.shaped, page.nodata, self._dtype)
        elif page.compression == COMPRESSION.LERC and self._dtype.kind == "f":
            planes = self._assembled(_lerc_with_gaps)
        elif (decoded := self._by_libtiff()) is not None:
            planes = decoded
        elif _HAS_IMAGECODECS or page.compression in _BUILT_IN:
            reused = memory.empty((page.nbytes,), torch.uint8).numpy().view(self._dtype)
            planes = page.asarray(out=reused.reshape(page.shaped), squeeze=False, maxworkers=1)
        else:
            planes = self._assembled(partial(_through_pillow, page.compression))
        values = planes[:, 0].transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
        values = values.view(np.uint8) if values.dtype == bool else values
        if page.photometric == PHOTOMETRIC.MINISWHITE and self._bits <= 8 and self.bands == 1:
            values = (2**self._bits - 1) - values.view(np.uint8)
        return jpeg.upright(values, self._orientation)

    def _by_libtiff(self) -> np.ndarray | None:
        """Return what `asarray` does, for the plain files that imagecodecs' libtiff decodes faster."""
        page, (_, _, height, width, _) = self._page, self._page.shaped
        plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and all(page.databytecounts)
        if not (_HAS_IMAGECODECS and plain and page.bitspersample == 8 * self._dtype.itemsize):
            return None
        whole_tiles = page.is_tiled and not (height % page.tilelength or width % page.tilewidth)
        differences = page.predictor == PREDICTOR.HORIZONTAL and self._file.byteorder == "<"
        checked = page.compression in _DEFLATE and whole_tiles and differences
        if checked or page.compression in (COMPRESSION.LZW, COMPRESSION.ZSTD):
            self._stream.seek(0)
            with suppress(Exception):  # tifffile judges what it refuses.
                values = import_module("imagecodecs").tiff_decode(data := self._stream.read())
                planes: np.ndarray = values.reshape(page.shaped).astype(self._dtype, casting="no", copy=False)
                if not checked or self._has_checksums(planes, data):
                    return planes
        return None

    def _has_checksums(self, planes: np.ndarray, data: bytes) -> bool:
        """Tell whether each Deflate tile was decoded correctly. libtiff accepts damage that lengthens one."""
        page, (count, _, height, width, depth) = self._page, planes.shape
        rows, line = page.tilelength, page.tilewidth * depth
        tiles = planes.view(f"u{planes.itemsize}").reshape(count * height // rows, rows, -1, line)
        stored, adler32 = np.empty_like(tiles[0, :, 0]), import_module("imagecodecs").deflate_adler32
        for number, end in enumerate(np.add(page.dataoffsets, page.databytecounts).tolist()):
            down, across = divmod(number, width // page.tilewidth)
            tile = tiles[down, :, across]
            stored[:, :depth] = tile[:, :depth]
            np.subtract(tile[:, depth:], tile[:, :-depth], out=stored[:, depth:])
            if adler32(stored.reshape(-1).view(np.uint8)) != int.from_bytes(data[end - 4 : end]):
                return False
        return True

    def _assembled(self, decompress: Callable[[list[bytes], int], Iterable[bytes]]) -> np.ndarray:
        """Return what `asarray` does, given a codec for strips or tiles that each hold so many bytes."""
        page, (_, _, height, width, _) = self._page, self._page.shaped
        page.compression = COMPRESSION.NONE
        planes = np.full(page.shaped, page.nodata, self._dtype)
        groups: dict[tuple[tuple[int, ...], int], dict[int, bytes]] = defaultdict(dict)
        for index, (start, count) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
            if start and count:
                self._stream.seek(start)
                groups[page.decode(None, index)[2], index // _BLOCKS_AT_ONCE][index] = self._stream.read(
                    count
                )
        for (shape, _), blocks in groups.items():
            plain = decompress(list(blocks.values()), math.prod(shape) * self._dtype.itemsize)
            for index, data in zip(blocks, plain, strict=True):
                block, (plane, _, top, left, _), _ = page.decode(data, index)
                inside = np.asarray(block)[:, : height - top, : width - left]
                planes[plane, :, top : top + shape[1], left : left + shape[2]] = inside
        return planes


def _through_pillow(codec: int, blocks: list[bytes], size: int) -> Iterable[bytes]:
    """Decompress blocks of `size` bytes, which Pillow is given as the lines of an 8-bit grey TIFF."""
    layout: dict[str, Any] = {
        "shape": (len(blocks), size),
        "dtype": np.uint8,
        "rowsperstrip": 1,
        "metadata": None,
    }
    # tifffile stores bytes as they are, but only under the name of a codec that it has.
    tifffile.imwrite(file := io.BytesIO(), iter(blocks), compression="zlib", **layout)
    file.seek(0)
    tifffile.TiffFile(file).pages.first.tags["Compression"].overwrite(codec)
    file.seek(0)
    image = TiffImagePlugin.TiffImageFile(file)
    image.im = Image.new(
        "L", image.size
    ).im  # Otherwise Pillow would hold these bytes to its limit on pixels.
    return map(np.ndarray.tobytes, np.asarray(image))


def _lerc_with_gaps(blocks: list[bytes], size: int) -> Iterable[bytes]:
    """Decompress LERC floats. That codec keeps NaN in a mask, which tifffile reads as 0."""
    for block in blocks:
        values, valid = import_module("imagecodecs").lerc_decode(block, masks=True)
        if valid is not None:
            values[~valid] = np.nan
        yield values.tobytes()
