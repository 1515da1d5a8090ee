import json
import random
import re

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

from tests.sources.annotated import coco_file, instance, voc_file, voc_object, write, yolo_file
from tvdata.sources import Coco, Voc, Yolo

JUNK = [
    "",
    "null",
    "true",
    "-1",
    "0",
    "1e999",
    "NaN",
    "9" * 400,
    "[]",
    "{}",
    "[[]]",
    '"x"',
    "0.5",
    "<",
    "&",
    "\0",
]


def coco(root):
    points = [1, 2, 2, 3, 4, 1]
    code = {"size": [20, 40], "counts": "Pi0"}
    categories = [{"id": 2, "name": "dog"}, {"id": 90, "name": "café", "keypoints": ["l", "r"]}]
    other = instance(image_id=3, segmentation=code, iscrowd=0)
    file = coco_file(root, instance(keypoints=points), other, categories=categories)
    return file, lambda: Coco(root, file, masks=True, keypoints=True)


FILES = {
    "coco": coco,
    "voc": lambda root: (voc_file(root), lambda: Voc(root, "train")),
    "yolo labels": lambda root: (yolo_file(root), lambda: Yolo(root, "train")),
    "yolo yaml": lambda root: (yolo_file(root).parents[2] / "data.yaml", lambda: Yolo(root, "train")),
}


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", FILES)
def test_files_saved_on_windows_read_like_clean_ones(tmp_path, name, encoding):
    file, read = FILES[name](tmp_path)
    file.write_bytes(("\n" + file.read_text("utf-8") + "\n").replace("\n", "\r\n").encode(encoding))
    source = read()
    assert [source.classes[label] for label in source[0]["labels"]] == ["café"]
    np.testing.assert_allclose(source[0]["boxes"], [[4, 2, 14, 10]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FILES)
def test_damaged_files_read_or_are_refused_by_name(tmp_path, name):
    file, read = FILES[name](tmp_path)
    clean, rng, refused = file.read_text("utf-8"), random.Random(0), 0
    spans = [m.span() for p in (r"[\w.]+", r'"[^"]*"', r"\[[^][]*\]", r"\S") for m in re.finditer(p, clean)]
    for _ in range(300):
        start, stop = rng.choice(spans)
        write(file, clean[:start] + rng.choice(JUNK) + clean[stop:])
        try:
            samples = list(read())
        except (ValueError, OSError) as error:
            assert str(tmp_path) in str(error)
            refused += 1
        else:
            assert all(np.isfinite(s["boxes"]).all() and len(s["boxes"]) == len(s["labels"]) for s in samples)
    assert 0 < refused < 300


@pytest.mark.parametrize("name", ["coco", "voc", "yolo"])
def test_the_config_gives_batches(tmp_path, name):
    file = {"coco": coco_file, "voc": voc_file, "yolo": yolo_file}[name](tmp_path)
    paths = {
        "coco": [
            f"{s}.{p}" for s in ("train", "val") for p in (f"images='{tmp_path}'", f"annotations='{file}'")
        ],
        "voc": [f"train.root='{tmp_path}'", "val.split=train"],
        "yolo": [f"train.root_or_yaml='{tmp_path}'", "val.split=train"],
    }[name]
    settings = [f"data.{s}" for s in (*paths, "num_workers=0", "backend=torch", "eval_transforms=[]")]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        module = instantiate(compose("config", [f"data={name}", *settings]).data)
    np.testing.assert_allclose(next(iter(module.batches("val")))["boxes"][0], [[4, 2, 14, 10]])


@pytest.mark.parametrize(
    "declared, encoding, name",
    [
        ("GBK", "gbk", "猫"),  # These bytes are valid UTF-8 too.
        ("windows-1251", "cp1251", "кот"),
        ("UTF-16", "utf-8", "кот"),
        ("GBK", "utf-8-sig", "猫"),
        ("UTF-16", "utf-16-le", "猫"),
        ("UTF-32", "utf-32", "猫"),
    ],
)
def test_xml_in_a_declared_encoding(tmp_path, declared, encoding, name):
    file = voc_file(tmp_path, voc_object(name), prolog=f'<?xml version="1.0" encoding="{declared}"?>')
    file.write_bytes(file.read_text("utf-8").encode(encoding))
    assert Voc(tmp_path).classes == [name]


def nested_json(root, depth):
    return coco_file(root, info=json.loads("[" * (depth - 1) + "]" * (depth - 1)))


def nested_polygon(root, depth):
    return coco_file(root, instance(segmentation=json.loads("[" * (depth - 3) + "1" + "]" * (depth - 3))))


NESTED = {
    "json": lambda root, depth, **options: Coco(root, nested_json(root, depth), **options),
    "unused polygon": lambda root, depth, **options: Coco(root, nested_polygon(root, depth), **options),
    "xml": lambda root, depth, **options: Voc(
        voc_file(root, "<x:a>" * (depth - 1) + "</x:a>" * (depth - 1)).parents[1], **options
    ),
    "yaml": lambda root, depth, **options: Yolo(
        yolo_file(root, config="a: " + "[" * (depth - 1) + "]" * (depth - 1)).parents[2], **options
    ),
}


@pytest.mark.parametrize("name", NESTED)
def test_max_depth_is_the_deepest_that_reads(tmp_path, name):
    assert len(NESTED[name](tmp_path, 64)) > 0
    with pytest.raises(ValueError, match=r"more than 64 levels deep. Raise max_depth="):
        NESTED[name](tmp_path, 65)
    assert len(NESTED[name](tmp_path, 65, max_depth=65)) > 0


@pytest.mark.parametrize("name", ["coco", "voc", "yolo yaml"])
def test_empty_and_endlessly_nested_files_are_called_that(tmp_path, name):
    file, read = FILES[name](tmp_path)
    write(file, "")
    with pytest.raises(ValueError, match=f"{file.name}' is empty"):
        read()
    write(file, ("<a>" if name == "voc" else "[") * 100_000)
    with pytest.raises(ValueError, match="Raise max_depth="):
        read()
