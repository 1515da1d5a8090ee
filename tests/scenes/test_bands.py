"""`bands=` chooses channels in every source of image files, and a checkpoint remembers them."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import tvdata
from tests.helpers import noise, render
from tests.sources.annotated import instance, voc_object, write
from tvdata import sources
from tvdata.cli import main

PIXELS = noise(20, 40, 6)
SOURCES = {
    "folder": lambda **options: sources.ImageFolder("images", **options),
    "masks": lambda **options: sources.MaskFolder("images", "masks", **options),
    "pairs": lambda **options: sources.ImagePairs("images", stride=2, **options),
    "table": lambda **options: sources.Table("a.csv", label=None, **options),
    "coco": lambda **options: sources.Coco("images", "a.json", **options),
    "voc": lambda **options: sources.Voc(".", split=None, images="images", annotations="voc", **options),
    "yolo": lambda **options: sources.Yolo("a.yaml", **options),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    tifffile.imwrite("images/a.tif", PIXELS, photometric="minisblack", planarconfig="contig")
    np.save("masks/a.npy", PIXELS[..., 0] % 3)
    write(Path("a.csv"), "image,later\nimages/a.tif,images/a.tif\n")
    images, categories = (
        [{"id": 7, "file_name": "a.tif", "width": 40, "height": 20}],
        [{"id": 90, "name": "a"}],
    )
    write(
        Path("a.json"), json.dumps({"images": images, "categories": categories, "annotations": [instance()]})
    )
    write(Path("voc/a.xml"), f"<annotation>{voc_object()}</annotation>")
    write(Path("a.yaml"), "train: images\nnames: [a]\n")
    write(Path("labels/a.txt"), "0 0.5 0.5 0.2 0.2\n")


def first(source, key="image", **options):
    batch = next(tvdata.DataModule(val=source, num_workers=0, **options).batches("val"))
    return (batch[key][0] * 255).round().permute(1, 2, 0)


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_takes_bands(name):
    for bands in ([5, 0, 3], [1]):  # The cache must tell the two apart.
        source = SOURCES[name](mode=None, bands=bands)
        np.testing.assert_array_equal(source[0]["image"], PIXELS[..., bands])
        for options in ({}, {"cache": ".cache"}, {"fields": {"image": {"max_value": 255}}}):
            np.testing.assert_array_equal(first(source, **options), PIXELS[..., bands])
    with pytest.raises(ValueError, match="Pass mode=None"):
        SOURCES[name](bands=[0])


def test_a_file_in_a_sample_keeps_its_bands():
    assert render([], sources.ImageFile("images/a.tif", None, [4, 1])).shape == (2, 20, 40)


def test_a_table_gives_its_columns_the_same_bands_or_their_own():
    for bands, expected in [([2, 1], [2, 1]), ({"later": [4]}, [4]), ({"image": [0]}, range(6))]:
        table = SOURCES["table"](columns={"later": "image"}, mode=None, bands=bands)
        np.testing.assert_array_equal(first(table, "later"), PIXELS[..., expected])
    with pytest.raises(ValueError, match="A key of bands"):
        SOURCES["table"](mode=None, bands={"later": [0]})


@pytest.mark.parametrize(("bands", "later"), [([2, 1], [2, 1]), ({"image": [2, 1], "later": [4]}, [4])])
def test_a_restored_pipeline_reads_the_same_bands(bands, later):
    table = SOURCES["table"](columns={"later": "image"}, mode=None, bands=bands)
    state = tvdata.DataModule(train=sources.Tiles(table, 20)).state_dict()
    batch = tvdata.Pipeline.from_checkpoint(state)([dict.fromkeys(("image", "later"), "images/a.tif")])
    for key, expected in {"image": [2, 1], "later": later}.items():
        np.testing.assert_array_equal((batch[key][0] * 255).round().permute(1, 2, 0), PIXELS[..., expected])


@pytest.mark.slow
def test_prediction_reads_the_bands_that_training_did():
    for number in range(4):
        Path("classes", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(f"classes/{'ab'[number % 2]}/{number}.npy", noise(20, 40, 6, number))
    data = ["data=folder", "data.train.root=classes", "data.train.mode=null", "data.train.bands=[5,0,3]"]
    main(
        [
            "fit",
            *data,
            "augment.size=8",
            "data.val_fraction=0.5",
            "data.num_workers=0",
            "trainer.max_epochs=1",
        ]
    )
    main(
        [
            "predict",
            f"ckpt_path='{next(Path().rglob('*.ckpt'))}'",
            "predict.root=images",
            "predict.file=out.csv",
        ]
    )
    assert len(Path("out.csv").read_text().splitlines()) == 2
