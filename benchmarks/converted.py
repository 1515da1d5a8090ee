"""Pipelines that `from_albumentations` has converted, beside Albumentations running the originals."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import tvdata
from benchmarks.contenders import albumentations_batch, seeded, tvdata_name
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.recipes import Steps
from benchmarks.workload import Workload
from tvdata import transforms as T

_SECTION = Section(
    "Converted from Albumentations",
    "Both sides get the same `Compose`, and normalise. Albumentations' images are written into a batch that "
    "is used again, and are normalised there, which is faster than its own `Normalize`. Neither side "
    "antialiases. In the pipeline, flips, `ShiftScaleRotate`, brightness and contrast, HSV and dropout have "
    "p=0.5, the blurs and JPEG 0.3, and CLAHE 0.2. A single step has p=1 and its default arguments unless "
    "the row names others, and gets photos of the output's size. Its time includes writing the normalised "
    "batch. The results agree as [documented](migrating.md#what-converts), but the ways differ: tvdata "
    "leaves out the lossless coding of a JPEG file, and computes a smooth distortion on a grid of nodes.",
)


def competition(A: Any, size: int) -> list[Any]:
    """Return augmentation of the kind that wins image competitions."""
    return [
        A.RandomResizedCrop((size, size)),
        A.HorizontalFlip(),
        A.VerticalFlip(),
        A.ShiftScaleRotate(),
        A.RandomBrightnessContrast(),
        A.HueSaturationValue(),
        A.OneOf([A.MotionBlur(), A.MedianBlur(), A.GaussianBlur()], p=0.3),
        A.ImageCompression(quality_range=(60, 100), p=0.3),
        A.CLAHE(p=0.2),
        A.CoarseDropout(num_holes_range=(1, 8)),
    ]


_REPLICATE, _REFLECT_101 = 1, 4  # OpenCV's constants.
SINGLE: dict[str, Callable[[Any], Any]] = {
    "CoarseDropout": lambda A: A.CoarseDropout(p=1),
    "RandomBrightnessContrast": lambda A: A.RandomBrightnessContrast(p=1),
    "HueSaturationValue": lambda A: A.HueSaturationValue(p=1),
    "JPEG of quality 60 to 100": lambda A: A.ImageCompression(quality_range=(60, 100), p=1),
    "MotionBlur": lambda A: A.MotionBlur(p=1),
    "MedianBlur": lambda A: A.MedianBlur(p=1),
    "GaussianBlur": lambda A: A.GaussianBlur(p=1),
    "CLAHE": lambda A: A.CLAHE(p=1),
    "GaussNoise": lambda A: A.GaussNoise(p=1),
    "Transpose": lambda A: A.Transpose(p=1),
    "ShiftScaleRotate": lambda A: A.ShiftScaleRotate(p=1),
    "ShiftScaleRotate with a reflected border": lambda A: A.ShiftScaleRotate(border_mode=_REFLECT_101, p=1),
    "ShiftScaleRotate with a repeated edge": lambda A: A.ShiftScaleRotate(border_mode=_REPLICATE, p=1),
    "GridDistortion": lambda A: A.GridDistortion(p=1),
    "OpticalDistortion": lambda A: A.OpticalDistortion(p=1),
    "ElasticTransform": lambda A: A.ElasticTransform(p=1),
}


def _compose(steps: Steps, size: int) -> Any:
    import albumentations as A

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ShiftScaleRotate is a special case")
        return seeded(A.Compose(steps(A, size), is_check_shapes=False))


def _tvdata(steps: Steps, work: Workload) -> Run:
    transforms, _ = T.from_albumentations(_compose(steps, work.size))
    pipeline, samples = tvdata.Pipeline(transforms, normalize="imagenet"), work.samples(work.photos)
    return lambda: pipeline(samples, device=work.device)


def _albumentations(steps: Steps, work: Workload) -> Run:
    compose, collate = _compose(steps, work.size), albumentations_batch(work)
    return lambda: collate(
        {"image": compose(image=photo)["image"].transpose(2, 0, 1)} for photo in work.photos
    )


def _case(title: str, steps: Steps, work: Workload, *goals: Goal) -> Case:
    contenders = {
        tvdata_name(work.device): partial(_tvdata, steps, work),
        "Albumentations, tuned": partial(_albumentations, steps, work),
    }
    return Case(f"{title}, {work.size} px", contenders, len(work.photos), section=_SECTION, goals=goals)


def _alone(step: Callable[[Any], Any], A: Any, size: int) -> list[Any]:
    return [step(A)]


def converted(work: Workload) -> Iterator[Case]:
    """Time the pipeline on photos as they come, and each step alone on photos of the output's size."""
    title = "Crop, flips, ShiftScaleRotate, brightness and contrast, HSV, a blur, JPEG, CLAHE and dropout"
    yield _case(title, competition, work, Goal(1.5, "Albumentations"))
    squares = [np.array(image.resize((work.size, work.size))) for image in work.pil_images()]
    for name, step in SINGLE.items():
        yield _case(name, partial(_alone, step), replace(work, photos=squares))
