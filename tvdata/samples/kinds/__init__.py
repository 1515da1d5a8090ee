"""One class per kind of field. It reads, checks, packs, finishes and maps back the values of that kind."""

from tvdata.samples.kinds.base import Column
from tvdata.samples.kinds.clip import ClipColumn
from tvdata.samples.kinds.dense import DenseColumn
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.kinds.instances import BoxesColumn, KeypointsColumn, PerInstanceColumn
from tvdata.samples.kinds.kept import KeptColumn
from tvdata.samples.kinds.label import LabelColumn
from tvdata.samples.kinds.masks import InstanceMasksColumn, MaskColumn
from tvdata.samples.kinds.oriented import OrientedBoxesColumn
from tvdata.samples.kinds.pixels import PixelColumn
from tvdata.samples.kinds.target import TargetColumn

PIXEL_COLUMNS: dict[str, type[PixelColumn]] = {
    "image": ImageColumn,
    "clip": ClipColumn,
    "dense": DenseColumn,
    "mask": MaskColumn,
    "instance_masks": InstanceMasksColumn,
}
COLUMNS: dict[str, type[Column]] = {
    **PIXEL_COLUMNS,
    "boxes": BoxesColumn,
    "oriented_boxes": OrientedBoxesColumn,
    "keypoints": KeypointsColumn,
    "per_instance": PerInstanceColumn,
    "label": LabelColumn,
    "target": TargetColumn,
    "keep": KeptColumn,
}
