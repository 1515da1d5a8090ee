"""Image and mask files, recognised by their content and decoded upright."""

import copy
import os
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from tvdata.errors import SampleError, one_of
from tvdata.io import jpeg, npy, pil
from tvdata.io.lazy import LazyPixels

MODES = ("RGB", "L", "RGBA", None)


class PixelLimit:
    """Takes Pillow's pixel limit along, inside a pickle, to a process that imports Pillow afresh."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt_limit, (Image.MAX_IMAGE_PIXELS,)


def _adopt_limit(limit: int | None) -> PixelLimit:
    Image.MAX_IMAGE_PIXELS = limit
    return PixelLimit()


def _check_pixels(height: int, width: int) -> None:
    limit = Image.MAX_IMAGE_PIXELS  # Pillow refuses its own formats at twice this
    if limit is not None and height * width > 2 * limit:
        raise Image.DecompressionBombError(f"its {width} x {height} pixels exceed the limit of {2 * limit}")


class _Turn(NamedTuple):
    """What an EXIF orientation asks for: reverse the stored rows and columns, then swap the axes."""

    rows: bool
    columns: bool
    swap: bool

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels[:: -1 if self.rows else 1, :: -1 if self.columns else 1]
        return pixels.swapaxes(0, 1) if self.swap else pixels


_TURNS = {
    1: _Turn(rows=False, columns=False, swap=False),
    2: _Turn(rows=False, columns=True, swap=False),
    3: _Turn(rows=True, columns=True, swap=False),
    4: _Turn(rows=True, columns=False, swap=False),
    5: _Turn(rows=False, columns=False, swap=True),
    6: _Turn(rows=True, columns=False, swap=True),
    7: _Turn(rows=True, columns=True, swap=True),
    8: _Turn(rows=False, columns=True, swap=True),
}


class _Contents(NamedTuple):
    """A file's bytes, its size as stored, and its header if it is a plain JPEG."""

    data: bytes
    height: int
    width: int
    turn: _Turn
    header: jpeg.Header | None = None


def _parse(data: bytes, layout: str | None) -> _Contents:
    if not data:
        raise ValueError("the file is empty")
    if header := jpeg.read_header(data):
        _check_pixels(header.height, header.width)
        return _Contents(data, header.height, header.width, _TURNS[header.orientation], header)
    if data.startswith(npy.MAGIC):
        height, width = npy.view(data, layout).shape[:2]
        _check_pixels(height, width)
        return _Contents(data, height, width, _TURNS[1])
    try:
        image = pil.open_image(data)
    except UnidentifiedImageError:
        if data[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
            raise ValueError("HEIC needs a plugin: call pillow_heif.register_heif_opener()") from None
        raise ValueError(
            f"it is not an image in a known format, or its header is damaged (it starts with {data[:12]!r})"
        ) from None
    return _Contents(data, image.height, image.width, _TURNS[pil.orientation(image, data)])


class _File(LazyPixels):
    """A file that is read once, when its size or its pixels are first asked for."""

    _layout: str | None = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._contents: _Contents | None = None

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @property
    def size(self) -> tuple[int, int]:
        _, height, width, turn, _ = self._read()
        return (width, height) if turn.swap else (height, width)

    def load(self, reduction: int = 1) -> np.ndarray:
        if reduction != 1 and self.reduction(reduction) != reduction:
            raise ValueError(f"'{self}' cannot be reduced by {reduction}. Pass what reduction() returns.")
        contents = self._read()
        try:
            return contents.turn.apply(self._decode(contents, reduction))
        except Exception as error:  # decoders raise many types on damaged data
            raise self._unreadable(error) from error

    @abstractmethod
    def _decode(self, contents: _Contents, reduction: int) -> np.ndarray:
        """Return the pixels as they are stored."""

    def _read(self) -> _Contents:
        if self._contents is None:
            try:
                with open(self.path, "rb", buffering=0) as file:
                    self._contents = _parse(file.readall(), self._layout)
            except Exception as error:
                raise self._unreadable(error) from error
        return self._contents

    def _unreadable(self, error: Exception) -> SampleError:
        cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, Image.DecompressionBombError):
            cause += ". Raise PIL.Image.MAX_IMAGE_PIXELS to allow it"
        return SampleError(f"Cannot read '{self}': {cause}.")


class ImageFile(_File):
    """An image file, which loads as HWC.

    Args:
        path: Anything that Pillow reads, or an HW or HWC `.npy` array.
        mode: `"RGB"`, `"L"` or `"RGBA"` for 8 bits, or `None` for the file's own channels and depth.
    """

    def __init__(self, path: str | os.PathLike[str], mode: str | None = "RGB") -> None:
        super().__init__(path)
        self.mode: str | None = one_of("mode", mode, MODES)

    def with_layout(self, layout: str) -> "ImageFile":
        """Return this file, to be read as `"hwc"` or `"chw"` if it holds an array."""
        other = copy.copy(self)
        other._layout, other._contents = layout, None
        return other

    def plain_jpeg(self) -> bytes | None:
        data, _, _, turn, header = self._read()
        usual = header is not None and self.mode == "RGB" and jpeg.can_decode(header, self.mode)
        # A file that is cut short stays on the host, where that is reported.
        return data if usual and not any(turn) and data.endswith(b"\xff\xd9") else None

    def reduction(self, limit: float) -> int:
        _, height, width, turn, header = self._read()
        # Under 8 pixels, several of libjpeg's scales give the same size, and simplejpeg picks by size.
        if header is None or not jpeg.can_decode(header, self.mode) or max(height, width) < 8:
            return 1
        for factor in (8, 4, 2):
            # Reversing a side would bring its last, partly covered pixel to the front.
            if factor <= limit and not ((turn.rows and height % factor) or (turn.columns and width % factor)):
                return factor
        return 1

    def _decode(self, contents: _Contents, reduction: int) -> np.ndarray:
        data, header = contents.data, contents.header
        if header and jpeg.can_decode(header, self.mode):
            pixels = jpeg.decode(data, header, self.mode, reduction)
            if pixels is not None:
                return pixels
        if data.startswith(npy.MAGIC):
            return self._from_array(np.atleast_3d(npy.view(data, self._layout)))
        if self.mode is None and header is None:
            return pil.full_depth(data)
        image: Image.Image = pil.open_image(data)
        if reduction > 1:
            image = image.reduce(reduction)
        return pil.pil_pixels(image) if self.mode is None else pil.eight_bit(image, self.mode)

    def _from_array(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.bool_:
            values = values * np.uint8(255)
        if self.mode is None:
            return values
        channels = values.shape[2]
        if channels not in (1, 3, 4):
            raise ValueError(f"its {channels} channels are not {self.mode}. Pass mode=None to keep them")
        image = Image.fromarray(pil.to_uint8(values[..., 0] if channels == 1 else values))
        return pil.eight_bit(image, self.mode)


class MaskFile(_File):
    """A file of class ids, which loads as HW integers. A palette's indices are the ids."""

    def _decode(self, contents: _Contents, reduction: int) -> np.ndarray:
        if contents.data.startswith(npy.MAGIC):
            return pil.class_ids(npy.view(contents.data))
        image = pil.open_image(contents.data)
        if image.mode in ("RGB", "RGBA"):  # may be 16-bit, which includes grey with alpha
            return pil.class_ids(pil.full_depth(contents.data), alpha=True)
        return pil.pil_ids(image)
