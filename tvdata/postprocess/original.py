"""From predictions on a batch back to the source images."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tvdata.fields import DEFAULT_KINDS, PIXEL_KINDS, TARGET_KINDS, Field, parse_fields
from tvdata.postprocess.measures import canvas_size, object_areas
from tvdata.samples import declarations
from tvdata.samples.kinds import COLUMNS

_SPATIAL_KINDS = {*PIXEL_KINDS, *TARGET_KINDS}


def to_original(
    batch: Mapping[str, Any],
    predictions: Sequence[Mapping[str, Any]],
    *,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    fields: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Return `predictions` in the coordinates and at the size of the source images.

    A prediction is mapped as the batch's field of the same key. `boxes`, `keypoints`, `masks` and `mask` need
    no such field. `area` is measured again, and other keys stay as they are. So does `image`, unless `fields`
    names it.

    Args:
        batch: The batch that they were made on.
        predictions: One dict a sample. Boxes are (n, 4) xyxy and come back clipped, oriented boxes are (n, 5)
            and are not clipped, and keypoints are (..., K, 2 or more). Masks, images and dense fields are
            (..., H, W), at the batch's size or a lower resolution: floats are resampled bilinearly, anything
            else by the nearest pixel. Where the batch did not show the source, a mask of ids has its
            `ignore_index`, a dense field its fill, and the others 0.
        flip_pairs: The joints that trade places again in `keypoints` and `keypoints_scores`, where the
            sample was mirrored. By default those of the batch's keypoints field.
        fields: Declarations for keys that the samples lack, laid over the batch's own.
    """
    record = batch["tvdata"]
    count = len(record["index"])
    if len(predictions) != count or not all(isinstance(each, Mapping) for each in predictions):
        raise ValueError(f"predictions must be a list of {count} dicts, one a sample, as in {{'mask': ids}}.")
    if flip_pairs is None and "flip_pairs" in record:
        flip_pairs = record["flip_pairs"][0].tolist()
    known: dict[str, Any] = {"keypoints": {"kind": "keypoints", "flip_pairs": flip_pairs}}
    known |= {key: DEFAULT_KINDS[key] for key in ("boxes", "masks", "mask")}
    known |= declarations.decode(record["fields"][0]) if "fields" in record else {}
    results = [dict(prediction) for prediction in predictions]
    if "image" not in (fields or ()):  # Beside predictions, it is more often the input than an output.
        known.pop("image", None)
    declared = parse_fields(fields, known)
    if "oriented_boxes" not in declared and any("oriented_boxes" in each for each in results):
        warnings.warn(
            "'oriented_boxes' is not declared, so it stays in the batch's coordinates. To map it back, pass "
            "fields={'oriented_boxes': 'oriented_boxes'}. To leave it alone, give it the kind 'keep'.",
            stacklevel=2,
        )
    for key, field in declared.items():
        if not any(key in each for each in results):
            continue
        own = record.get("independent", {}).get(key)
        geometry, canvas = (
            (own, own.get("canvas", batch[key]).shape[-2:]) if own else (record, canvas_size(batch))
        )
        sizes = geometry["original_size"].tolist()
        for result, matrix, size in zip(results, geometry["to_original"].cpu().double(), sizes, strict=True):
            if key in result and field.kind in _SPATIAL_KINDS:
                result |= _mapped(key, result, _WayBack(field, matrix, size, canvas))
    for result in results:
        if "area" in result and (area := object_areas(result)) is not None:
            result["area"] = area
    return results


def _mapped(key: str, prediction: Mapping[str, Any], way: "_WayBack") -> dict[str, Any]:
    """Return one key of a prediction in the source's terms, with the scores that follow its joints."""
    try:
        mapped = {key: COLUMNS[way.field.kind].to_original(torch.as_tensor(prediction[key]), way)}
    except ValueError as error:
        raise ValueError(f"Cannot map {key!r} back. {error}") from None
    if (pairs := way.field.flip_pairs) and way.matrix.det() < 0:
        mapped[key] = _swapped(mapped[key], pairs, -2)
        if (scores := f"{key}_scores") in prediction:
            mapped[scores] = _swapped(prediction[scores], pairs, -1)
    return mapped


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

    field: Field
    matrix: Tensor
    size: list[int]
    canvas: Sequence[int]

    def points(self, points: Tensor) -> Tensor:
        return _project(points, self.matrix)

    def places(self, device: torch.device) -> Tensor:
        y, x = torch.meshgrid(*(torch.arange(side, device=device) + 0.5 for side in self.size), indexing="ij")
        return _project(torch.stack([x, y], dim=2), self.matrix.inverse())

    def maps(self, maps: Tensor, outside: int) -> Tensor:
        if maps.ndim < 2 and maps.numel():
            raise ValueError(f"It must be (..., H, W), not shape {tuple(maps.shape)}.")
        size, canvas, places = self.size, self.canvas or maps.shape[-2:], self.places(maps.device)
        shares = places / places.new_tensor([canvas[1], canvas[0]])
        unseen = ~((shares >= 0) & (shares < 1)).all(2)
        if not maps.numel():
            return maps.new_zeros(*maps.shape[:-2], *size)
        if maps.is_floating_point() and self.field.interpolation not in ("nearest", "nearest-exact"):
            planes = maps.reshape(1, -1, *maps.shape[-2:]).float()
            planes = grid_sample(planes, 2 * shares[None] - 1, padding_mode="border", align_corners=False)
            return planes.view(*maps.shape[:-2], *size).masked_fill(unseen, 0).to(maps.dtype)
        column, row = (
            (shares[..., i] * maps.shape[-1 - i]).long().clamp(0, maps.shape[-1 - i] - 1) for i in (0, 1)
        )
        ids = maps[..., row, column]
        if ids.is_floating_point() or not outside:
            return ids.masked_fill(unseen, 0)
        if not torch.iinfo(ids.dtype).min <= outside <= torch.iinfo(ids.dtype).max:
            ids = ids.short() if abs(outside) < 2**15 else ids.int()
        return ids.masked_fill(unseen, outside)
