"""Each recipe learns its generated data, leaves filler out of its score, and takes real data."""

import re
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch
from PIL import Image

from tests.examples.conftest import EXAMPLES

CLASSIFICATION = "own_app/classification"


def score_with_spoilt_rows(run, metric, *, blank, filler):
    """Validate with every other row's image blanked, or marked as filler, or both."""
    finish = run.data.on_after_batch_transfer

    def spoil(packed, index):
        batch = finish(packed, index)
        if blank:
            batch["image"][::2] = 0
        batch["tvdata"]["filler"][::2] = filler
        return batch

    with patch.object(run.data, "on_after_batch_transfer", spoil):
        return run.trainer.validate(run.model, datamodule=run.data, verbose=False)[0][metric]


def assert_filler_is_not_scored(run, metric):
    half = score_with_spoilt_rows(run, metric, blank=False, filler=True)
    assert score_with_spoilt_rows(run, metric, blank=True, filler=True) == pytest.approx(half)
    assert score_with_spoilt_rows(run, metric, blank=True, filler=False) < half - 0.1


@pytest.mark.parametrize(
    ("name", "metric", "least", "overrides"),
    [
        (CLASSIFICATION, "val/accuracy", 0.8, ["trainer.max_epochs=2", "data.val.count=128"]),  # chance: 1/4
        ("segmentation", "val/miou", 0.5, []),  # calling everything ground scores under 1/4
        ("detection", "val/ap", 0.4, ["trainer.max_epochs=3", "data.val.count=32"]),
        pytest.param(
            "instances",
            "val/ap50",
            0.4,
            ["trainer.max_epochs=3", "data.val.count=32"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_recipe_learns(example, name, metric, least, overrides):
    run = example(name, *overrides)
    assert run.scores[metric] > least
    assert_filler_is_not_scored(run, metric)


@pytest.mark.slow
def test_detection_scores_an_odd_count_of_oblong_images_on_two_ranks():
    overrides = ["trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "trainer.max_epochs=1"]
    overrides += ["data.train.count=4", "data.val.count=3", "data.backend=torch", "augment.size=[32,64]"]
    command = [sys.executable, EXAMPLES / "detection.py", *overrides]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^val/ap50: [\d.]+%$", done.stdout, re.MULTILINE)


def test_pose_beats_the_mean_pose(example):
    run = example("pose")
    batches = list(run.data.batches("val"))
    points = torch.cat([batch["keypoints"][:, 0, :, :2] for batch in batches])
    sides = (points.amax(1) - points.amin(1)).amax(1, keepdim=True)
    guess = ((points - points.mean(0)).norm(dim=2) < 0.1 * sides).float().mean()
    assert run.scores["val/pck"] > max(0.7, 2 * guess)
    assert_filler_is_not_scored(run, "val/pck")


def test_simclr_beats_an_untrained_encoder(example):
    untrained = example("simclr", "model.lr=0", "trainer.max_epochs=1").scores["val/knn"]
    run = example("simclr")
    assert run.scores["val/knn"] > max(0.9, untrained + 0.1)
    assert_filler_is_not_scored(run, "val/knn")


def test_simclr_trains_on_a_folder_without_classes(example, tmp_path):
    for number in range(10):
        Image.new("RGB", (16, 16), (25 * number, 0, 0)).save(tmp_path / f"{number}.png")
    run = example(
        "simclr", "data=folder", f"data.train.root={tmp_path}", "augment.size=16", "trainer.max_epochs=1"
    )
    assert (run.trainer.global_step, run.scores) == (1, {})


def test_a_sample_is_not_its_own_neighbour():
    from simclr import NeighbourAccuracy

    twins = torch.eye(4).repeat(2, 1)
    assert NeighbourAccuracy(k=1)(twins, torch.tensor([0, 1, 2, 3, 0, 0, 0, 0])) == 0.25


def test_pipelines_from_torchvision_learn(example):
    assert example("from_torchvision").scores["val/accuracy"] > 0.8  # chance: 1/3


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("pose", ["data=objects"], "data.train.keypoints=true data.train.per_instance=true"),
        ("segmentation", ["data=figures"], "data.train.classes="),
    ],
)
def test_unsuitable_data_is_refused(example, name, overrides, message):
    with pytest.raises(ValueError, match=message):
        example(name, *overrides)


FLOWERS = "data=folder data.train.root={0}/flowers"
COCO = "data=coco data.train.images={0}/coco/train2017 data.train.annotations={0}/coco/annotations/"
PEOPLE = "person_keypoints_train2017.json data.train.keypoints=true data.train.per_instance=true"


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        (CLASSIFICATION, FLOWERS),
        ("simclr", FLOWERS),
        ("detection", "data=voc data.train.root={0}/bccd"),
        ("detection", COCO + "instances_train2017.json"),
        ("instances", COCO + "instances_train2017.json data.train.masks=true augment.size=128"),
        ("pose", COCO + PEOPLE),
    ],
)
@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_recipe_takes_real_data(example, test_data, name, overrides):
    few_steps = ["data.batch_size=2", "trainer.max_epochs=1"]
    few_steps += ["++trainer.limit_train_batches=2", "++trainer.limit_val_batches=2"]
    run = example(name, *[word.format(test_data) for word in overrides.split()], *few_steps)
    assert run.trainer.global_step == 2
    assert run.scores
    assert all(weights.isfinite().all() for weights in run.model.parameters())
