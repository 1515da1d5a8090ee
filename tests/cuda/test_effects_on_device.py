"""The steps on whole images neither wait for the GPU nor give it more launches for a larger batch."""

import pytest

import tvdata
from tests.cuda.tools import Operations, assert_same, never_waiting
from tests.helpers import DEVICE, noise
from tvdata import transforms as T

pytestmark = pytest.mark.cuda

STEPS = [T.HueSaturationValue(p=1), T.MotionBlur(), T.MedianBlur((5, 5)), T.JPEG((20, 90), p=0.5), T.CLAHE()]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_a_larger_batch_takes_no_more_operations_and_none_waits(step):
    pipeline, counts = tvdata.Pipeline([step, T.CenterCrop(16)], backend="triton"), []
    samples = [{"image": noise(17 + n, 30 - n, seed=n)} for n in range(12)]
    pipeline(samples, device=DEVICE)
    for given in (samples[:6], samples):
        with never_waiting(), Operations() as operations:
            batch = pipeline(given, indices=range(len(given)), device=DEVICE)
        counts.append(operations.count)
    assert 0 < counts[0] == counts[1]
    assert_same(batch, tvdata.Pipeline([step, T.CenterCrop(16)], backend="torch")(samples))
