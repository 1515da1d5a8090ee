"""`decode="device"`: with nvJPEG where there is a GPU, and around a stand-in for it anywhere."""

import threading

import pytest
import simplejpeg
import torch

from tests.cuda.tools import CROP, assert_same, epoch, module
from tests.helpers import DEVICE, LEVEL
from tvdata import transforms as T
from tvdata.io import device

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def decoders():
    device.works.cache_clear()
    yield pytest.importorskip("torchcodec.decoders", reason='decode="device" needs torchcodec')
    device.works.cache_clear()


def assert_close(ours, theirs):
    assert (ours["image"].cpu() - theirs["image"]).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL


def test_jpegs_are_decoded_on_the_device_and_other_files_on_the_host(photos, decoders, monkeypatch):
    if "not a GPU" in torch.cuda.get_device_name():
        pytest.skip("needs nvJPEG")
    decode, devices = decoders.decode_jpeg, []

    def noting(data, **options):
        images = decode(data, **options)
        devices.extend(image.device.type for image in images)
        return images

    monkeypatch.setattr(decoders, "decode_jpeg", noting)
    for ours, theirs in zip(
        epoch(module(photos, decode="device")), epoch(module(photos), "cpu"), strict=True
    ):
        assert ours["path"] == theirs["path"]
        assert_close(ours, theirs)
    assert devices == ["cuda"] * (1 + 23)  # The first is the check of the decoder.


@pytest.mark.parametrize("num_workers", [0, 2])
def test_each_file_is_decoded_once_and_beside_the_training_thread(photos, decoders, monkeypatch, num_workers):
    calls, template = [], torch.empty(0, dtype=torch.uint8, device=DEVICE)

    def stand_in(data, device):
        calls.append((len(data), threading.current_thread(), torch.cuda.current_stream()))
        images = [torch.from_numpy(simplejpeg.decode_jpeg(each.numpy())).permute(2, 0, 1) for each in data]
        return [template.new_empty(image.shape).copy_(image) for image in images]

    monkeypatch.setattr(decoders, "decode_jpeg", stand_in)
    views = [T.Views({"a": CROP, "b": CROP, "c": CROP})]
    batches = epoch(module(photos, views, decode="device", num_workers=num_workers, batch_size=12))
    for ours, theirs in zip(batches, epoch(module(photos, views, batch_size=12), "cpu"), strict=True):
        for name in "abc":
            assert_close(ours["views"][name][0], theirs["views"][name][0])
    counts, threads, streams = zip(*calls[1:], strict=True)
    assert (sum(counts), len(counts)) == (23, 2)
    assert threading.current_thread() not in threads
    assert torch.cuda.current_stream() not in streams


def test_a_decoder_that_does_not_work_is_found_at_the_start(photos, decoders, monkeypatch):
    calls = []

    def broken(data, device):
        calls.append(data)
        raise RuntimeError("not compiled with nvJPEG")

    monkeypatch.setattr(decoders, "decode_jpeg", broken)
    with pytest.warns(UserWarning, match="decodes on the host instead.*not compiled with nvJPEG"):
        batches = module(photos, decode="device").batches("train", device=DEVICE)
    assert_same(list(batches), epoch(module(photos), "cpu"))
    assert len(calls) == 1
