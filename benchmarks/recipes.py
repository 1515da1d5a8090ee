"""The pipelines that are timed, each written for every library. All end in ImageNet normalisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Steps = Callable[[Any, int], list[Any]]


@dataclass(frozen=True)
class Recipe:
    """Functions that are given a library's module of transforms and the output side, and return steps.

    Attributes:
        torchvision: Left out where tvdata's steps have the same names and arguments.
        kornia: Its first step must bring images to one size. Left out if Kornia cannot do the work.
        albumentations: Likewise left out if it cannot.
    """

    title: str
    tvdata: Steps
    torchvision: Steps | None = None
    kornia: Steps | None = None
    albumentations: Steps | None = None


RECIPES = {
    "basic": Recipe(
        "Crop, flip and normalise",
        tvdata=lambda T, size: [T.RandomResizedCrop(size), T.RandomHorizontalFlip()],
        kornia=lambda K, size: [K.RandomResizedCrop((size, size)), K.RandomHorizontalFlip()],
        albumentations=lambda A, size: [A.RandomResizedCrop((size, size)), A.HorizontalFlip()],
    ),
}
