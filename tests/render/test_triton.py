"""What is particular to the Triton backend: its launches, its tiles, and how it behaves on a GPU."""

import numpy as np
import pytest
import torch

from tests.helpers import DEVICE, Steps, assert_within, noise, render, run
from tvdata import Pipeline
from tvdata import transforms as T
from tvdata.plan.steps import Opcode
from tvdata.render.backend import load

triton = pytest.importorskip("triton")
backend = pytest.importorskip("tvdata.render.triton")

BASIC = [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]


def samples(count, size=10, channels=3):
    return [{"image": noise(size + i % 3, size + i % 4, channels, i)} for i in range(count)]


def every_stage(chosen):
    """A warp, an op that needs statistics and a filter, for the samples that `chosen(count)` marks."""

    def steps(plan):
        with plan.only(chosen(len(plan))):
            plan.rotate(20)
            plan._state.op(Opcode.EQUALIZE)
            plan.convolve([0.2, 0.5, 0.3], [0.3, 0.5, 0.2])
            plan._state.op(Opcode.NOISE, 1, 2, 0, 0.1, 1)

    return [*BASIC, Steps(steps)]


MIXED = every_stage(lambda count: np.arange(count) % 2 == 0)


@pytest.fixture
def launches(monkeypatch):
    """The names of the kernels that have been launched."""
    names = []
    for name in ("render", "measure"):
        monkeypatch.setattr(
            getattr(backend, name), "pre_run_hooks", [lambda *_, n=name, **__: names.append(n)]
        )
    return names


def test_cpu_tensors_need_the_interpreter(monkeypatch):
    monkeypatch.setattr(backend, "INTERPRETED", False)
    with pytest.raises(RuntimeError, match=r"batch is on cpu.*TRITON_INTERPRET=1.*backend='auto'"):
        load("triton", torch.device("cpu"))


@pytest.mark.parametrize("count", [1, 5])
def test_crop_flip_and_normalise_take_one_launch(launches, count):
    run(BASIC, samples(count), "triton", normalize={"mean": [0.5], "std": [0.2]})
    assert launches == ["render"]


def test_launches_depend_on_neither_batch_size_nor_draws(launches):
    seen = []
    for count, period in [(1, 1), (3, 2), (2, 5)]:
        run(every_stage(lambda n, period=period: np.arange(1, n + 1) % period == 0), samples(count), "triton")
        seen.append(launches.copy())
        launches.clear()
    assert seen[0].count("measure") == 1
    assert seen[0] == seen[1] == seen[2]


TALL = np.linspace(0, 2 / 39, 39)
STEPS = {
    "resize": lambda p: (p.resize(37, 45), p.flip()),
    "warp": lambda p: p.rotate(25, fill=0.3),
    "filter": lambda p: p.convolve(TALL, TALL[:3] + 0.2),
    "noise": lambda p: p._state.op(Opcode.NOISE, 3, 4, 0, 0.2, 0),
    "erase": lambda p: p._state.op(Opcode.ERASE, 10, 20, 30, 40, 5, 6, value="random"),
    "contrast": lambda p: p._state.op(Opcode.CONTRAST, 0.5),
    "autocontrast": lambda p: p._state.op(Opcode.AUTOCONTRAST),
    "equalize": lambda p: p._state.op(Opcode.EQUALIZE),
}


@pytest.mark.parametrize(("channels", "memory_format"), [(3, "channels_last"), (2, "contiguous")])
@pytest.mark.parametrize("name", STEPS)
def test_images_of_many_tiles(monkeypatch, name, channels, memory_format):
    monkeypatch.setattr(backend, "TILE", (16, 32))
    monkeypatch.setattr(backend, "STATISTICS_BLOCK", 512)
    image = noise(33, 41, channels) // 2 + 30
    image[-1, -1] = 250
    actual, expected = (
        render([Steps(STEPS[name])], image, each, memory_format=memory_format) for each in ("triton", "torch")
    )
    assert_within(actual, expected, 0.05)


def test_more_rows_than_one_axis_of_the_grid_holds(monkeypatch):
    monkeypatch.setattr(backend, "GRID_LIMIT", 2)
    actual, expected = (run(BASIC, samples(5), each)["image"] for each in ("triton", "torch"))
    assert_within(actual, expected, 0.02)


FAR_APART = {
    "lines": (2**28, 3),
    "columns": (27, 2**28),
    "both": (2**27 + 64, 2**27),
    "two lines": (2**31 + 64, 3),
}
READS = {"copy": [], "resize": [T.Resize((5, 7))], "warp": [T.RandomRotation((30, 30), "bilinear")]}


@pytest.mark.parametrize("layout", FAR_APART)
def test_pixels_further_apart_than_32_bits_reach(layout):
    near = torch.from_numpy(noise(2 if layout == "two lines" else 9, 9)).to(DEVICE).permute(2, 0, 1)[None]
    far = torch.empty_strided(near.shape, (1, 1, *FAR_APART[layout]), dtype=torch.uint8, device=DEVICE)
    far.copy_(near)  # Only these pages are touched.
    for name, transforms in READS.items():
        actual, expected = (run(transforms, {"image": each}, "triton")["image"] for each in (far, near))
        assert torch.equal(actual, expected), name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["filter", "autocontrast"])
def test_a_nan_spreads_no_further_than_in_the_reference(name):
    image = noise(50, 12).astype(np.float32) / 300
    image[3, 5, 1] = np.nan
    actual, expected = (render([Steps(STEPS[name])], image, each) for each in ("triton", "torch"))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0, equal_nan=True)


@pytest.mark.cuda
@pytest.mark.parametrize("transforms", [BASIC, MIXED])
def test_a_batch_does_not_synchronise(transforms):
    pipeline = Pipeline(transforms, backend="triton")
    expected = pipeline(samples(4), indices=range(4), device=DEVICE)["image"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        actual = pipeline(samples(4), indices=range(4), device=DEVICE)["image"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(actual, expected)


@pytest.mark.cuda
def test_new_sizes_compile_nothing(monkeypatch):
    run(MIXED, samples(2), "triton")
    compiled = []
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **call: compiled.append(call["repr"]))
    for count, size in [(1, 1), (16, 64), (33, 301)]:
        run([T.RandomResizedCrop(size), *MIXED[1:]], samples(count, size + 7), "triton")
    assert compiled == []


@pytest.mark.cuda
def test_every_gpu_renders_on_its_current_stream():
    pipeline, expected = Pipeline(BASIC, backend="triton"), run(BASIC, samples(4), "torch")["image"]
    for index in range(torch.cuda.device_count()):
        with torch.cuda.stream(torch.cuda.Stream(index)), torch.cuda.device(0):
            actual = pipeline(samples(4), indices=range(4), device=f"cuda:{index}")["image"]
            assert actual.device.index == index
            assert_within(actual.cpu(), expected, 0.02)
