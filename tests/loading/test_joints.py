"""Keypoints mean the same joint in every split."""

import json

import pytest
from torch.utils.data import ConcatDataset

from tests.loading.runs import module, photos
from tvdata import sources
from tvdata import transforms as T

X = {"nose": 1.25, "left_eye": 3.25, "right_eye": 5.25, "tail": 7.25}
ORDER = ["nose", "left_eye", "right_eye"]


def pose(root, joints):
    (path,) = photos(root, 1)
    points = [value for joint in joints for value in (X[joint], 2, 2)]
    document = {
        "images": [{"id": 1, "file_name": str(path)}],
        "categories": [{"id": 1, "name": "cat", "keypoints": joints}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "keypoints": points}],
    }
    (root / "pose.json").write_text(json.dumps(document))
    return sources.Coco(root, root / "pose.json", keypoints=True)


@pytest.mark.filterwarnings("error")
def test_joints_take_the_order_of_train(tmp_path):
    train, extra = pose(tmp_path / "train", ORDER), pose(tmp_path / "extra", ORDER[::-1])
    val = pose(tmp_path / "val", ["left_eye", "right_eye", "nose"])
    data = module(ConcatDataset([train, extra]), val=val, eval_transforms=[T.RandomHorizontalFlip(1)])
    assert next(data.batches("train"))["keypoints"][:, 0, :, 0].tolist() == [[1.25, 3.25, 5.25]] * 2
    assert (24 - next(data.batches("val"))["keypoints"][0, 0, :, 0]).tolist() == [1.25, 5.25, 3.25]
    assert val[0]["keypoints"][0, :, 0].tolist() == [3.25, 5.25, 1.25]


def test_other_joints_draw_a_warning(tmp_path):
    data = module(pose(tmp_path / "train", ORDER), val=pose(tmp_path / "val", ["tail", *ORDER[1:]]))
    with pytest.warns(
        sources.DataWarning, match="val lists other joints than train.*'tail' in place of 'nose'"
    ):
        data.setup()
