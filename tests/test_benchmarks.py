import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import contenders, report, suites
from benchmarks.harness import Case, measure, self_timed
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload, generated_photo

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def work():
    photos = [generated_photo(seed, (30, 50)) // np.uint8([1, 2, 4]) for seed in range(32)]
    return Workload(photos, "tiny", CPU, size=16)


@pytest.mark.parametrize("suite", [*RECIPES, "layouts"])
def test_contenders_make_comparable_batches(work, suite):
    torch.manual_seed(0)
    for case in suites.SUITES[suite](work):
        runs, _ = case.prepare()
        ours, *others = (run() for run in runs.values())
        assert others
        assert ours.shape == (32, 3, 16, 16)
        for batch in others:
            assert (batch.shape, batch.dtype) == (ours.shape, torch.float32)
            torch.testing.assert_close(batch.mean((0, 2, 3)), ours.mean((0, 2, 3)), atol=0.15, rtol=0)
            torch.testing.assert_close(batch.std((0, 2, 3)), ours.std((0, 2, 3)), atol=0, rtol=0.25)


def test_rendering_alone_makes_the_same_batch(work):
    steps = RECIPES["basic"].tvdata
    torch.testing.assert_close(
        contenders.tvdata_rendering(steps, work)(), contenders.tvdata_batch(steps, work)()
    )


def test_contenders_take_turns_and_the_warm_up_is_not_counted():
    calls = []

    def contender(name, times):
        return lambda: lambda: calls.append(name) or times.pop(0)

    times = {"a": [9, 9, 0.001, 0.005, 0.002], "b": [9, 9, 0.006, 0.006, 0.006]}
    case = Case("Work", {name: contender(name, each) for name, each in times.items()}, 4, self_timed)
    result = measure(case, rounds=3, seconds=0)
    assert calls == ["a", "b"] * 5
    assert report.table(result).splitlines()[-2:] == [
        "| a | 2.000 | 1.500 to 3.500 | 500.0 | 2,000 | 1.00x |",
        "| b | 6.000 | 6.000 to 6.000 | 1,500.0 | 667 | 3.00x |",
    ]


def test_a_missing_peer_is_named(work, monkeypatch):
    monkeypatch.setitem(sys.modules, "kornia", None)
    case = next(suites.SUITES["basic"](replace(work, photos=work.photos[:2])))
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
