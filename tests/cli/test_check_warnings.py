"""What `tvdata check` makes of warnings, of doubtful values and of unusual names."""

import io
import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tests.helpers import noise
from tests.sources.annotated import picture
from tvdata.cli import main, words
from tvdata.cli.survey import Survey
from tvdata.sources import Arrays, ImageFolder


def test_the_category_decides_and_not_the_words(capsys):
    picture(Path("data/cat/1.jpg"))
    picture(Path("data/loose.jpg"))
    Path("data/left out").mkdir()
    with pytest.raises(SystemExit):
        main(["check", "data=folder", "data.train.root=data", "data.val_fraction=null", "check.json=true"])
    report = json.loads(capsys.readouterr().out)
    (fault,), (note,) = report["faults"], report["notes"]
    assert "'loose.jpg'" in fault["message"] and "not classes: 'left out'" in note["message"]


def surveyed(samples, **options):
    survey = Survey()
    survey.read(tvdata.DataModule(train=samples, **options), None)
    return [
        [each["message"] for each in entries if each["kind"] == "values"]
        for entries in (survey.faults, survey.notes)
    ]


@pytest.mark.parametrize(("count", "fault"), [(1, False), (4, True)])
def test_what_a_default_discards_is_counted_over_all_samples(count, fault):
    Path("data").mkdir()
    for number in range(40):
        Image.new("RGBA", (8, 8), (number, 0, 0, 255 * (number < 40 - count))).save(f"data/{number:02}.png")
    faults, notes = surveyed(ImageFolder("data"))
    (message,) = faults + notes
    assert bool(faults) == fault
    assert f"{count} of 40 samples checked" in message and f"{40 - count}.png" in message


def test_undeclared_targets_are_faults_and_a_chance_likeness_is_nothing():
    image, boxes = noise(30, 40), np.array([[1, 2, 20, 20]])
    (fault,), notes = surveyed([{"image": image, "where": boxes, "other": boxes * n} for n in (1, 9, 9)])
    assert "'where' seems to hold boxes" in fault and not notes


def test_class_ids_in_vectors_of_one_are_counted_as_ids():
    labels = np.array([[2], [2], [0]])
    survey, source = Survey(), Arrays({"image": noise(3, 4, 4), "label": labels}, classes=["a", "b", "c"])
    survey.read(tvdata.DataModule(train=source), None)
    assert survey.splits["train"]["counts"] == {"label": {"a": 1, "b": 0, "c": 2}}


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_in_another_encoding_survive_the_report(monkeypatch, encoding):
    name = os.fsdecode(b"caf\xe9")
    picture(Path("data", name, "1.jpg"))
    Path("data", name, "\u732b.jpg").write_text("no picture")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding, write_through=True)
    )
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["check", "data=folder", "data.train.root=data", "data.val_fraction=null"])
    assert rb"label: caf\udce9 (1)" in printed.getvalue()
    assert json.loads(next(Path().rglob("check.json")).read_text())["splits"]["train"]["counts"] == {
        "label": {name: 1}
    }


@pytest.mark.parametrize(
    "key", ["left.rgb", "Wärme 猫🐈", "a:b, {c} [d]=$e ${f}", 'it\'s "so"\\', "1", "null", "a\nb"]
)
def test_overrides_can_be_pasted_whatever_the_keys(key):
    rng = np.random.default_rng(0)
    samples = [
        {"image": noise(5, 7), key: rng.normal(9, 3, (2, 5, 7)), "z": np.full((5, 7), 2.0)} for _ in range(4)
    ]
    fields = {
        key: {"kind": "image", "layout": "chw"},
        "z": {"kind": "dense", "invalid": float("inf"), "fill": 1e-5},
    }
    survey = Survey()
    survey.read(tvdata.DataModule(train=samples, fields=fields), None)
    Path("conf").mkdir()
    Path("conf/config.yaml").write_text(yaml.safe_dump({"data": {"fields": fields}}))
    with initialize_config_dir(str(Path("conf").absolute()), version_base="1.3"):
        config = compose("config", words.split("check", shlex.split(shlex.join(survey.overrides)))[0])
    pasted = instantiate(config.data, _target_=tvdata.DataModule, train=lambda: samples, num_workers=0)
    batch = next(pasted.batches("train"))
    for name in ("image", key):
        np.testing.assert_allclose(batch[name].mean((0, 2, 3)), 0, atol=1e-3)
        np.testing.assert_allclose(batch[name].std((0, 2, 3), correction=0), 1, atol=1e-3)
    assert batch["z"].shape == (4, 1, 5, 7)
