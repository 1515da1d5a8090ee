"""From predictions on a batch back to the source images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tvdata.fields import DEFAULT_KINDS, parse_fields
from tvdata.postprocess.measures import canvas_size, object_areas
from tvdata.samples.kinds import COLUMNS

_JOINT_AXES = (("keypoints", -2), ("keypoints_scores", -1))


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
        way = _WayBack(matrix, size, canvas)
        for key in {"boxes", "keypoints", "masks", "mask"} & set(result):
            result[key] = COLUMNS[DEFAULT_KINDS[key]].to_original(torch.as_tensor(result[key]), way)
        if pairs and matrix.det() < 0:
            result |= {key: _swapped(result[key], pairs, axis) for key, axis in _JOINT_AXES if key in result}
        if "area" in result and (area := object_areas(result)) is not None:
            result["area"] = area
        results.append(result)
    return results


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


@dataclass(frozen=True)
class _WayBack:
    """Leads by `matrix` from a batch's `canvas`, if it has pixels, to a source image of `size`."""

    matrix: Tensor
    size: list[int]
    canvas: Sequence[int]

    def points(self, points: Tensor) -> Tensor:
        return _project(points, self.matrix)

    def maps(self, maps: Tensor, outside: int) -> Tensor:
        forward, size, canvas = self.matrix.inverse(), self.size, self.canvas or maps.shape[-2:]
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
