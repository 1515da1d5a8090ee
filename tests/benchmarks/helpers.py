"""What the tests of the benchmarks share."""

import numpy as np
import torch

from benchmarks.contenders import MEAN_255, STD_255
from benchmarks.workload import Workload

CPU = torch.device("cpu")
_OPTIONAL = ("DALI", "TurboLoader", "tvdata, Arrays")
_OURS_ALONE = {"tvdata", "path"}


def batches(case):
    """What each contender returns. Only those that the `dev` extra cannot provide may be missing."""
    torch.manual_seed(0)
    runs, left_out = case.prepare()
    assert [name for name in left_out if not name.startswith(_OPTIONAL)] == []
    return {name: run() for name, run in runs.items()}


def assert_same_mean(a, b, name):
    """Each library has its own draws, so allow four standard errors of the mean over samples."""
    error = (a.var(0) / len(a) + b.var(0) / len(b)).sqrt()
    assert ((a.mean(0) - b.mean(0)).abs() < 4 * error + 0.03).all(), name


def assert_comparable(made):
    """Assert that batches have the first one's keys and dtypes, and images of its shape and statistics."""
    ours, *_ = made.values()
    assert len(made) > 1
    for name, batch in made.items():
        assert batch.keys() - _OURS_ALONE == ours.keys() - _OURS_ALONE, name
        for key in batch.keys() - _OURS_ALONE:
            assert (batch[key].dtype, batch[key].ndim) == (ours[key].dtype, ours[key].ndim), name
        assert batch["image"].shape == ours["image"].shape, name
        for statistic in (torch.mean, torch.std):
            assert_same_mean(statistic(ours["image"], (2, 3)), statistic(batch["image"], (2, 3)), name)


def ramps(count):
    """Photos in which red grows to the right, green grows downwards, and blue tells the class on disk."""
    red, green = np.meshgrid(np.linspace(0, 255, 64), np.linspace(0, 255, 48))
    photos = [np.dstack([red, green, np.full_like(red, 50 + 150 * (n % 2))]) for n in range(count)]
    return Workload([photo.astype(np.uint8) for photo in photos], "ramps", CPU, size=16)


def assert_cropped_and_flipped(images, labels, name):
    """Assert that `ramps` were cropped by torchvision's rule, flipped half of the time, and normalised."""
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN_255, STD_255))
    red, green, blue = (images.float() * std + mean).unbind(1)
    assert (blue.mean((1, 2)) - (50 + 150 * labels)).abs().max() < 4, name
    width, height = (red[..., -1] - red[..., 0]).mean(1), (green[:, -1] - green[:, 0]).mean(1)
    assert 0.2 < (width < 0).float().mean() < 0.8, name
    # Crops of these photos cover 0.44 of them on average, and the outer pixels' centres span 0.40.
    assert 0.28 < (width.abs() * height / 255**2).mean() < 0.52, name
