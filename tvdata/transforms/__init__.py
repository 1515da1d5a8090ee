"""The catalogue of transforms. Each draws numbers for every sample and adds steps to the batch's plan."""

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._boxes import RandomIoUCrop, SanitizeBoundingBoxes
from tvdata.transforms._crop import CenterCrop, Pad, PadToLargest, RandomCrop, RandomZoomOut
from tvdata.transforms._flip import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip
from tvdata.transforms._resize import RandomResizedCrop, Resize
from tvdata.transforms._scale import Letterbox, RandomResize, RandomShortestSize, ScaleJitter
from tvdata.transforms._warp import CropToBox, RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "CenterCrop",
    "CropToBox",
    "Letterbox",
    "Pad",
    "PadToLargest",
    "Plan",
    "RandomAffine",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "Rng",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "Transform",
]
