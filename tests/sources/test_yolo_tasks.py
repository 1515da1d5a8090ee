"""YOLO's segmentation, pose and oriented formats."""

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

import tvdata
from tests.sources.annotated import coco_file, instance, picture, write, yolo_file
from tvdata import transforms as T
from tvdata.sources import Coco, DataWarning, Yolo

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CONFIG = "train: images/train\nnames: {0: dog, 5: cat, 9: eel}\n"
POSE = CONFIG + "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"
BOX = "5 0.5 0.5 0.5 0.5"
TRIANGLE, DIAMOND = [4, 2, 30, 5, 9, 17], [10, 10, 18, 4, 21, 8, 13, 14]


def row(label, pixels, extent=(40, 20)):
    return " ".join(map(str, [label, *(np.reshape(pixels, (-1, 2)) / extent).ravel()])) + "\n"


def batch_of(source, transforms, **options):
    settings = {"batch_size": len(source), "num_workers": 0, "backend": "torch"}
    data = tvdata.DataModule(val=source, eval_transforms=transforms, **settings, **options)
    return next(data.batches("val"))


@pytest.mark.parametrize("normalized", [True, False])
def test_polygons_give_the_masks_that_coco_gives(tmp_path, normalized):
    pytest.importorskip("pycocotools")
    extent = (40, 20) if normalized else (1, 1)
    yolo_file(tmp_path, row(9, TRIANGLE, extent) + row(0, DIAMOND, extent) + row(5, DIAMOND, extent), CONFIG)
    source = Yolo(tmp_path, masks=True, normalized=normalized, only=["cat", "eel"])
    records = [instance(segmentation=[shape], bbox=None) for shape in (TRIANGLE, DIAMOND)]
    coco = Coco(tmp_path, coco_file(tmp_path, *records), masks=True)
    assert source[0]["labels"].tolist() == [1, 0]
    assert source[0]["masks"].sum() > 200
    assert np.array_equal(source[0]["masks"], coco[0]["masks"])
    ours, theirs = (batch_of(each, [T.Resize((30, 50))]) for each in (source, coco))
    assert np.array_equal(ours["masks"][0], theirs["masks"][0])
    np.testing.assert_allclose(ours["boxes"][0], theirs["boxes"][0], atol=1e-4)


def test_boxes_are_no_masks(tmp_path):
    pytest.importorskip("pycocotools")
    labels = yolo_file(tmp_path, BOX, CONFIG)
    with pytest.raises(ValueError, match="has boxes, and no polygons"):
        Yolo(tmp_path, masks=True)
    write(labels, row(0, TRIANGLE) + BOX)
    with pytest.warns(DataWarning, match=r"get empty masks.*a.txt' line 2"):
        assert Yolo(tmp_path, masks=True)[0]["masks"].any((1, 2)).tolist() == [True, False]


def test_joints_swap_by_flip_idx(tmp_path):
    yolo_file(tmp_path, BOX + " 0.5 0.25 2 0.3 0.5 1 0.9 0.9 0", POSE)
    source = Yolo(tmp_path, keypoints=True)
    np.testing.assert_allclose(source[0]["keypoints"], [[[20, 5, 2], [12, 10, 1], [0, 0, 0]]])
    flipped = batch_of(source, [T.RandomHorizontalFlip(1)])["keypoints"][0, 0]
    np.testing.assert_allclose(flipped[[0, 2]], [[20, 5, 2], [28, 10, 1]])
    assert flipped[1, 2] == 0


def test_joints_without_a_visibility(tmp_path):
    yolo_file(tmp_path, BOX + " 0 0.25 0 0 -1 -1", CONFIG + "kpt_shape: [3, 2]")
    with pytest.warns(UserWarning, match="no flip_idx"):
        source = Yolo(tmp_path, keypoints=True)
    assert source[0]["keypoints"].tolist() == [[[0, 5, 1], [0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize("size", [(40, 20), (80, 20)])
def test_corners_become_an_oriented_box_in_pixels(tmp_path, size):
    yolo_file(tmp_path, row(9, DIAMOND, size), CONFIG)
    picture(tmp_path / "images/train/a.jpg", size)
    picture(tmp_path / "images/train/b.jpg", size)
    write(tmp_path / "labels/train/b.txt", "")
    source, degrees = Yolo(tmp_path, oriented=True), np.degrees(np.arctan2(3, 4))
    np.testing.assert_allclose(source[0]["oriented_boxes"], [[15.5, 9, 10, 5, degrees]], atol=1e-4)
    np.testing.assert_allclose(source[0]["boxes"], [[10, 4, 21, 14]], atol=1e-4)
    assert (source[0]["labels"].tolist(), source[1]["oriented_boxes"].shape) == ([2], (0, 5))
    cache = tvdata.Cache(tmp_path / "cache", max_side=size[0] // 2)
    batch = batch_of(source, [T.Resize(size[::-1]), T.RandomVerticalFlip(1)], cache=cache)
    np.testing.assert_allclose(batch["oriented_boxes"][0], [[15.5, 11, 10, 5, -degrees]], atol=1e-4)
    assert batch["instance_valid"].tolist() == [[True], [False]]


def test_crossing_oriented_boxes_are_no_duplicates(tmp_path):
    mirrored = np.reshape(DIAMOND, (4, 2)) * (1, -1) + (0, 18)
    yolo_file(tmp_path, row(0, DIAMOND) + row(0, mirrored), CONFIG)
    assert np.sign(Yolo(tmp_path, oriented=True)[0]["oriented_boxes"][:, 4]).tolist() == [1, -1]


@pytest.mark.parametrize(
    "rows, config, options, message",
    [
        (BOX, CONFIG, {"keypoints": True}, "needs 'kpt_shape"),
        (BOX, POSE, {"keypoints": True, "masks": True}, "keypoints or a polygon, not both"),
        (BOX, POSE.replace("[0, 2, 1]", "[0, 2]"), {"keypoints": True}, "line 4: flip_idx must list each"),
        (BOX, POSE.replace("[0, 2, 1]", "[1, 2, 0]"), {"keypoints": True}, "joint 0 to 1, but not back"),
        (BOX + " 0.5 0.5" * 3, POSE, {"keypoints": True}, "line 1.*must match the YAML's kpt_shape"),
        (BOX + " 12 9 2" * 3, POSE, {"keypoints": True}, "line 1: 12 is far outside 0..1"),
        (BOX + " 0.7", CONFIG, {"oriented": True}, "line 1.*a class and four corners"),
        (row(0, TRIANGLE), CONFIG, {"oriented": True}, "line 1.*a class and four corners"),
    ],
)
def test_rows_that_do_not_fit_the_task(tmp_path, rows, config, options, message):
    yolo_file(tmp_path, rows, config)
    with pytest.raises(ValueError, match=message):
        Yolo(tmp_path, **options)


@pytest.mark.parametrize("option", ["masks", "keypoints", "oriented"])
def test_validation_follows_the_task_in_a_config(tmp_path, option):
    posed = option == "keypoints"
    yolo_file(tmp_path, BOX + " 0.5 0.5 2" * 3 if posed else row(0, DIAMOND), POSE if posed else CONFIG)
    settings = [f"train.root_or_yaml='{tmp_path}'", f"train.{option}=true", "val.split=train"]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        data = compose("config", ["data=yolo", *(f"data.{each}" for each in settings)]).data
    added = instantiate(data.val)[0].keys() - {"image", "boxes", "labels"}
    assert added == {option.replace("oriented", "oriented_boxes")}
