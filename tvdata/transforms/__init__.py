"""The catalogue of transforms. Each draws numbers for every sample and adds steps to the batch's plan."""

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._crop import CenterCrop, Pad, RandomCrop
from tvdata.transforms._flip import RandomHorizontalFlip, RandomVerticalFlip
from tvdata.transforms._resize import RandomResizedCrop, Resize

__all__ = [
    "CenterCrop",
    "Pad",
    "Plan",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Rng",
    "Transform",
]
