"""Image and mask files, recognised by their content and decoded upright."""

import copy
import io
import math
import os
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from tvdata.errors import SampleError, one_of
from tvdata.io import jpeg, npy, pil, storage
from tvdata.io.bands import check_bands, chosen_bands, parse_bands
from tvdata.io.headers import HELD_BYTES, TIFF, Shape, open_tiff, read_shape
from tvdata.io.lazy import Area, LazyPixels
from tvdata.io.limits import check_pixels, pixel_limit
from tvdata.io.tiff_directory import Directory, Excerpt

if TYPE_CHECKING:
    from tvdata.io.tiff import Tiff

MODES = ("RGB", "L", "RGBA", None)
ENCODED = (bytes, bytearray, memoryview)
FileSource = str | os.PathLike[str] | bytes | bytearray | memoryview
_OWN = ("source", "_layout", "_shape", "_held", "_area")
_NEVER_TIFF = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".npy")


class EncodedFile(LazyPixels):
    """An image or a video, on disk, at a URL or in memory.

    Attributes:
        source: Its path, or its bytes.
    """

    def __init__(self, path_or_bytes: FileSource) -> None:
        if isinstance(path_or_bytes, ENCODED):
            self.source: str | bytes = bytes(path_or_bytes)
        elif isinstance(path_or_bytes, str | os.PathLike):
            self.source = storage.as_listed(os.fsdecode(path_or_bytes))
        else:
            raise TypeError(
                f"{type(self).__name__} takes a path or a file's bytes, not {type(path_or_bytes).__name__}. "
                "Put decoded pixels into the sample as they are."
            )

    @property
    def path(self) -> str | None:
        """The file's path, or `None` if it was given as bytes."""
        return self.source if isinstance(self.source, str) else None

    def __str__(self) -> str:
        return self.source if isinstance(self.source, str) else f"<{len(self.source)} bytes>"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({(self.path and repr(self.path)) or self})"

    def _settings(self) -> dict[str, Any]:
        """Return what else decides its pixels, by name. Cache digests hold the values in order of name."""
        return {}


class File(EncodedFile):
    """A file of one picture. It is opened when its size or its pixels are first asked for."""

    bands: tuple[int, ...] | None = None
    _area: Area | None = None  # What `load()` is limited to, in the copy that `_load_area` makes.
    _layout: str | None = None
    _shape: Shape | None = None
    _held: bytes | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the upright image."""
        height, width, orientation, *_ = self._shape or self._open()[1]
        return (width, height) if jpeg.TURNS[orientation, 2] else (height, width)

    def load(self, reduction: int = 1) -> np.ndarray:
        """Return the upright pixels, decoded `reduction` times smaller if `reduction()` allows that."""
        data, shape = self._open()
        if reduction != 1 and self.reduction(reduction) != reduction:
            raise ValueError(f"'{self}' cannot be reduced by {reduction}. Pass what reduction() returns.")
        self._held = None
        try:
            if shape.blocks is None:
                pixels = chosen_bands(self._decode(data, shape.header, reduction), self.bands)
                return jpeg.upright(pixels, shape.orientation)
            part = self._fetch(data, shape, self._area or Area(0, 0, shape.height, shape.width))
            if isinstance(part, np.ndarray):
                return self._from_array(part)
            return chosen_bands(part.area.of(self._decode(part.data, None, 1)), part.bands)
        except Exception as error:  # decoders raise many types on damaged data
            raise self._unreadable(error) from error

    @property
    def _has_windows(self) -> bool:
        # tvdata's own subclasses change each pixel alone. What a user's does is not known.
        ours = type(self).load.__module__.startswith("tvdata.")
        return ours and (self._shape or self._open()[1]).blocks is not None

    def _load_area(self, area: Area) -> np.ndarray:
        if not self._has_windows:
            return super()._load_area(area)
        limited = copy.copy(self)
        limited._area = area
        return limited.load()

    def _fetch(self, data: bytes, shape: Shape, area: Area) -> np.ndarray | Excerpt:
        """Return the values in an area of an array, or a TIFF that holds the area."""
        assert shape.blocks is not None
        with storage.open_file(str(self)) if shape.in_part else io.BytesIO(data) as file:
            if isinstance(shape.blocks, npy.Header):
                check_pixels(*area.size)
                check_bands(self.bands, shape.blocks.bands)
                return shape.blocks.read(file, area, self.bands)
            if self.bands or area.size != shape.blocks.size:
                return shape.blocks.excerpt(file, area, self.bands, check_pixels)
            check_pixels(*area.size, shape.blocks.bands)
            return Excerpt(file.read() if shape.in_part else data, area, None)

    def _stored(self, side: int) -> "np.ndarray | Tiff":
        """Return an array's values or a TIFF, as the file has them. Of a larger one, only the middle."""
        data, shape = self._open()
        if shape.blocks is None:
            return open_tiff(io.BytesIO(data))
        part = self._fetch(data, shape, Area.middle(shape.blocks.size, side))
        return part if isinstance(part, np.ndarray) else open_tiff(io.BytesIO(part.data))

    def _settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name not in _OWN}
        local = self.path and not storage.is_remote(self.path)  # Version 0.1 read no others.
        if (source := self.source)[:4] in TIFF or (local and not str(self).lower().endswith(_NEVER_TIFF)):
            # A file that cannot be read is not stored, under any digest.
            with (
                suppress(Exception),
                io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
            ):
                if self._was_misread(open_tiff(file)):
                    settings["tiff"] = "tifffile"
        return settings

    def _was_misread(self, tiff: "Tiff") -> bool:
        """Tell whether the caches of version 0.1, which read TIFF with Pillow, may hold other pixels."""
        return not tiff.suits_pillow

    @abstractmethod
    def _decode(self, data: bytes, header: jpeg.Header | None, reduction: int) -> np.ndarray:
        """Return the pixels as they are stored."""

    @abstractmethod
    def _from_array(self, values: np.ndarray) -> np.ndarray:
        """Return the pixels of a `.npy` file with these HWC values."""

    def _open(self) -> tuple[bytes, Shape]:
        """Return the file's bytes and shape. A small file's bytes are kept until it is decoded."""
        data, shape = self._held, self._shape
        if data is None or shape is None:
            try:
                data, shape = read_shape(self.source if data is None else data, self._layout)
            except Exception as error:
                raise self._unreadable(error) from error
            self._held, self._shape = data if len(data) <= HELD_BYTES else None, shape
        return data, shape

    def _unreadable(self, error: Exception) -> SampleError:
        cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, Image.DecompressionBombError):
            cause += ". Raise PIL.Image.MAX_IMAGE_PIXELS to allow it, or crop it first from a tiled TIFF"
        return SampleError(f"Cannot read '{self}': {cause}.")


class ImageFile(File):
    """An image that is not decoded yet. Put it in a sample, and only the part that is needed gets decoded.

    ```python
    image = sources.ImageFile("photos/cat/0.jpg")
    height, width = image.size  # This decodes nothing.
    pixels = image.load()  # An (H, W, C) array.
    ```

    Args:
        path_or_bytes: The path, URL or bytes of a file in any format that Pillow reads, or of a `.npy` array
            of shape `(H, W)` or `(H, W, C)`.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts the image to those 8-bit channels. `None` keeps the file's
            own channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
    """

    def __init__(
        self, path_or_bytes: FileSource, mode: str | None = "RGB", bands: Sequence[int] | None = None
    ) -> None:
        super().__init__(path_or_bytes)
        self.mode: str | None = one_of("mode", mode, MODES)
        if bands is not None:  # Cache digests hold every attribute that is set.
            self.bands = parse_bands(bands, mode)

    def _with_layout(self, layout: str) -> "ImageFile":
        """Return this file, to be read as `"hwc"` or `"chw"` if it holds an array."""
        other = copy.copy(self)
        other._layout, other._shape, other._held = layout, None, None
        return other

    def _plain_jpeg(self) -> bytes | None:
        """Return the bytes of a JPEG that any decoder turns into these pixels as RGB, if it is one."""
        data, (_, _, orientation, header, *_) = self._open()
        usual = header is not None and self.mode == "RGB" and jpeg.can_decode(header.channels, self.mode)
        # A file that is cut short stays on the host, where that is reported.
        return data if usual and orientation == 1 and data.endswith(b"\xff\xd9") else None

    def reduction(self, limit: float) -> int:
        """Return the largest factor up to `limit` by which `load()` can shrink the image as it decodes."""
        header = (self._shape or self._open()[1]).header
        if limit < 2 or header is None or not jpeg.can_decode(header.channels, self.mode):
            return 1
        return int(jpeg.reduction(header.height, header.width, header.orientation, limit))

    def _decode(self, data: bytes, header: jpeg.Header | None, reduction: int) -> np.ndarray:
        if header and jpeg.can_decode(header.channels, self.mode):
            pixels = jpeg.decode(data, header, self.mode, reduction)
            if pixels is not None:
                return pixels
        if data.startswith(TIFF):
            tiff = open_tiff(io.BytesIO(data))
            if self.mode is None or not tiff.suits_pillow or tiff.is_signed_or_wide:
                return self._from_tiff(tiff)
            if self.mode == "RGB" and tiff.is_plain_rgb:
                return tiff.pixels()
        if self.mode is None and header is None:
            return pil.full_depth(data)
        image: Image.Image = pil.open_image(data)
        if reduction > 1:
            image = image.reduce(reduction)
        return pil.pil_pixels(image) if self.mode is None else pil.eight_bit(image, self.mode)

    def _was_misread(self, tiff: "Tiff") -> bool:
        lost_bands = self.mode is None and tiff.unnamed_bands > 0
        return super()._was_misread(tiff) or tiff.is_signed_or_wide or lost_bands

    def _from_tiff(self, tiff: "Tiff") -> np.ndarray:
        if self.mode is None:
            if tiff.is_stack():
                raise ValueError(
                    "it holds several pages, as bands or a volume. Save them as the bands of one page, or as "
                    "an HWC .npy file"
                )
            return tiff.pixels()
        if tiff.is_signed_or_wide:
            raise ValueError("its signed or 32-bit integers have no 8-bit range. Pass mode=None to keep them")
        if tiff.unnamed_bands and not tiff.is_rgb and tiff.bands - tiff.has_alpha != 3:
            raise ValueError(f"its {tiff.bands} bands are not {self.mode}. Pass mode=None to keep them")
        pixels = tiff.pixels()[..., : 3 + tiff.has_alpha]
        return pil.eight_bit(
            Image.fromarray(pil.to_uint8(pixels[..., 0] if pixels.shape[2] == 1 else pixels)), self.mode
        )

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


class MaskFile(File):
    """A mask that is not decoded yet. `load()` returns its class ids as an `(H, W)` array of integers.

    ```python
    sample = {"image": sources.ImageFile("images/a/1.jpg"), "mask": sources.MaskFile("masks/a/1.png")}
    ```

    Args:
        path_or_bytes: The path, URL or bytes of a grey or palette image, or of a `.npy` array. The grey
            values or palette indices are the class ids.
    """

    def _decode(self, data: bytes, header: jpeg.Header | None, reduction: int) -> np.ndarray:
        if data.startswith(TIFF):
            return open_tiff(io.BytesIO(data)).ids()
        image = pil.open_image(data)
        if image.mode in ("RGB", "RGBA"):  # may be 16-bit, which includes grey with alpha
            return pil.class_ids(pil.full_depth(data), alpha=True)
        return pil.pil_ids(image)

    def _from_array(self, values: np.ndarray) -> np.ndarray:
        return pil.class_ids(values)

    @property
    def _has_windows(self) -> bool:
        blocks = (self._shape or self._open()[1]).blocks
        # Whether a mask is drawn in its opacity alone shows only in the whole of it.
        opacity = isinstance(blocks, Directory) and blocks.bands in (2, 4)
        return super()._has_windows and not (opacity and math.prod(self.size) <= pixel_limit())

    def _palette(self) -> np.ndarray | None:
        """Return the (n, 3) colours of its ids, or `None` if it has no palette."""
        data = self._open()[0]
        if data.startswith((*TIFF, npy.MAGIC)):
            stored = self._stored(1)
            return None if isinstance(stored, np.ndarray) else stored.palette()
        return pil.palette(pil.open_image(data))

    def _was_misread(self, tiff: "Tiff") -> bool:
        return super()._was_misread(tiff) or tiff.is_packed_grey
