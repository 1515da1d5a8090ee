"""Where Triton cannot run, numba renders on the host and only the result is copied."""

import sys
import warnings
from functools import cache

import pytest
import torch
from torch.utils._pytree import tree_flatten

import tvdata
from tests.cuda.tools import CROP, Samples, assert_same, epoch, module, never_waiting
from tests.helpers import DEVICE, noise
from tvdata import engine
from tvdata import transforms as T

pytestmark = pytest.mark.cuda


STEPS = [*CROP, T.RandomRotation(20), T.MixUp(num_classes=3)]


@pytest.fixture(autouse=True)
def said(monkeypatch):
    monkeypatch.setattr(engine, "_choice", cache(engine._choice.__wrapped__))
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "tvdata")
        yield caught


@pytest.fixture
def without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvdata.render.triton", None)


def assert_said_once(said, words):
    (message,) = [str(each.message) for each in said if "renders" in str(each.message)]
    assert "numba renders each batch on the host" in message and words in message


@pytest.mark.parametrize("num_workers", [0, 1])
def test_only_finished_tensors_are_copied(without_triton, said, num_workers):
    data = module(Samples(["label", "mask", "boxes", "labels"]), STEPS, num_workers=num_workers)
    with never_waiting() as uploads:
        batches = epoch(data)
    assert_same(batches, epoch(data, "cpu"))
    assert batches[0]["image"].is_contiguous(memory_format=torch.channels_last)
    assert all(upload.pinned for upload in uploads)
    assert sum(upload.size for upload in uploads) == sum(tensor.nbytes for tensor in tree_flatten(batches)[0])
    assert_said_once(said, "triton backend is not usable")


def test_a_batch_that_was_already_copied_and_pixels_on_the_device(without_triton, photos, tmp_path):
    data = module(photos, cache=tvdata.Cache(tmp_path / "cache", on_device=True))
    assert_same([data.finish(packed.to(DEVICE)) for packed in data.train_dataloader()], epoch(data, "cpu"))
    stack = torch.from_numpy(noise(40, 40)).permute(2, 0, 1)[None]
    assert_same(*(tvdata.Pipeline(CROP)({"image": stack.to(each)}) for each in (DEVICE, "cpu")))


def test_kernels_that_fail_only_beyond_resizes(monkeypatch, said):
    backend = pytest.importorskip("tvdata.render.triton")
    run = backend.run
    monkeypatch.setattr(
        backend,
        "run",
        lambda launches, *rest: (
            1 / (not launches[0].warps) and not any(each.slots for each in launches) and run(launches, *rest)
        ),
    )
    data = module(Samples(["label"]), STEPS)
    assert_same(epoch(data), epoch(data, "cpu"))
    assert_said_once(said, "The cause")


def test_a_user_s_function_still_runs_on_the_device(without_triton):
    devices = []
    data = module(
        Samples([]), [*CROP, T.Batched(lambda images: devices.append(images.device.type) or 1 - images)]
    )
    assert_same(epoch(data), epoch(data, "cpu"))
    assert devices == ["cuda", "cuda", "cpu", "cpu"]
