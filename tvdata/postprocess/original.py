"""From predictions on a batch back to the source images."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tvdata.fields import parse_fields
from tvdata.postprocess.measures import canvas_size, object_areas

_JOINT_AXES = (("keypoints", -2), ("keypoints_scores", -1))
_IGNORE_INDEX = 255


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
    canvas = canvas_size(batch)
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
        if "area" in result and (area := object_areas(result)) is not None:
            result["area"] = area
        results.append(result)
    return results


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
