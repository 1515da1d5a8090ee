"""Runs an Albumentations transform itself on a tvdata sample."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from copy import copy, deepcopy
from functools import partial
from typing import Any

import numpy as np

from tvdata.fields import Field
from tvdata.samples.values import Columns, as_array
from tvdata.transforms._albumentations import settings

Sample = dict[str, Any]
_TARGETS = {"image": "image", "mask": "mask", "dense": "mask", "instance_masks": "masks"}
_NARROWER = {"bool": "uint8", "int64": "int32", "float64": "float32"}
_MIRRORS = {"HorizontalFlip", "VerticalFlip", "Transpose", "D4", "SquareSymmetry"}
_LARGEST_FRACTION = 1.5


class Adapter:
    """Wraps a copy of a transform in a `Compose` that knows a batch's fields."""

    def __init__(self, transform: Any) -> None:
        self._transform = transform
        self._composes: dict[tuple[tuple[str, Field], ...], Any] = {}
        self._fractions = settings.box_format(transform) in ("yolo", "albumentations")
        self._last_channels = not any(
            getattr(step, "transpose_mask", False) for step in settings.steps(transform)
        )

    def bound(self, fields: Mapping[str, Field], values: Columns) -> Callable[[Sample], Sample]:
        """Return the transform as a function of samples that have these fields."""
        if (known := tuple(fields.items())) not in self._composes:
            self._check(fields, values)
            self._composes[known] = self._wrapped(fields)
        return partial(_run, self._composes[known], _kinds(fields), self._fractions, self._last_channels)

    def _check(self, fields: Mapping[str, Field], values: Columns) -> None:
        transform = self._transform
        settings.check_fields(
            settings.declared_kinds(transform), settings.box_format(transform), fields, values
        )
        classes = {base.__name__ for step in settings.steps(transform) for base in type(step).__mro__}
        for key, field in fields.items():
            if field.flip_pairs and (mirrors := sorted(classes & _MIRRORS)):
                raise ValueError(
                    f"Albumentations' {mirrors[0]} does not swap the flip_pairs of {key!r}. Take it out, and "
                    "put tvdata's own flip after PerSample."
                )
            known = field.kind in {*_TARGETS, "boxes", "keypoints", "per_instance", "label", "target", "keep"}
            if (field.vectors or not known) and "DualTransform" in classes:
                raise ValueError(
                    f"Albumentations cannot move {key!r} with the image. Keep only its steps on pixel values "
                    "in PerSample, and put tvdata's own geometry after it."
                )
        for kind in ("boxes", "keypoints"):
            if len(keys := [key for key, field in fields.items() if field.kind == kind]) > 1:
                raise ValueError(
                    f"PerSample hands Albumentations one field of {kind}, but there are {keys}. Convert the "
                    "pipeline with from_albumentations(), or call it in a function of your own."
                )

    def _wrapped(self, fields: Mapping[str, Field]) -> Any:
        import albumentations

        inner = deepcopy(self._transform)
        own = getattr(inner, "processors", {})
        boxes = copy(own["bboxes"].params) if "bboxes" in own else albumentations.BboxParams("pascal_voc")
        points = copy(own["keypoints"].params) if "keypoints" in own else albumentations.KeypointParams("xy")
        # A further column numbers the objects, and the per-instance fields follow that.
        boxes.format, boxes.label_fields, boxes.clip, boxes.filter_invalid_bboxes = (
            "pascal_voc",
            None,
            True,
            True,
        )
        points.format, points.label_fields = "xy", None
        kinds = {field.kind for field in fields.values()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Got processor for")
            return albumentations.Compose(
                [inner],
                boxes if "boxes" in kinds else None,
                points if "keypoints" in kinds else None,
                {name: target for _, name, target in _pixel_keys(_kinds(fields))},
            )


def _kinds(fields: Mapping[str, Field]) -> dict[str, str]:
    return {key: "independent" if field.independent else field.kind for key, field in fields.items()}


def _narrowed(pixels: np.ndarray) -> np.ndarray:
    """Return pixels in a dtype that OpenCV takes."""
    return pixels.astype(_NARROWER.get(pixels.dtype.name, pixels.dtype), copy=False)


def _pixel_keys(kinds: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Yield each pixel field's key, the name under which Albumentations gets it, and its kind of target."""
    taken = set()
    for key in sorted(kinds, key=lambda key: key not in settings.KINDS):
        if target := _TARGETS.get(kinds[key]):
            yield key, f"tvdata {key}" if target in taken else target, target
            taken.add(target)


def _run(
    compose: Any, kinds: Mapping[str, str], fractions: bool, last_channels: bool, sample: Sample
) -> Sample:
    """Transform a sample.

    Args:
        fractions: Whether the pipeline was written for boxes in shares of the image's sides.
        last_channels: Whether a mask keeps its channels last when it becomes a tensor.
    """
    kinds = {key: kind for key, kind in kinds.items() if key in sample}
    by_kind = {kind: key for key, kind in kinds.items()}
    wanted = compose.available_keys - settings.KINDS.keys()  # Some steps read further keys.
    given = {key: sample[key] for key, kind in kinds.items() if kind == "keep" and key in wanted}
    for key, name, _ in _pixel_keys(kinds):
        if len(pixels := sample[key]):
            given[name] = _narrowed(pixels)
    if "boxes" in by_kind:
        boxes = sample[by_kind["boxes"]]
        if fractions and 0 < boxes.max(initial=0) <= _LARGEST_FRACTION:
            raise ValueError(
                f"{by_kind['boxes']!r} lies within about 0..1, as bbox_params says, but tvdata's boxes are "
                "in pixels. Multiply them by the image's width and height."
            )
        given["bboxes"] = np.column_stack([boxes, np.arange(len(boxes))]).astype(np.float32)
    if "keypoints" in by_kind:
        points = sample[by_kind["keypoints"]].reshape(-1, 3)
        inside = (points[:, :2] >= 0).all(1) & (points[:, :2] < given["image"].shape[1::-1]).all(1)
        numbered = np.column_stack([points[:, :2], np.arange(len(points))])
        given["keypoints"] = numbered[inside & (points[:, 2] > 0)].astype(np.float32)

    moved = compose(**given) if any(_pixel_keys(kinds)) else {}

    result = sample | {key: moved[name] for key, name, _ in _pixel_keys(kinds) if name in moved}
    result |= {key: as_array(result[key]) for key, kind in kinds.items() if kind == "dense" and last_channels}
    for key in sorted(key for key, kind in kinds.items() if kind == "independent"):
        result[key] = compose(image=_narrowed(sample[key]))["image"]
    if "boxes" in by_kind:
        numbered = np.reshape(moved["bboxes"], (-1, 5))
        boxes, rows = numbered[:, :4], numbered[:, 4].round().astype(np.int64)
        result[by_kind["boxes"]] = boxes
        for key, kind in kinds.items():
            if kind in ("per_instance", "instance_masks", "keypoints"):
                result[key] = as_array(result[key])[rows]
    if key := by_kind.get("keypoints", ""):
        if "boxes" not in by_kind:
            rows = np.arange(len(result[key]))
            boxes = np.tile([0, 0, *given["image"].shape[1::-1]], (len(rows), 1))
        result[key] = _placed(result[key], np.reshape(moved["keypoints"], (-1, 3)), rows, boxes)
    return result


def _placed(before: np.ndarray, moved: np.ndarray, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the (n, K, 3) keypoints of the objects `rows`, at their `moved` (x, y, number) places.

    A point that is gone becomes invisible. A reflected border repeats points, and each object then takes the
    copy that is nearest to the centre of its box.
    """
    points, joints = np.zeros_like(before), before.shape[1]
    for place, row in enumerate(rows.tolist()):
        own = moved[moved[:, 2].round() // max(joints, 1) == row]
        own = own[np.argsort(-np.linalg.norm(own[:, :2] - boxes[place].reshape(2, 2).mean(0), axis=1))]
        for x, y, number in own.tolist():
            joint = round(number) % joints
            points[place, joint] = x, y, before[place, joint, 2]
    return points
