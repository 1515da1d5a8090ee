"""What an Albumentations pipeline says about a sample's keys, which in tvdata their fields say."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tvdata.arguments import is_albumentations
from tvdata.fields import Field
from tvdata.io.images import ImageViews
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.samples import columns
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.values import Columns, Ragged

KINDS = {
    "image": "image",
    "mask": "mask",
    "masks": "instance_masks",
    "bboxes": "boxes",
    "keypoints": "keypoints",
}
_WHITES = {"uint8": 255, "uint16": 65535, "bool": 1, "float16": 1, "float32": 1, "float64": 1}


def steps(step: Any) -> Iterator[Any]:
    """Yield a transform and all those inside it."""
    yield step
    for child in filter(is_albumentations, getattr(step, "transforms", ())):
        yield from steps(child)


def declared_kinds(compose: Any) -> dict[str, str]:
    """Return the kind of each key that a pipeline names."""
    kinds = {}
    if boxes := getattr(compose, "processors", {}).get("bboxes"):
        kinds = {"bboxes": "boxes"} | dict.fromkeys(boxes.params.label_fields or (), "per_instance")
    targets = getattr(compose, "_additional_targets", {})
    return kinds | {key: KINDS.get(target, target) for key, target in targets.items()}


def box_format(compose: Any) -> str:
    """Return the format in which a pipeline expects its boxes."""
    boxes = getattr(compose, "processors", {}).get("bboxes")
    return str(boxes.params.format) if boxes else "pascal_voc"


def check_fields(kinds: Mapping[str, str], form: str, fields: Mapping[str, Field], values: Columns) -> None:
    """Raise or warn if tvdata would read a key otherwise than Albumentations did."""
    has_boxes = any(field.kind == "boxes" for field in fields.values())
    for key in kinds.keys() & fields.keys():
        if fields[key].kind == "keep" and not (key == "bboxes" and has_boxes):
            raise ValueError(
                f"Albumentations moved {key!r} with the image, but tvdata would leave it as it is. Declare "
                f"it, as in fields={{{key!r}: {kinds[key]!r}}}."
            )
    for key, field in fields.items():
        # A source's boxes are xyxy, whatever its files hold.
        unknown = field.kind == "boxes" and not field.format and not isinstance(values[key], Ragged)
        if unknown and form != "pascal_voc":
            remedy = {"coco": "'xywh'", "yolo": "'cxcywh'"}.get(form, "'xyxy'")
            scale = "" if form == "coco" else ", and multiply them by the image's width and height"
            warnings.warn(
                f"bbox_params has format={form!r}, but {key!r} declares no format and is read as xyxy "
                f"pixels. If it is in that format, declare it in fields, as {{'kind': 'boxes', 'format': "
                f"{remedy}}}{scale}. Otherwise declare its format as 'xyxy'.",
                stacklevel=2,
            )


def _dtype(key: str, field: Field, values: Columns, indices: np.ndarray) -> np.dtype[Any] | None:
    """Return the dtype of a field's first image."""
    with suppress(Exception):  # What cannot be read fails later, where `on_error` decides.
        images = ImageColumn(key, field, values[key], indices).images
        corner, end = np.zeros(2, np.int64), np.ones(2, np.int64)
        return images.dtype if isinstance(images, ImageViews) else images.window(0, 1, corner, end).dtype
    return None


def _check_white(key: str, field: Field, white: float, dtype: np.dtype[Any] | None) -> None:
    """Raise or warn if tvdata divides a field by another value than the pipeline's `white`."""
    declaration = f"fields={{{key!r}: {{'kind': 'image', 'max_value': {white:g}}}}}"
    own = field.max_value or (None if dtype is None else _WHITES.get(dtype.name))
    if own is None or own == white:
        return
    reason = "its declared max_value" if field.max_value else f"the white of {dtype}"
    problem = (
        f"The pipeline was converted for images whose white is {white:g}, but tvdata divides {key!r} by "
        f"{own:g}, which is {reason}."
    )
    if white not in _WHITES.values():
        raise ValueError(f"{problem} Declare {declaration}.")
    # The dataset may have changed its dtype in the move, and then the result is the same.
    warnings.warn(
        f"{problem} If Albumentations got these same values, the results differ: give from_albumentations "
        f"max_value={own:g}, or declare {declaration}.",
        stacklevel=2,
    )


class AlbumentationsSettings(Transform):
    """Carries those settings of a converted pipeline that concern fields. It adds no step.

    Args:
        kinds: The kind of each key that the pipeline names.
        box_format: That of its `bbox_params`.
        fill_mask: The ids with which its steps fill the uncovered pixels of masks.
        white: The value of white in the images that it was converted for, if the result depends on that.
        erases_masks: Whether a step writes holes into masks.
    """

    def __init__(
        self,
        kinds: Mapping[str, str],
        box_format: str,
        fill_mask: Sequence[int],
        white: float | None = None,
        erases_masks: bool = False,
    ) -> None:
        self.kinds, self.box_format, self.fill_mask = dict(kinds), box_format, tuple(fill_mask)
        self.white, self.erases_masks = white, erases_masks

    def plan(self, plan: Plan, rng: Rng) -> None:
        """Add nothing: the pipeline applies the settings when it reads the samples."""

    def check_scale(self, values: Columns, declared: Mapping[str, Field], indices: np.ndarray) -> None:
        """Raise or warn if a batch's images are not on the scale that the conversion assumed."""
        for key, field in columns.classify(values, declared).items():
            if self.white is not None and field.kind == "image" and field.normalize is None:
                _check_white(key, field, self.white, _dtype(key, field, values, indices))

    @staticmethod
    def applied(
        settings: Sequence["AlbumentationsSettings"], values: Columns, declared: Mapping[str, Field]
    ) -> dict[str, Field]:
        """Check a batch's fields, and return its declarations with the masks' fill and interpolation."""
        fields, targets = columns.classify(values, declared), dict(KINDS)
        for each in settings:
            check_fields(each.kinds, each.box_format, fields, values)
            targets |= each.kinds
        # Albumentations also takes several channels of values as a mask, which here is a dense field.
        masks = {
            key: field
            for key, field in fields.items()
            if field.kind == "mask"
            or (field.kind == "dense" and targets.get(key) in ("mask", "instance_masks"))
        }
        fills = sorted({fill for each in settings for fill in each.fill_mask})
        if masks and len(fills) > 1:
            raise ValueError(
                f"The converted steps have fill_mask={fills[0]} and fill_mask={fills[1]}, but tvdata fills a "
                "mask with one id. Give every step that pads or warps the same fill_mask; its default is 0."
            )
        for key, field in masks.items():
            if field.kind == "dense":
                if key != "mask" and any(each.erases_masks for each in settings):
                    raise ValueError(
                        f"CoarseDropout's fill_mask reaches a dense field only under the key 'mask', and not "
                        f"{key!r}. Rename it, or set fill_mask=None."
                    )
                field = replace(field, interpolation=field.interpolation or "nearest")
            masks[key] = replace(field, fill=field.fill or tuple(map(float, fills)) or None)
        return {**declared, **masks}
