"""The pipelines that are timed, each written for every library. All end in ImageNet normalisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.goals import Goal

Steps = Callable[[Any, int], list[Any]]
BILINEAR = 2  # Pillow's constant, which every version of torchvision takes; older ones refuse the name.


@dataclass(frozen=True)
class Recipe:
    """Functions that are given a library's module of transforms and the output side, and return steps.

    Attributes:
        tvdata: torchvision runs these steps too, as its names and arguments are the same.
        kornia: Its first step must bring images to one size. Left out if Kornia cannot do the work.
        albumentations: Likewise left out if it cannot.
        size: The output side.
        targets: The keys that a sample has beside its image.
        goals: On the CPU, from decoded photos.
        rendering_goals: On a GPU, for rendering alone.
    """

    title: str
    tvdata: Steps
    kornia: Steps | None = None
    albumentations: Steps | None = None
    size: int = 224
    targets: tuple[str, ...] = ()
    goals: tuple[Goal, ...] = ()
    rendering_goals: tuple[Goal, ...] = ()


def _basic(T: Any, size: int) -> list[Any]:
    return [T.RandomResizedCrop((size, size)), T.RandomHorizontalFlip()]


def _basic_albumentations(A: Any, size: int) -> list[Any]:
    return [A.RandomResizedCrop((size, size)), A.HorizontalFlip()]


def _shorter_sides(size: int) -> list[int]:
    return [size * quarters // 4 for quarters in range(4, 9)]


_JITTER = (0.4, 0.4, 0.4, 0.1)
_BOXES = ("boxes", "labels")

RECIPES = {
    "basic": Recipe(
        "Crop, flip and normalise",
        _basic,
        _basic,
        _basic_albumentations,
        goals=(Goal(5, "torchvision"), Goal(5, "Kornia"), Goal(3, "Albumentations")),
        rendering_goals=(Goal(1_000_000, kind="rate"),),
    ),
    "jitter": Recipe(
        "Crop, flip, affine and colour jitter",
        tvdata=lambda T, size: [
            *_basic(T, size),
            T.RandomAffine(15, translate=(0.1, 0.1), scale=(0.9, 1.1), interpolation=BILINEAR),
            T.ColorJitter(*_JITTER),
        ],
        kornia=lambda K, size: [
            *_basic(K, size),
            K.RandomAffine(15, translate=(0.1, 0.1), scale=(0.9, 1.1), p=1),
            K.ColorJitter(*_JITTER),
        ],
        albumentations=lambda A, size: [
            *_basic_albumentations(A, size),
            A.Affine(rotate=(-15, 15), translate_percent=(-0.1, 0.1), scale=(0.9, 1.1), keep_ratio=True, p=1),
            A.ColorJitter(*_JITTER, p=1),
        ],
        goals=(Goal(6, "torchvision"), Goal(6, "Kornia"), Goal(2, "Albumentations")),
    ),
    # Albumentations has no RandAugment, and Kornia's draws its operations once for the whole batch.
    "randaugment": Recipe(
        "Crop, flip and RandAugment",
        tvdata=lambda T, size: [*_basic(T, size), T.RandAugment(interpolation=BILINEAR)],
        kornia=lambda K, size: [*_basic(K, size), K.auto.RandAugment(n=2, m=9)],
        goals=(Goal(4, "torchvision"), Goal(4, "Kornia")),
    ),
    "simclr": Recipe(
        "One SimCLR view: crop, flip, colour jitter, grey and blur",
        tvdata=lambda T, size: [
            *_basic(T, size),
            T.RandomApply([T.ColorJitter(*_JITTER)], p=0.8),
            T.RandomGrayscale(p=0.2),
            T.RandomApply([T.GaussianBlur(23)], p=0.5),
        ],
        kornia=lambda K, size: [
            *_basic(K, size),
            K.ColorJitter(*_JITTER, p=0.8),
            K.RandomGrayscale(p=0.2),
            K.RandomGaussianBlur(23, (0.1, 2.0), p=0.5),
        ],
        albumentations=lambda A, size: [
            *_basic_albumentations(A, size),
            A.ColorJitter(*_JITTER, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur((23, 23), (0.1, 2.0), p=0.5),
        ],
    ),
    "segmentation": Recipe(
        "Segmentation: scale, crop and flip an image and its mask",
        tvdata=lambda T, size: [
            T.RandomShortestSize(_shorter_sides(size)),
            T.RandomCrop(size),
            T.RandomHorizontalFlip(),
        ],
        kornia=lambda K, size: [
            K.AugmentationSequential(
                K.AugmentationSequential(*map(K.Resize, _shorter_sides(size)), random_apply=1),
                K.RandomCrop((size, size)),
            ),
            K.RandomHorizontalFlip(),
        ],
        albumentations=lambda A, size: [
            A.SmallestMaxSize(_shorter_sides(size)),
            A.RandomCrop(size, size),
            A.HorizontalFlip(),
        ],
        size=256,
        targets=("mask",),
    ),
    "detection": Recipe(
        "Detection: crop and flip an image and its boxes",
        tvdata=lambda T, size: [*_basic(T, size), T.SanitizeBoundingBoxes()],
        kornia=_basic,
        albumentations=_basic_albumentations,
        size=320,
        targets=_BOXES,
    ),
    # Neither Kornia nor Albumentations has a crop that is chosen by its overlap with the boxes.
    "ssd": Recipe(
        "Detection as in SSD: zoom out, IoU crop, flip and resize",
        tvdata=lambda T, size: [
            T.RandomZoomOut(),
            T.RandomIoUCrop(),
            T.RandomHorizontalFlip(),
            T.Resize((size, size)),
            T.SanitizeBoundingBoxes(),
        ],
        size=320,
        targets=_BOXES,
    ),
}
