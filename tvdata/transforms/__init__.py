"""The catalogue of transforms. Each draws numbers for every sample and adds steps to the batch's plan."""

import typing as _typing

from tvdata.plan.layers import Layer
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Container, Mixing, Transform
from tvdata.transforms import _spellings
from tvdata.transforms._albumentations.converter import from_albumentations
from tvdata.transforms._batched import Batched
from tvdata.transforms._blurs import MedianBlur, MotionBlur
from tvdata.transforms._boxes import RandomIoUCrop, SanitizeBoundingBoxes
from tvdata.transforms._camera import CLAHE, JPEG, HueSaturationValue
from tvdata.transforms._channels import RGB, Grayscale, RandomChannelPermutation, RandomGrayscale
from tvdata.transforms._clips import CenterClip, RandomClip
from tvdata.transforms._containers import Compose, RandomApply, RandomChoice, RandomOrder, Schedule, Views
from tvdata.transforms._crop import CenterCrop, Pad, PadToLargest, RandomCrop, RandomZoomOut
from tvdata.transforms._distortions import GridDistortion, OpticalDistortion
from tvdata.transforms._dropout import CoarseDropout
from tvdata.transforms._elastic import ElasticTransform
from tvdata.transforms._filters import GaussianBlur, RandomAdjustSharpness
from tvdata.transforms._flip import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip, Transpose
from tvdata.transforms._jitter import ColorJitter, RandomBrightnessContrast, RandomPhotometricDistort
from tvdata.transforms._mixing import CopyPaste, CutMix, MixUp, Mosaic
from tvdata.transforms._noise import GaussianNoise, RandomErasing
from tvdata.transforms._per_sample import PerSample
from tvdata.transforms._policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from tvdata.transforms._resize import RandomResizedCrop, Resize
from tvdata.transforms._scale import Letterbox, RandomResize, RandomShortestSize, ScaleJitter
from tvdata.transforms._timm import TimmRandAugment, from_timm
from tvdata.transforms._tone import (
    RandomAutocontrast,
    RandomEqualize,
    RandomGamma,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from tvdata.transforms._torchvision import from_torchvision
from tvdata.transforms._warp import CropToBox, RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "CLAHE",
    "JPEG",
    "RGB",
    "AugMix",
    "AutoAugment",
    "Batched",
    "CenterClip",
    "CenterCrop",
    "CoarseDropout",
    "ColorJitter",
    "Compose",
    "Container",
    "CopyPaste",
    "CropToBox",
    "CutMix",
    "ElasticTransform",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "GridDistortion",
    "HueSaturationValue",
    "Layer",
    "Letterbox",
    "MedianBlur",
    "MixUp",
    "Mixing",
    "Mosaic",
    "MotionBlur",
    "OpticalDistortion",
    "Pad",
    "PadToLargest",
    "PerSample",
    "Plan",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomBrightnessContrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomClip",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "Rng",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "Schedule",
    "TimmRandAugment",
    "Transform",
    "Transpose",
    "TrivialAugmentWide",
    "Views",
    "from_albumentations",
    "from_timm",
    "from_torchvision",
]

if not _typing.TYPE_CHECKING:  # A type checker would take any name for valid.

    def __getattr__(name):
        raise _spellings.missing(name)
