"""From a batch to the targets and pixel masks that detectors take."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tvdata.arguments import integer, is_sequence
from tvdata.errors import choices, one_of
from tvdata.fields import BOX_FORMATS
from tvdata.postprocess.measures import canvas_size, object_areas

_INSTANCE_KEYS = ("boxes", "oriented_boxes", "labels", "masks", "keypoints", "iscrowd")


def to_targets(
    batch: Mapping[str, Any],
    *,
    label_offset: int = 1,
    box_format: str = "xyxy",
    normalized: bool = False,
    keys: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Return one dict of targets per sample, without padding, as detection models take them.

    ```python
    losses = model(list(batch["image"]), tvdata.to_targets(batch))
    ```

    The dicts have whichever of `boxes`, `oriented_boxes`, `labels`, `masks`, `keypoints`, `iscrowd`, `area`
    and `image_id` the batch has. `area` is measured in the batch's pixels, from the masks or else the boxes.
    The instances are counted on the batch's device, so the call waits for that device.

    Args:
        batch: A batch from a `DataModule` or a `Pipeline`.
        label_offset: The number that is added to the class ids in `labels`. It is 1 by default, because
            torchvision's detectors reserve 0 for the background.
        box_format: `"xyxy"`, `"xywh"` or `"cxcywh"`.
        normalized: Whether to divide coordinates by the width and height in `batch["tvdata"]["size"]`.
        keys: The keys of further instance fields to include.
    """
    one_of("box_format", box_format, BOX_FORMATS)
    if "instance_valid" not in batch and "image_id" in batch:
        batch = _without_objects(batch)
    if "instance_valid" not in batch:
        raise ValueError(f"The batch has no instance fields, such as boxes: its keys are {list(batch)}.")
    values = _instance_values(batch, keys)
    # torchvision's rotated boxes may come under the key "boxes".
    turned = {key for key in ("boxes", "oriented_boxes") if key in values and values[key].shape[2:] == (5,)}
    upright = "boxes" in values.keys() - turned
    if turned and (normalized or (box_format != "xyxy" and not upright)):
        raise ValueError(
            "box_format and normalized do not apply to oriented boxes, which are always centre x, centre y, "
            "width, height and degrees, in pixels. Leave both out."
        )
    if (box_format != "xyxy" or normalized) and not {"boxes", "keypoints"} & set(values):
        raise ValueError(f"box_format and normalized need the key 'boxes', but the batch has {list(batch)}.")
    if "area" in batch and (area := object_areas(values)) is not None:
        masks = values.get("masks")  # At a stride, each of their pixels stands for several.
        cell = 1 if masks is None else math.prod(canvas_size(batch)) // math.prod(masks.shape[-2:])
        values["area"] = area * cell
    extent = batch["tvdata"]["size"].flip(1)[:, None] if normalized else 1
    if upright:
        low, high = (corner / extent for corner in values["boxes"].split(2, dim=2))
        forms = {"xyxy": (low, high), "xywh": (low, high - low), "cxcywh": ((low + high) / 2, high - low)}
        values["boxes"] = torch.cat(forms[box_format], dim=2)
    if "keypoints" in values and isinstance(extent, Tensor):
        points, visibility = values["keypoints"].split(2, dim=3)
        values["keypoints"] = torch.cat([points / extent[:, None], visibility], dim=3)
    if "labels" in values:
        values["labels"] = _shifted(values["labels"], integer("label_offset", label_offset))
    return [
        {key: value[row][:count] for key, value in values.items()}
        | ({"image_id": batch["image_id"][row]} if "image_id" in batch else {})
        for row, count in enumerate(batch["instance_valid"].sum(1).tolist())
    ]


def to_pixel_mask(batch: Mapping[str, Any]) -> Tensor:
    """Return a `(B, H, W)` bool tensor that is false where `PadToLargest` has padded, as DETR takes it.

    ```python
    pixel_mask = tvdata.to_pixel_mask(batch)
    ```

    Borders that other steps fill, such as those of `Letterbox` or a rotation, count as part of the image.

    Args:
        batch: A batch from a `DataModule` or a `Pipeline`.
    """
    if not (canvas := canvas_size(batch)):
        raise ValueError(f"The batch has no pixels: its keys are {list(batch)}. With Views, pass one view.")
    size: Tensor = batch["tvdata"]["size"]
    rows, columns = (torch.arange(canvas[axis], device=size.device) < size[:, axis, None] for axis in (0, 1))
    return rows[:, :, None] & columns[:, None]


def _instance_values(batch: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """Return the fields that go into the targets. A key that was only kept has no row for each instance."""
    if not is_sequence(keys):
        raise TypeError(f"keys={keys!r} must be a list of keys.")
    shape = batch["instance_valid"].shape
    padded = {k: v for k, v in batch.items() if isinstance(v, Tensor) and v.shape[:2] == shape}
    del padded["instance_valid"]
    for key in set(keys) - set(padded):
        if key not in batch:
            raise ValueError(f"keys= names {key!r}, which the batch lacks. {choices(key, batch)}")
        raise ValueError(
            f"keys= names {key!r}, which is not an instance field. Declare it as 'per_instance' in fields."
        )
    if not (values := {key: padded[key] for key in (*_INSTANCE_KEYS, *keys) if key in padded}):
        raise ValueError(
            f"The batch's instance fields have unusual keys. Name them in keys=: {list(padded)}."
        )
    return values


def _shifted(labels: Tensor, offset: int) -> Tensor:
    """Return class ids as int64 plus `offset`, whatever their type. Vectors stay as they are."""
    if labels.shape[2:] not in ((), (1,)):
        return labels
    if labels.is_floating_point() and bool((labels != labels.round()).any()):
        if offset:
            raise ValueError("'labels' holds fractions, which are not class ids. Pass label_offset=0.")
        return labels
    return labels.long() + offset


def _without_objects(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Add empty instance fields. torchvision's COCO wrapper gives an image without objects only its id."""
    none = batch["tvdata"]["index"][:, None][:, :0]
    empty = {
        "instance_valid": none.bool(),
        "labels": none,
        "boxes": none.new_zeros(*none.shape, 4, dtype=torch.float32),
        "masks": none.new_zeros(*none.shape, *canvas_size(batch), dtype=torch.bool),
    }
    return empty | dict(batch)
