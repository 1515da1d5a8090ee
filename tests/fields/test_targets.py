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


@pytest.mark.parametrize("fields", [None, {"area": "per_instance"}])
@pytest.mark.parametrize("masks, areas", [(True, (4 * 24, 24)), (False, (4 * 48, 48))])
def test_area_is_measured_where_the_objects_are(fields, masks, areas):
    planes = np.zeros((2, 20, 30), bool)
    planes[1, 6:10, 14:20] = True
    given = {"image": noise(20, 30), "boxes": [[0, 0, 3, 3], [14, 6, 26, 14]], "area": [9.0, 50.0]}
    batch = run(
        [T.CenterCrop(10), T.Resize(20)], [given | ({"masks": planes} if masks else {})], fields=fields
    )
    targets = tvdata.to_targets(batch)
    assert (targets[0]["area"].item(), tvdata.to_original(batch, targets)[0]["area"].item()) == areas
    assert tvdata.to_targets(batch, box_format="cxcywh", normalized=True)[0]["area"].item() == areas[0]


def test_iscrowd_is_in_step_or_left_out():
    given = [{"image": noise(20, 30), "boxes": [[0, 0, 2, 2], [10, 5, 20, 15]], "iscrowd": [1, 0]}]
    with pytest.warns(UserWarning, match=r"fields=\{'iscrowd': 'per_instance'\}"):
        batch = run([T.CenterCrop(10)], given)
    assert list(tvdata.to_targets(batch)[0]) == ["boxes"]
    with pytest.raises(ValueError, match=r"'iscrowd', which is not an instance field.*'per_instance'"):
        tvdata.to_targets(batch, keys=["iscrowd"])
    batch = run([T.CenterCrop(10)], given, fields={"iscrowd": "per_instance"})
    assert tvdata.to_targets(batch)[0]["iscrowd"].tolist() == [0]


@pytest.mark.parametrize(
    "labels, expected",
    [(np.float32([0]), [1]), (np.uint8([255]), [256]), ([[2]], [[3]]), ([[0, 1]], [[0, 1]])],
)
def test_class_ids_of_any_type_are_offset_and_vectors_are_not(labels, expected):
    (target,) = tvdata.to_targets(run([], [sample() | {"labels": labels}]))
    assert (target["labels"].tolist(), target["labels"].dtype) == (expected, torch.int64)


@pytest.mark.parametrize(
    "values, options, message",
    [
        ({"labels": [0.5]}, {}, "holds fractions.*label_offset=0"),
        ({"where": [[1, 1, 2, 2]]}, {}, r"Name them in keys=: \['where'\]"),
        ({"where": [[1, 1, 2, 2]]}, {"keys": ["where"], "normalized": True}, "need the key 'boxes'"),
        ({"labels": [0]}, {"keys": "labels"}, "must be a list of keys"),
    ],
)
def test_targets_that_cannot_be_made_are_refused(values, options, message):
    batch = run([], [{"image": noise(6, 8), **values}], fields={"where": "boxes"})
    with pytest.raises((TypeError, ValueError), match=message):
        tvdata.to_targets(batch, **options)


def test_joints_of_mirrored_samples_trade_places_again():
    points = [[[15.0, 9, 2], [12, 8, 1], [18, 11, 2]]]
    steps = [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomRotation(20), T.Resize(40)]
    fields = {"keypoints": {"flip_pairs": [[1, 2]]}}
    batch = run(steps, [{"image": noise(20, 30), "keypoints": points}] * 12, fields=fields)
    assert set(batch["keypoints"][:, 0, 1, 2].tolist()) == {1, 2}
    predictions = [{"keypoints": each, "keypoints_scores": each[..., 2]} for each in batch["keypoints"]]
    for result in tvdata.to_original(batch, predictions):
        np.testing.assert_allclose(result["keypoints"], points, atol=1e-4)
        assert result["keypoints_scores"].tolist() == [[2, 1, 2]]


def test_flip_pairs_may_be_given_for_samples_without_keypoints():
    batch = run([T.RandomHorizontalFlip(1)], [{"image": noise(20, 30)}] * 2)
    predictions = [{"keypoints": [[1, 2], [3, 4]]}, {"keypoints": []}]
    found, none = tvdata.to_original(batch, predictions, flip_pairs=[[0, 1]])
    assert (found["keypoints"].tolist(), none["keypoints"].tolist()) == ([[27, 4], [29, 2]], [])
    with pytest.raises(ValueError, match="a joint beyond the 2 predicted"):
        tvdata.to_original(batch, predictions, flip_pairs=[[0, 2]])


def test_predictions_are_dicts_with_masks_of_any_integer_type():
    batch, ids = run([T.CenterCrop(8)], [{"image": noise(12, 16)}]), torch.ones(1, 8, 8, dtype=torch.int8)
    with pytest.raises(ValueError, match="a list of 1 dicts"):
        tvdata.to_original(batch, ids)
    assert tvdata.to_original(batch, [{"mask": ids[0]}])[0]["mask"].unique().tolist() == [1, 255]
