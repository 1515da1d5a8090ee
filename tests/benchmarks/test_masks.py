"""The contenders of the suite `masks` do the same work."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import masks_to_boxes

from benchmarks import masks
from benchmarks.contenders import MEAN_255, STD_255
from tests.benchmarks.helpers import assert_comparable, assert_same_mean, batches


@pytest.fixture(scope="module")
def made(work):
    photos = [np.full((45, 60, 3), 200, np.uint8)] * 16
    # OpenCV fills the pixels on an outline too, which would swell the masks of a small mosaic.
    cases = masks.masks(replace(work, photos=photos), mosaic_size=512, jitter_size=64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "_JITTER_BATCH", 16)
        return [batches(case) for case in cases]


def shares_and_misfits(planes, boxes, stride):
    """Per sample, the share of the image that its masks add up to, and per mask its distance from its box."""
    shares, misfits = [], []
    for own, box in zip(planes, boxes, strict=True):
        filled = own.flatten(1).any(1).bool()
        around = (masks_to_boxes(own[filled]) + torch.tensor([0, 0, 1, 1])) * stride
        misfits.append(((around - box[: len(own)][filled]) * torch.tensor([-1, -1, 1, 1])).flatten())
        shares.append(own.sum() / own.shape[1:].numel())
    return torch.stack(shares), torch.cat(misfits) / stride


@pytest.mark.parametrize(("case", "stride"), [(0, masks.STRIDE), (1, 1)], ids=["mosaic", "jitter"])
def test_masks_cover_as_much_and_fill_their_boxes(made, case, stride):
    ours, *_ = made[case].values()
    expected, _ = shares_and_misfits(ours["masks"], ours["boxes"], stride)
    assert len(made[case]) == 2 + case and expected.mean() > 0.2
    for name, batch in made[case].items():
        assert batch["image"].shape == ours["image"].shape, name
        assert batch["masks"][0].shape[1:] == tuple(side // stride for side in batch["image"].shape[2:]), name
        shares, misfits = shares_and_misfits(batch["masks"], batch["boxes"], stride)
        assert_same_mean(expected, shares, name)
        assert misfits.max() < 2 and misfits.median() > -1, name


def test_images_are_comparable(made):
    assert_comparable(made[0])
    for name, batch in made[1].items():
        red = batch["image"][:, 0] * STD_255[0] + MEAN_255[0]
        assert (red.amax((1, 2)) - 200).abs().max() < 3, name
