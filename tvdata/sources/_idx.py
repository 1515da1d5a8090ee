"""The IDX files of MNIST and its relatives."""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from tvdata.arguments import integer
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.files import MODES
from tvdata.io.images import ImageList, Images
from tvdata.io.lazy import LazyPixels
from tvdata.samples import views
from tvdata.samples.values import Rows
from tvdata.sources._base import class_names
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import existing_file

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_UNNAMED_CLASSES = 100_000
_CHUNK = 2**22
_REMEDY = "Download or copy it again."


class Idx(ColumnSource):
    """Images and labels in the MNIST file format, gzipped or not. Samples have `image` and `label`.

    ```python
    train = sources.Idx("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", mode="L")
    ```

    Args:
        images: The file of `(N, H, W)` or `(N, H, W, C)` pixels, which is read into memory.
        labels: The file of `(N,)` class ids, or `None` for samples without `label`.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those channels. `None` keeps the file's own
            channels and dtype.
        classes: The names of class ids 0, 1, 2 and so on. By default, the numbers up to the largest id serve
            as names.
        max_bytes: The largest size that either file may have once it is unpacked.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        ValueError: If a file is damaged or too large, or the two do not belong together.
    """

    @storage.takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        labels: str | os.PathLike[str] | None = None,
        *,
        mode: str | None = "RGB",
        classes: Iterable[str] | None = None,
        max_bytes: int = 2**33,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.file = existing_file("images", images)
        pixels = _read(self.file, integer("max_bytes", max_bytes, 1))
        if pixels.ndim not in (3, 4):
            raise ValueError(f"'{self.file}' has shape {pixels.shape}, not images. Are the files swapped?")
        self._pixels = pixels.reshape(*pixels.shape[:3], -1)
        if mode is not None and (pixels.dtype != np.uint8 or self._pixels.shape[3] not in (1, 3, 4)):
            raise ValueError(
                f"'{self.file}' holds {pixels.dtype} of shape {pixels.shape}, which is not {mode}. "
                "Pass mode=None to keep it."
            )
        self.fields = {"image": "image"}
        if labels is not None:
            self._read_labels(existing_file("labels", labels), classes, max_bytes)

    def _read_labels(self, path: str, classes: Iterable[str] | None, max_bytes: int) -> None:
        ids = _read(path, max_bytes)
        if ids.shape != (len(self),) or ids.dtype.kind == "f":
            raise ValueError(
                f"'{path}' holds {ids.dtype} of shape {ids.shape}, not one class id for each of the "
                f"{len(self)} images in '{self.file}'. Give the labels of the same split."
            )
        names = None if classes is None else class_names(classes)
        low, high, count = int(ids.min()), int(ids.max()), _UNNAMED_CLASSES if names is None else len(names)
        if low < 0 or high >= count:
            raise ValueError(
                f"'{path}' has ids from {low} to {high}, outside 0 to {count - 1}. Name every id in classes=."
            )
        self.classes = names or [str(label) for label in range(high + 1)]
        self.labels = ids.astype(np.int64)
        self.fields["label"] = "label"

    def __len__(self) -> int:
        return len(self._pixels)

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        pixels, mode = self._pixels, self.mode
        if mode == "RGB" and pixels.shape[3] == 1:
            pixels = np.broadcast_to(pixels, (*pixels.shape[:3], 3))
        if mode is None or len(mode) == pixels.shape[3]:
            images: Images = views.of_stack(Rows(pixels, indices), lambda image: image, stays=False)
        else:
            images = ImageList(
                [_Converted(pixels[index], mode, f"{self.file}[{index}]") for index in indices]
            )
        return {
            "image": images,
            **({} if self.labels is None else {"label": np.asarray(self.labels)[indices]}),
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.file!r})"


class _Converted(LazyPixels):
    """One image of the file, in a mode that it is not stored in."""

    def __init__(self, pixels: np.ndarray, mode: str, name: str) -> None:
        self.pixels, self.mode, self.name = pixels, mode, name

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def load(self, reduction: int = 1) -> np.ndarray:
        pixels, channels = self.pixels, self.pixels.shape[2]
        image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        return np.atleast_3d(np.array(image.convert(self.mode)))


def _read(path: str, max_bytes: int) -> np.ndarray:
    with storage.open_file(path) as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        try:
            return _parse(gzip.GzipFile(fileobj=file) if is_gzip else file, max_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"Cannot read '{path}': its gzip is damaged ({error}). {_REMEDY}") from None
        except ValueError as error:
            raise ValueError(f"Cannot read '{path}': {error}") from None


def _parse(file: BinaryIO | gzip.GzipFile, max_bytes: int) -> np.ndarray:
    magic = file.read(4)
    if len(magic) < 4 or any(magic[:2]) or magic[2] not in _DTYPES or not 1 <= magic[3] <= 4:
        raise ValueError(f"it starts with {magic!r}, so it is not an IDX file of images or labels.")
    dtype, sides = np.dtype(_DTYPES[magic[2]]), file.read(4 * magic[3])
    if len(sides) < 4 * magic[3]:
        raise ValueError(f"it ends inside its header. {_REMEDY}")
    shape = struct.unpack(f">{magic[3]}I", sides)
    size = math.prod(shape) * dtype.itemsize
    if not size:
        raise ValueError(f"it is empty: its shape is {shape}.")
    if size > max_bytes:
        raise ValueError(f"its shape {shape} takes {size} bytes. If that is right, raise max_bytes=.")
    data = bytearray()  # grows with what is there, whatever the header claims
    while len(data) <= size and (chunk := file.read(_CHUNK)):
        data += chunk
    if len(data) != size:
        held = "more" if len(data) > size else f"only {len(data)}"
        raise ValueError(f"its shape {shape} takes {size} bytes, but it holds {held}. {_REMEDY}")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
