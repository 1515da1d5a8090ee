"""How a batch crosses the bus, and that the host never waits for it."""

from pathlib import Path

import numpy as np
import pytest
import torch

import tvdata
from tests.cuda.tools import CROP, Samples, Upload, Uploads, assert_same, epoch, module, never_waiting
from tests.helpers import DEVICE, noise
from tvdata import sources
from tvdata import transforms as T

pytestmark = pytest.mark.cuda

BUSY_CYCLES = 2_000_000_000  # About a second.


@pytest.mark.parametrize(
    ("targets", "steps"),
    [
        (["label"], []),
        (["mask", "boxes", "labels"], [T.RandomRotation(20), T.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
        (["label", "mask"], [T.RandAugment(), T.RandomErasing(p=1)]),
        (["label"], [T.TrivialAugmentWide(), T.MixUp(num_classes=3), T.RandomErasing(p=1, value="random")]),
        (["label"], [T.AutoAugment(), T.GaussianBlur(5), T.CutMix(num_classes=3)]),
    ],
    ids=["plain", "targets", "policy", "mixup", "cutmix"],
)
def test_a_batch_takes_one_copy_on_a_side_stream_and_no_wait(targets, steps):
    data = module(Samples(targets), [*CROP, *steps], normalize="imagenet")
    epoch(data)  # The first use checks the kernels against the reference, and waits for that.
    with never_waiting() as uploads:
        batches = epoch(data)
    assert_same(batches, epoch(data, "cpu"))
    assert len(uploads) == len(batches) == 2
    assert all(upload.pinned and upload.stream != torch.cuda.current_stream() for upload in uploads)


def test_the_guard_sees_copies_and_waits():
    host = torch.ones(3).pin_memory()
    with never_waiting() as uploads:
        copy = host.to(DEVICE, non_blocking=True)
        with pytest.raises(RuntimeError, match="synchroniz"):
            copy.sum().item()
    assert uploads == [Upload(12, True, torch.cuda.current_stream())]


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("delayed", ["copies", "rendering"])
def test_no_buffer_is_overwritten_while_the_gpu_lags(photos, num_workers, delayed):
    data = module(photos, num_workers=num_workers)
    expected = epoch(data)
    with never_waiting() as uploads:
        epoch(data)
    stream = uploads[0].stream if delayed == "copies" else torch.cuda.current_stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
    assert_same(epoch(data), expected)


def test_a_cache_on_the_device_sends_only_plans(photos, tmp_path):
    sizes = {}
    for on_device in (False, True):
        data = module(photos, cache=tvdata.Cache(tmp_path / "cache", on_device=on_device))
        epoch(data)
        with never_waiting() as uploads:
            batches = epoch(data)
        assert_same(batches, epoch(module(photos), "cpu"))
        assert len(uploads) == len(batches)
        sizes[on_device] = sum(upload.size for upload in uploads)
    assert sizes[True] < sizes[False] / 2


def test_arrays_on_the_device_are_copied_once_for_all_splits():
    pixels = np.stack([noise(100, 100, seed=seed) for seed in range(10)])
    data, plain = (
        module(sources.Arrays({"image": pixels}, on_device=each), val_fraction=0.2, eval_transforms=CROP)
        for each in (True, False)
    )
    epoch(plain)
    with Uploads() as uploads:
        batches = [*epoch(data), *data.batches("val", device=DEVICE)]
    assert_same(batches, [*epoch(plain, "cpu"), *plain.batches("val")])
    assert [upload.size for upload in uploads.seen if upload.size > 9000] == [pixels.nbytes]


@pytest.mark.parametrize(("prefetch_bytes", "ahead"), [(None, 1), (0, 0)])
def test_the_next_batch_is_on_its_way_unless_the_budget_is_one_batch(photos, prefetch_bytes, ahead):
    data = module(photos, prefetch_bytes=prefetch_bytes)
    epoch(data)
    with never_waiting() as uploads:
        seen = [len(uploads) for _ in data.batches("train", device=DEVICE)]
    assert seen == [min(step + ahead, 6) for step in range(1, 7)]
    assert uploads[0].stream != uploads[1].stream


def test_an_error_in_the_next_batch_comes_in_its_own_turn(photos):
    Path(photos[5]["path"]).write_bytes(b"")
    batches = module(photos, shuffle=False).batches("train", device=DEVICE)
    assert next(batches)["tvdata"]["index"].tolist() == [0, 1, 2, 3]
    with pytest.raises(tvdata.SampleError, match="empty"):
        next(batches)
