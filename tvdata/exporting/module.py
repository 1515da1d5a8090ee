"""What each transform without randomness does to a batch of equally large images."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.exporting.operations import Size, exact, resize, sides, window
from tvdata.fields import Field, Normalization
from tvdata.plan.steps import LUMA
from tvdata.preprocessing import MaxSide

_FOLLOWED = {"max_value", "normalize", "layout"}  # The options of an image field that a module honours.


class Preprocessing(nn.Module):
    """Turns uint8 `(B, C, H, W)` images into a model's input. It has no weights.

    Values stay on the stored scale, on which `white` stands for 1, until they are normalised.
    """

    def __init__(
        self,
        steps: list[T.Transform],
        white: float,
        normalize: Normalization,
        planar: bool,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.steps, self.white, self.normalize, self.planar, self.dtype = (
            steps,
            white,
            normalize,
            planar,
            dtype,
        )

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype != torch.uint8 or images.ndim != 4:
            raise ValueError(
                f"The module takes uint8 images of shape (B, C, H, W), not {images.dtype} of shape "
                f"{tuple(images.shape)}. Pass them as they were decoded: it scales and normalises them."
            )
        for step in self.steps:
            images = _RULES[type(step)](step, images, self.white)
        mean, std = (_colour("normalize", each, images) for each in (self.normalize.mean, self.normalize.std))
        images = ((images.float() / self.white - mean) / std).to(self.dtype)
        return images.clone(memory_format=torch.contiguous_format if self.planar else torch.channels_last)

    def extra_repr(self) -> str:
        return ", ".join(map(repr, [*self.steps, self.normalize]))


def to_module(engine: Engine, key: str | None) -> Preprocessing:
    """Return the module that renders the image field `key` as `engine` does."""
    fields = {name: field for name, field in engine.fields.items() if field.kind == "image"}
    fields = fields or {"image": Field("image")}
    key = key or (next(iter(fields)) if len(fields) == 1 else "image")
    if key not in fields and (key != "image" or key in engine.fields):
        raise ValueError(f"key={key!r} is not an image field. Choose from: {', '.join(fields)}.")
    field = fields.get(key, Field("image"))
    white = field.max_value or 255
    for option in sorted(field.stated - _FOLLOWED) + ["max_value"] * (white > 255):
        raise ValueError(
            f"to_module() takes plain 8-bit images, and cannot follow {option}={getattr(field, option)!r} of "
            f"the field {key!r}. Call the pipeline itself, and export the model alone."
        )
    steps, normalize = list(_steps(engine.transforms, key)), field.normalize or engine.normalize
    return Preprocessing(steps, white, normalize, engine.planar, engine.dtype or torch.float32).eval()


def _steps(transforms: Mapping[str, T.Transform], key: str) -> Iterator[T.Transform]:
    """Yield, in order, the transforms that change the field's pixels in evaluation."""
    for name, each in transforms.items():
        kind = type(each)
        if each._chance == 0 or kind is T.SanitizeBoundingBoxes:
            continue
        if each._chance == 1 and kind in (T.Compose, T.RandomApply):
            yield from _steps(each._children(), key)
        elif kind is T.Schedule:
            yield from _steps({name: each._children()["0"]}, key)
        elif each._chance == 1 and kind in _RULES and not isinstance(getattr(each, "fill", None), str):
            if key in (getattr(each, "keys", None) or [key]):
                yield each
        else:
            known = ", ".join(sorted(rule.__name__ for rule in _RULES if rule is not MaxSide))
            raise ValueError(
                f"to_module() cannot express the step {name!r}, {each!r}. It knows {known}, with p=1 and "
                "fills given as numbers. Leave the step out, or call the pipeline and export the model alone."
            )


def _colour(name: str, values: tuple[float, ...], images: Tensor) -> Tensor:
    if len(values) not in (1, images.shape[1]):
        raise ValueError(
            f"{name} has {len(values)} values, but the images have {images.shape[1]} channel(s). Pass them "
            "as (B, C, H, W), with the channels that the model was trained on."
        )
    return torch.tensor(values, dtype=torch.float32, device=images.device)[:, None, None]


def _resampled(step: Any, images: Tensor, white: float, height: Size, width: Size) -> Tensor:
    images = resize(images, height, width, step.interpolation, step.antialias)
    return images.clamp(0, white) if step.interpolation == "bicubic" and white > 1 else images


def _resize(step: T.Resize, images: Tensor, white: float) -> Tensor:
    if isinstance(step.size, tuple):
        return _resampled(step, images, white, *step.size)
    size = torch.stack(sides(images))
    if step.size is not None:
        size = (step.size * size / size.min()).floor()
    if step.max_size is not None:
        longer = exact(step.max_size) if step.size is None else size.max().minimum(exact(step.max_size))
        size = (longer * size / size.max()).floor()
    return _resampled(step, images, white, size[0], size[1])


def _max_side(step: MaxSide, images: Tensor, white: float) -> Tensor:
    size = torch.stack(sides(images))
    size = (size * (exact(step.max_side) / size.max()).minimum(exact(1))).round()
    return resize(images, size[0], size[1], "bilinear", True)


def _letterbox(step: T.Letterbox, images: Tensor, white: float) -> Tensor:
    size, canvas = torch.stack(sides(images)), torch.tensor(step.size, dtype=torch.float64)
    zoom = (canvas / size).min()
    size = (size * (zoom if step.scale_up else zoom.minimum(exact(1)))).round().maximum(exact(1))
    corner = -((canvas - size) / 2).floor() * int(step.center)
    images = _resampled(step, images, white, size[0], size[1])
    return window(images, (corner[0], corner[1]), step.size, _colour("fill", step.fill, images) * white)


def _center_crop(step: T.CenterCrop, images: Tensor, white: float) -> Tensor:
    half = (torch.stack(sides(images)) - torch.tensor(step.size, dtype=torch.float64)).float() / 2
    corner = torch.where(half >= 0, half.round(), half.ceil())
    return window(images, (corner[0], corner[1]), step.size, _colour("fill", (0,), images))


def _pad(step: T.Pad, images: Tensor, white: float) -> Tensor:
    (left, top, right, bottom), (height, width) = step.padding, sides(images)
    size, fill = (height + top + bottom, width + left + right), _colour("fill", step.fill, images) * white
    return window(images, (-top, -left), size, fill, step.padding_mode)


def _pad_to_largest(step: T.PadToLargest, images: Tensor, white: float) -> Tensor:
    height, width = ((side / step.multiple).ceil() * step.multiple for side in sides(images))
    return window(images, (0, 0), (height, width), _colour("fill", step.fill, images) * white)


def _rgb(step: T.Transform, images: Tensor, white: float) -> Tensor:
    if (channels := images.shape[1]) > 4:
        raise ValueError(f"RGB takes up to 4 channels, not {channels}. Pass the images as (B, C, H, W).")
    return images[:, :3] if channels > 2 else images[:, :1].expand(-1, 3, -1, -1)


def _grayscale(step: T.Grayscale, images: Tensor, white: float) -> Tensor:
    if images.shape[1] != 1:
        grey = (images.float() * _colour("Grayscale", LUMA, images)).sum(1, keepdim=True)
        images = grey.clamp(0, white)
    return images.expand(-1, step.num_output_channels, -1, -1)


_RULES: dict[type[T.Transform], Callable[[Any, Tensor, float], Tensor]] = {
    T.CenterCrop: _center_crop,
    T.Grayscale: _grayscale,
    T.Letterbox: _letterbox,
    T.Pad: _pad,
    T.PadToLargest: _pad_to_largest,
    T.RGB: _rgb,
    T.RandomHorizontalFlip: lambda step, images, white: images.flip(3),
    T.RandomVerticalFlip: lambda step, images, white: images.flip(2),
    T.Resize: _resize,
    MaxSide: _max_side,
}
