import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tvdata.cli import bench, main
from tvdata.cli.survey import Survey
from tvdata.cli.verdict import Setup, verdict

FOLDER = ["data=folder", "data.train.root=photos", "data.backend=torch"]
TINY = ["data.train.count=8", "data.batch_size=4", "data.backend=torch", "trainer.accelerator=cpu"]


def failed_check(capsys, *overrides):
    with pytest.raises(SystemExit) as stop:
        main(["check", *overrides, "check.json=true"])
    assert stop.value.code == 1
    report = json.loads(capsys.readouterr().out)
    assert not report["ok"]
    return [f"{fault['kind']}: {fault['message']}" for fault in report["faults"]]


def test_a_sweep_flag_may_stand_between_overrides():
    main(["preview", *TINY, "preview.size=64", "-m", "preview.draws=1,2"])
    assert [Image.open(path).width for path in sorted(Path().rglob("preview.png"))] == [168, 240]


def test_check_agrees_with_numpy_and_its_override_can_be_pasted(photos, capsys):
    main(["check", *FOLDER, "data.val_fraction=null"])
    output = capsys.readouterr()
    assert "No faults." in output.out and "40/40" in output.err
    train = json.loads(next(Path().rglob("check.json")).read_text())["splits"]["train"]
    images = [np.array(Image.open(path)) for path in Path(photos).rglob("*.png")]
    pixels, heights = np.concatenate([i.reshape(-1, 3) for i in images]) / 255, [len(i) for i in images]
    assert train["statistics"]["image"]["mean"] == pytest.approx(pixels.mean(0), rel=1e-9)
    assert train["statistics"]["image"]["std"] == pytest.approx(pixels.std(0), rel=1e-9)
    assert train["sizes"]["height"] == {
        "min": min(heights),
        "median": np.median(heights),
        "max": max(heights),
    }
    assert train["counts"] == {"label": {"blue": 20, "red": 20}}

    pasted = shlex.split(next(line for line in output.out.splitlines() if "data.normalize" in line))
    whole = ["data.val_fraction=null", "data.batch_size=1", "data.train_transforms=null"]
    assert_standardised(instantiate(config(*FOLDER, *whole, *pasted).data), "image")


def config(*overrides):
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        return compose("config", list(overrides))


def assert_standardised(data, key):
    values = torch.cat([batch[key].transpose(0, 1).flatten(1) for batch in data.batches("train")], 1)
    np.testing.assert_allclose(values.mean(1), 0, atol=1e-3)
    np.testing.assert_allclose(values.std(1, correction=0), 1, atol=1e-3)


def pairs():
    rng = np.random.default_rng(0)
    return [
        {"image": rng.integers(0, 999, (5, 7), np.uint16), "heat": rng.normal(9, 3, (5, 7))} for _ in range(4)
    ]


def test_each_image_field_gets_its_own_statistics():
    base = ["data.train=null", "data.val=null", "data.train_transforms=null", "data.backend=torch"]
    base.append("data.fields={heat:image}")
    survey = Survey()
    survey.read(instantiate(config(*base).data, train=pairs), None)
    for key in ("image", "heat"):
        assert_standardised(instantiate(config(*base, *survey.overrides).data, train=pairs), key)


def test_check_finds_every_bad_file_and_a_leak_in_another_format(photos, capsys):
    Path("val/red").mkdir(parents=True)
    Image.open("photos/red/3.png").save("val/red/copy.bmp")
    Path("photos/blue/1.png").write_text("no picture")
    Path("photos/blue/2.png").write_bytes(Path("photos/blue/2.png").read_bytes()[:200])
    Path("photos/red/twin.png").write_bytes(Path("photos/red/4.png").read_bytes())
    first, second, leak = failed_check(capsys, *FOLDER, "data.val.root=val")
    assert first.startswith("unreadable") and first.count("1.png") == 1
    assert second.startswith("unreadable") and "2.png" in second
    assert leak.startswith("duplicate") and "3.png" in leak and "copy.bmp" in leak


def test_cache_counts_the_files_that_it_cannot_store(photos, recwarn):
    main(["cache", *FOLDER, "data.cache=decoded"])
    assert not [each for each in recwarn if "not cached" in str(each.message)]
    Path("photos/blue/1.png").write_text("no picture")
    Path("photos/red/2.png").write_bytes(b"")
    with pytest.warns(UserWarning, match=r"^2 sample\(s\) cannot be read"):
        main(["cache", *FOLDER, "data.cache=decoded"])


def test_check_reports_annotations_that_a_source_drops_or_refuses(photos, capsys):
    Image.new("RGB", (20, 20)).save("a.png")
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 20}],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [2, 2, 0, 5]}],
    }
    coco = ["data=coco", "data.train.images=.", "data.train.annotations=a.json", "data.val_fraction=null"]
    for text, message in ((json.dumps(document), "boxes without area"), ("{", "a.json")):
        Path("a.json").write_text(text)
        (fault,) = failed_check(capsys, *coco)
        assert fault.startswith("source") and message in fault


@pytest.mark.parametrize(
    "change, message",
    [
        ({"boxes": [[1, 1, 1, 3]]}, "has no area"),
        ({"boxes": [[9, 1, 12, 3]]}, "lies outside the 8x4 image"),
        ({"boxes": [[5, 1, np.nan, 3]]}, "not a valid xyxy box"),
        ({"boxes": [[1, 1, 2, 3]], "labels": [2]}, "'labels' holds 2, which is not one of 2 classes"),
        ({"mask": np.full((4, 8), 7)}, "'mask' holds 7"),
        ({"mask": np.zeros((4, 4), np.uint8)}, "it is 4x4"),
        ({"image": np.full((4, 8, 3), np.nan)}, "NaN"),
        ({"image": np.zeros((4, 8), np.uint8)}, "has 1 channel(s), but earlier samples have 3"),
    ],
)
def test_bad_samples_are_faults(change, message):
    class Samples(list):
        classes = ("a", "b")

    good, survey = {"image": np.zeros((4, 8, 3), np.uint8), "mask": np.full((4, 8), 255)}, Survey()
    survey.read(tvdata.DataModule(train=Samples([good, good | change])), None)
    (fault,) = survey.faults
    assert fault["message"].startswith("sample 1: ") and message in fault["message"]


def test_doubtful_boxes_are_notes():
    sample, survey = {"image": np.zeros((4, 8), np.uint8), "boxes": [[1, 1, 2, 2], [1, 1, 12, 3]]}, Survey()
    survey.read(tvdata.DataModule(train=[sample]), None)
    speck, large = (note["message"] for note in survey.notes)
    assert "a single pixel" in speck and "sticks out" in large
    assert not survey.faults


GPU = Setup("cuda", workers=8, cpus=8, backend="triton")


@pytest.mark.parametrize(
    "slow, setup, expected",
    [
        ("fetch", {"workers": 2}, ["data.num_workers=8", "data.cache=decoded", "data.decode=device"]),
        ("fetch", {"device": "cpu"}, ["data.cache=decoded"]),
        ("fetch", {"decode": "device"}, ["data.cache=decoded"]),
        ("fetch", {"cached": True}, ["max_side", "on_device"]),
        ("fetch", {"stream": True, "files": False}, ["more CPUs"]),
        ("transfer", {"cached": True, "shrunk": True}, ["on_device"]),
        (
            "render",
            {"backend": "torch", "decode": "device"},
            ["backend=triton", "decode=host", "augment.size"],
        ),
        ("model", {}, ["bf16-mixed", "keeps up"]),
        ("model", {"precision": "16-mixed"}, ["keeps up"]),
    ],
)
def test_the_verdict_names_the_slowest_stage_and_only_settings_that_apply(slow, setup, expected):
    rates = {"fetch": 900.0, "transfer": 5000.0, "render": 3000.0, "model": 1000.0} | {slow: 400.0}
    stage, advice = verdict(rates, replace(GPU, **setup))
    assert stage == slow
    assert all(part in line for part, line in zip(expected, advice, strict=True))


def test_the_stopwatch_leaves_out_the_warm_up(monkeypatch):
    clock = [0]
    monkeypatch.setattr(bench, "perf_counter", lambda: clock[0])

    def work():
        for seconds in (100, 50, 2, 2, 2, 999):
            clock[0] += seconds
            yield 10

    assert bench.Stopwatch(5, 2, torch.device("cpu")).measure(work()) == 5


@pytest.mark.parametrize("extra, stages", [("trainer.precision=bf16-true", 3), ("augment=simclr", 2)])
def test_bench_times_the_stages_that_apply(capsys, extra, stages):
    main(["bench", *TINY, extra, "bench.seconds=0.001", "bench.json=true"])
    report = json.loads(capsys.readouterr().out)
    rates = {stage: rate for stage, rate in report["images_per_second"].items() if rate}
    assert list(rates) == ["fetch", "render", "model"][:stages]
    assert report["bottleneck"] == min(rates, key=rates.get)
    assert not list(Path().rglob("*.ckpt"))
