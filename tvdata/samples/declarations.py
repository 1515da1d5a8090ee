"""The declarations that a batch takes along, so that `to_original` needs nothing but the batch."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tvdata.fields import DEFAULT_KINDS, PIXEL_KINDS, TARGET_KINDS, Field

_OPTIONS = ("ignore_index", "flip_pairs", "interpolation", "fill", "invalid", "vectors")


def encode(fields: Mapping[str, Field]) -> np.ndarray | None:
    """Return the spatial fields that their keys do not imply, if any, as the bytes of a JSON text.

    Lightning's `self.log` would take the length of a string or a list for a second batch size.
    """
    found = {}
    for key, field in fields.items():
        if isinstance(key, str) and (field.kind in PIXEL_KINDS or field.kind in TARGET_KINDS):
            own = {
                name: value for name in _OPTIONS if (value := getattr(field, name)) != getattr(Field, name)
            }
            if key == "keypoints":
                own.pop("flip_pairs", None)  # They have a key of their own in the batch.
            if field.vectors and field.stride > 1:
                own["stride"] = field.stride
            if own or field.kind != DEFAULT_KINDS.get(key):
                found[key] = {"kind": field.kind, **own}
    return np.frombuffer(json.dumps(found, sort_keys=True).encode(), np.uint8) if found else None


def decode(data: torch.Tensor) -> dict[str, Any]:
    """Return what `encode` was given, in the form of a `fields` argument."""
    return dict(json.loads(bytes(data.tolist())))
