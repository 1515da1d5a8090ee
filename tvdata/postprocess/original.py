"""From predictions on a batch back to the source images."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tvdata.fields import DEFAULT_KINDS, PIXEL_KINDS, TARGET_KINDS, parse_fields
from tvdata.postprocess.measures import canvas_size, object_areas
from tvdata.postprocess.to_source import ToSource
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

    ```python
    results = tvdata.to_original(batch, model(list(batch["image"])))
    ```

    Each key of a prediction is mapped like the batch's field of the same name. `boxes`, `keypoints`, `masks`
    and `mask` are mapped even if the batch has no such field. `area` is measured again. Other keys stay as
    they are, and so does `image` unless `fields` names it.

    Args:
        batch: The batch that the predictions were made on.
        predictions: One dict per sample. Boxes are `(n, 4)` xyxy and are clipped to the image. Oriented boxes
            are `(n, 5)` and are not clipped. Keypoints are `(..., K, 2 or more)`. Masks, images and dense
            fields are `(..., H, W)`, at the batch's size or a lower resolution. Floats are resampled
            bilinearly, and other values by the nearest pixel. In areas that the batch did not show, a mask of
            class ids gets its `ignore_index`, a dense field its fill, and the others 0.
        flip_pairs: The joints to swap back in `keypoints` and `keypoints_scores` if a sample was mirrored. By
            default, they are those of the batch's keypoints field.
        fields: Declarations for keys that the samples lack. They take precedence over the batch's own.
    """
    record = batch["tvdata"]
    count = len(record["index"])
    if len(predictions) != count or not all(isinstance(each, Mapping) for each in predictions):
        raise ValueError(
            f"predictions must be a list of {count} dicts, one per sample, as in {{'mask': ids}}."
        )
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
                result |= _mapped(key, result, ToSource(field, matrix, size, canvas))
    for result in results:
        if "area" in result and (area := object_areas(result)) is not None:
            result["area"] = area
    return results


def _mapped(key: str, prediction: Mapping[str, Any], way: ToSource) -> dict[str, Any]:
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
