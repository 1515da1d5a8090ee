"""Leaving JPEG files to torchcodec, which here decodes on the CPU."""

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import LEVEL, noise
from tvdata import transforms as T
from tvdata.engine import Engine, Target
from tvdata.io import jpeg

decoders = pytest.importorskip("torchcodec.decoders")
CROP = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]


def scene(height, width, seed=0):
    return Image.fromarray(noise(9, 12, seed=seed)).resize((width, height), Image.BICUBIC)


def images(samples, decodes=True):
    engine = Engine(CROP)
    return engine.finish(engine.pack(samples, indices=range, target=Target(decodes=decodes)))["image"]


@pytest.fixture
def samples(tmp_path):
    for number in range(8):
        scene(30, 41 + number, number).save(tmp_path / f"{number}.jpg", subsampling=0)
    return [{"image": path} for path in sorted(tmp_path.iterdir())]


@pytest.fixture
def calls(monkeypatch):
    """Notes how many files each call gets. It raises what `calls.fault(data)` returns."""

    class Calls(list):
        fault = staticmethod(lambda data: None)

    def decoding(data, **options):
        seen.append(len(data))
        if error := seen.fault([each.numpy().tobytes() for each in data]):
            raise error
        return decode(data, **options)

    seen, decode = Calls(), decoders.decode_jpeg
    monkeypatch.setattr(decoders, "decode_jpeg", decoding)
    return seen


def test_the_device_decodes_what_it_can_and_the_host_the_rest(tmp_path, calls):
    turned = Image.Exif()
    turned[jpeg.ORIENTATION_TAG] = 6
    scene(30, 41).save(tmp_path / "0.jpg", subsampling=0)
    scene(25, 20, 1).save(tmp_path / "1.png")
    scene(33, 21, 2).convert("L").save(tmp_path / "2.jpg")
    scene(20, 30, 3).save(tmp_path / "3.jpg", exif=turned)
    scene(20, 30, 4).convert("CMYK").save(tmp_path / "4.jpg")
    samples = [{"image": path} for path in sorted(tmp_path.iterdir())]
    actual, expected = images(samples), images(samples, False)
    assert calls == [2]
    assert (actual - expected).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL
    assert (images(samples[:1]) - expected[:1]).abs().mean() < 1.5 * LEVEL
    wide = [*samples[:1], {"image": np.ones((9, 9, 3), np.float32)}]
    assert torch.equal(images(wide), images(wide, False))


def test_a_refused_file_is_named_and_the_others_stay_on_the_device(samples, calls):
    calls.fault = lambda data: samples[5]["image"].read_bytes() in data and RuntimeError("unsupported: 4")
    with pytest.warns(UserWarning, match=r"cannot decode '.*5\.jpg' \(unsupported: 4\)"):
        actual = images(samples)
    assert calls == [8, 4, 4, 2, 1, 1, 1, 2]
    assert (actual - images(samples, False)).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("full"),
        RuntimeError("CUDA out of memory."),
        RuntimeError("Failed to decode: 5"),
    ],
)
def test_a_lack_of_memory_is_raised_at_once(samples, calls, error):
    calls.fault = lambda data: error
    with pytest.raises(RuntimeError) as raised:
        images(samples)
    assert (raised.value, calls) == (error, [8])


def test_a_decoder_that_stops_working_is_an_error(samples, calls):
    calls.fault = lambda data: RuntimeError("execution failed")
    with pytest.raises(RuntimeError, match="execution failed"):
        images(samples)


def test_a_cut_off_jpeg_is_reported_by_the_host(samples):
    samples[0]["image"].write_bytes(samples[0]["image"].read_bytes()[:-200])
    with pytest.raises(tvdata.SampleError, match=r"0\.jpg"):
        Engine([]).pack(samples[:1], indices=[0], target=Target(decodes=True))
