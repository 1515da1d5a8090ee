"""What each transform without randomness does to a batch of equally large images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tvdata import transforms as T
from tvdata.exporting.operations import Size, exact, resize, sides, window
from tvdata.fields import Normalization
from tvdata.plan.steps import LUMA
from tvdata.preprocessing import MaxSide
from tvdata.transforms._albumentations.geometry import Crop
from tvdata.transforms._fitting import PadIfNeeded, ResizeToFit


def per_channel(name: str, values: tuple[float, ...], images: Tensor) -> Tensor:
    if len(values) not in (1, images.shape[1]):
        raise ValueError(
            f"{name} has {len(values)} values, but the images have {images.shape[1]} channel(s). Pass them "
            "as (B, C, H, W), with the channels that the model was trained on."
        )
    return torch.tensor(values, dtype=torch.float32, device=images.device)[:, None, None]


@dataclass(frozen=True)
class Scale:
    """How stored values, of which `white` stands for 1, become the model's input."""

    white: float
    normalize: Normalization

    def fill(self, fill: Any, images: Tensor) -> Tensor:
        """Return a transform's fill in stored values."""
        return per_channel("fill", self.normalize.mean if fill == "mean" else fill, images) * self.white

    def normalized(self, images: Tensor) -> Tensor:
        mean = per_channel("normalize's mean", self.normalize.mean, images)
        return (images.float() / self.white - mean) / per_channel(
            "normalize's std", self.normalize.std, images
        )


def _resampled(step: Any, images: Tensor, scale: Scale, height: Size, width: Size) -> Tensor:
    images = resize(images, height, width, step.interpolation, step.antialias)
    return images.clamp(0, scale.white) if step.interpolation == "bicubic" and scale.white > 1 else images


def _resize(step: T.Resize, images: Tensor, scale: Scale) -> Tensor:
    if isinstance(step.size, tuple):
        return _resampled(step, images, scale, *step.size)
    size = torch.stack(sides(images))
    if step.size is not None:
        size = (step.size * size / size.min()).floor()
    if step.max_size is not None:
        longer = exact(step.max_size) if step.size is None else size.max().minimum(exact(step.max_size))
        size = (longer * size / size.max()).floor()
    return _resampled(step, images, scale, size[0], size[1])


def _max_side(step: MaxSide, images: Tensor, scale: Scale) -> Tensor:
    size = torch.stack(sides(images))
    size = (size * (exact(step.max_side) / size.max()).minimum(exact(1))).round()
    return resize(images, size[0], size[1], "bilinear", True)


def _resize_to_fit(step: ResizeToFit, images: Tensor, scale: Scale) -> Tensor:
    size = sides(images)
    zooms = torch.stack(
        [exact(limit) / side for limit, side in zip(step.frames[0], size, strict=True) if limit]
    )
    height, width = ((side * (zooms.max() if step.cover else zooms.min())).round() for side in size)
    return _resampled(step, images, scale, height, width)


def _letterbox(step: T.Letterbox, images: Tensor, scale: Scale) -> Tensor:
    size, canvas = torch.stack(sides(images)), torch.tensor(step.size, dtype=torch.float64)
    zoom = (canvas / size).min()
    size = (size * (zoom if step.scale_up else zoom.minimum(exact(1)))).round().maximum(exact(1))
    corner = -((canvas - size) / 2).floor() * int(step.center)
    images = _resampled(step, images, scale, size[0], size[1])
    return window(images, (corner[0], corner[1]), step.size, scale.fill(step.fill, images))


def _center_crop(step: T.CenterCrop, images: Tensor, scale: Scale) -> Tensor:
    half = (torch.stack(sides(images)) - torch.tensor(step.size, dtype=torch.float64)).float() / 2
    corner = torch.where(half >= 0, half.round(), half.ceil())
    return window(images, (corner[0], corner[1]), step.size, scale.fill((0,), images))


def _crop(step: Crop, images: Tensor, scale: Scale) -> Tensor:
    room = torch.stack(sides(images)) - torch.tensor(step.size, dtype=torch.float64)
    corner = step.corner or (room / 2).floor()
    return window(images, (corner[0], corner[1]), (step.size[0], step.size[1]), scale.fill((0,), images))


def _pad(step: T.Pad, images: Tensor, scale: Scale) -> Tensor:
    (left, top, right, bottom), (height, width) = step.padding, sides(images)
    size, fill = (height + top + bottom, width + left + right), scale.fill(step.fill, images)
    return window(images, (-top, -left), size, fill, step.padding_mode)


def _pad_to_largest(step: T.PadToLargest, images: Tensor, scale: Scale) -> Tensor:
    height, width = ((side / step.multiple).ceil() * step.multiple for side in sides(images))
    return window(images, (0, 0), (height, width), scale.fill(step.fill, images))


def _pad_if_needed(step: PadIfNeeded, images: Tensor, scale: Scale) -> Tensor:
    size, corner = [], []
    for side, least, multiple, end in zip(
        sides(images), step.size, step.multiple, ("bottom", "right"), strict=True
    ):
        size.append((side.maximum(exact(least)) / multiple).ceil() * multiple)
        before = 0.5 if step.position == "center" else float(end in step.position)
        corner.append(-((size[-1] - side) * before).floor())
    return window(
        images, (corner[0], corner[1]), (size[0], size[1]), scale.fill(step.fill, images), step.padding_mode
    )


def _rgb(step: T.Transform, images: Tensor, scale: Scale) -> Tensor:
    if (channels := images.shape[1]) > 4:
        raise ValueError(f"RGB takes up to 4 channels, not {channels}. Pass the images as (B, C, H, W).")
    return images[:, :3] if channels > 2 else images[:, :1].expand(-1, 3, -1, -1)


def _grayscale(step: T.Grayscale, images: Tensor, scale: Scale) -> Tensor:
    if images.shape[1] != 1:
        grey = (images.float() * per_channel("Grayscale", LUMA, images)).sum(1, keepdim=True)
        images = grey.clamp(0, scale.white)
    return images.expand(-1, step.num_output_channels, -1, -1)


RULES: dict[type[T.Transform], Callable[[Any, Tensor, Scale], Tensor]] = {
    T.CenterCrop: _center_crop,
    T.Grayscale: _grayscale,
    T.Letterbox: _letterbox,
    T.Pad: _pad,
    T.PadToLargest: _pad_to_largest,
    T.RGB: _rgb,
    T.RandomHorizontalFlip: lambda step, images, scale: images.flip(3),
    T.RandomVerticalFlip: lambda step, images, scale: images.flip(2),
    T.Resize: _resize,
    T.Transpose: lambda step, images, scale: images.transpose(2, 3),
    Crop: _crop,
    MaxSide: _max_side,
    PadIfNeeded: _pad_if_needed,
    ResizeToFit: _resize_to_fit,
}


def is_expressible(step: T.Transform) -> bool:
    """Tell whether `RULES` has the transform's own class, and its arguments leave nothing to chance."""
    if type(step) not in RULES:
        return False
    draws = getattr(step, "position", None) == "random" or len(getattr(step, "frames", ())) > 1
    return step._chance == 1 and not draws
