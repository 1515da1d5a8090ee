"""The steps of the `detect` preset, beside the same steps in OpenCV."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.contenders import MEAN_255, STD_255, Sample, tvdata_batch, tvdata_name
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.workload import Workload

_BATCH_SIZE = 16
_FILL, _CENTRE, _SHIFT, _SCALE = 0.447, (0.25, 0.75), 0.05, (0.5, 1.5)
_LEAST_SIDE, _LEAST_SHARE, _MOST_RATIO = 2, 0.1, 100
_BRIGHTNESS, _SATURATION, _HUE = 0.4, 0.7, 0.015
_SECTION = Section(
    "Mosaic",
    f"The `detect` preset's steps on {_BATCH_SIZE} decoded photos with boxes: resize, mosaic, zoom, shift, "
    "crop, flip, box filter, colour jitter and normalisation. Both resize each photo once per batch. OpenCV "
    "works in uint8 without antialiasing, and jitters by look-up tables in HSV, as YOLOv5 does. Tuned, it "
    "uses every buffer again.",
)


def steps(T: Any, size: int) -> list[Any]:
    """Return the preset's training steps, which are written out so that this suite needs no Hydra."""
    return [
        T.Resize(None, max_size=size),
        T.Mosaic(2 * size, _CENTRE, _FILL),
        T.RandomAffine(0, translate=(_SHIFT, _SHIFT), scale=_SCALE, interpolation="bilinear", fill=_FILL),
        T.CenterCrop(size),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(_LEAST_SIDE, min_visibility=_LEAST_SHARE, max_aspect_ratio=_MOST_RATIO),
        T.ColorJitter(brightness=_BRIGHTNESS, saturation=_SATURATION, hue=_HUE),
    ]


class OpenCV:
    """Makes a batch per call. If `tuned`, it allocates no image after the first."""

    def __init__(self, samples: list[Sample], size: int, *, tuned: bool) -> None:
        self.cv2, self.rng = import_module("cv2"), np.random.default_rng(0)
        self.samples, self.size, self.tuned = samples, size, tuned
        self.grey = round(255 * _FILL)
        self.levels = np.arange(256)[:, None]
        self.normalised = ((self.levels - MEAN_255) / STD_255).astype(np.float32)[None]
        self.buffers: dict[object, np.ndarray] = {}

    def buffer(self, key: object, *shape: int, dtype: type = np.uint8) -> np.ndarray:
        if not self.tuned:
            return np.empty((*shape, 3), dtype)
        if key not in self.buffers:
            self.buffers[key] = np.empty((*shape, 3), dtype)
        return self.buffers[key]

    def resize(self, index: int) -> Sample:
        sample = self.samples[index]
        before = np.array(sample["image"].shape[1::-1])
        width, height = after = before * self.size // before.max()
        image = self.cv2.resize(sample["image"], (width, height), self.buffer(index, height, width))
        zoom = after / before
        return sample | {"image": image, "boxes": sample["boxes"] * np.tile(zoom, 2), "zoom": zoom}

    def paste(self, tiles: list[Sample]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the canvas with four images corner to corner, and the x and y at which each starts."""
        side, corners = 2 * self.size, []
        canvas, centre = self.buffer("canvas", side, side), (side * self.rng.uniform(*_CENTRE, 2)).astype(int)
        canvas.fill(self.grey)
        for tile, ends_at_centre in zip(tiles, ((1, 1), (0, 1), (1, 0), (0, 0)), strict=True):
            extent = np.array(tile["image"].shape[1::-1])
            x, y = corner = centre - extent * ends_at_centre
            (left, top), (right, bottom) = np.maximum(corner, 0), np.minimum(corner + extent, side)
            canvas[top:bottom, left:right] = tile["image"][top - y : bottom - y, left - x : right - x]
            corners.append(corner)
        return canvas, corners

    def warp(self, canvas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Zoom, shift, crop and flip in one step. Return the image, and the scale and shift of its points."""
        size = self.size
        scale = self.rng.uniform(*_SCALE) * np.array([self.rng.choice([-1, 1]), 1])
        shift = size / 2 - scale * size + 2 * size * self.rng.uniform(-_SHIFT, _SHIFT, 2)
        # OpenCV counts from the centre of the first pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        image = self.buffer("image", size, size)
        self.cv2.warpAffine(canvas, matrix, (size, size), image, borderValue=(self.grey,) * 3)
        return image, scale, shift

    def objects(
        self, tiles: list[Sample], corners: list[np.ndarray], scale: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the tiles' boxes in the output, and which of them pass the filter."""
        whole = np.concatenate(
            [tile["boxes"].reshape(-1, 2, 2) + corner for tile, corner in zip(tiles, corners, strict=True)]
        )
        boxes = np.sort(whole.clip(0, 2 * self.size) * scale + shift, axis=1).clip(0, self.size)
        sides, areas = boxes[:, 1] - boxes[:, 0], np.abs((whole[:, 1] - whole[:, 0]) * scale).prod(1)
        kept = (sides >= _LEAST_SIDE).all(1) & (sides.prod(1) >= _LEAST_SHARE * areas)
        return boxes.reshape(-1, 4), kept & (sides.max(1) <= _MOST_RATIO * sides.min(1))

    def jitter(self, image: np.ndarray) -> np.ndarray:
        cv2 = self.cv2
        hue, saturation, value = self.rng.uniform(-1, 1, 3) * (_HUE, _SATURATION, _BRIGHTNESS)
        turned = (self.levels + round(180 * hue)) % 180
        table = np.hstack([turned, self.levels * (1 + saturation), self.levels * (1 + value)])
        hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV, self.buffer("hsv", self.size, self.size))
        cv2.LUT(hsv, table.clip(0, 255).round().astype(np.uint8)[None], hsv)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, image)  # type: ignore[no-any-return]

    def __call__(self) -> Sample:
        count = len(self.samples)
        resized = [self.resize(index) for index in range(count)]
        images = self.buffer("batch", count, self.size, self.size, dtype=np.float32)
        targets: dict[str, list[np.ndarray]] = {"boxes": [], "labels": [], "instance_valid": []}
        for index, out in enumerate(images):
            tiles = [
                resized[each] for each in self.rng.permutation([index, *self.rng.integers(count, size=3)])
            ]
            canvas, corners = self.paste(tiles)
            image, scale, shift = self.warp(canvas)
            self.cv2.LUT(self.jitter(image), self.normalised, out)
            boxes, kept = self.objects(tiles, corners, scale, shift)
            targets["boxes"].append(boxes[kept].astype(np.float32))
            targets["labels"].append(np.concatenate([tile["labels"] for tile in tiles])[kept])
            targets["instance_valid"].append(kept[kept])
        return {"image": torch.from_numpy(images).permute(0, 3, 1, 2)} | {
            key: pad_sequence([torch.from_numpy(each) for each in rows], batch_first=True)
            for key, rows in targets.items()
        }


def mosaic(work: Workload, size: int = 640) -> Iterator[Case]:
    every = -(-len(work.photos) // _BATCH_SIZE)
    work = replace(work, photos=work.photos[::every], size=size, targets=("boxes", "labels"))
    contenders: dict[str, Callable[[], Run]] = {
        tvdata_name(work.device): partial(tvdata_batch, steps, work),
        "OpenCV (no antialiasing)": partial(OpenCV, work.samples(work.photos), size, tuned=False),
        "OpenCV, tuned (no antialiasing)": partial(OpenCV, work.samples(work.photos), size, tuned=True),
    }
    title = f"Mosaic as in the detect preset, {size} px"
    yield Case(title, contenders, len(work.photos), section=_SECTION, goals=[Goal(1.2, "OpenCV")])
