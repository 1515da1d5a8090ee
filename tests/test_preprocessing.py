"""The preprocessing that a checkpoint carries."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import Steps, assert_within, noise
from tests.transforms import test_catalogue as catalogue
from tvdata import Cache, DataModule, Pipeline
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.preprocessing import record, restore
from tvdata.sources import ImageFolder


def saved(value):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=True)


def checkpoint(transforms, classes=None, key="DataModule", extra=None, **settings):
    recorded = record(Engine(transforms, **settings), classes, **(extra or {}))
    return saved({"epoch": 0, key: {"version": 3, "seed": 0, "preprocessing": recorded}})


def folder(root, sizes):
    (root / "a").mkdir(parents=True)
    for number, size in enumerate(sizes):
        Image.fromarray(noise(*size, seed=number)).save(root / "a" / f"{number}.png")
    return sorted((root / "a").iterdir())


@pytest.mark.parametrize("name", [name for name in catalogue.NAMES if "fn" not in catalogue.CASES[name][0]])
def test_every_transform_comes_back_with_its_arguments(name):
    recorded = record(Engine([transform := catalogue.build(name)]), None)
    assert saved(recorded) == json.loads(json.dumps(recorded)) == recorded
    assert repr(restore(recorded)["transforms"]) == repr({name: transform})


def test_a_restored_pipeline_gives_the_same_batch():
    transforms = [T.Resize(20, "bicubic"), T.RandomApply([T.ColorJitter(0.5), T.Pad(1)]), T.RandomCrop(16)]
    fields = {
        "left": {"kind": "image", "max_value": 200, "normalize": {"mean": 0.5, "std": np.float32(0.25)}},
        "right": {"kind": "image", "normalize": None},
        "mask": {"ignore_index": 7},
        "boxes": {"format": "xywh"},
    }
    settings = {"fields": fields, "normalize": "imagenet", "memory_format": "contiguous", "dtype": "float16"}
    images = {key: noise(30, 41, seed=seed) // 2 for seed, key in enumerate(["image", "left", "right"])}
    samples = [images | {"mask": noise(30, 41)[..., 0], "boxes": [[9, 9, 20, 12]]}] * 4
    restored = Pipeline.from_checkpoint(checkpoint(transforms, np.array(["a", "b"]), "Mine", **settings))
    torch.testing.assert_close(
        restored(samples), Pipeline(transforms, **settings)(samples), atol=0, rtol=0, check_stride=True
    )
    assert restored.classes == ["a", "b"]


class Resize(T.Resize):
    def __repr__(self):
        raise RuntimeError


def altered():
    (transform := T.Pad(1)).fill = looped = []
    looped.append(looped)
    return transform


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Resize(8), r"test_preprocessing\.Resize \(at Resize\)"),
        (lambda: T.Compose({"inner": Steps(print)}), r"helpers\.Steps \(at Compose/transforms/inner\)"),
        (lambda: T.Batched(lambda images: images), r"<lambda> \(at Batched/fn\)"),
        (lambda: T.Batched(torch.nn.Tanh()), r"Tanh \(at Batched/fn\)"),
        (lambda: T.Batched(torch.tanh), r"tanh \(at Batched/fn\)"),
        (altered, r"Pad \(at Pad\)"),
    ],
)
def test_any_other_transform_is_saved_and_then_named(make, named):
    held = checkpoint([make()], [Path("a")], normalize={"mean": 0.5, "std": 0.5})
    with pytest.raises(ValueError, match=f"{named}.*transforms="):
        Pipeline.from_checkpoint(held)
    batch = Pipeline.from_checkpoint(held, transforms=[T.CenterCrop(2)])([np.zeros((4, 4), np.uint8)])
    assert batch["image"].tolist() == [[[[-1, -1], [-1, -1]]]]


@pytest.mark.parametrize("target", ["planted.Step", "tvdata.transforms.from_torchvision"])
def test_a_name_in_the_file_is_not_imported_or_called(target, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Step: pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="not one of tvdata's own"):
        restore(record(Engine([]), None) | {"transforms": {"step": {"_target_": target}}})
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            {"DataModule": {"version": 2, "seed": 0}},
            "does not hold the evaluation transforms.*earlier release",
        ),
        ({"state_dict": {}}, "no state of a tvdata.DataModule"),
        ({"hyper_parameters": {"root": Path("a")}}, "Python objects.*weights_only=False"),
        (None, "not a checkpoint"),
    ],
)
def test_a_file_says_what_it_lacks(content, message, tmp_path):
    file = tmp_path / "last.ckpt"
    file.write_text("text") if content is None else torch.save(content, file)
    with pytest.raises(ValueError, match=f"last.ckpt.*{message}"):
        Pipeline.from_checkpoint(file)


@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_files_are_read_in_the_mode_of_training(mode, tmp_path):
    first, second = folder(tmp_path, [(9, 9), (9, 9)])
    source = ImageFolder(tmp_path, mode=mode)
    pipeline = Pipeline.from_checkpoint(checkpoint([], fields=source.fields, extra={"datasets": [source]}))
    expected = np.stack([np.atleast_3d(Image.open(file).convert(mode)) for file in (first, second)]) / 255
    images = pipeline([{"image": first}, {"image": second.read_bytes()}])["image"]
    assert_within(images, torch.tensor(expected).float().permute(0, 3, 1, 2), 0.01)


def test_images_shrink_first_as_they_did_in_the_cache(tmp_path):
    files = folder(tmp_path / "photos", [(90, 61), (20, 24), (45, 100)])
    cached = DataModule(
        val=ImageFolder(tmp_path / "photos"),
        eval_transforms=[T.CenterCrop(16)],
        cache=Cache(tmp_path / "cache", max_side=40),
        num_workers=0,
    )
    pipeline = Pipeline.from_checkpoint(checkpoint([T.CenterCrop(16)], extra={"max_side": 40}))
    assert_within(pipeline(files)["image"], next(cached.batches("val"))["image"], 0.51)
