"""Scenes and pairs from the command line: their configs, `preview` and `check`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tests.cli.test_conf import config
from tests.helpers import assert_within, noise
from tvdata import transforms as T
from tvdata.cli import findings, main
from tvdata.preview import drawing
from tvdata.sources import ImagePairs

COMMON = ["augment=patches", "augment.size=32", "data.num_workers=0"]
SCENES = ["data=scenes", *COMMON, "data.train.classes=[a,b,c]", "data.train.bands=[4,2,0,1]"]
SCENES += ["data.fields={image:{min_value:-1000,max_value:1000}}", "data.predict.root=val/images"]
SCENES += [f"data.{split}.{key}={split}/{key}" for split in ("train", "val") for key in ("images", "masks")]
PAIRS = ["data=pairs", *COMMON, "data.train.images=high", "data.train.low=low", "data.train.low_suffix=x4"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_scenes():
    scenes = {}
    for seed, split in enumerate(("train", "val")):
        scenes[split] = bands = np.random.default_rng(seed).integers(-1500, 1500, (150, 80, 5), np.int16)
        for key, pixels in {"images": bands, "masks": (bands[..., 0] % 3).astype(np.uint8)}.items():
            Path(split, key).mkdir(parents=True)
            layout = {"planarconfig": "contig"} if key == "images" else {}
            tifffile.imwrite(
                f"{split}/{key}/a.tif", pixels, tile=(16, 16), photometric="minisblack", **layout
            )
    return scenes


def write_pairs():
    for folder in ("high", "low"):
        Path(folder).mkdir()
    for number in range(10):
        low = noise(12, 14 + number, seed=number)
        Image.fromarray(low.repeat(4, 0).repeat(4, 1)).save(f"high/{number}.png")
        Image.fromarray(low).save(f"low/{number}x4.png")


def checked(capsys, overrides):
    main(["check", *overrides, "check.json=true"])
    return json.loads(capsys.readouterr().out)


def test_scenes_beyond_the_pixel_limit_train_stitch_check_and_preview(monkeypatch, capsys):
    scenes = write_scenes()
    expected = {
        key: (each[..., [4, 2, 0, 1]].clip(-1000, 1000) + 1000) / 2000 for key, each in scenes.items()
    }
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    for module, limits in {
        findings: {"_PIXELS_AT_ONCE": 1, "_BLOCK_ROWS": 32},
        drawing: {"_WHOLE_PIXELS": 2000, "_MIDDLE": 32},
    }.items():
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)
    data, stitcher = instantiate(config(*SCENES).data), tvdata.Stitcher()
    assert next(data.batches("train"))["image"].shape == (16, 4, 32, 32)
    ((_, whole),) = [
        each for batch in data.batches("predict") for each in stitcher.add(batch, batch["image"])
    ]
    np.testing.assert_allclose(whole.permute(1, 2, 0), expected["val"], atol=1e-6)
    splits = checked(capsys, [*SCENES, "data.predict.root=null"])["splits"]
    assert (splits["train"]["samples"], splits["val"]["samples"]) == (1, 15)
    assert (
        list(splits["train"]["counts"]["mask"].values())
        == np.bincount(scenes["train"][..., 0].ravel() % 3).tolist()
    )
    assert splits["train"]["statistics"]["image"]["std"] == pytest.approx(expected["train"].std((0, 1)))
    for split in ("train", "val"):
        main(["preview", *SCENES, f"preview.split={split}", f"preview.path={split}.png"])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert all(np.asarray(Image.open(f"{split}.png")).std() > 10 for split in ("train", "val"))


def test_pairs_match_check_and_preview(capsys):
    write_pairs()
    data = instantiate(config(*PAIRS).data)
    for batch in (next(data.batches(split)) for split in ("train", "val")):
        assert torch.equal(batch["low"], batch["image"][..., ::4, ::4])
    statistics = checked(capsys, PAIRS)["splits"]["train"]["statistics"]
    assert statistics["low"]["mean"] == pytest.approx(statistics["image"]["mean"])
    main(["preview", *PAIRS, "preview.path=pairs.png"])
    assert np.asarray(Image.open("pairs.png")).std() > 10


def test_without_a_second_folder_each_crop_is_shrunk():
    Image.fromarray(noise(41, 50)).save("a.png")
    data = tvdata.DataModule(
        train=ImagePairs(".", stride=3), train_transforms=[T.RandomCrop(24)], num_workers=0
    )
    batch = next(data.batches("train"))
    expected = torch.nn.functional.interpolate(batch["image"], 8, mode="bicubic", antialias=True)
    assert_within(batch["low"], expected.clamp(0, 1), 0.01)
    assert data.preview().width > 224


def test_an_image_without_its_partner_is_named():
    write_pairs()
    with pytest.raises(FileNotFoundError, match=r"10 of 10 .* '0\.png'.* '0x4\.png'.* Set low_suffix="):
        ImagePairs("high", "low", stride=4)
