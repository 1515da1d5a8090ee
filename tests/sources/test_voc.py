import re
import warnings
from xml.etree import ElementTree

import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

import tvdata
from tests.sources.annotated import picture, voc_file, voc_object, write
from tvdata.errors import SampleError
from tvdata.sources import DataWarning, Voc

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "box, options, expected",
    [
        ((5, 3, 14, 10), {}, [4, 2, 14, 10]),
        ((5, 3, 5, 3), {}, [4, 2, 5, 3]),
        ((4.5, 2, 14, 10), {}, [4.5, 2, 14, 10]),
        (("4,5", 2, 14, 10), {}, [4.5, 2, 14, 10]),
        ((0, 2, 14, 10), {}, [0, 2, 14, 10]),
        ((5, 3, 14, 10), {"one_based": False}, [5, 3, 14, 10]),
    ],
)
def test_corners_become_continuous(tmp_path, box, options, expected):
    voc_file(tmp_path, voc_object(box=box))
    assert Voc(tmp_path, "train", **options)[0]["boxes"].tolist() == [expected]


def test_size_0_a_wrong_filename_and_parts(tmp_path):
    part = voc_object("head", (6, 4, 8, 6)).replace("object>", "part>")
    voc_file(tmp_path, voc_object(extra=part), size=(0, 0), filename="other.jpg")
    picture(tmp_path / "JPEGImages/other.jpg", (8, 8))
    source = Voc(tmp_path, "train")
    assert (source.classes, source[0]["image"].shape) == (["café"], (20, 40, 3))
    assert source[0]["boxes"].tolist() == [[4, 2, 14, 10]]


def test_filename_is_the_second_choice_and_is_said(tmp_path):
    voc_file(tmp_path, filename="other.jpg")
    (tmp_path / "JPEGImages/a.jpg").rename(tmp_path / "JPEGImages/other.jpg")
    with pytest.warns(UserWarning, match="use <filename>"):
        assert Voc(tmp_path, "train").record(0)["image"].path.endswith("other.jpg")


def test_two_spellings_of_an_accent_are_one_class(tmp_path):
    voc_file(tmp_path, voc_object("cafe\u0301"), voc_object("caf\xe9", (1, 1, 2, 2)))
    assert Voc(tmp_path, "train").classes == ["café"]


def test_difficult_may_be_absent(tmp_path):
    voc_file(tmp_path, voc_object("zebra", extra="<difficult>1</difficult>"), voc_object("ant"))
    assert Voc(tmp_path, "train")[0]["labels"].tolist() == [1, 0]
    assert Voc(tmp_path, "train", difficult="flag")[0]["difficult"].tolist() == [1, 0]
    assert Voc(tmp_path, "train", difficult="drop")[0]["labels"].tolist() == [0]


def test_a_turned_image_is_reported(tmp_path):
    voc_file(tmp_path)
    picture(tmp_path / "JPEGImages/a.jpg", orientation=8)
    with pytest.raises(SampleError, match=r"20 x 40 upright.*annotated as 40 x 20"):
        Voc(tmp_path, "train")[0]


@pytest.mark.parametrize("line", ["a.jpg", "a -1", "JPEGImages\\a.jpg", "\ufeff a \r\n\r\n"])
def test_spellings_of_a_split_list(tmp_path, line):
    voc_file(tmp_path)
    write(tmp_path / "ImageSets/Main/val.txt", line)
    assert len(Voc(tmp_path, "val")) == 1


def test_files_beside_their_images(tmp_path):
    write(tmp_path / "flat/valid/a.XML", voc_file(tmp_path).read_text("utf-8"))
    write(tmp_path / "flat/valid/._a.xml", "junk")
    picture(tmp_path / "flat/valid/a.PNG")
    assert len(Voc(tmp_path / "flat", "valid")) == len(Voc(tmp_path / "flat/valid", None)) == 1


def test_what_is_missing_is_named(tmp_path):
    voc_file(tmp_path)
    with pytest.raises(FileNotFoundError, match="Did you mean 'train'"):
        Voc(tmp_path, "trian")
    write(tmp_path / "ImageSets/Main/val.txt", "a\nb\n")
    with pytest.raises(FileNotFoundError, match=r"val.txt' line 2: 'b' has no XML"):
        Voc(tmp_path, "val")
    (tmp_path / "JPEGImages/a.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"a.xml' has no image"):
        Voc(tmp_path, "train")


@pytest.mark.parametrize(
    "element, message",
    [
        (voc_object(box=("x", 1, 2, 3)), "<xmin> is 'x'"),
        (voc_object().replace("ymax", "bottom"), "has no <ymax>"),
        (voc_object(name=""), "no <name>"),
        (voc_object(name="a & b"), "not valid XML"),
        ("<a>" * 100, "Raise max_depth="),
        (voc_object() * 2, "Raise max_instances="),
    ],
)
def test_a_bad_line_is_named(tmp_path, element, message):
    voc_file(tmp_path, voc_object(), element)
    with pytest.raises(ValueError, match=f"a.xml' line 3: .*{message}"):
        Voc(tmp_path, "train", max_instances=2)


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY e "cat">]', '[<!ENTITY e SYSTEM "name.txt">]', 'SYSTEM "a.dtd"']
)
def test_entities_are_never_expanded(tmp_path, doctype):
    voc_file(tmp_path, voc_object("&e;"), prolog=f"<!DOCTYPE annotation {doctype}>")
    with pytest.raises(ValueError, match="the entity 'e' is not expanded"):
        Voc(tmp_path, "train")


@pytest.mark.parametrize("split, images, boxes", [("train", 41, 717), ("val", 12, 236)])
def test_real_data_agrees_with_the_xml(test_data, split, images, boxes):
    source = Voc(test_data / "bccd", split)
    stems = (test_data / f"bccd/ImageSets/Main/{split}.txt").read_text().split()
    pipeline, found = tvdata.Pipeline([], fields=source.fields, backend="torch"), 0
    for index, stem in enumerate(stems):
        objects = ElementTree.parse(test_data / f"bccd/Annotations/{stem}.xml").findall("object")
        corners = [
            [int(o.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")] for o in objects
        ]
        batch = pipeline([source.record(index)])
        assert batch["boxes"][0].tolist() == [[x0 - 1, y0 - 1, x1, y1] for x0, y0, x1, y1 in corners]
        assert [source.classes[i] for i in batch["labels"][0]] == [o.findtext("name") for o in objects]
        found += int(batch["instance_valid"].sum())
    assert (len(source), found) == (images, boxes)


def test_dropping_most_objects_as_difficult_is_said(tmp_path):
    hard = [voc_object(box=(n, 3, 14, 10), extra="<difficult>1</difficult>") for n in (1, 2)]
    voc_file(tmp_path, *hard, voc_object())
    with pytest.warns(DataWarning, match="2 of the 3 objects of 'café' are left out as difficult"):
        Voc(tmp_path, difficult="drop")


def lay_out(root, *paths, filename=""):
    """Write empty pictures, and XML files whose one class is their own path."""
    for path in paths:
        if path.endswith(".xml"):
            write(root / path, f"<annotation><filename>{filename}</filename>{voc_object(path)}</annotation>")
        else:
            picture(root / path)


def pairs(source):
    records = map(source.record, range(len(source)))
    return [
        (source.classes[r["labels"][0]], r["image"].path.removeprefix(f"{source.root}/")) for r in records
    ]


@pytest.mark.parametrize(
    "xml, image, split, others, options",
    [
        ("xml/a.xml", "img/a.jpg", None, ["masks/a.png", "drawn/a.jpg"], {}),
        ("xml/a.xml", "data/Photos/a.jpg", None, ["data/drawn_images/a.jpg"], {}),
        ("xml/a.jpg.xml", "shots/a.jpg", None, ["masks/a.png"], {}),
        ("Annotations/a.xml", "PNGImages/a.png", "listed", ["SegmentationClass/a.png"], {}),
        ("ann/a.xml", "img/a.jpg", "listed", ["img/b.jpg"], {}),
        ("images/a.xml", "images/a.jpg", "listed", ["labels/a.png"], {}),
        ("val/xml/a.xml", "val/img/a.jpg", "val", ["train/xml/a.xml", "train/img/a.jpg"], {}),
        ("ann/val/a.xml", "images/val/a.jpg", "val", ["ann/train/a.xml", "images/train/a.jpg"], {}),
        ("ann/val/a.xml", "val/a.jpg", "val", ["train/a.jpg"], {}),
        ("ann/val/a.xml", "JPEGImages/a.jpg", "val", ["JPEGImages/b.jpg"], {}),
        ("new/a.xml", "b/a.jpg", None, ["old/a.xml", "c/a.jpg"], {"images": "b", "annotations": "new"}),
        ("new/val/a.xml", "b/val/a.jpg", "val", ["old/val/a.xml"], {"images": "b", "annotations": "new"}),
        ("val/new/a.xml", "val/b/a.jpg", "val", ["val/old/a.xml"], {"images": "b", "annotations": "new"}),
        ("x/val/a.xml", "b/a.jpg", "val", ["c/a.jpg"], {"images": "b", "annotations": "x/val"}),
    ],
)
def test_other_folders(tmp_path, xml, image, split, others, options):
    lay_out(tmp_path, xml, image, *others)
    write(tmp_path / "ImageSets/Main/listed.txt", "a")
    assert pairs(Voc(tmp_path, split, **options)) == [(xml, image)]


@pytest.mark.parametrize(
    "paths, split, options, message",
    [
        (["xml/a.xml", "left/a.jpg", "right/a.jpg"], None, {}, "has no image .* set images="),
        (["xml/a.xml", "a.png", "img/a.jpg"], None, {}, "has no image"),
        (["xml/a.xml", "raw/a.jpg", "depth_images/a.png"], None, {}, "set images="),
        (["xml/a.xml", "rgb/a.jpg", "annotated_frames/a.jpg"], None, {}, "set images="),
        (["xml/a.xml", "masks/a.png"], None, {}, "has no image"),
        (["xml/val/a.xml", "img/train/a.jpg"], "val", {}, "has no image"),
        (["old/val/a.xml", "new/val/a.xml"], "val", {}, "Set annotations= to one"),
        (["val/a.jpg"], "val", {}, "No XML files in .*val'"),
        (["xml/a.xml", "img/a.jpg"], "val", {"annotations": "xml"}, "pass split=None"),
        (["xml/train/a.xml"], "val", {"annotations": "xml/train"}, "another split than 'val'"),
        (["val/a.xml", "img/train/a.jpg"], "val", {"images": "img/train"}, "another split than 'val'"),
        (["xml/a.xml", "img/a.jpg"], None, {"images": "imgs"}, "images=.* Did you mean .*img'"),
    ],
)
def test_folders_are_not_guessed(tmp_path, paths, split, options, message):
    lay_out(tmp_path, *paths)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        Voc(tmp_path, split, **options)


def test_the_config_names_the_folders_for_both_splits(tmp_path):
    for split in ("train", "val"):
        lay_out(tmp_path / "set", f"new/{split}/a.xml", f"old/{split}/a.xml")
        picture(tmp_path / f"far/{split}/a.jpg")
    settings = [f"root='{tmp_path}/set'", f"images='{tmp_path}/far'", "annotations=new"]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        data = compose("config", ["data=voc", *(f"data.train.{each}" for each in settings)]).data
    for split in ("train", "val"):
        assert pairs(instantiate(data[split])) == [(f"new/{split}/a.xml", f"{tmp_path}/far/{split}/a.jpg")]


@pytest.mark.parametrize(
    "paths, filename, category, message",
    [
        (
            ["a1.xml", "a1.jpg", "a10.xml"],
            "a1.jpg",
            DataWarning,
            r"another XML file.*a10\.xml' with .*a1\.jpg",
        ),
        (["a.xml", "a.jpg", "a.001.xml"], "", DataWarning, r"another XML file.*a\.001\.xml"),
        (["a.xml", "b.xml", "c.jpg"], "c.jpg", DataWarning, r"another XML file.*b\.xml"),
        (["a.xml", "a.jpg", "a.png"], "", DataWarning, "fit several images"),
        (["a10.xml", "a1.jpg"], "a1.jpg", UserWarning, "use <filename>"),
        (["a.xml", "a.jpg", "b.xml", "b.jpg"], "a.jpg", UserWarning, r"names another image.*b\.xml"),
    ],
)
def test_a_doubtful_pair_is_said(tmp_path, paths, filename, category, message):
    lay_out(tmp_path, *paths, filename=filename)
    with warnings.catch_warnings(record=True, action="always") as caught:
        Voc(tmp_path, None, classes=[path for path in paths if path.endswith(".xml")])
    assert [each.category for each in caught if re.search(message, str(each.message))] == [category]


def test_a_suffix_in_the_xml_files_name_chooses_the_image(tmp_path):
    lay_out(tmp_path, "a.jpg.xml", "a.png.xml", "a.jpg", "a.png")
    assert pairs(Voc(tmp_path, None)) == [("a.jpg.xml", "a.jpg"), ("a.png.xml", "a.png")]
