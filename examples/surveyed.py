"""Generated scenes and pairs, so that those recipes need no download."""

import io
from typing import Any, SupportsIndex

import numpy as np
import tifffile
from generated import Objects, bright
from PIL import Image

from tvdata.sources import ImageFile, MaskFile, Source


def as_tiff(pixels: np.ndarray) -> bytes:
    bands: dict[str, Any] = {"planarconfig": "contig"} if pixels.ndim == 3 else {}
    tifffile.imwrite(file := io.BytesIO(), pixels, tile=(64, 64), photometric="minisblack", **bands)
    return file.getvalue()


class Land(Source):
    """`count` tiled TIFF scenes of four noisy 16-bit bands, with sides of 4 to 8 times `size`."""

    def __init__(self, count: int, size: int, seed: int = 0) -> None:
        self.classes = ["water", "field", "forest"]
        self.fields = {"image": {"min_value": 0, "max_value": 4000}, "mask": "mask"}
        reflectance = np.array([[500, 450, 300, 150], [600, 900, 1000, 2200], [400, 600, 400, 3000]])
        rng, self.files = np.random.default_rng(seed), []
        for height, width in rng.integers(4 * size, 8 * size, (count, 2)).tolist():
            relief = Image.fromarray(rng.random((height // 24, width // 24), np.float32))
            relief = relief.resize((width, height), Image.Resampling.BICUBIC)
            cover = np.digitize(np.asarray(relief), [0.35, 0.65])
            bands = rng.normal(reflectance[cover], 500).clip(0).astype(np.uint16)
            self.files.append((as_tiff(bands), as_tiff(cover.astype(np.uint8))))

    def __len__(self) -> int:
        return len(self.files)

    def record(self, index: SupportsIndex) -> dict[str, Any]:
        image, mask = self.files[index]
        return {"image": ImageFile(image, mode=None), "mask": MaskFile(mask)}


class Prints(Source):
    """`count` pictures of sharp shapes, with sides of twice `size`. `low` is `stride` times smaller."""

    def __init__(self, count: int, size: int, stride: int, seed: int = 0) -> None:
        self.count, self.size, self.stride, self.seed = count, 2 * size, stride, seed
        self.fields = {"image": "image", "low": {"kind": "image", "stride": stride}}

    def __len__(self) -> int:
        return self.count

    def record(self, index: SupportsIndex) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, int(index)])
        image = Image.new("RGB", (self.size, self.size), bright(rng))
        Objects(1, self.size).draw(image, rng)
        return {"image": image, "low": image.reduce(self.stride)}
