import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks import contenders, gpu, loading, operations, report, suites, workload
from benchmarks.goals import Goal
from benchmarks.harness import Case, measure, self_timed
from benchmarks.publish import publish
from benchmarks.recipes import RECIPES
from benchmarks.record import Record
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
    made = batches(case)
    ours = made.pop(next(iter(made)))
    image = ours["image"]
    assert image.shape == (32, 3, 16, 16)
    for contender, batch in made.items():
        assert batch.keys() - {"tvdata"} == ours.keys() - {"tvdata"}
        for key in batch.keys() - {"tvdata"}:
            assert (batch[key].dtype, batch[key].ndim) == (ours[key].dtype, ours[key].ndim)
        assert batch["image"].shape == image.shape
        if name == "randaugment" and contender.startswith("Kornia"):
            continue  # One draw for the whole batch has no such statistics.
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


@pytest.fixture(scope="module")
def few(work):
    return replace(work, photos=work.photos[:4])


@pytest.mark.parametrize("operation", operations.OPERATIONS, ids=lambda operation: operation.title)
def test_single_operations_do_the_same_work_unless_bare(few, operation):
    side, size = operation.side // 16, operation.size // 16
    cases = operations.single(replace(operation, side=side, size=size), few)
    for case, dtype in zip(cases, (torch.uint8, torch.float32), strict=True):
        made = batches(case)
        ours = made.pop(next(iter(made)))
        assert (ours.shape, ours.dtype) == ((4, 3, size, size), torch.float32)
        for name, theirs in made.items():
            if name.endswith("same work"):
                fixed = operation.title.startswith(("Resize", "Horizontal"))
                torch.testing.assert_close(theirs, ours, atol=2 / 255 if fixed else 6, rtol=0)
            elif operation.erasing or "tensor" in name:
                assert theirs.shape == (3, size, size)
                assert theirs.dtype == (torch.float32 if operation.erasing else dtype)
            else:
                assert theirs.size == (size, size)


def test_bare_decoding_covers_the_files_that_tvdata_packs(few, monkeypatch):
    decoded, decode = [], loading.simplejpeg.decode_jpeg
    monkeypatch.setattr(
        loading.simplejpeg,
        "decode_jpeg",
        lambda data, **how: decoded.append(bytes(data)) or decode(data, **how),
    )
    seen = []
    for suite in (loading.jpeg, loading.threads):
        for case in suite(few):
            for run in case.prepare()[0].values():
                decoded.clear()
                run()
                assert len(decoded) == case.images
                seen.append(set(decoded))
    assert seen == [seen[0]] * 5


def test_cached_contenders_read_no_jpeg_and_one_packs_no_pixels(few, monkeypatch):
    for case in loading.cache(few):
        runs, _ = case.prepare()
        made = {name: run() for name, run in runs.items()}
        assert made["tvdata, on_device=True"].buffer.numel() < made["tvdata, packed"].buffer.numel()
        assert [batch["image"].shape for batch in list(made.values())[2:]] == [(4, 3, 16, 16)] * 3
        monkeypatch.delattr(loading.simplejpeg, "decode_jpeg")
        assert len(runs["tvdata, packed"]()) == 4


def test_the_gpu_pipelines_run_on_the_cpu(few):
    shapes = [batch["image"].shape for case in gpu.on_device(few) for batch in batches(case).values()]
    assert shapes == [(4, 3, 16, 16)] * 9
    for case in gpu.decoding(few):
        host, device = batches(case).values()
        torch.testing.assert_close(host["image"], device["image"])


def test_every_training_contender_takes_the_same_steps(few):
    def model():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 2, 16), torch.nn.Flatten())

    for case in gpu.training(few, model, steps=6):
        losses = batches(case)
        assert case.images == 24
        assert [each.shape for each in losses.values()] == [(6,)] * 3
        assert losses["Synthetic tensors"][-1] < losses["Synthetic tensors"][0]


def timed(goals=(), **seconds):
    contenders = {name: lambda each=each: lambda: each for name, each in seconds.items()}
    return measure(Case("Work", contenders, 1000, self_timed, goals=goals), rounds=3, seconds=0)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (Goal(4, "peer"), ("peer_b", "4.00x", "met")),
        (Goal(5, "peer"), ("peer_b", "4.00x", "missed")),
        (Goal(1.2, "quick", "cost"), ("quick", "2.00x the time", "missed")),
        (Goal(2.5, "quick", "cost"), ("quick", "2.00x the time", "met")),
        (Goal(0.98, "quick", "share"), ("quick", "50.0%", "missed")),
        (Goal(400, kind="rate"), ("", "500 images/s", "met")),
        (Goal(1, "absent"), ("absent", "", "not measured")),
    ],
)
def test_a_target_is_judged_against_the_fastest_peer(goal, expected):
    (verdict,) = timed([goal], ours=2, peer_a=20, peer_b=8, quick=1).verdicts
    assert (verdict.against, verdict.measured, verdict.outcome) == expected


def test_publishing_replaces_only_the_figures_and_shows_losses(tmp_path):
    page, file = tmp_path / "performance.md", tmp_path / "timings.json"
    page.write_text("Before\n<!-- figures -->\nstale\n<!-- /figures -->\nAfter\n")
    Record({"Device": "cpu"}, suites={"work": [timed([Goal(5, "slow")], ours=2, slow=8, quick=1)]}).save(file)
    publish([Record.load(file)], page)
    text = page.read_text()
    assert text.startswith("Before\n<!-- figures -->\n") and text.endswith("<!-- /figures -->\nAfter\n")
    assert "stale" not in text
    assert "| Work | slow | at least 5.00x | 4.00x | **missed** |" in text
    assert "| Work | 2,000 ±0% | 8,000 ±0% (4.00x) | 1,000 ±0% (**0.50x**) |" in text
    assert Image.open(tmp_path / "images" / "performance.png").format == "PNG"
    with pytest.raises(SystemExit, match="--quick run is too short"):
        publish([replace(Record.load(file), quick=True)], page)
    assert page.read_text() == text
    page.write_text("No markers")
    with pytest.raises(SystemExit, match="needs the lines <!-- figures -->"):
        publish([Record.load(file)], page)


def test_timings_of_another_setup_or_format_are_refused(tmp_path):
    file = tmp_path / "timings.json"
    Record({"CPU": "one"}).save(file)
    with pytest.raises(SystemExit, match=r"another setup \(CPU\)"):
        Record({"CPU": "other"}).take_over(file)
    file.write_text(json.dumps({"version": 1}))
    with pytest.raises(SystemExit, match=r"timings\.json.*version 1, not 2"):
        Record.load(file)


def test_the_command_prints_tables_and_merges_into_its_file(tmp_path):
    file = tmp_path / "timings.json"

    def command(suite):
        return subprocess.check_output(
            [sys.executable, "-m", "benchmarks", "--quick", "--only", suite, "--json", file],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"TVDATA_TEST_DATA": "", "OMP_NUM_THREADS": "2"},
            text=True,
        )

    printed = command("layouts")
    record = Record.load(file)
    assert record.setup["Threads"] == 1
    assert "- Input: generated images" in printed
    (result,) = record.results
    assert [len(times) for times in result.seconds.values()] == [3] * 4
    assert all(f"| {name} |" in printed for name in result.seconds)
    assert "slowest array or tensor layout" in printed
    assert "| at most 1.20x the time |" in command("jpeg")
    merged = Record.load(file).suites
    assert (list(merged), merged["layouts"]) == (["jpeg", "layouts"], [result])
