import pickle
import pickletools
import warnings

import numpy as np
import pytest

import tvdata
from tests.sources.annotated import coco_file, instance, picture, write
from tvdata import transforms as T
from tvdata.errors import SampleError
from tvdata.sources import Coco, DataWarning
from tvdata.sources._coco_joints import flip_pairs

codes = pytest.importorskip("pycocotools.mask")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:__array__:DeprecationWarning")
RECTANGLE = np.pad(np.ones((8, 10), bool), ((2, 10), (4, 26)))
PERSON = [{"id": 90, "name": "person", "keypoints": ["nose", "left_eye", "right_eye"]}]


def coco(root, *annotations, document=None, **options):
    return Coco(root, coco_file(root, *annotations, **document or {}), **options)


def test_sparse_ids_map_to_a_dense_range_and_back(tmp_path):
    source = coco(tmp_path)
    assert (source.classes, source.category_ids) == (["dog", "café"], [2, 90])
    assert source[0]["boxes"].tolist() == [[4, 2, 14, 10]]
    other = pickle.loads(pickle.dumps(source.with_classes(["café", "cat", "dog"])))
    assert (other[0]["labels"].tolist(), other.category_ids) == ([0], [90, None, 2])
    assert (source[0]["labels"].tolist(), source.category_ids) == ([1], [2, 90])


def test_categories_with_one_name_stay_apart(tmp_path):
    categories = [{"id": 90, "name": "cell"}, {"id": 0, "name": "cell"}]
    assert coco(tmp_path, document={"categories": categories}).classes == ["cell (0)", "cell (90)"]


def test_annotations_are_no_python_objects(tmp_path):
    objects = [instance(bbox=[4, 2, 10, 8 + n / 100]) for n in range(500)]
    few, many = (pickle.dumps(coco(tmp_path, *objects[:n], masks=True)) for n in (2, 500))
    assert len(list(pickletools.genops(many))) < len(list(pickletools.genops(few))) + 20


def test_string_ids(tmp_path):
    assert coco(tmp_path, instance(image_id="7", category_id="90"))[0]["labels"].tolist() == [1]
    images = [{"id": "007", "file_name": ".\\a.jpg"}]
    assert coco(tmp_path, instance(image_id="007"), document={"images": images})[0]["image_id"] == "007"


def test_an_image_without_objects(tmp_path):
    source = coco(tmp_path, masks=True)
    assert [source[1][key].shape for key in ("boxes", "labels", "masks")] == [(0, 4), (0,), (0, 20, 40)]
    batch = tvdata.Pipeline([], fields=source.fields, backend="torch")([source.record(1), source.record(0)])
    assert batch["instance_valid"].tolist() == [[False], [True]]


@pytest.mark.parametrize(
    "changes, message", [({"bbox": [4, 2, 10, 0]}, "without area"), ({"image_id": 99}, "not in 'images'")]
)
def test_what_is_left_out_is_said(tmp_path, changes, message):
    with pytest.warns(UserWarning, match=rf"{message}.*Found 1, first annotations\[0\]"):
        source = coco(tmp_path, instance(**changes, segmentation=[]), instance(), masks=True)
    np.testing.assert_array_equal(source[0]["masks"], [RECTANGLE])


def test_a_polygon_of_four_numbers_is_no_box(tmp_path):
    line = [20, 5, 10, 10]
    with pytest.warns(UserWarning, match="empty masks"):
        shapes = [line, *instance()["segmentation"]], [line]
        source = coco(tmp_path, *(instance(segmentation=shape) for shape in shapes), masks=True)
    np.testing.assert_array_equal(source[0]["masks"], [RECTANGLE, RECTANGLE & False])


def test_a_missing_box_comes_from_the_polygon(tmp_path):
    assert coco(tmp_path, instance(bbox=[]))[0]["boxes"].tolist() == [[4, 2, 14, 10]]


@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_both_rle_forms(tmp_path, density):
    mask = np.random.default_rng(0).random((20, 40)) < density
    packed = codes.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    runs = np.diff([0, *np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), 800]).tolist()
    shapes = ({"size": [20, 40], "counts": counts} for counts in (packed, runs))
    objects = (instance(segmentation=shape, category_id=n) for shape, n in zip(shapes, (2, 90), strict=True))
    np.testing.assert_array_equal(coco(tmp_path, *objects, masks=True)[0]["masks"], [mask, mask])


def test_crowds_and_one_sample_an_object(tmp_path):
    objects = instance(image_id=3), instance(iscrowd=1), instance(category_id=2)
    assert coco(tmp_path, *objects)[0]["labels"].tolist() == [0]
    assert coco(tmp_path, *objects, crowd=True)[0]["iscrowd"].tolist() == [1, 0]
    singles = coco(tmp_path, *objects, per_instance=True)
    assert [(s["image_id"], s["labels"].tolist()) for s in singles] == [(7, [0]), (3, [1])]


def test_keypoints_move_to_pixel_centres_and_swap_in_a_flip(tmp_path):
    person = instance(keypoints=[0, 0, 0, 5, 3, 2, 9, 4, 1])
    source = coco(tmp_path, person, document={"categories": PERSON}, keypoints=True)
    assert source[0]["keypoints"].tolist() == [[[0, 0, 0], [5.5, 3.5, 2], [9.5, 4.5, 1]]]
    batch = tvdata.Pipeline([T.RandomHorizontalFlip(p=1)], fields=source.fields, backend="torch")([source[0]])
    assert batch["keypoints"][0, 0, 1:].tolist() == [[30.5, 4.5, 1], [34.5, 3.5, 2]]


def test_fractional_keypoints_are_continuous_already(tmp_path):
    person = instance(keypoints=[0, 0, 0, 5.25, 3, 2, 9, 4, 1])
    source = coco(tmp_path, person, document={"categories": PERSON}, keypoints=True)
    assert source[0]["keypoints"][0, 1].tolist() == [5.25, 3, 2]


@pytest.mark.parametrize(
    "names",
    [
        "L_Eye R_Eye",
        "LWrist RWrist",
        "paw.r paw.l",
        "leftEar rightEar",
        "lefthip righthip",
        "TopLeft TopRight",
    ],
)
def test_flip_pairs_come_from_names(names):
    assert flip_pairs(["lip", "rip", *names.split(), "left_only"]) == [[2, 3]]


def test_annotated_size_is_compared_with_the_upright_one(tmp_path):
    source = coco(tmp_path)
    picture(tmp_path / "a.jpg", (20, 40), orientation=6)
    assert source[0]["image"].shape == (20, 40, 3)
    picture(tmp_path / "a.jpg", orientation=6)
    with pytest.raises(SampleError, match=r"a.jpg' is 20 x 40 upright.*annotated as 40 x 20.*EXIF rotation"):
        source[0]


def test_annotations_scale_to_a_resized_image(tmp_path):
    code = {
        "size": [20, 40],
        "counts": codes.encode(np.asfortranarray(RECTANGLE, np.uint8))["counts"].decode(),
    }
    source = coco(tmp_path, instance(), instance(segmentation=code), masks=True, on_size_mismatch="scale")
    ignoring = coco(tmp_path, on_size_mismatch="ignore")
    picture(tmp_path / "a.jpg", (20, 40))
    assert source[0]["boxes"].tolist() == [[2, 4, 7, 20]] * 2
    np.testing.assert_array_equal(source[0]["masks"], [RECTANGLE[:, 1::2].repeat(2, axis=0)] * 2)
    assert ignoring[0]["boxes"].tolist() == [[4, 2, 14, 10]]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"category_id": 1}, "category_id '1' is not in 'categories'"),
        ({"bbox": [1, 2, 3]}, "bbox must be a list of 4"),
        ({"bbox": None, "segmentation": []}, "no 'bbox' among .* Add one"),
        ({"bbox": [], "segmentation": [], "keypoints": [1, 1, 2]}, "no 'bbox' .* Pass keypoints=True"),
        ({"bbox": [1, 2, float("nan"), 4]}, "bbox is nan"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "5 numbers"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "not a number within"),
        ({"segmentation": [[1, 2, 3, 4, 5, float("nan")]]}, "not a number within"),
        ({"segmentation": {"size": [10**6, 10**6], "counts": [10**9]}}, "RLE's size"),
        ({"segmentation": {"size": [20, 40], "counts": [10**9]}}, "do not add up"),
        ({"segmentation": {"size": [20, 40], "counts": "o" * 30 + "0"}}, "longer than any image"),
    ],
)
def test_a_bad_record_is_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=rf"a.json' annotations\[1\] \(id 5\): .*{message}"):
        coco(tmp_path, instance(), instance(**changes), masks=True)


def test_limits_refuse_and_can_be_raised(tmp_path):
    with pytest.raises(ValueError, match=r"more than 1 objects. Raise max_instances="):
        coco(tmp_path, instance(), instance(), max_instances=1)
    deep = {"info": '\\"' + "[" * 200}
    for _ in range(70):
        deep = {"info": deep}
    with pytest.raises(ValueError, match=r"more than 64 levels deep. Raise max_depth="):
        coco(tmp_path, document=deep)
    assert len(coco(tmp_path, document=deep, max_depth=80)) == 2
    with pytest.raises(SampleError, match="1 masks of 40 x 20 need more than max_mask_pixels=799"):
        coco(tmp_path, masks=True, max_mask_pixels=799)[0]
    with pytest.raises(SampleError, match=r"a.jpg.*a.json.*outline of \d+ pixels"):
        coco(tmp_path, instance(segmentation=[[0, 0, 1e7, 0, 0, 1e7]]), masks=True)[0]


def test_wrong_files_and_folders(tmp_path):
    file = coco_file(tmp_path / "photos")
    with pytest.raises(FileNotFoundError, match=r"'a.jpg'.*Set images="):
        Coco(tmp_path, file)
    with pytest.raises(ValueError, match="has no keypoints"):
        Coco(file.parent, file, keypoints=True)
    with pytest.raises(ValueError, match="not results"):
        Coco(tmp_path, write(file, "[{}]"))
    with pytest.raises(ValueError, match=r"a.json' line 2, column 3: not valid JSON"):
        Coco(tmp_path, write(file, '{"images":\n[ }'))


@pytest.mark.parametrize("split", ["train2017", "val2017"])
@pytest.mark.parametrize("kind", ["instances", "person_keypoints"])
def test_real_data_agrees_with_pycocotools(test_data, kind, split):
    from pycocotools.coco import COCO

    file = test_data / f"coco/annotations/{kind}_{split}.json"
    pose = kind != "instances"
    source, reference = (
        Coco(test_data / "coco" / split, file, masks=True, crowd=True, keypoints=pose),
        COCO(file),
    )
    pipeline = tvdata.Pipeline([], fields=source.fields, backend="torch")
    assert len(source) == len(reference.imgs)
    for index in range(len(source)):
        batch, masks = pipeline([source.record(index)]), source[index]["masks"]
        expected = reference.imgToAnns[int(batch["image_id"][0])]
        assert [source.category_ids[i] for i in batch["labels"][0]] == [a["category_id"] for a in expected]
        for row, annotation in enumerate(expected):
            x, y, w, h = annotation["bbox"]
            np.testing.assert_allclose(batch["boxes"][0, row], [x, y, x + w, y + h], atol=0.02)
            assert (masks[row] == reference.annToMask(annotation)).all()
            drawn = batch["masks"][0, row].numpy()  # A batch rounds a polygon's edge in its own way.
            assert (drawn & masks[row]).sum() >= 0.9 * (drawn | masks[row]).sum()
            if pose:
                np.testing.assert_array_equal(
                    batch["keypoints"][0, row].floor().ravel(), annotation["keypoints"]
                )
    if pose:
        assert source.fields["keypoints"]["flip_pairs"] == [[i, i + 1] for i in range(1, 17, 2)]


def crowds(count, **changes):
    return [instance(bbox=[4, 2, 10, 8 + n / 100], **changes) for n in range(count)]


def test_crowds_are_counted_where_they_are_many(tmp_path):
    with pytest.warns(DataWarning, match=r"2 of the 3 objects of 'café' are left out as crowds.*crowd=True"):
        coco(tmp_path, *crowds(2, iscrowd=1), instance())
    brushed = *crowds(10, iscrowd=1, category_id=2), *crowds(30, category_id=2), *crowds(200)
    with pytest.warns(DataWarning, match="10 of the 40 objects of 'dog' are left out as crowds"):
        coco(tmp_path, *brushed)
    assert len(coco(tmp_path, *crowds(10, iscrowd=1), *crowds(200))[0]["boxes"]) == 200
    assert coco(tmp_path, *crowds(2, iscrowd=1), crowd=True)[0]["iscrowd"].tolist() == [1, 1]


@pytest.mark.parametrize("bbox", [None, [], [0, 0, 0, 0]])
@pytest.mark.parametrize("offset, box", [(None, [5, 3, 10, 5]), (-0.5, [4, 2, 9, 4])])
def test_keypoints_without_a_box_get_the_one_around_them(tmp_path, bbox, offset, box):
    person = instance(bbox=bbox, segmentation=[], keypoints=[0, 0, 0, 5, 3, 2, 9, 4, 1])
    source = coco(tmp_path, person, document={"categories": PERSON}, keypoints=True, keypoint_offset=offset)
    batch = tvdata.Pipeline([], fields=source.fields, backend="torch")([source.record(0)])
    assert (batch["boxes"].tolist(), batch["keypoints"][0, 0, :, 2].tolist()) == ([[box]], [0, 2, 1])


@pytest.mark.parametrize("seed", range(6))
def test_a_mask_without_a_box_gets_the_one_around_it(tmp_path, seed):
    mask = np.random.default_rng(seed).random((20, 40)) < 0.005
    mask[-1, 7] = mask[0, 8] = seed == 0
    code = codes.encode(np.asfortranarray(mask, np.uint8))
    x, y, width, height = codes.toBbox(code)
    shape = {"size": [20, 40], "counts": code["counts"].decode()}
    objects = instance(bbox=None, segmentation=shape), instance(bbox=[0, 0, 0, 0])
    boxes = coco(tmp_path, *objects, masks=True)[0]["boxes"]
    assert boxes.tolist() == [[x, y, x + width, y + height], [4, 2, 14, 10]]


@pytest.mark.parametrize("folder", ["", "val2017"])
@pytest.mark.parametrize("name", [{}, {"file_name": "COCO_val2014_c.jpg"}])
def test_lvis_names_its_images_by_url(tmp_path, folder, name):
    picture(tmp_path / "val2017/c.jpg")
    file = coco_file(tmp_path, images=[{"id": 7, "coco_url": "http://example.invalid/val2017/c.jpg", **name}])
    record = Coco(tmp_path / folder, file).record(0)
    assert record["image"].path == str(tmp_path / "val2017/c.jpg")
    assert record["boxes"].tolist() == [[4, 2, 14, 10]]


@pytest.mark.parametrize("key, task", [("segments_info", "panoptic"), ("caption", "captions")])
def test_a_file_for_another_task_is_called_that(tmp_path, key, task):
    with pytest.raises(ValueError, match=f"a {task} file"):
        coco(tmp_path, {"image_id": 7, key: []})


@pytest.mark.parametrize("size", [(40, 20), (81, 40)])
def test_scaling_does_not_take_an_exif_turn_for_a_resize(tmp_path, size):
    file = coco_file(tmp_path)
    picture(tmp_path / "a.jpg", size, orientation=6)
    source = Coco(tmp_path, file, on_size_mismatch="scale")
    with pytest.raises(SampleError, match=r"a\.jpg.*annotated as 40 x 20.*remove the orientation tag"):
        source[0]
    data = tvdata.DataModule(val=source, num_workers=0, backend="torch")
    with pytest.raises(SampleError, match="remove the orientation tag"):
        next(data.batches("val"))
    picture(tmp_path / "a.jpg", (40, 80), orientation=6)
    assert source[0]["boxes"].tolist() == [[8, 4, 28, 20]]


def test_pixels_that_were_turned_for_good_are_not_blamed_on_a_tag(tmp_path):
    file = coco_file(tmp_path)
    picture(tmp_path / "a.jpg", (20, 40))
    with pytest.raises(SampleError, match="If its pixels were turned"):
        Coco(tmp_path, file)[0]
    with pytest.warns(DataWarning, match=r"width and height are swapped.*Found 1.*a\.jpg"):
        Coco(tmp_path, file, on_size_mismatch="scale")


@pytest.mark.parametrize("split", ["train2017", "val2017"])
@pytest.mark.parametrize("kind", ["instances", "person_keypoints"])
def test_real_data_gets_no_warning(test_data, kind, split):
    file = test_data / f"coco/annotations/{kind}_{split}.json"
    with warnings.catch_warnings(record=True, action="always") as caught:
        Coco(test_data / "coco" / split, file, on_size_mismatch="scale")
    assert not caught
