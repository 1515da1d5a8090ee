import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import contenders, report, suites, workload
from benchmarks.harness import Case, measure, self_timed
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload, generated_photo

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def work():
    photos = [generated_photo(seed, (30, 50)) // np.uint8([1, 2, 4]) for seed in range(32)]
    return Workload(photos, "tiny", CPU, size=16)


def batches(case):
    torch.manual_seed(0)
    runs, _ = case.prepare()
    assert len(runs) > 1
    return {name: run() for name, run in runs.items()}


def small(suite, name, work, size=16):
    (case,) = suite(replace(RECIPES[name], size=size), work)
    return case


@pytest.mark.parametrize("name", [*RECIPES, "stacked", "layouts"])
def test_contenders_make_comparable_batches(work, name):
    if name == "layouts":
        (case,) = suites.layouts(work)
    else:
        case = small(suites.pipeline, name, work) if name in RECIPES else small(suites.stacked, "basic", work)
    ours, *others = batches(case).values()
    image = ours["image"]
    assert image.shape == (32, 3, 16, 16)
    for batch in others:
        assert batch.keys() - {"tvdata"} == ours.keys() - {"tvdata"}
        for key in batch.keys() - {"tvdata"}:
            assert (batch[key].dtype, batch[key].ndim) == (ours[key].dtype, ours[key].ndim)
        assert batch["image"].shape == image.shape
        for statistic in (torch.mean, torch.std):
            # Each library has its own draws, so allow four standard errors.
            a, b = statistic(image, (2, 3)), statistic(batch["image"], (2, 3))
            error = ((a.var(0) + b.var(0)) / len(a)).sqrt()
            assert ((a.mean(0) - b.mean(0)).abs() < 4 * error + 0.03).all()


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.targets])
def test_every_contenders_targets_follow_its_pixels(monkeypatch, name):
    mask = np.zeros((90, 120), np.uint8)
    mask[20:60, 15:70] = 7
    targets = {"mask": mask, "boxes": np.float32([[15, 20, 70, 60]]), "labels": np.array([7])}
    monkeypatch.setattr(workload, "generated_targets", lambda *_: targets)
    work = Workload([np.dstack([mask // 7 * 255] * 3)] * 8, "a white box", CPU)
    centres = torch.arange(64) + 0.5
    for contender, batch in batches(small(suites.pipeline, name, work, 64)).items():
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


def test_contenders_take_turns_and_the_warm_up_is_not_counted():
    calls = []

    def contender(name, times):
        return lambda: lambda: calls.append(name) or times.pop(0)

    times = {"a": [9, 0.001, 0.005, 0.002], "b": [9, 0.006, 0.006, 0.006]}
    case = Case("Work", {name: contender(name, each) for name, each in times.items()}, 4, self_timed)
    result = measure(case, rounds=3, seconds=0)
    assert calls == ["a", "b"] * 4
    assert report.table(result).splitlines()[-2:] == [
        "| a | 2.000 | 1.500 to 3.500 | 500.0 | 2,000 | 1.00x | 3 |",
        "| b | 6.000 | 6.000 to 6.000 | 1,500.0 | 667 | 3.00x | 3 |",
    ]


def test_a_slow_contender_gets_fewer_rounds_but_at_least_three():
    case = Case("Work", {cost: lambda cost=cost: lambda: cost for cost in (0.1, 0.6, 5)}, clock=self_timed)
    result = measure(case, rounds=6, seconds=0, budget=2)
    assert [len(times) for times in result.seconds.values()] == [6, 4, 3]


def test_a_missing_peer_is_named(work, monkeypatch):
    monkeypatch.setitem(sys.modules, "kornia", None)
    case = small(suites.pipeline, "basic", replace(work, photos=work.photos[:2]))
    result = measure(case, rounds=1, seconds=0)
    assert len(result.seconds) == len(case.contenders) - 1
    assert "Left out: Kornia (no antialiasing), as kornia is not installed." in report.table(result)


def test_a_wrong_data_folder_is_not_replaced_by_generated_images(monkeypatch, tmp_path):
    monkeypatch.setenv("TVDATA_TEST_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"No \.jpg file under .*flowers.*TVDATA_TEST_DATA"):
        Workload.load(2, CPU)


def test_the_command_prints_tables_and_writes_json(tmp_path):
    file = tmp_path / "timings.json"
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", "--quick", "--only", "layouts", "--json", file],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"TVDATA_TEST_DATA": "", "OMP_NUM_THREADS": "2"},
        text=True,
    )
    record = json.loads(file.read_text())
    assert record["setup"]["Threads"] == 1
    assert "- Input: generated images" in printed
    (result,) = record["results"]
    assert [len(times) for times in result["seconds"].values()] == [3] * 4
    assert all(f"| {name} |" in printed for name in result["seconds"])
    assert "slowest array or tensor layout" in printed
