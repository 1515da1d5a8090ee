import numpy as np
import pytest

from tests.sources.annotated import picture, write, yolo_file
from tvdata.sources import DataWarning, Yolo

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CONFIG = "train: images/train\nnames: [dog, cat]\n"


@pytest.mark.parametrize(
    "row, box",
    [
        ("1 0.225 0.3 0.25 0.4", [4, 2, 14, 10]),
        ("1.0\t0,225\t0,3\t0,25\t0,4 # cat", [4, 2, 14, 10]),
        ("1,0.225,0.3,0.25,0.4", [4, 2, 14, 10]),
        ("1 0.1 0.1 0.35 0.1 0.2 0.5", [4, 2, 14, 10]),
        ("1 0.5 0.5 1.002 1.002", [0, 0, 40, 20]),
    ],
)
def test_rows_become_pixel_boxes(tmp_path, row, box):
    yolo_file(tmp_path, row)
    sample = Yolo(tmp_path / "data.yaml", "train")[0]
    np.testing.assert_allclose(sample["boxes"], [box])
    assert sample["labels"].tolist() == [1]


def test_pixel_units_must_be_declared(tmp_path):
    yolo_file(tmp_path, "1 9 6 10 8")
    with pytest.raises(ValueError, match=r"a.txt' line 1: 10 is far outside 0..1.*normalized=False"):
        Yolo(tmp_path, "train")
    assert Yolo(tmp_path, "train", normalized=False)[0]["boxes"].tolist() == [[4, 2, 14, 10]]


def test_fractions_are_of_the_upright_image(tmp_path):
    yolo_file(tmp_path)
    picture(tmp_path / "images/train/a.jpg", (20, 40), orientation=6)
    np.testing.assert_allclose(Yolo(tmp_path, "train")[0]["boxes"], [[4, 2, 14, 10]])


def test_pose_rows_are_not_polygons(tmp_path):
    yolo_file(tmp_path, "1 0.225 0.3 0.25 0.4 0.9 0.9 2 0 0 0", CONFIG + "kpt_shape: [2, 3]")
    np.testing.assert_allclose(Yolo(tmp_path, "train")[0]["boxes"], [[4, 2, 14, 10]])


def test_images_without_label_files_and_the_reverse(tmp_path):
    labels = yolo_file(tmp_path)
    picture(tmp_path / "images/train/b.JPG")
    write(labels.with_name("c.txt"), "")
    with pytest.warns(UserWarning) as caught:
        source = Yolo(tmp_path, "train")
    assert [len(sample["boxes"]) for sample in source] == [1, 0]
    assert ["b.JPG" in str(caught[0].message), "c.txt" in str(caught[1].message)] == [True, True]
    labels.unlink()
    with pytest.raises(FileNotFoundError, match="has no label files"):
        Yolo(tmp_path, "train")


@pytest.mark.parametrize(
    "paths",
    [
        "val: ../images/train",
        "path: images\nvalid: [train]",
        "path: /gone\nval: images\\train",
        "val:\xa0list.txt",
    ],
)
def test_ways_to_name_a_split(tmp_path, paths):
    yolo_file(tmp_path, config=paths + "\ntest:\nnames: {1: no, 0: 007}")
    write(tmp_path / "list.txt", "./images/train/a.jpg\n")
    source = Yolo(tmp_path, "val")
    assert (source.classes, source[0]["labels"].tolist()) == (["007", "no"], [1])


def test_names_without_a_yaml(tmp_path):
    labels = yolo_file(tmp_path)
    (tmp_path / "data.yaml").unlink()
    assert Yolo(tmp_path, "train").classes == ["0", "1"]
    assert Yolo(tmp_path, "train", classes=["b", "a"])[0]["labels"].tolist() == [1]
    write(labels.with_name("classes.txt"), "a\nb\n")
    assert Yolo(tmp_path, "train", classes=["b", "a"])[0]["labels"].tolist() == [0]


def test_nothing_in_the_yaml_is_run(tmp_path):
    made = tmp_path / "made"
    lines = f"download: mkdir {made}\nextra: !!python/object/apply:os.mkdir ['{made}']\n"
    yolo_file(tmp_path, config=CONFIG + lines + "val: images/val")
    assert len(Yolo(tmp_path, "train")) == 1
    with pytest.raises(FileNotFoundError, match=r"data.yaml' line 5: 'images/val' is not under"):
        Yolo(tmp_path, "val")
    assert not made.exists()


@pytest.mark.parametrize(
    "row, message",
    [
        ("2 .5 .5 .1 .1", "class 2 is not a whole number from 0 to 1"),
        ("1 .5 .5 .1 .1 .9", "6 values"),
        ("1 .5 nan .1 .1", "'nan'"),
        ("1 .5 .5 .1 .1", "Raise max_instances="),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    yolo_file(tmp_path, f"0 .5 .5 .1 .1\n\n{row}")
    with pytest.raises(ValueError, match=f"a.txt' line 3: .*{message}"):
        Yolo(tmp_path, "train", max_instances=1)


@pytest.mark.parametrize(
    "config, message",
    [
        (CONFIG + "nc: 3", "line 2: names has 2 classes, but nc is 3"),
        (CONFIG + "names: [a]", "line 3: 'names' is given twice"),
        (CONFIG + "a: " + "[" * 100, "Raise max_depth="),
        ("names: &a [*a]", "line 1: expected one value"),
        ("names: {0: '', 1: b}", "line 1: a class has an empty name"),
        ("names: {0: a, 00: b}", "an id twice"),
        ("names:\n\t- a", "line 2: not valid YAML"),
    ],
)
def test_a_bad_yaml_is_named(tmp_path, config, message):
    yolo_file(tmp_path, config=config)
    with pytest.raises(ValueError, match=f"data.yaml'.*{message}"):
        Yolo(tmp_path, "train")


def names(source):
    return [source.classes[label] for sample in source for label in sample["labels"]]


def test_a_split_that_lists_images(tmp_path):
    yolo_file(tmp_path, config="train: [images/train/a.jpg, images/train]\nnames: [dog, cat]")
    np.testing.assert_allclose([sample["boxes"] for sample in Yolo(tmp_path)], [[[4, 2, 14, 10]]] * 2)


@pytest.mark.parametrize("count", ["", "nc: 3", "nc: 18"])
def test_class_ids_with_gaps(tmp_path, count):
    labels = yolo_file(tmp_path, "17 .5 .5 .1 .1\n1 .5 .5 .1 .1", f"names: {{17: c, 1: a, 5: b}}\n{count}")
    source = Yolo(tmp_path)
    assert (source.classes, source[0]["labels"].tolist()) == (["a", "b", "c"], [2, 0])
    write(labels, "2 .5 .5 .1 .1")
    with pytest.raises(ValueError, match=r"a.txt' line 1: class 2 has no name"):
        Yolo(tmp_path)


def days(root, monday, tuesday, labels=""):
    for day, listed in (("monday", monday), ("tuesday", tuesday)):
        picture(root / day / labels.replace("labels", "images") / "a.jpg")
        write(root / day / labels / "a.txt", "0 .5 .5 .1 .1\n1 .5 .5 .2 .2")
        if listed:
            write(root / day / "classes.txt", listed.replace(" ", "\n"))


@pytest.mark.parametrize("labels", ["", "labels"])
def test_each_folder_is_read_by_its_own_list_of_classes(tmp_path, labels):
    days(tmp_path, "cat dog", "dog owl", labels)
    with pytest.warns(UserWarning, match=r"each folder's labels are read by its own.*tuesday/classes\.txt"):
        source = Yolo(tmp_path, None)
    assert (source.classes, names(source)) == (["cat", "dog", "owl"], ["cat", "dog", "dog", "owl"])


def test_a_list_of_classes_that_only_grew_is_quiet(tmp_path):
    days(tmp_path, "cat", "Cat dog owl")
    write(tmp_path / "monday/a.txt", "0 .5 .5 .1 .1")
    source = Yolo(tmp_path, None)
    assert (source.classes, names(source)) == (["cat", "dog"], ["cat", "cat", "dog"])


@pytest.mark.parametrize("file, text", [("classes.txt", "cat\ndog"), ("data.yaml", "names: [cat, dog]")])
def test_a_list_that_disagrees_with_the_datasets_names_is_a_fault(tmp_path, file, text):
    days(tmp_path, "cat dog", "dog cat")
    write(tmp_path / file, text)
    with pytest.warns(DataWarning, match=r"disagree.*Found 1.*tuesday/classes\.txt"):
        assert names(Yolo(tmp_path, None)) == ["cat", "dog"] * 2


def test_a_blank_line_among_the_classes_is_said(tmp_path):
    days(tmp_path, "cat  dog", "")
    with pytest.warns(UserWarning, match="blank lines .* take no id"):
        assert Yolo(tmp_path, None).classes == ["cat", "dog"]
