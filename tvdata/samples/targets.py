"""Reading boxes, keypoints, per-instance values and labels."""

from typing import Any

import numpy as np
import torch

from tvdata.fields import Field
from tvdata.samples.columns import Column, as_array
from tvdata.samples.tv import box_format

_NOTHING = np.zeros(0, np.int64)


def _coordinates(value: Any) -> np.ndarray:
    array = as_array([] if value is None else value)
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected numbers, not {value!r}.")
    return array.astype(np.float64)


def read_boxes(value: Any, field: Field) -> np.ndarray:
    """Return one sample's boxes as (n, 4) xyxy."""
    form, boxes = box_format(value, field), _coordinates(value)
    if not boxes.size:
        return np.zeros((0, 4))
    if boxes.ndim > 2 or boxes.shape[-1:] != (4,):
        raise ValueError(f"boxes are (n, 4), not shape {boxes.shape}. Rotated boxes are not supported.")
    boxes = boxes.reshape(-1, 4)
    given = boxes.copy()
    if form == "cxcywh":
        boxes[:, :2] -= boxes[:, 2:] / 2
    if form != "xyxy":
        boxes[:, 2:] += boxes[:, :2]
    wrong = ~(np.isfinite(boxes).all(1) & (boxes[:, 2:] >= boxes[:, :2]).all(1))
    if wrong.any():
        raise ValueError(
            f"{given[wrong][0].tolist()} is not a valid {form} box. If the boxes are in another format, "
            "declare it in fields, as {'kind': 'boxes', 'format': 'xywh'}."
        )
    return boxes


def read_keypoints(value: Any, field: Field) -> np.ndarray:
    """Return one sample's keypoints as (n, K, 3). A point that is not finite becomes an invisible one."""
    points = _coordinates(value)
    if not points.size:
        return np.zeros((*points.shape[:2], 3) if points.ndim == 3 else (0, 0, 3))
    if points.ndim not in (2, 3) or points.shape[-1] not in (2, 3):
        raise ValueError(f"keypoints are (n, K, 2) or (n, K, 3), not shape {points.shape}. Reshape them.")
    points = points.reshape(-1, *points.shape[-2:])
    if points.shape[2] == 2:
        points = np.concatenate([points, np.ones_like(points[..., :1])], axis=2)
    if max((max(pair) for pair in field.flip_pairs), default=-1) >= points.shape[1]:
        raise ValueError(f"flip_pairs names a joint beyond the {points.shape[1]} that it has. Count from 0.")
    return np.where(np.isfinite(points).all(2, keepdims=True), points, 0)


def read_per_instance(value: Any, field: Field) -> np.ndarray:
    """Return one sample's (n, ...) values."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return _NOTHING
    array = as_array(value)
    if array.ndim == 0:
        raise ValueError(
            f"expected one value an instance, not the single value {value!r}. If it is the sample's class, "
            "declare the key as 'label' in fields; to leave it alone, as 'keep'."
        )
    if array.dtype.kind not in "buif":
        raise TypeError(
            f"per-instance values must be numbers, not {value!r}. Map names to ids, or use 'keep'."
        )
    return array


def join(column: Column, parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate the samples' instances. A sample without any has no say in the shape or dtype."""
    rows = [row for row, part in enumerate(parts) if len(part)]
    if not rows:
        return max(parts, key=lambda part: (part.shape[1:], part is not _NOTHING))
    for row in rows:
        if parts[row].shape[1:] != parts[rows[0]].shape[1:]:
            shapes = f"shape {parts[row].shape[1:]}, but {parts[rows[0]].shape[1:]}"
            problem = f"each instance has {shapes} in sample {column.indices[rows[0]]}. Pad them to agree."
            raise column.located(row, ValueError(problem))
    return np.concatenate([parts[row] for row in rows])


def _label(value: Any) -> Any:
    if value is None:
        raise ValueError("the label is missing, but other samples of the batch have one.")
    array = as_array(value)
    if (
        array.dtype.kind not in "buif"
        or array.ndim > 1
        or (array.ndim == 0 and not float(array).is_integer())
    ):
        given = f"shape {array.shape}" if array.ndim else repr(value)
        raise TypeError(
            f"a label is a class index or a (classes,) vector, not {given}. Declare the key's real kind in "
            "fields, such as 'mask', or 'keep' to leave it alone."
        )
    return array if array.ndim else int(array)


def read_labels(column: Column) -> np.ndarray | torch.Tensor:
    """Return (B,) int64 class indices, or (B, classes) float32 vectors."""
    values = column.values
    if isinstance(values, torch.Tensor) and values.device.type != "cpu" and values.ndim <= 2:
        return values.to(torch.int64 if values.ndim == 1 else torch.float32)
    if isinstance(values, list) and set(map(type, values)) == {int}:
        return np.array(values, np.int64)
    labels = column.map(_label)
    shapes = [getattr(label, "shape", ()) for label in labels]
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            problem = f"the label has shape {shape}, but {shapes[0]} in sample {column.indices[0]}."
            raise column.located(row, ValueError(f"{problem} Give all samples an index, or all a vector."))
    return np.array(labels, np.float32 if shapes[0] else np.int64)
