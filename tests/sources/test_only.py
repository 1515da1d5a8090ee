import json
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

from tvdata.sources import Coco, ImageFolder, Table, Voc, Yolo

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = ["ant", "bee", "cat"]
OBJECTS = [["cat", "bee", "ant"], ["bee"], ["ant", "cat", "cat"]]  # The n-th of an image starts at x = 4n.
ONLY = ["cat", "ant"]


def write(path, text=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 8)).save(path) if text is None else Path(path).write_text(text)


@pytest.fixture(autouse=True)
def _dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = []
    for image, names in enumerate(OBJECTS):
        write(f"images/train/{image}.png")
        write(f"photos/{NAMES[image]}/{image}.png")
        rows, elements = "", ""
        for place, name in enumerate(names):
            x, label = 4 * place, NAMES.index(name)
            rows += f"{label} {(x + 2) / 16} 0.5 0.25 1\n"
            corners = f"<xmin>{x}</xmin><ymin>0</ymin><xmax>{x + 4}</xmax><ymax>8</ymax>"
            elements += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
            mask = {"size": [8, 16], "counts": [8 * x, 32, 96 - 8 * x]}
            own = {"bbox": [x, 0, 4, 8], "segmentation": mask, "iscrowd": place % 2}
            records.append({"image_id": image, "category_id": 10 * label, **own})
        write(f"labels/train/{image}.txt", rows)
        write(f"xml/{image}.xml", f"<annotation>{elements}</annotation>")
    write("data.yaml", f"train: images/train\nnames: {NAMES}")
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 8, "width": 16} for n in range(3)],
        "categories": [{"id": 10 * label, "name": name} for label, name in enumerate(NAMES)],
        "annotations": records[::-1],
    }
    write("coco.json", json.dumps(coco))
    lines = (
        f"images/train/{n}.png,{NAMES[n]},{' '.join(own)},{','.join(str(name in own) for name in NAMES)}\n"
        for n, own in enumerate(OBJECTS)
    )
    write("m.csv", "image,label,tags,ant,bee,cat\n" + "".join(lines))


DETECTION = {
    "coco": lambda **options: Coco("images/train", "coco.json", crowd=True, **options),
    "voc": lambda **options: Voc(".", None, images="images/train", annotations="xml", **options),
    "yolo": lambda **options: Yolo("data.yaml", **options),
}
ONE_CLASS = {
    "folder": lambda **options: ImageFolder("photos", **options),
    "table": lambda **options: Table("m.csv", **options),
}
VECTORS = {
    "tags": lambda **options: Table("m.csv", label="tags", label_separator=" ", **options),
    "columns": lambda **options: Table("m.csv", label=NAMES, **options),
}
ALL = DETECTION | ONE_CLASS | VECTORS


@pytest.mark.parametrize("name", DETECTION)
def test_other_objects_are_left_out_and_all_images_stay(name):
    source = DETECTION[name](only=ONLY)
    found = [sorted(zip(s["boxes"][:, 0].tolist(), s["labels"].tolist(), strict=True)) for s in source]
    assert (source.classes, found) == (ONLY, [[(0, 0), (8, 1)], [], [(0, 1), (4, 0), (8, 0)]])


def test_what_else_coco_knows_of_an_object_follows_it():
    source = DETECTION["coco"](only=ONLY, masks=True, per_instance=True)
    assert (source.category_ids, len(source)) == ([20, 0], 5)
    for sample in source:
        left = int(sample["boxes"][0, 0])
        assert np.flatnonzero(sample["masks"][0, 0]).tolist() == list(range(left, left + 4))
        assert sample["iscrowd"].tolist() == [left == 4]
        assert ONLY[sample["labels"][0]] == OBJECTS[sample["image_id"]][left // 4]


def test_classes_still_name_the_ids_of_a_yolo_dataset_without_names():
    write("data.yaml", "train: images/train")
    source = Yolo("data.yaml", classes=NAMES, only=["bee"])
    assert (source.classes, [sample["labels"].tolist() for sample in source]) == (["bee"], [[0], [0], []])


@pytest.mark.parametrize("name", ONE_CLASS)
def test_images_of_other_classes_are_left_out(name):
    source = ONE_CLASS[name](only=ONLY)
    found = [(Path(sample["path"]).name, sample["label"]) for sample in source]
    assert (source.classes, source.labels.tolist(), found) == (ONLY, [1, 0], [("0.png", 1), ("2.png", 0)])


@pytest.mark.parametrize("name", VECTORS)
def test_vectors_lose_entries_and_all_rows_stay(name):
    source = VECTORS[name](only=["bee", "ant"])
    assert [sample["label"].tolist() for sample in source] == [[1, 1], [1, 0], [0, 1]]
    assert [sample["label"].tolist() for sample in VECTORS[name](only=["cat"])] == [[1], [0], [1]]


@pytest.mark.parametrize("name", ALL)
def test_a_class_that_the_source_lacks_must_be_listed(name):
    with pytest.raises(ValueError, match=r"only= names 'cats', which .* lacks. Did you mean 'cat'"):
        ALL[name](only=["ant", "cats"])
    assert ALL[name](only=["dog", "ant"], classes=["dog"]).classes == ["dog", "ant"]


@pytest.mark.parametrize("name", ONE_CLASS)
def test_a_source_is_not_left_empty(name):
    with pytest.raises(
        (ValueError, FileNotFoundError), match=r"(No images in the subfolders|no rows of) 'dog'"
    ):
        ONE_CLASS[name](only=["dog"], classes=["dog"])


@pytest.mark.parametrize("name", ["folder", "table", "yolo"])
@pytest.mark.parametrize(
    "only, message",
    [("cat", "must be a list"), ({"cat"}, "its order"), ([], "is empty"), (["cat"] * 2, "more than once")],
)
def test_only_is_a_list_of_distinct_names(name, only, message):
    with pytest.raises((TypeError, ValueError), match=f"only.*{message}"):
        ALL[name](only=only)


def test_images_without_labels_all_stay():
    write("m.csv", "image,label\nimages/train/0.png,\n")
    assert (len(ImageFolder("images/train", only=ONLY)), len(Table("m.csv", only=ONLY))) == (3, 1)


@pytest.mark.parametrize(
    "words",
    [
        "data=folder data.train.root=photos data.val.root=held",
        "data=table data.train.file=m.csv data.val.file=m.csv",
        "data=coco data.train.images=images/train data.train.annotations=coco.json data.train.crowd=true "
        "data.val.annotations=coco.json",
        "data=voc data.train.root=. data.train.images=images/train data.train.annotations=xml "
        "data.train.split=null data.val.split=null",
        "data=yolo data.train.root_or_yaml=data.yaml data.val.split=train",
    ],
)
def test_held_out_splits_follow_the_config_of_train(words):
    write("held/ant/0.png")
    write("held/bee/0.png")
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        data = compose("config", [*words.split(), "data.train.only=[cat,ant]"]).data
    assert instantiate(data.train).classes == instantiate(data.val).classes == ONLY
