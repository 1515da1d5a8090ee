"""What torchvision's `tv_tensors` classes declare, read without importing torchvision."""

from typing import Any

import torch

from tvdata.fields import BOX_KINDS, ORIENTED_FORMATS, Field
from tvdata.io.lazy import Region

_KINDS = {
    "Image": "image",
    "Mask": "mask",
    "BoundingBoxes": "boxes",
    "KeyPoints": "keypoints",
    "Video": "clip",
}


def kind_of(value: Any) -> str | None:
    """Return the kind that the class of `value` declares, if it does."""
    if isinstance(value, Region):
        return value.kind
    if isinstance(value, torch.Tensor) and type(value) is not torch.Tensor:
        for base in type(value).__mro__:
            if base.__module__.startswith("torchvision.tv_tensors") and base.__name__ in _KINDS:
                kind = _KINDS[base.__name__]
                return "oriented_boxes" if kind == "boxes" and _format(value) in ORIENTED_FORMATS else kind
    return None


def _format(boxes: Any) -> str:
    return str(boxes.format.name).lower()


def box_format(value: Any, field: Field) -> str:
    """Return the format of one sample's boxes, or an empty string if none is stated."""
    if (kind := kind_of(value)) not in BOX_KINDS:
        return field.format or ""
    if kind != field.kind:
        raise ValueError(
            f"its BoundingBoxes are {_format(value)}, which the kind {field.kind!r} does not take. Declare "
            f"the key as {kind!r} in fields, and give all samples boxes of that kind."
        )
    return _format(value)


def check_canvas(value: Any, size: list[int]) -> None:
    """Raise if boxes or keypoints say that they were drawn on an image of another height and width."""
    if kind_of(value) in (*BOX_KINDS, "keypoints") and list(value.canvas_size) != size:
        own, expected = ("x".join(map(str, each)) for each in (value.canvas_size, size))
        raise ValueError(
            f"its canvas_size is {own}, but the image is {expected}, as height x width. Scale the "
            "coordinates to the image, or correct canvas_size."
        )


def holds_instances(masks: Any, boxes: Any) -> bool:
    """Tell whether the samples' `Mask`s have one plane per object, given their `boxes` if there are any.

    A map of class ids that was read from a file has one plane too, so a single plane counts only if it is
    binary and stands beside a single box.
    """
    if not isinstance(masks, list | torch.Tensor):
        return False
    given = {row: mask for row, mask in enumerate(masks) if isinstance(mask, torch.Tensor)}
    if any(mask.ndim != 3 for mask in given.values()):
        return False
    if any(len(mask) != 1 for mask in given.values()):
        return True
    return boxes is not None and all(
        boxes[row] is not None and len(boxes[row]) == 1 and bool(((mask == 0) | (mask == 1)).all())
        for row, mask in given.items()
    )
