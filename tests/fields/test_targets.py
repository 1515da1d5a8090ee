"""From batches to detectors' targets, and from predictions back to the source."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert

import tvdata
from tests.helpers import Steps, noise, run
from tvdata import transforms as T


def sample(height=20, width=30):
    mask = np.zeros((height, width), np.uint8)
    mask[4:12, 6:16] = 3
    objects = {"boxes": [[6, 4, 16, 12]], "labels": [0], "masks": mask[None], "keypoints": [[[7, 5, 2]]]}
    return {"image": noise(height, width), "mask": mask} | objects


@pytest.mark.parametrize("form", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("normalized", [False, True])
def test_targets_hold_the_real_instances(form, normalized):
    batch = run([T.PadToLargest(16)], [{"image": noise(40, 10), "mask": np.zeros((40, 10))}, sample()])
    empty, target = tvdata.to_targets(batch, box_format=form, normalized=normalized)
    extent = torch.tensor([30.0, 20] if normalized else [1.0, 1])
    boxes = box_convert(torch.tensor([[6.0, 4, 16, 12]]), "xyxy", form) / extent.repeat(2)
    torch.testing.assert_close(target["boxes"], boxes)
    torch.testing.assert_close(target["keypoints"][0, 0, :2] * extent, torch.tensor([7.0, 5]))
    assert (target["labels"].tolist(), target["masks"].shape) == ([1], (1, 48, 32))
    assert {key: len(value) for key, value in empty.items()} == dict.fromkeys(target, 0)
    assert tvdata.to_targets(batch, label_offset=0)[1]["labels"].tolist() == [0]


def test_declared_instance_fields_are_there_when_no_sample_has_them():
    fields = {"boxes": "boxes", "labels": "per_instance", "masks": "instance_masks"}
    (target,) = tvdata.to_targets(run([], [(noise(6, 8), {"id": 1})], fields=fields))
    shapes = {key: value.shape for key, value in target.items()}
    assert shapes == {"boxes": (0, 4), "labels": (0,), "masks": (0, 6, 8)}


def test_a_batch_for_another_task_has_no_targets():
    with pytest.raises(ValueError, match="no instance fields"):
        tvdata.to_targets(run([], [(noise(6, 8), 1)]))


@pytest.mark.parametrize(
    "transforms",
    [
        [T.Letterbox(96)],
        [T.Resize(60), T.RandomHorizontalFlip(1), T.PadToLargest(32)],
        [Steps(lambda plan: plan.rotate90(1)), T.Pad(3), T.Resize((100, 90))],
    ],
)
def test_targets_map_back_onto_the_source(transforms):
    samples = [sample(), sample(28, 18)]
    batch = run(transforms, samples)
    predictions = [
        target | {"mask": mask, "scores": 0.5}
        for target, mask in zip(tvdata.to_targets(batch), batch["mask"], strict=True)
    ]
    for result, source in zip(tvdata.to_original(batch, predictions), samples, strict=True):
        np.testing.assert_allclose(result["boxes"], source["boxes"], atol=1e-4)
        np.testing.assert_allclose(result["keypoints"], source["keypoints"], atol=1e-4)
        assert np.array_equal(result["mask"], source["mask"])
        assert np.array_equal(result["masks"], source["masks"] > 0)
        assert result["scores"] == 0.5


@pytest.mark.parametrize("key", ["image", "photo"])
def test_a_coarse_mask_covers_only_what_the_batch_showed(key):
    batch = run([T.CenterCrop(8)], [{key: noise(12, 16), "path": "a.png"}], fields={key: "image"})
    coarse = np.arange(4).reshape(2, 2)
    (result,) = tvdata.to_original(batch, [{"mask": torch.from_numpy(coarse)}])
    expected = np.pad(coarse.repeat(4, 0).repeat(4, 1), [(2, 2), (4, 4)], constant_values=255)
    assert np.array_equal(result["mask"], expected)
