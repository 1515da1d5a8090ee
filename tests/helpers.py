"""What tests of several packages share."""

import os

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

import tvdata
from tvdata import transforms as T

DEVICE = os.environ.get("TVDATA_TEST_DEVICE", "cpu")
COMPILED = "numba" if DEVICE == "cpu" else "triton"  # The backend that users get on that device.
LEVEL = 1 / 255


def noise(height, width, channels=3, seed=0):
    """An HWC uint8 image in which every pixel is unrelated to its neighbours."""
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def as_float(image):
    """An HWC uint8 array as the CHW float32 tensor that torchvision works on."""
    return torch.from_numpy(np.ascontiguousarray(image)).permute(2, 0, 1).float().mul(1 / 255)


def run(transforms, samples, backend="auto", *, indices=None, epoch=0, **options):
    """The batch of `samples`, rendered on the device under test and brought to the CPU."""
    pipeline = tvdata.Pipeline(transforms, backend=backend, **options)
    batch = pipeline(samples, indices=indices, epoch=epoch, device=DEVICE)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.cpu(), batch)


def render(transforms, image, backend="auto", **options):
    """One image after `transforms`, as CHW."""
    return run(transforms, [{"image": image}], backend, **options)["image"][0]


def assert_within(actual, expected, levels):
    """Assert that two images differ nowhere by more than so many grey levels."""
    torch.testing.assert_close(actual, expected, atol=levels * LEVEL, rtol=0)


class Steps(T.Transform):
    """A transform whose steps are those that `add(plan)` adds."""

    def __init__(self, add):
        self.add = add

    def __repr__(self):
        return "Steps()"  # Without the function's address, test ids are the same in every process.

    def plan(self, plan, rng):
        self.add(plan)
