"""`preview` and `check` on videos, from the shipped configs."""

import json
from pathlib import Path

import numpy as np
import pytest
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tests.cli.test_conf import config
from tests.clips.videos import pictures, remux, sequential, write
from tvdata import transforms as T
from tvdata.cli import main

VIDEOS = ["data=videos", "augment=video", "data.train.root=videos", "data.num_workers=0", "augment.size=16"]


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)
    names = [Path("videos", "ab"[n % 2], f"{n}.mp4") for n in range(10)]
    return [write(name, pictures(4 + n, 24, 32, n)) for n, name in enumerate(names)]


def test_a_preview_shows_the_first_middle_and_last_frame():
    colours = np.uint8([[250, 0, 0], [90, 90, 0], [0, 250, 0], [0, 90, 90], [0, 0, 250]])
    samples = [{"clip": np.tile(colours[:, None, None], (1, 8, 8, 1))}]
    data = tvdata.DataModule(train=samples, fields={"clip": "clip"}, train_transforms=[T.CenterClip(3)])
    sheet = np.array(data.preview(samples=1, draws=1, size=32))
    # The original shows frames 0, 2 and 4, and the draw frames 1, 2 and 3.
    assert [(sheet == colour).all(2).sum() / 32**2 for colour in colours] == [1, 1, 2, 1, 1]


def test_the_configs_give_clips_of_both_splits(paths):
    data = instantiate(config(*VIDEOS, "augment.frames=3").data)
    shapes = [[batch["clip"].shape for batch in data.batches(split)] for split in ("train", "val")]
    assert {shape[1:] for split in shapes for shape in split} == {(3, 3, 16, 16)}
    assert (shapes[0][0][0], shapes[1][0][0], data.classes) == (8, 1, ["a", "b"])


def test_the_preview_command(paths):
    main(["preview", *VIDEOS, "preview.size=32", "preview.samples=2", "preview.path=sheet.png"])
    assert Image.open("sheet.png").height > 2 * 3 * 24


def test_check_measures_videos(paths, capsys):
    main(["check", *VIDEOS, "data.val_fraction=null", "check.json=true"])
    train = json.loads(capsys.readouterr().out)["splits"]["train"]
    pixels = np.concatenate(list(map(sequential, paths))).reshape(-1, 3) / 255
    assert train["sizes"]["frames"] == {"min": 4, "median": 8.5, "max": 13}
    assert train["statistics"]["clip"]["mean"] == pytest.approx(pixels.mean(0))
    assert train["statistics"]["clip"]["std"] == pytest.approx(pixels.std(0))


def test_check_names_broken_videos_and_copies_across_splits(paths, capsys):
    Path("held/a").mkdir(parents=True)
    remux(paths[0], Path("held/a/copy.mkv"), list)  # x264 may encode the same frames differently twice.
    paths[3].write_bytes(paths[3].read_bytes()[:500])
    with pytest.raises(SystemExit):
        main(["check", *VIDEOS, "data.val.root=held", "check.json=true"])
    faults = {each["kind"]: each["message"] for each in json.loads(capsys.readouterr().out)["faults"]}
    assert faults.keys() == {"unreadable", "duplicate"}
    assert "3.mp4" in faults["unreadable"] and "copy.mkv" in faults["duplicate"]


def test_fit_says_that_its_models_take_no_clips(paths):
    with pytest.raises(SystemExit, match=r"examples/video\.py"):
        main(["fit", *VIDEOS])


def test_bench_recommends_nothing_that_only_helps_images(paths, capsys):
    main(["bench", *VIDEOS, "bench.seconds=0.01", "trainer.accelerator=cpu"])
    printed = capsys.readouterr().out
    assert "more key frames" in printed and "data.cache" not in printed
