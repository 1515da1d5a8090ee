"""A folder of images and a folder of the same at a lower resolution."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, parse_bands
from tvdata.io.images import Images
from tvdata.sources._base import some
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import existing_folder
from tvdata.sources._masks import _by_stem
from tvdata.sources._strings import Strings


class ImagePairs(ColumnSource):
    """Images and worse copies, paired by subfolder and stem. Samples have `image`, `low` and `path`.

    Args:
        images: The folder of images at full quality, at any depth.
        low: The folder of the same at 1 / `stride` of their size. Without it, each crop of an image is shrunk
            by an antialiased bicubic filter.
        stride: How many times smaller `low` is. It is 1 for pairs of one size, as in denoising.
        low_suffix: What ends each stem in `low` but not that of its image, such as `"x4"`.
        mode: `"RGB"`, `"L"` or `"RGBA"` for 8 bits, or `None` for each file's own channels and depth.
        bands: With `mode=None`, the channels to keep and their order, counted from 0.
        storage_options: What fsspec needs for paths that are URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If a folder does not exist or holds no image, or an image has no partner.
        ValueError: If two files in one folder share a stem.
    """

    @storage.takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        low: str | os.PathLike[str] | None = None,
        *,
        stride: int,
        low_suffix: str = "",
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.bands = parse_bands(bands, mode)
        self.images = existing_folder("images", images)
        self.low = self.images if low is None else existing_folder("low", low)
        declared = {"kind": "image", "stride": integer("stride", stride, 1)}
        same = storage.is_same(self.images, self.low)
        if same and not low_suffix:
            declared["interpolation"] = "bicubic"
            if low is not None:
                raise ValueError(
                    f"images and low are both '{self.images}'. Set low_suffix= to tell them apart."
                )
        self.fields = {"image": "image", "low": declared, "path": "keep"}
        full = _by_stem(self.images, mode, "", self.low, low_suffix if same else "")
        small = _by_stem(self.low, mode, low_suffix, self.images, "")
        if alone := [path for stem, path in full.items() if stem not in small]:
            spare = [path for stem, path in small.items() if stem not in full]
            raise FileNotFoundError(
                f"{len(alone)} of {len(full)} images in '{self.images}' have no partner in '{self.low}': "
                f"{some(alone)}. Left over: {some(spare)}. Set low_suffix= if the names end differently."
            )
        self._paths = {"image": Strings(full.values()), "low": Strings(small[stem] for stem in full)}

    def __len__(self) -> int:
        return len(self._paths["image"])

    def _take(self, key: str, indices: np.ndarray) -> list[str]:
        return self._paths[key].take(indices, os.path.join(self.low if key == "low" else self.images, ""))

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        return {
            key: FileList.of_images(self._take(key, indices), self.mode, self.bands) for key in self._paths
        }

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        return {**files, "path": self._take("image", indices)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.images!r}, {self.low!r})"
