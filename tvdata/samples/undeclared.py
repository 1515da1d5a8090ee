"""Telling by name and by shape that an undeclared value is a target, which should follow the transforms."""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image

from tvdata.io.files import File
from tvdata.samples import tv
from tvdata.samples.values import as_array, is_on_device

_USUAL_KEYS = {
    **dict.fromkeys(("boxes", "box", "bboxes", "bbox", "bndbox", "xmin", "x_min"), "boxes"),
    **dict.fromkeys(("oriented_boxes", "rotated_boxes", "rboxes", "obb", "obbs"), "oriented_boxes"),
    **dict.fromkeys(("keypoints", "landmarks"), "keypoints"),
}
_BOX_WORDS = re.compile(r"\w*box(es)?|bbs?|rect(angle)?s?|rois?|xyxy|xywh|cxcywh|ltrb")
_POINT_WORDS = re.compile(
    r"(key)?points?|landmarks?|joints?|kps?|kpts?|pts|polygons?|corners|centers|centres"
)
_MAP_WORDS = re.compile(r"\w*(mask|map)s?|seg\w*|depth|disp(arity)?|flow|normals?|density|alpha|image|img")
_OBJECT_WORDS = re.compile(
    r"(is)?crowd|areas?|difficult\w*|truncat\w+|occlu\w+|scores|labels|class(es)?|categor(y|ies)|ids|tracks?"
)
_COPY_WORDS = re.compile(r"orig(inal)?|raw")
_ELSEWHERE_WORDS = re.compile(r"3d|world|geo|proj|attention|attn")  # Such values do not lie in the image.
_DEPTH, _BREADTH = 4, 64  # How far nested values are searched.
_SMALLEST_MAP = 8


def _named(key: Any, words: re.Pattern[str]) -> bool:
    return any(
        words.fullmatch(word.lower())
        for word in re.findall(r"3[dD](?![a-z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(key))
    )


def _shape(value: Any) -> tuple[int, ...]:
    """Return the shape of numbers in any form, going by the first entry of each list."""
    if isinstance(value, Image.Image):
        return value.size[::-1]
    if isinstance(value, File):
        return value.size
    if isinstance(value, list | tuple):
        numeric = value and not isinstance(value[0], str | bytes | Mapping | None)
        return (len(value), *_shape(value[0])) if numeric else ()
    numeric = isinstance(value, torch.Tensor) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "buif"
    )
    return tuple(value.shape) if numeric else ()


def is_empty(value: Any) -> bool:
    return value is None or 0 in _shape(value) or (isinstance(value, list | tuple) and not value)


def is_meant_to_stay(key: Any, kinds: Container[str]) -> bool:
    """Tell whether a key names something outside the image, or a raw copy of one of the sample's `kinds`."""
    copied = "boxes" if _named(key, _BOX_WORDS) else "keypoints" if _named(key, _POINT_WORDS) else ""
    kind = _USUAL_KEYS.get(key, copied if _named(key, _COPY_WORDS) else "")
    return kind in kinds or _named(key, _ELSEWHERE_WORDS)


def named_kind(key: Any, value: Any) -> str | None:
    """Return the instance kind that a key's name suggests, if the value's shape allows it."""
    if kind := _USUAL_KEYS.get(key):
        return kind
    if (shape := _shape(value)) and shape[-1] in (4, 5, 6) and len(shape) <= 2 and _named(key, _BOX_WORDS):
        return "boxes"
    coordinates = shape and shape[-1] > 1 and (shape[-1] in (2, 3) or not (shape[-1] % 2 and shape[-1] % 3))
    return "keypoints" if coordinates and _named(key, _POINT_WORDS) else None


def shaped_kind(value: Any, size: tuple[int, int]) -> str | None:
    """Return `boxes` or `keypoints` if the numbers are such coordinates, in pixels of an image of `size`."""
    shape = _shape(value)
    if shape[1:] == (5,) and not is_on_device(value):  # A class may stand before or after each box.
        table = as_array(value)
        return shaped_kind(table[:, :4], size) or shaped_kind(table[:, 1:], size)
    boxes, points = (
        len(shape) == 2 and shape[1] == 4,
        len(shape) in (2, 3) and shape[-1] == 2 and shape[-2] > 2,
    )
    if not (boxes or points) or is_on_device(value):
        return None
    pairs, limit = as_array(value).reshape(-1, 2).astype(np.float64), np.array(size[::-1]) + 1
    if not (pairs.min() >= -1 and (pairs <= limit).all() and pairs.max() > min(size) / 10 + 1):
        return None
    if points:
        return "keypoints"
    corners, second = pairs[::2], pairs[1::2]
    fit = (second > corners).all() or ((second > 0) & (corners + second <= limit)).all()
    return "boxes" if fit else None


def map_size(key: Any, value: Any, size: tuple[int, int]) -> tuple[int, int] | None:
    """Return the height and width of a value that looks like a picture of the image's scene."""
    shape = _shape(value)
    if size in (shape[-2:], shape[:2]) or tv.kind_of(value) in ("image", "mask"):
        return size if size in (shape[-2:], shape[:2]) else (shape[-2], shape[-1])
    if isinstance(value, Image.Image | File):
        return shape[0], shape[1]
    photo = isinstance(value, np.ndarray) and value.dtype == np.uint8 and shape[2:] == (3,)
    for height, width in pairwise(shape if len(shape) <= 3 else ()):
        # Either side may have been rounded.
        alike = abs(height * size[1] - width * size[0]) < max(size)
        if min(height, width) >= _SMALLEST_MAP and (alike or photo or _named(key, _MAP_WORDS)):
            return height, width
    return None


def rows(value: Any) -> int | None:
    """Return the length of a value that could have a row per object. Dicts are taken for raw annotations."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        return None
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else None


def is_named_per_object(key: Any) -> bool:
    return _named(key, _OBJECT_WORDS)


def nested(value: Any, depth: int = _DEPTH) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values of the dicts inside a value. Of a list of dicts, the first stands for all."""
    if isinstance(value, list | tuple) and value:
        value = value[0]
    for name, inner in islice(value.items(), _BREADTH) if isinstance(value, Mapping) and depth else ():
        yield name, inner
        yield from nested(inner, depth - 1)
