"""Dropout, distortions and borders neither wait for the GPU nor read anything back."""

import pytest

import tvdata
from tests.cuda.tools import assert_same, never_waiting
from tests.helpers import DEVICE
from tests.transforms.references import scene
from tvdata import transforms as T

pytestmark = pytest.mark.cuda

STEPS = [
    T.CoarseDropout((2, 3), fill="mean", fill_mask=7, p=1),
    T.RandomBrightnessContrast(brightness_by_max=False, p=1),
    T.Transpose(p=1),
    T.GridDistortion(p=1),
    T.OpticalDistortion((0.2, 0.5), padding_mode="edge", p=1),
    T.RandomRotation((20, 40), padding_mode="reflect"),
    T.GaussianNoise(sigma=(0.05, 0.1)),
]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_a_step_does_not_wait(step):
    samples = [scene(number) for number in range(2)]
    pipeline = tvdata.Pipeline([step], normalize="imagenet", backend="triton")
    pipeline(samples, indices=[0, 1], device=DEVICE)
    with never_waiting():
        batch = pipeline(samples, indices=[0, 1], device=DEVICE)
    assert_same(
        batch, tvdata.Pipeline([step], normalize="imagenet", backend="torch")(samples, indices=[0, 1])
    )
