"""The configs and the commands, on URLs."""

import json
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

from tests.remote.stores import KEY, SECRET, files_of, zipped
from tvdata import cli

SMALL = ["augment.size=8", "data.num_workers=0", "data.backend=torch"]


@pytest.fixture
def run(s3, monkeypatch, tmp_path):
    """Runs a command with the server's options, of which the secret comes from the environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("S3_SECRET", SECRET)
    options = "data.train.storage_options"
    given = [f"{options}.endpoint_url={s3.endpoint}", f"+{options}.key={KEY}"]
    given += [f"+{options}.secret=${{oc.env:S3_SECRET}}", "hydra.run.dir=run", *SMALL]
    return lambda command, *words: cli.main([command, "data=remote", *given, *words])


@pytest.mark.parametrize("url", ["s3://{}/photos", "zip://photos::s3://{}/a.zip"])
def test_preview_draws_what_it_draws_of_local_files(url, run, s3, local, tmp_path):
    bucket = s3.bucket(files_of(local) | {"a.zip": zipped(files_of(local))})
    run("preview", f"data.train.root={url.format(bucket)}", "preview.path=there.png")
    run("preview", f"data.train.root={local}/photos", "preview.path=here.png")
    assert Image.open("there.png").tobytes() == Image.open("here.png").tobytes()
    assert not any(SECRET.encode() in data for data in files_of(tmp_path).values())


def test_check_names_a_denied_object(run, s3, local, tmp_path, capsys):
    s3.deny(bucket := s3.bucket(files_of(local)), key := "photos/cat/2.jpg")
    with pytest.raises(SystemExit, match="1"):
        run("check", f"data.train.root=s3://{bucket}/photos")
    report = json.loads(Path("run/check.json").read_text())
    assert sum(split["samples"] for split in report["splits"].values()) == 7
    (fault,) = report["faults"]
    assert f"s3://{bucket}/{key}" in fault["message"]
    assert SECRET not in str(capsys.readouterr())
    assert not any(SECRET.encode() in data for data in files_of(tmp_path).values())


@pytest.mark.filterwarnings("ignore:.*same image")
@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("folder", ["root=@photos"]),
        ("table", ["file=@labels.csv"]),
        ("masks", ["images=@pairs/images", "masks=@pairs/masks"]),
        ("coco", ["images=@photos", "annotations=@coco.json"]),
        ("arrays", ["images=@images.npy", "labels=@labels.npy"]),
    ],
)
def test_val_uses_the_options_of_train(name, paths, s3, local):
    at = f"s3://{s3.bucket(files_of(local))}/"
    words = [f"data.{split}.{path.replace('@', at)}" for split in ("train", "val") for path in paths]
    options = ",".join(f"{key}:'{value}'" for key, value in s3.options.items())
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        cfg = compose("config", [f"data={name}", f"data.train.storage_options={{{options}}}", *words, *SMALL])
    batches = instantiate(cfg.data).batches("val")
    assert sum(len(batch["image"]) for batch in batches) == (7 if name == "folder" else 6)
