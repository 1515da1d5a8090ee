"""Tables with one row per object."""

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

import tvdata
from tests.sources.annotated import picture, write
from tvdata import transforms as T
from tvdata.sources import DataWarning, Table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CORNERS = ["x1", "y1", "x2", "y2"]
TEXT = """image,x1,y1,x2,y2,label,occluded,site
b.jpg,1,2,11,12,dog,0,north
a.jpg,4,2,14.5,10,cat,1,south
c.jpg,,,,,,,north
b.jpg,30,5,38,9,cat,1,north
"""


@pytest.fixture
def file(tmp_path):
    for name in "abc":
        picture(tmp_path / f"{name}.jpg")
    return write(tmp_path / "objects.csv", TEXT)


def objects(table):
    return [(each["path"][-5:], each["boxes"].tolist(), each["labels"].tolist()) for each in table]


EXPECTED = [
    ("b.jpg", [[1, 2, 11, 12], [30, 5, 38, 9]], [1, 0]),
    ("a.jpg", [[4, 2, 14.5, 10]], [0]),
    ("c.jpg", [], []),
]


def test_the_rows_of_an_image_are_one_sample(file):
    table = Table(file, boxes=CORNERS)
    assert (objects(table), table.classes, table.labels) == (EXPECTED, ["cat", "dog"], None)
    assert table.with_classes(["eel", "dog", "cat"])[0]["labels"].tolist() == [1, 2]
    assert "labels" not in Table(file, boxes=CORNERS, label=None)[0]


def test_a_frame(file):
    frame = pytest.importorskip("pandas").read_csv(file)
    assert objects(Table(frame, root=file.parent, boxes=CORNERS)) == EXPECTED
    frame["box"] = [None if np.isnan(each).all() else each.tolist() for each in frame[CORNERS].to_numpy()]
    assert objects(Table(frame, root=file.parent, boxes="box")) == EXPECTED


@pytest.mark.parametrize(
    "form, cell", [("xywh", "[4.0, 2.0, 10, 8]"), ("cxcywh", "9 6 10 8"), ("xyxy", "(4, 2, 14, 10)")]
)
def test_one_column_of_lists_in_any_format(file, form, cell):
    write(file, f'image,bbox\na.jpg,"{cell}"\nb.jpg,[]\n')
    table = Table(file, boxes="bbox", box_format=form)
    assert [each["boxes"].tolist() for each in table] == [[[4, 2, 14, 10]], []]


def test_fractions_are_of_each_images_upright_size(file):
    picture(file.parent / "b.jpg", (40, 20), orientation=6)
    write(file, "image,x1,y1,x2,y2\na.jpg,0.1,0.25,0.5,1\nb.jpg,0.1,0.25,0.5,1\n")
    boxes = [each["boxes"] for each in Table(file, boxes=CORNERS, normalized=True)]
    np.testing.assert_allclose(boxes, [[[4, 5, 20, 20]], [[2, 10, 10, 40]]])
    with pytest.warns(DataWarning, match="pass normalized=True"):
        Table(file, boxes=CORNERS)


def test_a_stated_format_admits_boxes_drawn_from_the_far_corner(file):
    write(file, "image,x1,y1,x2,y2\na.jpg,9,8,1,2\nb.jpg,9,2,1,8\n")
    with pytest.warns(DataWarning, match="from the far corner"):
        table = Table(file, boxes=CORNERS, box_format="xyxy")
    assert [each["boxes"].tolist() for each in table] == [[[1, 2, 9, 8]]] * 2


def test_a_split_without_objects_takes_the_classes(file):
    table = Table(write(file, "image,x1,y1,x2,y2,label\na.jpg,,,,,\n"), boxes=CORNERS).with_classes(["cat"])
    assert (objects(table), table.classes) == ([("a.jpg", [], [])], ["cat"])


def test_only_keeps_all_images(file):
    table = Table(file, boxes=CORNERS, only=["dog"], columns={"occluded": "int"})
    assert objects(table) == [("b.jpg", [[1, 2, 11, 12]], [0]), ("a.jpg", [], []), ("c.jpg", [], [])]
    assert table[0]["occluded"].tolist() == [0]


@pytest.mark.parametrize("cached", [False, True])
def test_numbers_follow_their_objects_and_text_its_image(file, cached):
    table = Table(file, boxes=CORNERS, columns={"occluded": "int", "site": "text"})
    data = tvdata.DataModule(
        val=table,
        eval_transforms=[T.Pad((0, 0, 24, 0)), T.CenterCrop((20, 24))],  # x from 20 to 44
        cache=tvdata.Cache(file.parent / "cache") if cached else None,
        batch_size=3,
        num_workers=0,
        backend="torch",
    )
    batch = next(data.batches("val"))
    assert batch["instance_valid"].tolist() == [[True], [False], [False]]
    assert [batch[key][0].tolist() for key in ("boxes", "labels", "occluded")] == [[[10, 5, 18, 9]], [0], [1]]
    assert batch["site"] == table.column("site").tolist() == ["north", "south", "north"]
    with pytest.raises(ValueError, match=r"rows of 'b\.jpg' differ in 'occluded'"):
        table.column("occluded")


def test_odd_boxes_are_reported(file):
    write(file, TEXT + "a.jpg,5,5,5,9,eel,0,south\n")
    with pytest.warns(DataWarning, match=r"boxes without area are left out.*a\.jpg"):
        assert objects(Table(file, boxes=CORNERS)) == EXPECTED


@pytest.mark.parametrize(
    "rows, options, message",
    [
        ("a.jpg,1,2,,4,cat,0,south", {}, "line 6.*is not a box"),
        ("a.jpg,1,2,3 px,4,cat,0,south", {}, "line 6.*column 'x2' holds '3 px'"),
        ("a.jpg,1,2,3,4,,0,south", {}, "line 6.*not a class"),
        ("a.jpg,1,2,3,4,cat,0,east", {"columns": ["site"]}, "rows of 'a.jpg' differ in 'site'"),
        ("a.jpg,20,9,5,5,cat,0,south\n" * 10, {}, "box_format='xywh'"),
        ("", {"boxes": CORNERS[:3]}, "must name four columns"),
        ("", {"boxes": ["x", *CORNERS[1:]]}, "no column 'x'"),
        ("", {"normalized": True}, "line 2.*far outside 0..1"),
        ("", {"boxes": None, "box_format": "xywh"}, "Name their columns in boxes="),
        ("", {"columns": {"labels": "int"}}, "which samples use already"),
        ("", {"remap": {255: 1}}, "remap= is for masks"),
        ("", {"label_separator": ";"}, "each row has one class"),
        ("", {"classes": ["dog"]}, "line 3.*'cat' is not in classes="),
    ],
)
def test_bad_tables(file, rows, options, message):
    with pytest.raises(ValueError, match=message):
        Table(write(file, TEXT + rows), **{"boxes": CORNERS} | options)


def test_a_config_holds_out_whole_groups_of_images(file):
    settings = [f"train.file='{file}'", "train.boxes=[x1,y1,x2,y2]", "num_workers=0", "backend=torch"]
    settings += ["groups=site", "val_fraction=0.34", "eval_transforms=[]", f"test.file='{file}'"]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        cfg = compose("config", ["data=table", *(f"data.{each}" for each in settings)])
    assert objects(instantiate(cfg.data.test)) == EXPECTED
    held = next(instantiate(cfg.data, test=None).batches("val"))["tvdata"]["index"].tolist()
    assert held in ([1], [0, 2])
