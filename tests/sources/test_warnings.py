"""Annotations that would be lost or misread without a word."""

import math
import pickle

import numpy as np
import pytest

from tests.sources.annotated import coco_file, instance, picture, voc_file, voc_object, write, yolo_file
from tvdata.sources import Coco, DataWarning, ImageFolder, Voc, Yolo

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SAME_FILE = [{"id": each, "file_name": "a.jpg"} for each in (7, 8)]


def coco(root, *annotations, **options):
    return Coco(root, coco_file(root, *annotations), **options)


def voc(root, *objects):
    return Voc(voc_file(root, *objects).parents[1], None)


def yolo(root, *rows):
    return Yolo(yolo_file(root, *rows).parents[2])


def joints(root, names, points):
    categories = [{"id": 90, "name": "a", "keypoints": names}]
    return Coco(root, coco_file(root, instance(keypoints=points), categories=categories), keypoints=True)


@pytest.mark.parametrize(
    "read, category, message",
    [
        (lambda t: coco(t, instance(bbox=[0.1, 0.1, 0.3, 0.3])), DataWarning, "Are they fractions"),
        (lambda t: voc(t, voc_object(box=(0.1, 0.1, 0.5, 0.5))), DataWarning, "Are they fractions"),
        (lambda t: Yolo(yolo_file(t).parents[2], normalized=False), DataWarning, "Are they fractions"),
        (lambda t: coco(t, instance(bbox=[5, 25, 5, 5])), DataWarning, r"outside their image.*'a\.jpg'"),
        (lambda t: voc(t, voc_object(box=(50, 5, 60, 9))), DataWarning, "outside their image"),
        (
            lambda t: coco(t, *[instance(bbox=[n, 9, 38, 19]) for n in range(11)]),
            UserWarning,
            "Are corners given",
        ),
        (lambda t: voc(t, voc_object("Dog"), voc_object("dog")), DataWarning, "separate classes"),
        (lambda t: picture(t / "JPEGImages/b.jpg") or voc(t), DataWarning, r"without an XML.*b\.jpg"),
        (lambda t: coco(t, instance(), instance(), masks=True), DataWarning, r"twice.*Found 1.*a\.jpg"),
        (lambda t: voc(t, voc_object(), voc_object("b"), voc_object()), DataWarning, "twice.*Found 1"),
        (lambda t: yolo(t, "0 .5 .5 .1 .1\n" * 3), DataWarning, "twice.*Found 2"),
        (lambda t: yolo(t, "0 .5 .5 -.1 .1\n1 .5 .5 .1 -.1"), DataWarning, "another format.*Found 2"),
        (lambda t: coco(t, instance(rotation=30)), DataWarning, "rotation or angle .* not applied"),
        (lambda t: coco(t, instance(attributes={"angle": 0.5})), DataWarning, "not applied"),
        (lambda t: coco(t, instance(attributes={"rotation": 30})), DataWarning, "not applied"),
        (lambda t: voc(t, voc_object(extra="<angle>0.5</angle>")), DataWarning, "not applied"),
        (lambda t: Coco(t, coco_file(t, images=SAME_FILE)), DataWarning, r"several records.*a\.jpg"),
        (lambda t: picture(t / "images/train/a.png") or yolo(t), DataWarning, r"share a label.*a\.png"),
        (lambda t: joints(t, ["l", "r", "left_ear", "rigth_ear"], []), UserWarning, "not swap 'left_ear'"),
    ],
)
def test_odd_annotations_warn_in_their_category(tmp_path, read, category, message):
    with pytest.warns(UserWarning, match=message) as caught:
        read(tmp_path)
    assert [(each.category, each.filename) for each in caught] == [(category, __file__)]


def test_splits_beside_another_folder_warn_but_a_class_of_trains_does_not(tmp_path):
    picture(tmp_path / "train/a.jpg")
    picture(tmp_path / "bus/a.jpg")
    assert ImageFolder(tmp_path).classes == ["bus", "train"]
    picture(tmp_path / "val/a.jpg")
    with pytest.warns(DataWarning, match="'train', 'val' look like splits"):
        ImageFolder(tmp_path)


@pytest.mark.parametrize("gap", [None, math.nan])
def test_keypoints_without_coordinates_are_unlabelled(tmp_path, gap):
    source = joints(tmp_path, ["l", "r"], [gap, gap, 0, 5, 6, 2])
    assert source[0]["keypoints"].tolist() == [[[0, 0, 0], [5.5, 6.5, 2]]]


def test_categories_are_in_order_of_id(tmp_path):
    categories = [{"id": each, "name": str(each)} for each in ("zebu", 90, "elephant", -1, "100", -2)]
    source = Coco(tmp_path, coco_file(tmp_path, categories=categories))
    assert source.category_ids == [-2, -1, 90, "100", "elephant", "zebu"]


@pytest.mark.parametrize("stored, listed", [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_accents_in_file_names_match_in_either_form(tmp_path, stored, listed):
    picture(tmp_path / f"{stored}.jpg")
    write(tmp_path / f"{listed}.xml", f"<annotation>{voc_object()}</annotation>")
    write(tmp_path / "ImageSets/Main/train.txt", listed)
    write(tmp_path / f"{stored}.txt", "0 0.225 0.3 0.25 0.4")
    write(tmp_path / "lists/train.txt", f"../{listed}.jpg")
    file = coco_file(tmp_path, images=[{"id": 7, "file_name": f"{listed}.jpg"}])
    config = write(tmp_path / "data.yaml", "train: lists/train.txt")
    for source in (Coco(tmp_path, file), Voc(tmp_path), Yolo(config)):
        np.testing.assert_allclose(source[0]["boxes"], [[4, 2, 14, 10]])


def test_voc_objects_count_at_any_depth(tmp_path):
    source = voc(tmp_path, voc_object("a", extra=voc_object("b")), f"<group>{voc_object('c')}</group>")
    assert [source.classes[label] for label in source[0]["labels"]] == ["a", "b", "c"]


def test_voc_tells_images_of_one_stem_apart_by_filename(tmp_path):
    voc_file(tmp_path, size=(0, 0), filename="a.png")
    picture(tmp_path / "JPEGImages/a.png", (80, 40))
    assert Voc(tmp_path)[0]["image"].shape == (40, 80, 3)


def test_yolo_classes_name_the_ids_that_the_yaml_only_counts(tmp_path):
    yolo_file(tmp_path, config="train: images/train\nnc: 2\n")
    source = Yolo(tmp_path, classes=["b", "a"])
    assert (source.classes, source[0]["labels"].tolist()) == (["b", "a"], [1])
    write(tmp_path / "classes.txt", "\n")
    with pytest.raises(ValueError, match=r"classes\.txt' is empty"):
        Yolo(tmp_path)


@pytest.mark.parametrize("side, decimals, limit", [(320, 2, 150), (30000, 0, 150), (3000, 6, 200)])
def test_the_index_is_small_and_exact(tmp_path, side, decimals, limit):
    rng, count = np.random.default_rng(0), 300
    boxes = rng.uniform(1, side, (int(7.3 * count), 4)).round(decimals)
    owners = rng.integers(0, count, len(boxes))
    images = [{"id": 10**5 + n, "file_name": f"{n:012}.jpg"} for n in range(count)]
    picture(tmp_path / images[0]["file_name"])
    rows = zip(boxes.tolist(), owners.tolist(), strict=True)
    objects = [instance(bbox=box, image_id=10**5 + owner) for box, owner in rows]
    source = Coco(tmp_path, coco_file(tmp_path, *objects, images=images))
    assert len(pickle.dumps(source)) < limit * count
    boxes[:, 2:] += boxes[:, :2]
    for image in range(count):
        record = source.record(image)
        np.testing.assert_array_equal(record["boxes"], boxes[owners == image].astype(np.float32), strict=True)
        assert (record["labels"].dtype, record["image_id"]) == (np.int64, 10**5 + image)


def test_masks_and_keypoints_stay_with_their_boxes_in_a_shuffled_file(tmp_path):
    objects = [
        instance(
            image_id=image,
            bbox=[x, 2, 2, 2],
            segmentation=[[x, 2, x + 2, 2, x + 2, 4, x, 4]],
            keypoints=[x, 2, 2, x, 3, 2],
            iscrowd=int(x == 9),
        )
        for image, x in ((3, 1), (7, 5), (3, 9), (7, 13))
    ]
    file = coco_file(tmp_path, *objects, categories=[{"id": 90, "name": "a", "keypoints": ["l", "r"]}])
    source = Coco(tmp_path, file, masks=True, keypoints=True, crowd=True, per_instance=True)
    for sample, (image, x) in zip(source, ((7, 5), (7, 13), (3, 1), (3, 9)), strict=True):
        assert (sample["image_id"], sample["boxes"][0, 0], sample["iscrowd"][0]) == (image, x, x == 9)
        assert (sample["masks"][0, 2].argmax(), sample["keypoints"][0, 0, 0]) == (x, x + 0.5)


def test_a_rare_duplicate_and_equal_boxes_of_other_shapes_are_quiet(tmp_path):
    many = [instance(bbox=[4, 2, 10, 8 + n / 100]) for n in range(200)]
    assert len(coco(tmp_path, *many, many[0])[0]["boxes"]) == 201
    other = instance(segmentation=[[4, 2, 14, 2, 4, 10]])
    assert len(coco(tmp_path, instance(), other, masks=True)[0]["boxes"]) == 2
    categories = [{"id": 90, "name": "a", "keypoints": ["l", "r"]}]
    file = coco_file(
        tmp_path, *(instance(keypoints=[x, 3, 2, 0, 0, 0]) for x in (5, 6)), categories=categories
    )
    assert len(Coco(tmp_path, file, keypoints=True)[0]["boxes"]) == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda t: coco(t, instance(bbox=[14, 10, -10, -8])),
        lambda t: coco(t, instance(bbox=[4, 10, 10, -8])),
        lambda t: voc(t, voc_object(box=(14, 10, 5, 3))),
        lambda t: voc(t, voc_object(box=(14, 3, 5, 10))),
        lambda t: yolo(t, "1 0.225 0.3 -0.25 0.4"),
    ],
)
def test_a_box_drawn_from_the_far_corner(tmp_path, read):
    with pytest.warns(UserWarning, match="far corner. Found 1") as caught:
        np.testing.assert_allclose(read(tmp_path)[0]["boxes"], [[4, 2, 14, 10]])
    assert [each.category for each in caught] == [UserWarning]


def cvat(root, form, rotation):
    if form == "coco":
        box = instance(bbox=[10.5, 8, 12, 4], segmentation=[], attributes={"rotation": rotation})
        return coco(root, box)[0]["boxes"]
    turn = f"<attributes><attribute><name>rotation</name><value>{rotation}</value></attribute></attributes>"
    return voc(root, voc_object(box=(10.5, 8, 22.5, 12), extra=turn))[0]["boxes"]


@pytest.mark.parametrize("form", ["coco", "voc"])
@pytest.mark.parametrize("degrees", [90, 30.5, -30.5, 200])
def test_a_rotated_box_becomes_the_upright_one_around_it(tmp_path, form, degrees):
    corners = 16.5 + 10j + np.array([6 + 2j, 6 - 2j, -6 + 2j, -6 - 2j]) * np.exp(1j * np.radians(degrees))
    expected = [corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()]
    with pytest.warns(UserWarning, match="rotated boxes become"):
        np.testing.assert_allclose(cvat(tmp_path, form, degrees), [expected], rtol=1e-6)


@pytest.mark.parametrize("form", ["coco", "voc"])
@pytest.mark.parametrize("rotation", [0.0, 180, "left", None])
def test_a_rotation_that_turns_nothing_is_quiet(tmp_path, form, rotation):
    assert cvat(tmp_path, form, rotation).tolist() == [[10.5, 8, 22.5, 12]]
