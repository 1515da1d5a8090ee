"""What an Albumentations pipeline says about a sample's keys, which in tvdata their fields say."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tvdata.arguments import is_albumentations
from tvdata.fields import Field
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.samples import columns
from tvdata.samples.values import Columns, Ragged

KINDS = {
    "image": "image",
    "mask": "mask",
    "masks": "instance_masks",
    "bboxes": "boxes",
    "keypoints": "keypoints",
}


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


class AlbumentationsSettings(Transform):
    """Carries those settings of a converted pipeline that concern fields. It adds no step.

    Args:
        kinds: The kind of each key that the pipeline names.
        box_format: That of its `bbox_params`.
        fill_mask: The ids with which its steps fill the uncovered pixels of masks.
    """

    def __init__(self, kinds: Mapping[str, str], box_format: str, fill_mask: Sequence[int]) -> None:
        self.kinds, self.box_format, self.fill_mask = dict(kinds), box_format, tuple(fill_mask)

    def plan(self, plan: Plan, rng: Rng) -> None:
        """Add nothing: the pipeline applies the settings when it reads the samples."""

    @staticmethod
    def applied(
        settings: Sequence["AlbumentationsSettings"], values: Columns, declared: Mapping[str, Field]
    ) -> dict[str, Field]:
        """Check a batch's fields, and return its declarations with the masks' fill."""
        fields = columns.classify(values, declared)
        for each in settings:
            check_fields(each.kinds, each.box_format, fields, values)
        masks = {key: field for key, field in fields.items() if field.kind == "mask"}
        fills = sorted({fill for each in settings for fill in each.fill_mask})
        if masks and len(fills) > 1:
            raise ValueError(
                f"The converted steps have fill_mask={fills[0]} and fill_mask={fills[1]}, but tvdata fills a "
                "mask with one id. Give every step that pads or warps the same fill_mask; its default is 0."
            )
        filled = {key: replace(field, ignore_index=fill) for key, field in masks.items() for fill in fills}
        return {**declared, **filled}
