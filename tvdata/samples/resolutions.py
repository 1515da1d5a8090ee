"""Telling whether a field with a stride comes in at the image's size, or already at a fraction of it."""

from collections.abc import Mapping

import numpy as np

from tvdata.fields import PIXEL_KINDS, Field
from tvdata.samples.kinds.pixels import PixelColumn


def take_lead(lead: PixelColumn, declared: Mapping[str, Field]) -> None:
    """Take a finest field that has a stride for coarse, as it is when predicting on inputs alone."""
    if lead.field.stride == 1 or lead.planes:
        return
    strides = [each.stride for each in declared.values() if each.kind in PIXEL_KINDS]
    if lead.key == "image" and 1 not in strides:
        raise ValueError(
            f"'image' has stride {lead.field.stride}, but no field has the full size that it is a fraction "
            "of. Declare that field in fields, even if these samples lack it. To shrink images, use Resize."
        )
    lead.given_at = lead.field.stride
    _refuse_shrunk(lead)


def is_coarse(column: PixelColumn, lead: PixelColumn) -> bool:
    """Tell whether a field has the image's size divided by its stride, rounded either way."""
    if (stride := column.field.stride) == 1 or column.planes:
        return False
    full, own = lead.images.original_size * lead.given_at, column.images.original_size
    coarse, same = (np.abs(own * stride - full) < stride).all(1), (own == full).all(1)
    if not coarse.all():
        column.refuse(
            coarse & same.any(),
            lambda row: (
                f"it has 1/{stride} of the image's size{column.file(row)}, but the image's own size in "
                f"sample {column.indices[same.argmax()]}. Give it one of the two in all samples."
            ),
        )
        column.refuse(~coarse & ~same, lambda row: _mismatch(column, lead, row))
        return False
    _refuse_shrunk(lead)
    _refuse_shrunk(column)
    return True


def remedy(column: PixelColumn, lead: PixelColumn, row: int) -> str:
    """Return what to do about a field of another size than the `lead`."""
    if column.planes:
        return "Give instance masks at the image's size, or at 1/n of it with 'stride': n in fields."
    for small, large in ((column, lead), (lead, column)):
        own, full = small.images.size[row], large.images.size[row]
        stride = round(full[0] / own[0])
        if stride > 1 and not small.planes and (np.abs(own * stride - full) < stride).all():
            return (
                f"If {small.key!r} shows the same at a lower resolution, declare it in fields as "
                f"{{'kind': {small.field.kind!r}, 'stride': {stride}}}."
            )
    return (
        "Spatial fields of different sizes are not supported without a 'stride': resize one, check for EXIF "
        "rotation, or declare the key as 'keep'."
    )


def _mismatch(column: PixelColumn, lead: PixelColumn, row: int) -> str:
    own, other = ("x".join(map(str, each.images.original_size[row])) for each in (column, lead))
    height, width = lead.images.original_size[row] * lead.given_at // column.field.stride
    return (
        f"it is {own}{column.file(row)}, but {lead.key!r} is {other}{lead.file(row)}, as height x width. "
        f"With stride {column.field.stride} it must be {height}x{width}, or have the full size."
    )


def _refuse_shrunk(column: PixelColumn) -> None:
    column.refuse(
        (column.images.size != column.images.original_size).any(1),
        lambda _: "the cache has shrunk it, so it no longer fits a field with a stride. Leave max_side out.",
    )
