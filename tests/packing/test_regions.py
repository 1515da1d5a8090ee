"""Fetching only what the plan needs, and leaving JPEGs to the device."""

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import DEVICE, LEVEL, noise, run
from tvdata import transforms as T
from tvdata.engine import Engine, _line_copier
from tvdata.io import jpeg
from tvdata.packing.buffer import BufferBuilder


def scene(height, width, seed=0):
    return Image.fromarray(noise(9, 12, seed=seed)).resize((width, height), Image.BICUBIC)


@pytest.fixture
def reductions(monkeypatch):
    seen, decode = [], jpeg.decode
    monkeypatch.setattr(jpeg, "decode", lambda *arguments: seen.append(arguments[3]) or decode(*arguments))
    return seen


@pytest.mark.parametrize(
    ("transforms", "expected"),
    [
        ([T.Resize((25, 30))], 8),
        ([T.Resize((25, 120))], 2),
        ([T.RandomHorizontalFlip(1), T.CenterCrop((301, 403)), T.RandomRotate90(), T.Resize((30, 30))], 4),
        ([T.RandomVerticalFlip(1), T.Resize(50, "bicubic"), T.CenterCrop(20)], 4),
        ([T.Resize((120, 30))], 1),
        ([T.Resize(25, "nearest")], 1),
        ([T.RandomInvert(1), T.Resize(25)], 1),
        ([T.Pad(9), T.Resize(25)], 1),
    ],
)
def test_reduced_decoding_keeps_twice_the_resolution_and_the_picture(
    tmp_path, reductions, backend, transforms, expected
):
    if backend == "triton" and expected == 1:
        pytest.skip("nothing is reduced, and the interpreter is slow on the whole image")
    scene(403, 517).save(tmp_path / "a.jpg", quality=95)
    actual = run(transforms, [{"image": tmp_path / "a.jpg"}], backend)["image"]
    whole = run(transforms, [{"image": Image.open(tmp_path / "a.jpg")}], "torch")["image"]
    assert reductions == [expected]
    assert (actual - whole).abs().mean() < 0.8 * LEVEL


def test_reduced_decoding_of_real_photos(test_data, reductions):
    paths = sorted((test_data / "flowers").glob("*/*.jpg"))[::4]
    chain = [T.RandomResizedCrop(48), T.RandomHorizontalFlip()]
    actual, whole = (
        run(chain, [{"image": read(path)} for path in paths])["image"] for read in (str, Image.open)
    )
    assert sum(factor > 1 for factor in reductions) > 20
    assert (actual - whole).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL


@pytest.mark.parametrize("transform", [T.CenterCrop(20), T.CropToBox(20, degrees=30)])
def test_only_the_planned_region_is_packed(transform):
    packed = Engine([transform]).pack([{"image": noise(500, 500), "boxes": [[9, 9, 25, 25]]}], indices=[0])
    assert packed.buffer.numel() < 40 * 40 * 3 + 2000


def test_the_device_decodes_what_it_can_and_the_host_the_rest(tmp_path, reductions, backend, monkeypatch):
    decoders = pytest.importorskip("torchcodec.decoders")
    turned = Image.Exif()
    turned[jpeg.ORIENTATION_TAG] = 6
    scene(30, 41).save(tmp_path / "0.jpg", subsampling=0)
    scene(25, 20, 1).save(tmp_path / "1.png")
    scene(33, 21, 2).convert("L").save(tmp_path / "2.jpg")
    scene(20, 30, 3).save(tmp_path / "3.jpg", exif=turned)
    scene(20, 30, 4).convert("CMYK").save(tmp_path / "4.jpg")
    samples = [{"image": path} for path in sorted(tmp_path.iterdir())]
    engine = Engine([T.RandomResizedCrop(16), T.RandomHorizontalFlip()], backend=backend)

    def images(samples, encoded):
        return engine.finish(engine.pack(samples, indices=range, encoded=encoded).to(DEVICE))["image"]

    actual = images(samples, True)
    assert len(reductions) == 1
    expected = images(samples, False)
    assert (actual - expected).abs().mean((1, 2, 3)).max() < 1.5 * LEVEL
    assert (images(samples[:1], True) - expected[:1]).abs().mean() < 1.5 * LEVEL
    wide = [*samples[:1], {"image": np.ones((9, 9, 3), np.float32)}]
    assert torch.equal(images(wide, True), images(wide, False))

    def refusing(*arguments, **options):
        raise RuntimeError("unsupported")

    monkeypatch.setattr(decoders, "decode_jpeg", refusing)
    assert torch.equal(images(samples, True), expected)


def test_a_cut_off_jpeg_is_reported_by_the_host(tmp_path):
    scene(60, 60).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-200])
    with pytest.raises(tvdata.SampleError, match=r"a\.jpg"):
        Engine([]).pack([{"image": tmp_path / "a.jpg"}], indices=[0], encoded=True)


def test_decode_is_checked():
    with pytest.raises(ValueError, match="decode='gpu' is not valid"):
        tvdata.DataModule(decode="gpu")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_crops_are_packed_byte_for_byte(compiled, channels):
    widths = np.array([1, 10, 11, 32, 33, 85, 1])
    images = [noise(40, 90 + n, channels, n) for n in range(len(widths) - 1)] + [noise(40, 6, channels, 9)]
    corner = np.stack([np.arange(len(widths)), np.full(len(widths), 5)], axis=1)
    end = np.stack([np.full(len(widths), 40), 5 + widths], axis=1)
    cargo = BufferBuilder()
    cargo.add_array(np.ones(3))
    addresses = np.array([image.ctypes.data for image in images])
    slot, starts, strides = cargo.add_crops(images, addresses, corner, end)
    after = cargo.add_array(np.arange(9, dtype=np.uint8))
    assert _line_copier() is not None
    buffer = cargo.seal(False, _line_copier() if compiled else None).numpy()
    for n, image in enumerate(images):
        crop = image[n:, 5 : 5 + widths[n]]
        packed = np.ndarray(crop.shape, np.uint8, buffer, slot.start + starts[n], strides[n])
        np.testing.assert_array_equal(packed, crop)
    assert buffer[after.start :][:9].tolist() == list(range(9))
