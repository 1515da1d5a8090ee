"""The colour, blur and compression steps that follow Albumentations and torchvision, against them."""

import os

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from tests.helpers import LEVEL, as_float, assert_within, noise, render, run
from tvdata import transforms as T

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Its import would ask the network.
A = pytest.importorskip("albumentations")
stats = pytest.importorskip("scipy.stats")

SMOOTH = A.Resize(96, 128, interpolation=2)(image=noise(9, 12))["image"]
PICTURE = np.uint8(SMOOTH * 0.8 + noise(96, 128) * 0.1)


def both(name, image, **given):
    """An image after our transform, and after Albumentations' of the same name and arguments."""
    theirs = getattr(A, name)(**given, p=1)(image=image)["image"]
    return render([getattr(T, name)(**given, p=1)], image), as_float(theirs.reshape(image.shape))


def draws(name, image, count, **given):
    """So many HWC results of each library's transform, in levels."""
    theirs = A.Compose([getattr(A, name)(**given)], seed=0)
    ours = run([getattr(T, name)(**given)], [{"image": image}] * count)["image"].permute(0, 2, 3, 1).numpy()
    white = 255 if image.dtype == np.float32 else 1
    return ours * 255, np.stack([theirs(image=image)["image"] for _ in range(count)]) * np.float32(white)


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(np.round(ours, 3), np.round(theirs, 3)).pvalue > 1e-3


@pytest.mark.parametrize("hue, saturation, value", [(17, 25, -12), (-40, -60, 30), (0, 0, 9)])
def test_hue_saturation_value(hue, saturation, value):
    """Albumentations rounds hue to two degrees, which is worth up to four levels."""
    limits = {"hue_shift_limit": hue, "sat_shift_limit": saturation, "val_shift_limit": value}
    ours, theirs = both("HueSaturationValue", PICTURE, **{key: (x, x) for key, x in limits.items()})
    assert_within(ours, theirs, 7)
    assert (ours - theirs).abs().mean() < LEVEL


def test_hue_saturation_value_draws_each_shift_on_its_own():
    """The pixel has a hue of 60, a saturation of 128 and a value of 160."""
    import cv2

    pixel = np.full((3, 3, 3), (80, 160, 80), np.uint8)
    ours, theirs = (
        cv2.cvtColor(np.float32(each[:, 0, :1] / 255), cv2.COLOR_RGB2HSV)[:, 0] * (0.5, 255, 255)
        for each in draws("HueSaturationValue", pixel, 2000, p=1)
    )
    shares = [0.01, 0.25, 0.5, 0.75, 0.99]
    np.testing.assert_allclose(np.quantile(ours, shares, 0), np.quantile(theirs, shares, 0), atol=2.5)
    assert np.abs(np.corrcoef(ours.T) - np.eye(3)).max() < 0.08


@pytest.mark.parametrize("size, angle, direction", [(3, 0, 0), (7, 33, 0.4), (9, 200, -0.7), (15, 100, 1)])
def test_motion_blur(size, angle, direction):
    given = {"blur_limit": size, "angle_range": angle, "direction_range": direction}
    fixed = {key: (value, value) for key, value in given.items()}
    assert_within(*both("MotionBlur", PICTURE, allow_shifted=False, **fixed), 0.51)


def test_motion_blur_draws_the_same_lines():
    dot = np.zeros((19, 19, 1), np.float32)
    dot[9, 9] = 1
    ours, theirs = (each[..., 0] / 255 for each in draws("MotionBlur", dot, 2000, blur_limit=9, p=0.8))
    y, x = np.indices((19, 19)) - 9
    for weight in (y, x, x * y, x * x + y * y):
        assert_same_distribution((ours * weight).sum((1, 2)), (theirs * weight).sum((1, 2)))
    assert_same_distribution(ours.max((1, 2)), theirs.max((1, 2)))


def test_median_blur_draws_the_same_sizes():
    ours, theirs = draws("MedianBlur", noise(9, 9), 1000, blur_limit=(3, 9))
    (found, counts), (expected, their_counts) = (
        np.unique(each.round(), axis=0, return_counts=True) for each in (ours, theirs)
    )
    np.testing.assert_array_equal(found, expected)
    assert stats.chi2_contingency([counts, their_counts]).pvalue > 1e-3


def test_an_even_blur_limit_is_raised():
    assert T.MedianBlur(4).blur_limit == T.MotionBlur([3, 4]).blur_limit == (3, 5)


@pytest.mark.parametrize("grid", [(3, 3), (5, 2)])
def test_clahe(grid):
    """Albumentations rounds CIELAB to 8 bits in fixed point, and equalising magnifies that."""
    assert_within(*both("CLAHE", PICTURE[..., :1].copy(), clip_limit=(3, 3), tile_grid_size=grid), 1.001)
    ours, theirs = both("CLAHE", PICTURE, clip_limit=(3, 3), tile_grid_size=grid)
    assert (ours - theirs).abs().mean() < 1.5 * LEVEL
    assert (ours - theirs).abs().quantile(0.99) < 8 * LEVEL


def test_clahe_draws_the_same_limits():
    image = noise(48, 48, 1) // 16 + 100
    ours, theirs = draws("CLAHE", image, 500, clip_limit=6, tile_grid_size=(1, 1))
    assert_same_distribution(ours.round().std((1, 2, 3)), theirs.std((1, 2, 3)))


@pytest.mark.filterwarnings("ignore:The image decoding and encoding")
def test_jpeg_draws_torchvisions_qualities_with_both_ends():
    image = PICTURE[:20, :24]
    given = torch.from_numpy(image).permute(2, 0, 1)
    expected = torch.stack([v2.JPEG(quality)(given) / 255 for quality in (30, 31, 32)])
    ours = run([T.JPEG((30, 32))], [{"image": image}] * 300)["image"]
    error, quality = (ours[:, None] - expected).abs().amax((2, 3, 4)).min(1)
    assert error.max() < 1.001 * LEVEL
    assert stats.chisquare(quality.bincount(minlength=3)).pvalue > 1e-3
