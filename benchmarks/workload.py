"""The images that every contender is given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import simplejpeg
import torch
from PIL import Image


def generated_photo(seed: int, sides: tuple[int, int] = (300, 500)) -> np.ndarray:
    """Return an HWC uint8 image that has, like a photo, less contrast the finer the detail."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(sides[0], sides[1] + 1, 2).tolist()
    image = np.zeros((height, width, 3), np.float32)
    for cells, weight in ((4, 0.55), (16, 0.3), (96, 0.15)):
        coarse = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        image += weight * np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC), np.float32)
    return image.astype(np.uint8)


def generated_targets(seed: int, height: int, width: int) -> dict[str, np.ndarray]:
    """Return 1 to 13 boxes, their labels, and a uint8 mask in which each box has its label."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 14)
    sides = np.ceil(rng.uniform(0.1, 0.6, (count, 2)) * (width, height)).astype(np.int64)
    corners = rng.integers(0, (width, height) - sides + 1)
    boxes, labels = np.hstack([corners, corners + sides]), rng.integers(1, 21, count)
    mask = np.zeros((height, width), np.uint8)
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        mask[top:bottom, left:right] = label
    return {"boxes": boxes.astype(np.float32), "labels": labels, "mask": mask}


def _commented(jpeg: bytes, number: int) -> bytes:
    """Return a JPEG with a number in a comment after its first segment, so that no copy equals another."""
    end = 4 + int.from_bytes(jpeg[4:6])
    return jpeg[:end] + b"\xff\xfe\x00\x0a" + b"%08d" % number + jpeg[end:]


@dataclass(frozen=True)
class Workload:
    """One batch of decoded photos, and where its result is wanted.

    Attributes:
        photos: HWC uint8 arrays.
        origin: What they are, in words.
        size: The side of an output image.
        stacked: The same pixels as one (B, C, H, W) tensor on the device, if they are of one size.
        targets: The keys of `generated_targets` that a sample has beside its image.
        files: Where the photos came from, unless they are generated.
    """

    photos: list[np.ndarray]
    origin: str
    device: torch.device
    size: int = 224
    stacked: torch.Tensor | None = None
    targets: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    @classmethod
    def load(cls, count: int, device: torch.device) -> "Workload":
        """Decode `count` photos spread over `$TVDATA_TEST_DATA/flowers`, or generate as many."""
        if not os.environ.get("TVDATA_TEST_DATA"):
            origin = "generated images with sides of 300 to 500 px, as TVDATA_TEST_DATA is not set"
            return cls([generated_photo(seed) for seed in range(count)], origin, device)
        folder = Path(os.environ["TVDATA_TEST_DATA"], "flowers")
        files = sorted(folder.rglob("*.jpg"))
        if not files:
            raise FileNotFoundError(
                f"No .jpg file under '{folder}'. Correct TVDATA_TEST_DATA, or unset it for generated images."
            )
        chosen = tuple(files[n * len(files) // count] for n in range(count))
        photos = [np.array(Image.open(file).convert("RGB")) for file in chosen]
        return cls(photos, "photos from $TVDATA_TEST_DATA/flowers", device, files=chosen)

    @contextmanager
    def on_disk(self, batches: int) -> Iterator[tuple[Path, int]]:
        """Yield an image folder with `batches` copies of each photo, and its number of files.

        The folder's parent is temporary too, and has room for a cache.
        """
        jpegs = [file.read_bytes() for file in self.files] or list(map(simplejpeg.encode_jpeg, self.photos))
        with TemporaryDirectory(prefix="tvdata-bench-") as parent:
            folder = Path(parent, "photos")
            for number, data in enumerate(jpegs * batches):
                file = folder / f"class-{number % 2}" / f"{number}.jpg"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(_commented(data, number))
            yield folder, batches * len(jpegs)

    def of_one_size(self) -> "Workload":
        """Return the photos at their median size, stacked, as libraries of batch operations want them."""
        height, width = (int(side) for side in np.median([photo.shape[:2] for photo in self.photos], axis=0))
        pixels = np.stack([np.asarray(image.resize((width, height))) for image in self.pil_images()])
        stacked = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(self.device)
        return replace(self, photos=list(pixels), stacked=stacked)

    def samples(self, images: list[Any]) -> list[dict[str, Any]]:
        """Return `images`, which are the photos in any form, each with its targets."""
        drawn = (generated_targets(seed, *photo.shape[:2]) for seed, photo in enumerate(self.photos))
        return [
            {"image": image, **{key: targets[key] for key in self.targets}}
            for image, targets in zip(images, drawn, strict=True)
        ]

    def pil_images(self) -> list[Image.Image]:
        return [Image.fromarray(photo) for photo in self.photos]

    def tensors(self) -> list[torch.Tensor]:
        """Return the photos as CHW views of HWC memory, the layout that torchvision resizes fastest."""
        if self.stacked is not None:
            return list(self.stacked)
        return [torch.from_numpy(photo).permute(2, 0, 1) for photo in self.photos]
