"""These steps neither wait for the GPU nor give it more to launch in a larger batch."""

import pytest

import tvdata
from tests.cuda.tools import Operations, assert_same, never_waiting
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
    T.CopyPaste(1, num_classes=64),
    T.GaussianNoise(sigma=(0.05, 0.1)),
]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_a_larger_batch_takes_no_more_operations_and_none_waits(step):
    samples, counts = [scene(number) for number in range(3)], []
    pipeline = tvdata.Pipeline([step], normalize="imagenet", backend="triton")
    pipeline(samples[:1], device=DEVICE)
    for given in (samples[:2], samples):
        with never_waiting(), Operations() as operations:
            batch = pipeline(given, indices=range(len(given)), device=DEVICE)
        counts.append(operations.count)
    assert counts[0] == counts[1]
    assert_same(batch, tvdata.Pipeline([step], normalize="imagenet", backend="torch")(samples))
