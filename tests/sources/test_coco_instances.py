"""COCO with one sample per object."""

import json

import numpy as np
import pytest

import tvdata
from tests.sources.annotated import coco_file, instance, picture
from tvdata import transforms as T
from tvdata.sources import Coco

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PERSON = [{"id": 90, "name": "person", "keypoints": ["left_eye", "right_eye"]}]


def test_people_with_too_few_joints_are_left_out(tmp_path):
    records = [
        instance(id=11, image_id=3, area=33.5, keypoints=[5, 3, 2, 7, 3, 1]),
        instance(id=12, area=20, keypoints=[0, 0, 0, 0, 0, 0]),
        instance(id=13, keypoints=[6, 4, 1, 0, 0, 0]),
        instance(id=14, image_id=3, area=9),
    ]
    file = coco_file(tmp_path, *records, categories=PERSON)

    def found(least):
        source = Coco(tmp_path, file, keypoints=True, per_instance=True, min_keypoints=least)
        return [(each["annotation_id"], each["image_id"], each["area"].tolist()) for each in source]

    assert found(0) == [(12, 7, [20]), (13, 7, [80]), (11, 3, [33.5]), (14, 3, [9])]
    assert found(1) == [(13, 7, [80]), (11, 3, [33.5])]
    assert found(2) == [(11, 3, [33.5])]
    assert [len(each["boxes"]) for each in Coco(tmp_path, file, keypoints=True, min_keypoints=2)] == [0, 1]
    with pytest.raises(ValueError, match="Pass keypoints=True too"):
        Coco(tmp_path, file, min_keypoints=1)


def test_ids_may_be_text_and_areas_scale_with_the_image(tmp_path):
    file = coco_file(tmp_path, instance(id="a1", area=50), instance(id=None, category_id=2, area=7))
    picture(tmp_path / "a.jpg", (80, 60))
    source = Coco(tmp_path, file, per_instance=True, on_size_mismatch="scale")
    assert [(each["annotation_id"], each["area"].tolist()) for each in source] == [
        ("a1", [300]),
        ("-1", [42]),
    ]


def test_real_people_agree_with_their_records(test_data):
    file = test_data / "coco/annotations/person_keypoints_val2017.json"
    source = Coco(test_data / "coco/val2017", file, keypoints=True, per_instance=True, min_keypoints=1)
    records = json.loads(file.read_text())["annotations"]
    expected = {each["id"]: np.float32(each["area"]) for each in records if each["num_keypoints"]}
    samples = map(source.record, range(len(source)))
    assert {each["annotation_id"]: each["area"][0] for each in samples} == expected
    assert 0 < len(expected) < len(records)


@pytest.mark.parametrize("area", [0, None, "n/a", float("nan")])
def test_an_area_that_is_no_number_is_replaced_with_a_note(tmp_path, area):
    with pytest.warns(UserWarning, match=r"get that of their box.*annotations\[0\]"):
        source = Coco(tmp_path, coco_file(tmp_path, instance(area=area)), per_instance=True)
    assert source[0]["area"].tolist() == [80]


def test_a_batch_keeps_the_sources_area_and_the_ids(tmp_path):
    file = coco_file(tmp_path, instance(id=11, area=33.5), instance(id=2**40, category_id=2, area=7))
    source = Coco(tmp_path, file, per_instance=True)
    data = tvdata.DataModule(
        val=source, eval_transforms=[T.CropToBox((32, 24))], num_workers=0, backend="torch"
    )
    batch = next(data.batches("val"))
    assert (batch["annotation_id"].tolist(), batch["area"].tolist()) == ([11, 2**40], [[33.5], [7]])
