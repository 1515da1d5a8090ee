"""A folder of images and a folder of the same at a lower resolution."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.bands import parse_bands
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES
from tvdata.io.images import Images
from tvdata.sources._base import some
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import by_stem, existing_folder
from tvdata.sources._strings import Strings


class ImagePairs(ColumnSource):
    """Images and their low-resolution or degraded copies. Samples have `image`, `low` and `path`.

    ```python
    train = sources.ImagePairs("photos", stride=4)  # `low` is made by shrinking each crop.
    ```

    With two folders, an image is paired with the copy that has the same subfolder and the same stem, which is
    the file name without its extension.

    Args:
        images: The folder of full-quality images, which may lie at any depth.
        low: The folder of copies, whose sides are `stride` times shorter. Without it, each crop of an image
            is shrunk with an antialiased bicubic filter.
        stride: How many times smaller `low` is. Use 1 for pairs of the same size, as in denoising.
        low_suffix: The ending that each copy's stem has and its image's lacks, such as `"x4"`.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If a folder does not exist or holds no image, or an image has no copy.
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
        full = by_stem(self.images, mode, "", self.low, low_suffix if same else "")
        small = by_stem(self.low, mode, low_suffix, self.images, "")
        if alone := [path for stem, path in full.items() if stem not in small]:
            spare = [path for stem, path in small.items() if stem not in full]
            raise FileNotFoundError(
                f"{len(alone)} of {len(full)} images in '{self.images}' have no partner in '{self.low}': "
                f"{some(alone)}. Files there without an image: {some(spare)}. Set low_suffix= if the names "
                "end differently."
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
