"""Turning samples into one column per key, and finding each key's kind."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch

from tvdata import arguments
from tvdata.fields import BOX_KINDS, DEFAULT_KINDS, INSTANCE_KINDS, PIXEL_KINDS, Field
from tvdata.samples import tv
from tvdata.samples.values import Columns

_TUPLE_KEYS = ["image", "label"]
_DEFAULT_FIELDS = {key: Field(kind) for key, kind in DEFAULT_KINDS.items()}
_KEEP = Field("keep")


def first_value(values: Any) -> Any:
    """Return the value of the first sample that has one."""
    return next((value for value in values if value is not None), None)


def as_dict(sample: Any, declared: Mapping[str, Field]) -> Mapping[str, Any]:
    """Return a sample by key, whether it is a mapping or a tuple."""
    if isinstance(sample, dict | Mapping):
        return sample
    parts = sample if isinstance(sample, tuple | list) else [sample]
    merged = {key: value for part in parts if isinstance(part, Mapping) for key, value in part.items()}
    loose = [part for part in parts if not isinstance(part, Mapping)]
    keys = [key for key in declared if key not in merged]
    if len(loose) < len(parts):  # A target without objects may lack its instance fields.
        spare = [key for key in keys if declared[key].kind in INSTANCE_KINDS]
        if len(loose) <= max(len(keys) - len(spare), 1):
            keys = [key for key in keys if key not in spare]
    if keys == _TUPLE_KEYS[: len(keys)] or (keys == _TUPLE_KEYS[1:] and len(loose) == 2):
        second = tv.kind_of(loose[1]) if len(loose) > 1 else None
        second = "boxes" if second == "oriented_boxes" else second
        keys = ["image", second if second in ("mask", "boxes", "keypoints") else "label"]
    if len(keys) < len(loose):
        raise ValueError(
            f"A sample is a tuple of {len(loose)} values, but there are keys only for {keys}. Name them all "
            "in order, as in fields={'image': 'image', 'label': 'label', 'id': 'keep'}, or return a dict."
        )
    named = dict(zip(keys, loose, strict=False))
    if merged and (twice := [key for key in named if key in merged]):
        raise ValueError(
            f"A sample is a tuple with a value for {twice[0]!r}, and with a dict that has that key too. "
            "Rename it in the dict, or give the tuple's values other keys in fields."
        )
    return named | merged


def _field(key: str, values: Any, declared: Mapping[str, Field]) -> Field:
    if key in declared:
        return declared[key]
    kind = tv.kind_of(first_value(values) if isinstance(values, list) else values)
    return _DEFAULT_FIELDS.get(key, _KEEP) if kind is None else Field(kind)


def _unstack(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stacked batch's columns, with a nested dict as one dict per sample."""
    columns: dict[str, Any] = {}
    for key, value in batch.items():
        if isinstance(value, torch.Tensor | np.ndarray) and value.ndim:
            columns[key] = list(value) if value.dtype == np.object_ else value
        elif arguments.is_sequence(value):
            columns[key] = list(value)
        elif isinstance(value, Mapping):
            columns[key] = _unstack(value)
        else:
            raise TypeError(
                f"One dict is read as a stacked batch, but {key!r} holds a single {type(value).__name__}. "
                "For one sample, pass [sample]."
            )
    return columns


def gather(samples: Any, declared: Mapping[str, Field]) -> tuple[Columns, int]:
    """Return the values by key of a list of samples, or of one stacked dict, and the number of samples."""
    if isinstance(samples, Columns):
        return samples, len(next(iter(samples.values())))
    if isinstance(samples, Mapping):
        values = _unstack({key: value for key, value in samples.items() if key != "tvdata"})
        lengths = {key: len(value) for key, value in values.items() if not isinstance(value, dict)}
        if len(set(lengths.values())) > 1:
            raise ValueError(
                f"One dict is read as a stacked batch, but its values differ in length: {lengths}. "
                "For one sample, pass [sample]."
            )
        count = next(iter(lengths.values()), 0)
    elif isinstance(samples, torch.Tensor | np.ndarray | str | bytes) or not (
        hasattr(samples, "__iter__") or hasattr(samples, "__getitem__")
    ):
        raise TypeError(
            "samples must be a list of samples, or a stacked dict such as {'image': images}, not one "
            f"{type(samples).__name__}. For one image or file, pass [image]."
        )
    else:
        dicts = [sample if type(sample) is dict else as_dict(sample, declared) for sample in samples]
        keys = dict.fromkeys(chain.from_iterable(dicts))
        values, count = {key: [sample.get(key) for sample in dicts] for key in keys}, len(dicts)
    if not count:
        raise ValueError("A batch needs at least one sample.")
    return Columns(values), count


def classify(values: Columns, declared: Mapping[str, Field]) -> dict[str, Field]:
    """Return the field of each key."""
    for key in ("tvdata", "views"):
        if key in values:
            raise ValueError(
                f"The key {key!r} is reserved for tvdata's own output. Rename it in the samples."
            )
    fields = {key: _field(key, value, declared) for key, value in values.items()}
    boxes = next((values[key] for key, field in fields.items() if field.kind in BOX_KINDS), None)
    for key, field in fields.items():
        ambiguous = field.kind == "mask" and key != "mask" and key not in declared
        if ambiguous and (key == "masks" or tv.holds_instances(values[key], boxes)):
            fields[key] = Field("instance_masks")
    if not any(field.kind in PIXEL_KINDS for field in fields.values()):
        likely = (
            key for key in values if re.search("im(a?ge?)?$|img|photo|pixel|jpe?g|png", str(key).lower())
        )
        clips = ({key: "clip"} for key in values if re.search("video|clip|frames$", str(key).lower()))
        example = next(chain(({key: "image"} for key in likely), clips), {next(iter(values), "img"): "image"})
        raise ValueError(
            f"The samples have no image: their keys are {list(values)}. Declare which one it is, "
            f"as in fields={example}."
        )
    return fields
