"""What only a GPU can show: how a batch crosses the bus, and that the host never waits for it."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

import tvdata
from tests.helpers import DEVICE, LEVEL, noise
from tvdata import sources
from tvdata import transforms as T

pytestmark = pytest.mark.skipif(
    torch.device(DEVICE).type != "cuda", reason="needs a GPU: run `make gpu-check`"
)

CROP = [T.RandomResizedCrop(32, scale=(0.5, 1)), T.RandomHorizontalFlip()]
BUSY_CYCLES = 2_000_000_000  # About a second.


class Upload(NamedTuple):
    size: int
    pinned: bool
    stream: object


class Uploads(TorchDispatchMode):
    """Notes each copy from the host to the GPU."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        position = {torch.ops.aten._to_copy: 0, torch.ops.aten.copy_: 1}.get(function.overloadpacket)
        source = None if position is None else args[position]
        if isinstance(source, torch.Tensor) and source.is_cpu and result.is_cuda:
            self.seen.append(Upload(source.nbytes, source.is_pinned(), torch.cuda.current_stream()))
        return result


@contextmanager
def never_waiting():
    """Make any synchronisation an error, and yield the list of uploads."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        with Uploads() as uploads:
            yield uploads.seen
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_same(actual, expected):
    """Compare epochs. A rounding step may put a few pixels on the other side of its threshold."""
    (ours, structure), (theirs, expected_structure) = tree_flatten(actual), tree_flatten(expected)
    assert structure == expected_structure
    for a, b in zip(ours, theirs, strict=True):
        if not isinstance(a, torch.Tensor):
            assert a == b
            continue
        assert (a.device.type, a.shape, a.dtype) == (torch.device(DEVICE).type, b.shape, b.dtype)
        if a.ndim == 4 and a.is_floating_point():
            assert torch.isclose(a.cpu(), b.cpu(), atol=LEVEL, rtol=0).float().mean() > 0.99
        else:
            torch.testing.assert_close(a.cpu(), b.cpu())


class Samples(torch.utils.data.Dataset):
    def __init__(self, targets):
        self.targets = targets

    def __len__(self):
        return 8

    def __getitem__(self, index):
        image = noise(40 + index, 56 - index, seed=index)
        targets = {
            "label": index % 3,
            "mask": image[..., 0] % 4,
            "boxes": np.float32([[4, 6, 30, 34], [10, 2, 44, 20]]),
            "labels": np.array([1, 2]),
        }
        return {"image": image, **{key: targets[key] for key in self.targets}}


@pytest.fixture
def photos(tmp_path):
    """Smooth JPEG files without chroma subsampling, on which decoders agree closely, and one PNG."""
    for index in range(24):
        file = tmp_path / "photos" / "ab"[index % 2] / f"{index}.{'jpg' if index else 'png'}"
        file.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(noise(4, 4, seed=index)).resize((64 + index, 56), Image.Resampling.BICUBIC)
        image.save(file, quality=95, subsampling=0)
    return sources.ImageFolder(tmp_path / "photos")


def module(train, transforms=CROP, **options):
    options = {"batch_size": 4, "num_workers": 0, "seed": 0, **options}
    return tvdata.DataModule(train=train, train_transforms=transforms, **options)


def epoch(data, device=DEVICE):
    return list(data.batches("train", device=device))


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


def test_jpegs_are_decoded_on_the_device_and_other_files_on_the_host(photos, monkeypatch):
    decoders = pytest.importorskip("torchcodec.decoders", reason='decode="device" needs torchcodec')
    decode, devices = decoders.decode_jpeg, []

    def noting(data, **options):
        images = decode(data, **options)
        devices.extend(image.device.type for image in (images if isinstance(data, list) else [images]))
        return images

    monkeypatch.setattr(decoders, "decode_jpeg", noting)
    for ours, theirs in zip(
        epoch(module(photos, decode="device")), epoch(module(photos), "cpu"), strict=True
    ):
        assert ours["path"] == theirs["path"]
        assert (ours["image"].cpu() - theirs["image"]).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL
    assert devices == ["cuda"] * 23
