"""The module of a pipeline: which steps it takes, and which it refuses."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.exporting.rules import RULES, Scale, is_expressible
from tvdata.fields import Field
from tvdata.transforms._albumentations.containers import FilterBoxes
from tvdata.transforms._albumentations.settings import AlbumentationsSettings

# The options of an image field that a module honours.
_FOLLOWED = {"max_value", "normalize", "layout", "independent"}


class Preprocessing(nn.Module):
    """Turns uint8 `(B, C, H, W)` images into a model's input. It has no weights."""

    def __init__(self, steps: list[T.Transform], scale: Scale, planar: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.steps, self.scale, self.planar, self.dtype = steps, scale, planar, dtype

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype != torch.uint8 or images.ndim != 4:
            raise ValueError(
                f"The module takes uint8 images of shape (B, C, H, W), not {images.dtype} of shape "
                f"{tuple(images.shape)}. Pass them as they were decoded: it scales and normalises them."
            )
        for step in self.steps:
            images = RULES[type(step)](step, images, self.scale)
        images = self.scale.normalized(images).to(self.dtype)
        return images.clone(memory_format=torch.contiguous_format if self.planar else torch.channels_last)

    def extra_repr(self) -> str:
        return ", ".join(map(repr, [*self.steps, self.scale.normalize]))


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
    steps, scale = list(_steps(engine.transforms, key)), Scale(white, field.normalize or engine.normalize)
    return Preprocessing(steps, scale, engine.planar, engine.dtype or torch.float32).eval()


def _steps(transforms: Mapping[str, T.Transform], key: str) -> Iterator[T.Transform]:
    """Yield, in order, the transforms that change the field's pixels in evaluation."""
    for name, each in transforms.items():
        kind = type(each)
        if each._chance == 0 or kind in (T.SanitizeBoundingBoxes, AlbumentationsSettings):
            continue
        if each._chance == 1 and kind in (T.Compose, T.RandomApply, FilterBoxes):
            yield from _steps(each._children(), key)
        elif kind is T.Schedule:
            yield from _steps({name: each._children()["0"]}, key)
        elif is_expressible(each):
            if key in (getattr(each, "keys", None) or [key]):
                yield each
        else:
            known = ", ".join(sorted(rule.__name__ for rule in RULES if rule.__name__ in T.__all__))
            raise ValueError(
                f"to_module() cannot express the step {name!r}, {each!r}. It knows {known}, with p=1. "
                "Leave the step out, or call the pipeline and export the model alone."
            )
