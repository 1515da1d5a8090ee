"""The kinds of value that a sample holds, and their options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tvdata import arguments
from tvdata.errors import choices, one_of

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
ORIENTED_FORMATS = ("cxcywhr", "xywhr", "xyxyxyxy")
IMAGE_KINDS = ("image", "clip")  # These take colour steps, and are normalised.
PIXEL_KINDS = (*IMAGE_KINDS, "dense", "mask", "instance_masks")
BOX_KINDS = ("boxes", "oriented_boxes")
INSTANCE_KINDS = (*BOX_KINDS, "keypoints", "instance_masks", "per_instance")
TARGET_KINDS = ("dense", "mask", *BOX_KINDS, "keypoints", "instance_masks")
DEFAULT_KINDS = {
    "image": "image",
    "mask": "mask",
    "boxes": "boxes",
    "keypoints": "keypoints",
    "masks": "instance_masks",
    "labels": "per_instance",
    "label": "label",
}
LARGEST_ID = 2**24  # Kernels carry a mask's ids as float32.


@dataclass(frozen=True)
class Normalization:
    """Mean and standard deviation, each one value or one per channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


def parse_normalize(value: Any) -> Normalization:
    """Read a `normalize` argument."""
    if value is None:
        return Normalization()
    if isinstance(value, str):
        one_of("normalize", value, ["imagenet"])
        return Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    if not isinstance(value, Mapping) or set(value) != {"mean", "std"}:
        raise ValueError(f"normalize must be None, 'imagenet' or {{'mean': ..., 'std': ...}}, not {value!r}.")
    mean = arguments.numbers("normalize's mean", value["mean"])
    std = tuple(arguments.positive("normalize's std", s) for s in arguments.numbers("std", value["std"]))
    if len(mean) != len(std) and 1 not in (len(mean), len(std)):
        raise ValueError(
            f"normalize has {len(mean)} means but {len(std)} stds. Give one of each per channel."
        )
    return Normalization(mean, std)


@dataclass(frozen=True)
class Field:
    """How the values under one key are treated. An option left `None` takes its default.

    Attributes:
        stated: The options that its declaration names.
    """

    kind: str
    max_value: float | None = None
    layout: str | None = None
    normalize: Normalization | None = None
    ignore_index: int = 255
    format: str | None = None
    flip_pairs: tuple[tuple[int, int], ...] = ()
    interpolation: str | None = None
    fill: tuple[float, ...] | None = None
    invalid: float | None = None
    vectors: str | None = None
    independent: bool = False
    classes: tuple[str, ...] | None = None
    num_classes: int | None = None
    min_value: float | None = None
    stride: int = 1
    stated: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def class_count(self) -> int | None:
        """The number of classes of a label that has its own."""
        return self.num_classes if self.classes is None else len(self.classes)


def main_label(fields: Mapping[str, Field]) -> str | None:
    """Return the key whose labels index the dataset's `classes`: `label`, or else the first that may."""
    labels = {key: each for key, each in fields.items() if each.kind == "label"}
    if "label" in labels and (labels["label"].classes is None or len(labels) == 1):
        return "label"
    return next((key for key, each in labels.items() if each.class_count is None), None)


def is_other_layout(channels: int, middle: int, other: int) -> bool:
    """Tell whether a shape's `other` end, not the one taken for `channels`, plainly holds the channels."""
    return (channels > 13 and other <= 4) or (channels > 32 and other <= 16 and middle > 2 * other)


def _flip_pairs(value: Any) -> tuple[tuple[int, int], ...]:
    if not arguments.is_sequence(value) or not all(arguments.is_sequence(p) and len(p) == 2 for p in value):
        raise ValueError(f"flip_pairs must be pairs of joint numbers, such as [[1, 2]], not {value!r}.")
    joints = [arguments.integer("flip_pairs", joint, 0) for pair in value for joint in pair]
    if len(set(joints)) != len(joints):
        raise ValueError(f"flip_pairs names a joint twice: {value!r}. List each pair once.")
    return tuple(zip(joints[::2], joints[1::2], strict=True))


def _invalid(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"invalid must be a number, such as 0 or float('nan'), not {value!r}.") from None


def _classes(value: Any) -> tuple[str, ...]:
    if not arguments.is_sequence(value) or not len(value):
        raise TypeError(f"classes must be a list of names, not {value!r}. For a count, use num_classes.")
    return tuple(map(str, value))


_layout = partial(one_of, "layout", valid=("hwc", "chw"))
_stride = partial(arguments.integer, "stride", low=1)
_OPTIONS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "image": {
        "min_value": partial(arguments.number, "min_value"),
        "max_value": partial(arguments.number, "max_value"),
        "fill": partial(arguments.numbers, "fill"),
        "stride": _stride,
        "interpolation": arguments.interpolation,
        "layout": _layout,
        "normalize": parse_normalize,
        "independent": partial(arguments.flag, "independent"),
    },
    "clip": {
        "max_value": partial(arguments.positive, "max_value"),
        "layout": partial(one_of, "layout", valid=("thwc", "tchw", "cthw")),
        "normalize": parse_normalize,
    },
    "dense": {
        "layout": _layout,
        "interpolation": arguments.interpolation,
        "fill": partial(arguments.numbers, "fill"),
        "invalid": _invalid,
        "vectors": partial(one_of, "vectors", valid=("xy", "x")),
        "stride": _stride,
    },
    "mask": {
        "ignore_index": partial(arguments.integer, "ignore_index", low=-LARGEST_ID, high=LARGEST_ID),
        "stride": _stride,
    },
    "boxes": {"format": lambda value: one_of("format", str(value).lower(), BOX_FORMATS)},
    "oriented_boxes": {"format": lambda value: one_of("format", str(value).lower(), ORIENTED_FORMATS)},
    "keypoints": {"flip_pairs": _flip_pairs},
    "instance_masks": {"stride": _stride},
    "per_instance": {},
    "label": {"classes": _classes, "num_classes": partial(arguments.integer, "num_classes", low=1)},
    "target": {},
    "keep": {},
}


def _as_options(key: str, declaration: Any) -> dict[str, Any]:
    if isinstance(declaration, str):
        return {"kind": declaration}
    if not isinstance(declaration, Mapping):
        raise TypeError(f"fields[{key!r}] must be a kind or a mapping of options, not {declaration!r}.")
    return dict(declaration)


def _parse_field(key: str, options: dict[str, Any]) -> Field:
    kind = options.pop("kind", DEFAULT_KINDS.get(key))
    if kind == "video":
        raise ValueError("the kind 'video' is not supported under that name. Use 'clip'.")
    if kind == "volume":
        raise ValueError(f"the kind {kind!r} is not supported. Use 'keep' to pass the value on untouched.")
    parsers = _OPTIONS[one_of("kind", kind, _OPTIONS)]
    for name in options:
        if name not in parsers:
            remedy = choices(name, parsers) if parsers else "It takes none."
            raise ValueError(f"the kind {kind!r} has no option {name!r}. {remedy}")
    given = {name: value for name, value in options.items() if value is not None or name == "normalize"}
    parsed = Field(
        kind, stated=frozenset(given), **{name: parsers[name](value) for name, value in given.items()}
    )
    if parsed.num_classes not in (None, parsed.class_count):
        raise ValueError(
            f"num_classes is {parsed.num_classes}, but it has {parsed.class_count} classes. Leave "
            "num_classes out."
        )
    _check_window(parsed.min_value, parsed.max_value)
    return parsed


def _check_window(low: float | None, high: float | None) -> None:
    if low is None:
        if high is not None:
            arguments.positive("max_value", high)
    elif high is None or high <= low:
        raise ValueError(f"min_value is {low:g}, so it needs a max_value above that, not {high}.")


def merge_fields(fields: Any, declared: Any = None) -> dict[str, Any]:
    """Return a user's `fields` laid over those that a dataset declares, with options for each key."""
    merged: dict[str, dict[str, Any]] = {}
    for mapping in (declared, fields):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise TypeError(f"fields must map keys to kinds, as in {{'depth': 'dense'}}, not {mapping!r}.")
        for key, declaration in (mapping or {}).items():
            options, under = _as_options(key, declaration), merged.get(key, {})
            same_kind = options.get("kind", under.get("kind")) == under.get("kind")
            if (own := under.get("classes")) and _classes(options.get("classes") or own) != _classes(own):
                raise ValueError(
                    f"fields[{key!r}] lists other classes than the dataset, whose labels stand for "
                    f"{list(own)[:10]}. Leave the option 'classes' out."
                )
            merged[key] = under | options if same_kind else options
    return merged


def parse_fields(fields: Any, declared: Any = None) -> dict[str, Field]:
    """Read a user's `fields`, laid over those that a dataset declares."""
    parsed = {}
    for key, options in merge_fields(fields, declared).items():
        try:
            parsed[key] = _parse_field(key, options)
        except (TypeError, ValueError) as error:
            raise type(error)(f"fields[{key!r}]: {error}") from None
    return parsed
