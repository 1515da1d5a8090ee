"""Sizes that are read off a batch or a prediction."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def object_areas(objects: Mapping[str, Any]) -> Tensor | None:
    """Return how many pixels each object's mask, or else its oriented or xyxy box, covers."""
    masks, boxes = objects.get("masks"), objects.get("oriented_boxes", objects.get("boxes"))
    if masks is not None and masks.dtype == torch.bool:
        # In parts, since a sum first copies its input to the wider type.
        return torch.cat([part.sum((-2, -1), dtype=torch.int32) for part in masks.split(1)]).float()
    if boxes is not None and boxes.shape[-1] == 5:
        return torch.as_tensor(boxes[..., 2] * boxes[..., 3])
    return None if boxes is None else (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def canvas_size(batch: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the batch's height and width, if it has pixels. Their fields come before all other tensors."""
    if "canvas" in (record := batch.get("tvdata", {})):
        return tuple(record["canvas"].shape[-2:])
    independent = record.get("independent", ())
    values = (batch.get(key) for key in ("image", *batch) if key not in independent)
    return next((tuple(v.shape[-2:]) for v in values if isinstance(v, Tensor) and v.ndim > 2), ())
