import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

from benchmarks import contenders, gpu, mosaic, operations, report, small, suites, workload
from benchmarks.harness import measure
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload
from tests.benchmarks.helpers import CPU, assert_comparable, assert_same_mean, batches
from tvdata import transforms as T


def shrunk(suite, name, work, size=16):
    (case,) = suite(replace(RECIPES[name], size=size), work)
    return case


@pytest.mark.parametrize("name", [*RECIPES, "stacked", "layouts"])
def test_contenders_make_comparable_batches(work, name):
    if name == "layouts":
        (case,) = suites.layouts(work)
    else:
        case = (
            shrunk(suites.pipeline, name, work) if name in RECIPES else shrunk(suites.stacked, "basic", work)
        )
    made = batches(case)
    assert next(iter(made.values()))["image"].shape == (32, 3, 16, 16)
    if name == "randaugment":  # Kornia's few draws for a whole batch have no such statistics.
        made = {contender: batch for contender, batch in made.items() if "Kornia" not in contender}
    assert_comparable(made)


@pytest.mark.parametrize("name", ["basic", "segmentation"])
def test_every_peer_has_a_tuned_form_that_reuses_its_batch(few, name):
    runs, _ = shrunk(suites.pipeline, name, few).prepare()
    tuned = [contender for contender in runs if "tuned" in contender]
    assert [contender.replace(", tuned", "") for contender in tuned] == list(runs)[1::2]
    for contender in tuned:
        first, second = runs[contender](), runs[contender]()
        assert [first[key].data_ptr() for key in first] == [second[key].data_ptr() for key in first]


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.targets])
def test_every_contenders_targets_follow_its_pixels(monkeypatch, name):
    mask = np.zeros((90, 120), np.uint8)
    mask[20:60, 15:70] = 7
    targets = {"mask": mask, "boxes": np.float32([[15, 20, 70, 60]]), "labels": np.array([7])}
    monkeypatch.setattr(workload, "generated_targets", lambda *_: targets)
    work = Workload([np.dstack([mask // 7 * 255] * 3)] * 8, "a white box", CPU)
    centres = torch.arange(64) + 0.5
    for contender, batch in batches(shrunk(suites.pipeline, name, work, 64)).items():
        white = batch["image"][:, 0] > 0
        if "mask" in batch:
            marked = batch["mask"] == 7
        else:
            assert (batch["labels"] == 7 * batch["instance_valid"]).all(), contender
            left, top, right, bottom = batch["boxes"][:, 0].T[..., None]
            rows, columns = (top < centres) & (centres < bottom), (left < centres) & (centres < right)
            marked = rows[:, :, None] & columns[:, None]
        assert (marked & white).sum() / (marked | white).sum() > 0.9, contender


def test_rendering_alone_makes_the_same_batch(work):
    steps = RECIPES["basic"].tvdata
    torch.testing.assert_close(
        contenders.tvdata_rendering(steps, work)()["image"], contenders.tvdata_batch(steps, work)()["image"]
    )


def test_a_missing_peer_is_named(work, monkeypatch):
    monkeypatch.setitem(sys.modules, "kornia", None)
    case = shrunk(suites.pipeline, "basic", replace(work, photos=work.photos[:2]))
    result = measure(case, rounds=1, seconds=0)
    assert len(result.seconds) == len(case.contenders) - 2
    assert "Left out: Kornia (no antialiasing), as kornia is not installed." in report.table(result)


@pytest.mark.parametrize("operation", operations.OPERATIONS, ids=lambda operation: operation.title)
def test_single_operations_do_the_same_work_unless_bare(few, operation):
    side, size = operation.side // 16, operation.size // 16
    cases = operations.single(replace(operation, side=side, size=size), few)
    for case, dtype in zip(cases, (torch.uint8, torch.float32), strict=True):
        made = batches(case)
        ours = made.pop(next(iter(made)))
        assert (ours.shape, ours.dtype) == ((4, 3, size, size), torch.float32)
        for name, theirs in made.items():
            if not name.endswith("bare"):
                fixed = operation.title.startswith(("Resize", "Horizontal"))
                torch.testing.assert_close(theirs, ours, atol=2 / 255 if fixed else 6, rtol=0)
            elif operation.erasing or "tensor" in name:
                assert theirs.shape == (3, size, size)
                assert theirs.dtype == (torch.float32 if operation.erasing else dtype)
            else:
                assert theirs.size == (size, size)


def test_the_gpu_pipelines_run_on_the_cpu(few):
    shapes = [batch["image"].shape for case in gpu.on_device(few) for batch in batches(case).values()]
    assert shapes == [(4, 3, 16, 16)] * 12
    pytest.importorskip("torchcodec")
    for case in gpu.decoding(few):
        host, device = batches(case).values()
        torch.testing.assert_close(host["image"], device["image"])


def test_every_small_image_is_a_padded_crop_of_its_own_photo_or_the_mirror_of_one(few):
    (case,) = small.small(few, batch_size=160)
    padded = torch.nn.functional.pad(small.dataset(few, 4)[0], [4] * 4)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (contenders.MEAN_255, contenders.STD_255))
    crops = torch.stack([padded[..., y : y + 32, x : x + 32] for y, x in product(range(9), repeat=2)], 1)
    candidates = ((torch.cat([crops, crops.flip(-1)], 1) - mean) / std).flatten(2)
    for name, batch in batches(case).items():
        assert (batch["image"].shape, batch["image"].dtype) == ((160, 3, 32, 32), torch.float32)
        pairs = zip(batch["image"].flatten(1), batch["label"], strict=True)
        errors = torch.stack([(candidates[label] - image).abs().amax(1) for image, label in pairs])
        error, found = errors.min(1)
        assert error.max() < 1e-4, name
        flips, tops, lefts = np.unravel_index(found.numpy(), (2, 9, 9))
        assert 0.35 < flips.mean() < 0.65 and set(tops) == set(lefts) == set(range(9)), name


def test_the_mosaic_steps_are_those_of_the_detect_preset():
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        preset = instantiate(compose("config", ["augment=detect", "augment.size=640"]).augment.train)
    assert [repr(step) for step in preset.values() if step] == list(map(repr, mosaic.steps(T, 640)))


def test_opencv_makes_comparable_mosaics_whose_boxes_follow_the_pixels(monkeypatch):
    photo = np.zeros((45, 60, 3), np.uint8)
    photo[10:30, 8:35] = 255
    targets = {"boxes": np.float32([[8, 10, 35, 30]]), "labels": np.array([7])}
    monkeypatch.setattr(workload, "generated_targets", lambda *_: targets)
    (case,) = mosaic.mosaic(Workload([photo] * 16, "a white box", CPU), size=96)
    made = batches(case)
    assert_comparable(made)
    counts = [batch["instance_valid"].sum(1).float() for batch in made.values()]
    centres = torch.arange(96) + 0.5
    for (name, batch), count in zip(made.items(), counts, strict=True):
        assert_same_mean(counts[0], count, name)
        assert (batch["labels"] == 7 * batch["instance_valid"]).all(), name
        red = batch["image"][:, 0] * contenders.STD_255[0] + contenders.MEAN_255[0]
        white = red > 0.6 * red.amax((1, 2), keepdim=True)
        left, top, right, bottom = batch["boxes"].movedim(-1, 0)[..., None]
        rows, columns = (top < centres) & (centres < bottom), (left < centres) & (centres < right)
        marked = (rows[..., :, None] & columns[..., None, :]).any(1)
        assert (marked & white).sum() / (marked | white).sum() > 0.9, name
