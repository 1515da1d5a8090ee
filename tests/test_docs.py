"""The manual: its code runs, and its links lead somewhere."""

import inspect
import json
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import lightning as L
import numpy as np
import pytest
import torch
import torchmetrics
from PIL import Image

import tvdata
from tests.helpers import noise
from tvdata import sources
from tvdata import transforms as T
from tvdata.cli.models import SmallClassifier

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_in(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def blocks(page):
    return blocks_in(page.read_text())


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_the_files_that_the_manual_names():
    photo, ids = noise(24, 32), noise(24, 32)[..., 0] % 2
    for number in range(10):
        write(f"photos/{['cat', 'dog'][number % 2]}/{number}.jpg", photo)
    for path in [
        "images/a/1.jpg",
        "train/1.jpg",
        "leftImg8bit/train/1_leftImg8bit.png",
        "coco/train2017/1.jpg",
    ]:
        write(path, photo)
    for path in ["masks/a/1.png", "gtFine/train/1_gtFine_labelIds.png"]:
        write(path, ids)
    write("labels.csv", "image,label\ntrain/1.jpg,cat\n")
    write(
        "visits.csv",
        "image,label,patient\n" + "".join(f"photos/cat/{n}.jpg,cat,{n}\n" for n in range(0, 10, 2)),
    )
    write("train.csv", "id,tags\n1,cat dog\n")
    write("scans.tsv", "image\tedema\tfracture\tlungs\tage\ntrain/1.jpg\t0\t1\tmasks/a/1.png\t50\n")
    write("train-images-idx3-ubyte.gz", struct.pack(">4I", 0x803, 1, 2, 2) + bytes(4))
    write("train-labels-idx1-ubyte.gz", struct.pack(">2I", 0x801, 1) + bytes(1))
    box = {
        "id": 1,
        "image_id": 1,
        "category_id": 1,
        "bbox": [1, 1, 9, 9],
        "segmentation": [[1, 1, 10, 1, 9, 10]],
    }
    coco = {
        "images": [{"id": 1, "file_name": "1.jpg", "height": 24, "width": 32}],
        "annotations": [box],
        "categories": [{"id": 1, "name": "cat"}],
    }
    write("coco/annotations/instances_train2017.json", json.dumps(coco))
    corners = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    write(
        "VOCdevkit/VOC2012/Annotations/1.xml",
        f"<annotation><object><name>cat</name>{corners}</object></annotation>",
    )
    write("VOCdevkit/VOC2012/ImageSets/Main/train.txt", "1\n")
    write("VOCdevkit/VOC2012/JPEGImages/1.jpg", photo)
    write("pets/data.yaml", "val: images/val\nnames: [cat]\n")
    write("pets/images/val/1.jpg", photo)
    write("pets/labels/val/1.txt", "0 0.5 0.5 0.2 0.2\n")


class Model(SmallClassifier):
    """A classifier that also answers as a detector does."""

    def __call__(self, images, targets=None):
        if isinstance(images, list):
            return [{"boxes": torch.tensor([[1.0, 1, 5, 5]])} for _ in images]
        return super().__call__(images)


def given_names():
    """What the manual's fragments take for granted."""
    dm = tvdata.DataModule(train=sources.ImageFolder("photos"), train_transforms=[T.Resize(8)], num_workers=0)
    fabric, model = L.Fabric(accelerator="cpu"), Model(["cat", "dog"], width=2)
    saved = {"state_dict": model.state_dict(), "hyper_parameters": {"classes": ["cat", "dog"], "width": 2}}
    fabric.save(
        "last.ckpt",
        saved | {"pytorch-lightning_version": L.__version__, "data": dm, "loader": dm.train_dataloader()},
    )
    batch = tvdata.Pipeline([])([{"image": noise(9, 9), "label": 0, "boxes": [[1, 1, 5, 5]], "labels": [0]}])
    names = {"dm": dm, "fabric": fabric, "model": model, "path": "last.ckpt", "batch": batch}
    modules = {"tvdata": tvdata, "sources": sources, "T": T, "L": L, "torchmetrics": torchmetrics}
    return names | modules | {"logits": torch.ones(1, 2), "self": SimpleNamespace(log=lambda *_: None)}


# The page on transforms has a test of its own, which also runs its recipes.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.stem != "transforms"], ids=lambda p: p.stem
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_files_that_the_manual_names()
    if page.stem == "video":
        from tests.clips import videos  # It skips the test without PyAV.

        videos.write(Path("videos/jump/1.mp4"))
        videos.write(Path("videos/run/2.webm"), 9, "libvpx")
    if page.stem == "scenes":
        write("cover/1.png", noise(300, 280)[..., 0] % 2)
        write("high/1.png", noise(200, 220))
        write("low/1x4.png", noise(50, 55))
        Path("scenes").mkdir()
        np.save("scenes/1.npy", noise(300, 280, 8).astype(np.uint16) * 12)
    given, names = given_names(), {}
    for block in blocks(page):
        names = given | names | {"dm": given["dm"]}
        exec(block if torch.cuda.is_available() else block.replace('"cuda"', '"cpu"'), names)


def test_the_examples_in_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_files_that_the_manual_names()
    values = [getattr(module, name) for module in (tvdata, tvdata.frames, sources) for name in module.__all__]
    examples = [block for value in values for block in blocks_in(inspect.getdoc(value))]
    given = given_names() | {"np": np}
    assert examples
    for example in examples:
        exec(example, dict(given))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
