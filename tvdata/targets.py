"""From a batch to what detectors take, and from their predictions back to the source images."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tvdata.arguments import integer, is_sequence
from tvdata.errors import choices, one_of
from tvdata.fields import BOX_FORMATS, parse_fields

_INSTANCE_KEYS = ("boxes", "labels", "masks", "keypoints", "iscrowd")
_JOINT_AXES = (("keypoints", -2), ("keypoints_scores", -1))
_IGNORE_INDEX = 255


def to_targets(
    batch: Mapping[str, Any],
    *,
    label_offset: int = 1,
    box_format: str = "xyxy",
    normalized: bool = False,
    keys: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Return one dict a sample, holding its real instances and no padding.

    The dicts have whichever of `boxes`, `labels`, `masks`, `keypoints`, `iscrowd`, `area` and `image_id` the
    batch has. `area` is measured in the batch's pixels, from the masks or else the boxes. The instances are
    counted on the device, so this waits for it.

    Args:
        batch: From a `DataModule` or a `Pipeline`.
        label_offset: Added to class ids in `labels`. torchvision's detectors take 0 for the background.
        box_format: `"xyxy"`, `"xywh"` or `"cxcywh"`.
        normalized: Whether coordinates are divided by the width and height in `batch["tvdata"]["size"]`.
        keys: Further instance fields to include.
    """
    one_of("box_format", box_format, BOX_FORMATS)
    if "instance_valid" not in batch and "image_id" in batch:
        batch = _without_objects(batch)
    if "instance_valid" not in batch:
        raise ValueError(f"The batch has no instance fields, such as boxes: its keys are {list(batch)}.")
    values = _instance_values(batch, keys)
    if (box_format != "xyxy" or normalized) and not {"boxes", "keypoints"} & set(values):
        raise ValueError(f"box_format and normalized need the key 'boxes', but the batch has {list(batch)}.")
    if "area" in batch and (area := _area(values)) is not None:
        values["area"] = area
    extent = batch["tvdata"]["size"].flip(1)[:, None] if normalized else 1
    if "boxes" in values:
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


def to_original(
    batch: Mapping[str, Any],
    predictions: Sequence[Mapping[str, Any]],
    *,
    flip_pairs: Sequence[Sequence[int]] | None = None,
) -> list[dict[str, Any]]:
    """Return `predictions` in the coordinates and at the size of the source images.

    Args:
        batch: The batch that they were made on.
        predictions: One dict a sample. `boxes` are (n, 4) xyxy and come back clipped, and `keypoints` are
            (..., K, 2 or more). `masks` and `mask` are (..., H, W), at the batch's size or a lower
            resolution: floats are resampled bilinearly, anything else by the nearest pixel. Where the batch
            did not show the source, a `mask` of ids is 255 and the others are 0. `area` is measured again.
            Other keys stay as they are.
        flip_pairs: The joints that trade places again in `keypoints` and `keypoints_scores`, where the
            sample was mirrored. By default those of the batch's keypoints field.
    """
    record = batch["tvdata"]
    count = len(record["index"])
    if len(predictions) != count or not all(isinstance(each, Mapping) for each in predictions):
        raise ValueError(f"predictions must be a list of {count} dicts, one a sample, as in {{'mask': ids}}.")
    if flip_pairs is None and "flip_pairs" in record:
        flip_pairs = record["flip_pairs"][0].tolist()
    pairs = parse_fields({"keypoints": {"flip_pairs": flip_pairs}})["keypoints"].flip_pairs
    canvas = _canvas(batch)
    results = []
    for prediction, matrix, size in zip(
        predictions, record["to_original"].cpu().double(), record["original_size"].tolist(), strict=True
    ):
        result = dict(prediction)
        for key in {"boxes", "keypoints", "masks", "mask"} & set(result):
            value = torch.as_tensor(result[key])
            if key == "boxes":
                result[key] = _boxes(value, matrix, size)
            elif key == "keypoints":
                result[key] = _keypoints(value, matrix)
            else:
                outside = _IGNORE_INDEX if key == "mask" and value.dtype != torch.bool else 0
                result[key] = _maps(value, matrix.inverse(), size, canvas or value.shape[-2:], outside)
        if pairs and matrix.det() < 0:
            result |= {key: _swapped(result[key], pairs, axis) for key, axis in _JOINT_AXES if key in result}
        if "area" in result and (area := _area(result)) is not None:
            result["area"] = area
        results.append(result)
    return results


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
        raise ValueError(f"keys= names {key!r}, which is no instance field. Declare it as 'per_instance'.")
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
            raise ValueError("'labels' holds fractions, which are no class ids. Pass label_offset=0.")
        return labels
    return labels.long() + offset


def _area(objects: Mapping[str, Any]) -> Tensor | None:
    """Return how many pixels each object's mask, or else its xyxy box, covers."""
    masks, boxes = objects.get("masks"), objects.get("boxes")
    if masks is not None and masks.dtype == torch.bool:
        # In parts, since a sum first copies its input to the wider type.
        return torch.cat([part.sum((-2, -1), dtype=torch.int32) for part in masks.split(1)]).float()
    return None if boxes is None else (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def _keypoints(points: Tensor, matrix: Tensor) -> Tensor:
    if not points.numel():
        return points.float()
    return torch.cat([_project(points[..., :2], matrix), points[..., 2:].float()], dim=-1)


def _swapped(values: Any, pairs: Sequence[tuple[int, int]], axis: int) -> Tensor:
    joints = torch.as_tensor(values)
    if not joints.numel():
        return joints
    order = list(range(joints.shape[axis]))
    if max(map(max, pairs)) >= len(order):
        raise ValueError(
            f"flip_pairs names a joint beyond the {len(order)} predicted. Pass their flip_pairs=."
        )
    for one, other in pairs:
        order[one], order[other] = other, one
    return joints.index_select(axis, torch.tensor(order, device=joints.device))


def _canvas(batch: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the batch's height and width, if it has pixels. Their fields come before all other tensors."""
    values = (batch.get("image"), *batch.values())
    return next((tuple(v.shape[-2:]) for v in values if isinstance(v, Tensor) and v.ndim > 2), ())


def _without_objects(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Add empty instance fields. torchvision's COCO wrapper gives an image without objects only its id."""
    none = batch["tvdata"]["index"][:, None][:, :0]
    empty = {
        "instance_valid": none.bool(),
        "labels": none,
        "boxes": none.new_zeros(*none.shape, 4, dtype=torch.float32),
        "masks": none.new_zeros(*none.shape, *_canvas(batch), dtype=torch.bool),
    }
    return empty | dict(batch)


def _project(points: Tensor, matrix: Tensor) -> Tensor:
    # Products and sums, as a matrix product might run at reduced precision.
    matrix = matrix.float().to(points.device)
    mapped = (points.float()[..., None, :] * matrix[:, :2]).sum(-1) + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def _boxes(boxes: Tensor, matrix: Tensor, size: list[int]) -> Tensor:
    if boxes.numel() and boxes.shape[-1] != 4:
        raise ValueError(f"Predicted boxes must be (n, 4) xyxy, not shape {tuple(boxes.shape)}.")
    corners = _project(boxes.reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]].view(-1, 4, 2), matrix)
    corners = corners.clamp(min=0).minimum(corners.new_tensor(size[::-1]))
    return torch.cat([corners.amin(1), corners.amax(1)], dim=1)


def _maps(maps: Tensor, forward: Tensor, size: list[int], canvas: Sequence[int], outside: int) -> Tensor:
    y, x = torch.meshgrid(*(torch.arange(side, device=maps.device) + 0.5 for side in size), indexing="ij")
    shares = _project(torch.stack([x, y], dim=2), forward) / x.new_tensor([canvas[1], canvas[0]])
    unseen = ~((shares >= 0) & (shares < 1)).all(2)
    if not maps.numel():
        return maps.new_zeros(*maps.shape[:-2], *size)
    if maps.is_floating_point():
        planes = maps.reshape(1, -1, *maps.shape[-2:]).float()
        planes = grid_sample(planes, 2 * shares[None] - 1, padding_mode="border", align_corners=False)
        return planes.view(*maps.shape[:-2], *size).masked_fill(unseen, 0).to(maps.dtype)
    column, row = (
        (shares[..., i] * maps.shape[-1 - i]).long().clamp(0, maps.shape[-1 - i] - 1) for i in (0, 1)
    )
    ids = maps[..., row, column]
    return (ids.short() if ids.dtype == torch.int8 else ids).masked_fill(unseen, outside)
