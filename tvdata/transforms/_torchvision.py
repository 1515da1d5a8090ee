"""Converts torchvision's pipelines. Steps are known by their class's name, so torchvision is not imported."""

import inspect
import math
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.transform import Transform
from tvdata.transforms._containers import Compose, RandomChoice
from tvdata.transforms._crop import CenterCrop, Pad
from tvdata.transforms._fitting import PadIfNeeded, ResizeToFit
from tvdata.transforms._resize import RandomResizedCrop, Resize

Normalization = dict[str, list[float]]

_SEQUENCES = {"Compose", "Sequential", "ModuleList", "list"}
_RANDOM_CONTAINERS = {"RandomApply", "RandomChoice", "RandomOrder"}
_PRESETS = {"ImageClassification", "SemanticSegmentation", "ObjectDetection"}
_FROM_PILLOW = {"ToTensor", "PILToTensor"}
_CASTS = {"ToDtype", "ConvertImageDtype"}
FORMATS = {"ToImage", "ToPILImage", *_FROM_PILLOW, *_CASTS}
NEEDLESS = {"Identity", "ToPureTensor", "ClampBoundingBoxes"}
_TIMM_FORMATS = {"MaybeToTensor": "ToTensor", "MaybePILToTensor": "PILToTensor"}
_TIMM_GEOMETRY = {"RandomResizedCropAndInterpolation", "ResizeKeepRatio", "CenterCropOrPad", "TrimBorder"}
# These select or average values, so it makes no difference whether normalisation comes before or after.
_LINEAR = {
    "CenterCrop", "CutMix", "ElasticTransform", "GaussianBlur", "MixUp", "Pad", "RandomAffine", "RandomCrop",
    "RandomErasing", "RandomHorizontalFlip", "RandomIoUCrop", "RandomPerspective", "RandomResize",
    "RandomResizedCrop", "RandomRotation", "RandomShortestSize", "RandomVerticalFlip", "RandomZoomOut",
    "Resize", "SanitizeBoundingBoxes", "ScaleJitter",
}  # fmt: skip
_OWN_CODE = (
    "Convert the other steps, and write this one as a Transform, or wrap a tensor function in Batched."
)
_SEVERAL = "it returns several images. Use Views for several crops of a sample."
_REASONS = {
    "Lambda": f"tvdata cannot tell what its function does. {_OWN_CODE}",
    "FiveCrop": _SEVERAL,
    "TenCrop": _SEVERAL,
    "ConvertBoundingBoxFormat": "a batch's boxes are always xyxy. Leave it out, and use tvdata.to_targets.",
}
_TIMM_REMEDIES = {
    "RandAugment": "TimmRandAugment(config)",
    "RandomErasing": "RandomErasing(p, scale=(0.02, 1 / 3), value='random')",
}


class _RefusedError(ValueError):
    """A reason that already names its step."""


def from_torchvision(
    compose: Any, *, floats: bool | None = None
) -> tuple[list[Transform], Normalization | None]:
    """Convert a torchvision pipeline into tvdata's transforms and its `normalize` setting.

        transforms, normalize = T.from_torchvision(weights.transforms())
        pipeline = tvdata.Pipeline(transforms, normalize=normalize)

    Steps that only change the image's type are dropped. Fills, thresholds and erase values are rescaled to
    0..1 from the range that the image has at that step. If a fill is a dict by type, only the image's entry
    is kept.

    Args:
        compose: A v1 or v2 transform, a container or list of them, a model's `weights.transforms()`, or what
            timm's `create_transform` returns.
        floats: Whether the pipeline was written for float images in 0..1. By default, it is assumed to start
            from 8-bit images, unless it normalises without converting to float first.

    Returns:
        A list of transforms, and `{"mean": ..., "std": ...}` or `None`.

    Raises:
        ValueError: If a step has no equivalent. The message names the step and the reason.
    """
    names = list(_names(compose))
    first = next((name for name in names if name in {*FORMATS - {"ToImage"}, "Normalize"}), None)
    converter = _Converter(
        floats=first == "Normalize" if floats is None else arguments.flag("floats", floats),
        pillow=next((name for name in names if name in FORMATS), None) in _FROM_PILLOW,
        normalizes="Normalize" in names,
    )
    return converter.convert(compose, ""), converter.normalize


def _name(step: Any) -> str | None:
    """Return the name of a class of torchvision's or timm's or a plain container, or else `None`."""
    kind = type(step)
    if kind in (list, tuple):
        return "list"
    if kind.__module__ == "timm.data.transforms":
        return kind.__name__ if kind.__name__ in _TIMM_GEOMETRY else _TIMM_FORMATS.get(kind.__name__)
    plain = kind.__module__.startswith("torch.nn.") and kind.__name__ in {*_SEQUENCES, "Identity"}
    return kind.__name__ if plain or kind.__module__.startswith("torchvision.transforms") else None


def _children(step: Any) -> list[Any]:
    return list(getattr(step, "transforms", step))


def _names(step: Any) -> Iterator[str | None]:
    yield _name(step)
    if _name(step) in _SEQUENCES | _RANDOM_CONTAINERS:
        for child in _children(step):
            yield from _names(child)


def _for_images(value: Any) -> Any:
    """Return the image's entry of an argument that may be given by type."""
    if not isinstance(value, Mapping):
        return value
    by_name = {getattr(key, "__name__", key): entry for key, entry in value.items()}
    return next((by_name[name] for name in ("Image", "Tensor", "others") if name in by_name), None)


def _converts_to_xyxy(name: str, step: Any) -> bool:
    return (
        name == "ConvertBoundingBoxFormat"
        and str(getattr(step.format, "name", step.format)).upper() == "XYXY"
    )


def _counterpart(name: str) -> Any:
    """Return tvdata's public class of this name, or `None`."""
    return getattr(import_module("tvdata.transforms"), name, None)


def _why_unknown(step: Any) -> str:
    if isinstance(step, type):
        return f"it is the class {step.__name__} itself. Make an instance of it."
    if hasattr(step, "func") or hasattr(step, "get_state_dict"):
        return "it is not a pipeline yet. For a model's preset, pass weights.transforms(), with the call."
    if type(step).__module__.startswith("timm.") and type(step).__name__ in _TIMM_REMEDIES:
        return f"it is timm's own. Leave it out, and add {_TIMM_REMEDIES[type(step).__name__]} in its place."
    if type(step).__module__.startswith("albumentations."):
        return "it is one of Albumentations' transforms. Use from_albumentations."
    for base in type(step).__mro__:
        if base.__module__.startswith("torchvision"):
            return f"it is a subclass of {base.__name__}, and may do something else. {_OWN_CODE}"
    return f"it is not one of torchvision's transforms. {_OWN_CODE}"


class _Converter:
    """Walks a pipeline in order, and tracks what form the image has there."""

    def __init__(self, *, floats: bool, pillow: bool, normalizes: bool) -> None:
        self.floats, self.pillow, self.normalizes = floats, pillow, normalizes
        self.normalize: Normalization | None = None

    def convert(self, step: Any, place: str) -> list[Transform]:
        try:
            return self._convert(step, place)
        except _RefusedError:
            raise
        except (TypeError, ValueError) as error:
            label = type(step).__name__
            where = f"step {place} ({label})" if place else label
            raise _RefusedError(f"from_torchvision cannot convert {where}: {error}") from None

    def _convert(self, step: Any, place: str) -> list[Transform]:
        name = _name(step)
        if name is None:
            raise ValueError(_why_unknown(step))
        if name in _SEQUENCES:
            return [
                each
                for n, child in enumerate(_children(step))
                for each in self.convert(child, f"{place}[{n}]")
            ]
        if name in _RANDOM_CONTAINERS:
            return [self._container(name, step, place)]
        if name in _PRESETS:
            return self._preset(step)
        if name in _TIMM_GEOMETRY:
            return self._of_timm(name, step)
        if name in FORMATS:
            self._change_format(name, step)
        elif name == "Normalize":
            self._set_normalize(step)
        elif name not in NEEDLESS and not _converts_to_xyxy(name, step):
            return [self._transform(name, step)]
        return []

    def _container(self, name: str, step: Any, place: str) -> Transform:
        before, children = (self.floats, self.normalize), []
        for number, child in enumerate(_children(step)):
            steps = self.convert(child, f"{place}[{number}]")
            children.append(steps[0] if len(steps) == 1 else Compose(steps))
            ends = name != "RandomApply" or number == len(_children(step)) - 1
            if ends and (self.floats, self.normalize) != before:
                raise ValueError(
                    "it changes the scale of values by chance, so only for some samples. Move the cast or "
                    "Normalize out of it."
                )
        container: Transform = _counterpart(name)(children, *[step.p] if name != "RandomOrder" else [])
        return container

    def _preset(self, step: Any) -> list[Transform]:
        steps: list[Transform] = []
        if getattr(step, "resize_size", None):
            antialias = self.pillow or step.antialias
            steps.append(Resize(step.resize_size, step.interpolation, antialias=antialias))
        if hasattr(step, "crop_size"):
            steps.append(CenterCrop(step.crop_size))
        self.floats, self.pillow = True, False
        if hasattr(step, "mean"):
            self._set_normalize(step)
        return steps

    def _of_timm(self, name: str, step: Any) -> list[Transform]:
        if name == "TrimBorder":
            return [Pad(-step.border_size)]
        if name == "CenterCropOrPad":
            pad = PadIfNeeded(step.size, fill=self._colour("fill", step.fill), padding_mode=step.padding_mode)
            return [pad, CenterCrop(step.size)]
        modes = step.interpolation if isinstance(step.interpolation, tuple) else [step.interpolation]
        steps: list[Transform]
        if name == "RandomResizedCropAndInterpolation":
            steps = [RandomResizedCrop(step.size, step.scale, step.ratio, m) for m in modes]
        elif step.random_scale_prob or step.random_aspect_prob or step.longest not in (0, 1):
            raise ValueError(
                "it converts only with longest=0 or 1, and without a random scale or aspect ratio. Use "
                "ScaleJitter."
            )
        else:
            steps = [ResizeToFit([step.size], not step.longest, mode) for mode in modes]
        return steps if len(steps) == 1 else [RandomChoice(steps)]

    def _change_format(self, name: str, step: Any) -> None:
        floats = {"ToTensor": True, "ToPILImage": False}.get(name, self.floats)
        if name in _CASTS and (dtype := _for_images(step.dtype)) is not None:
            floats = dtype.is_floating_point
            if not floats and str(dtype) != "torch.uint8":
                raise ValueError(f"tvdata returns floats, not {dtype}. Leave it out.")
            if floats != self.floats and not getattr(step, "scale", True):
                raise ValueError(
                    "it casts without scaling, and tvdata's values are in 0..1. Set scale=True and give "
                    "Normalize its numbers on that scale, or pass floats=True for images that are floats."
                )
        if self.normalize and not floats:
            raise ValueError("normalised values do not fit in 8 bits. Move Normalize to the end.")
        self.floats, self.pillow = floats, name == "ToPILImage"

    def _set_normalize(self, step: Any) -> None:
        if self.normalize:
            raise ValueError("the images are normalised already. Keep one Normalize.")
        self.normalize = {key: list(arguments.numbers(key, getattr(step, key))) for key in ("mean", "std")}

    def _transform(self, name: str, step: Any) -> Transform:
        kind = _counterpart(name)
        if kind is None or inspect.isabstract(kind):
            raise ValueError(_REASONS.get(name, f"tvdata has no such transform. {_OWN_CODE}"))
        if self.normalize and name not in _LINEAR:
            raise ValueError("it follows Normalize, which in tvdata comes last. Move it before Normalize.")
        found = vars(step) | {"sampler_options": getattr(step, "options", None), "labels_getter": None}
        options = {key: found[key] for key in inspect.signature(kind).parameters if key in found}
        if "antialias" in options and self.pillow:
            options["antialias"] = True  # Pillow ignores the argument.
        if "fill" in options:
            fill = _for_images(options["fill"])
            options["fill"] = None if fill is None and not self.normalize else self._colour("fill", fill)
        if name == "RandomCrop" and ".v2." in type(step).__module__ and step.padding:
            left, right, top, bottom = step.padding  # v2 stores another order than it takes.
            options["padding"] = left, top, right, bottom
        if name == "RandomErasing":
            options["value"] = self._erase_value(options["value"])
        if name == "RandomSolarize":
            # Halfway between two grey levels, so that rounding cannot move a level to the other side.
            level = options["threshold"] if self.floats else (math.ceil(options["threshold"]) - 0.5) / 255
            options |= {"threshold": min(max(level, 0), 1), "p": options["p"] * (level <= 1)}
        transform: Transform = kind(**options)
        return transform

    def _colour(self, name: str, value: Any) -> list[float]:
        """Return a colour of the image as it is at this step, in 0..1 before normalisation."""
        colour = np.array(arguments.numbers(name, 0 if value is None else value)) / (
            1 if self.floats else 255
        )
        if self.normalize:
            colour = colour * self.normalize["std"] + self.normalize["mean"]
        if colour.min() < -1e-6 or colour.max() > 1 + 1e-6:
            form = "normalised" if self.normalize else "floats in 0..1" if self.floats else "8-bit"
            raise ValueError(
                f"{name}={value!r} lies outside black to white, as images are {form} at that step. Give it "
                "on that scale."
            )
        return [float(channel) for channel in colour.clip(0, 1)]

    def _erase_value(self, value: Any) -> str | list[float]:
        if value is None or isinstance(value, str):
            if not self.floats or (self.normalizes and not self.normalize):
                raise ValueError(
                    "tvdata erases with noise that is N(0, 1) in the final image. Move it to the end, after "
                    "the cast to float and any Normalize."
                )
            return "random"
        return "mean" if self.normalize and not np.any(value) else self._colour("value", value)
