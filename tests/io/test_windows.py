"""Decoding only a window of each file, against Pillow and against whole decodes."""

import io
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import tvdata
from tests.helpers import noise
from tvdata.io import files, headers, jpeg, native
from tvdata.io.file_list import FileList
from tvdata.sources import ImageFile

compiled = pytest.mark.skipif(sys.platform == "win32", reason="Pillow links libjpeg in on Windows")


def encoded(pixels, orientation=1, **options):
    exif, stream = Image.Exif(), io.BytesIO()
    exif[jpeg.ORIENTATION_TAG] = orientation
    Image.fromarray(pixels).save(stream, "JPEG", exif=exif, **options)
    return stream.getvalue()


def any_jpeg(rng):
    pixels = noise(*rng.integers(1, rng.choice([20, 260]), 2), seed=rng.integers(99))
    if rng.random() < 0.25:  # OpenCV writes the rarer subsamplings, 4:1:1 and 4:4:0.
        factor = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, int(rng.choice([0x411111, 0x121111]))]
        return cv2.imencode(".jpg", pixels, factor)[1].tobytes()
    options = {"progressive": rng.random() < 0.3, "restart_marker_blocks": int(rng.choice([0, 0, 3]))}
    pixels = pixels[..., 0] if rng.random() < 0.2 else pixels
    return encoded(pixels, int(rng.integers(1, 9)), subsampling=int(rng.integers(3)), **options)


def windows(listed, rng, limit=1, whole=False):
    """Decode a window of each file. Return the factors, the slices and the pixels."""
    size = listed.size
    factors = listed.reductions(lambda: np.full(len(listed), limit))
    size = -(-size // factors[:, None])
    corner = rng.integers(0, size) * (not whole)
    end = size if whole else rng.integers(corner + 1, size + 1)
    (height, width), depth = (end - corner).T, len(listed.mode)
    ends = np.cumsum(height * width * depth + 1)
    buffer = np.full(ends[-1], 77, np.uint8)
    listed.decode(factors, corner, end, ends - height * width * depth - 1, width * depth, buffer)
    assert (buffer[ends - 1] == 77).all()
    parts = [
        part[:-1].reshape(h, w, depth)
        for part, h, w in zip(np.split(buffer, ends), height, width, strict=False)
    ]
    return factors, [np.s_[a[0] : b[0], a[1] : b[1]] for a, b in zip(corner, end, strict=True)], parts


@pytest.fixture
def whole_decodes(monkeypatch):
    """The files that Python decoded."""
    seen, load = [], files.File.load
    monkeypatch.setattr(files.File, "load", lambda file, *rest: seen.append(file) or load(file, *rest))
    return seen


@compiled
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_window_has_pillows_pixels(mode, whole_decodes):
    rng = np.random.default_rng(0)
    data = [any_jpeg(rng) for _ in range(150)]
    expected = [
        np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(each))).convert(mode)) for each in data
    ]
    for _ in range(4):  # Only the first round reads the files to their ends.
        _, slices, parts = windows(FileList.of_images(data, mode), rng)
        for whole, window, part in zip(expected, slices, parts, strict=True):
            np.testing.assert_array_equal(part, whole[window])
    assert not whole_decodes


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("limit", [2, 4, 8])
def test_a_reduced_window_is_that_of_the_reduced_whole(limit, mode):
    rng = np.random.default_rng(limit)
    data = [any_jpeg(rng) for _ in range(150)]
    for _ in range(3):
        factors, slices, parts = windows(FileList.of_images(data, mode), rng, limit)
        assert factors.tolist() == [ImageFile(each, mode).reduction(limit) for each in data]
        assert limit in factors
        for each, factor, window, part in zip(data, factors, slices, parts, strict=True):
            np.testing.assert_array_equal(part, ImageFile(each, mode).load(factor)[window])


def test_a_progressive_file_that_lacks_its_last_scans_is_smoothed_alike():
    data = encoded(noise(120, 300), progressive=True, subsampling=2)
    scans = data.split(b"\xff\xda")
    data = b"\xff\xda".join(scans[:2]) + b"\xff\xd9"
    _, slices, parts = windows(FileList.of_images([data] * 60, "RGB"), np.random.default_rng(0))
    for window, part in zip(slices, parts, strict=True):
        np.testing.assert_array_equal(part, ImageFile(data).load()[window])


@pytest.mark.parametrize("kernels", [True, False])
def test_any_file_can_share_a_batch_with_jpegs(tmp_path, monkeypatch, kernels, whole_decodes):
    if not kernels:
        monkeypatch.setattr(native, "jpeg_reader", lambda: None)
    plain = encoded(noise(40, 50))
    contents = {
        "plain": plain,
        "größer als gehalten": encoded(noise(700, 700), quality=95),
        "trailing": plain + bytes(99),
        "long header": encoded(noise(9, 9), icc_profile=bytes(300_000)),
        "stray bytes": plain[:-2] + b"junkjunkjunkjunk" + plain[-2:],
    }
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    Image.fromarray(noise(20, 30)).save(tmp_path / "png", "PNG")
    Image.fromarray(noise(20, 30)).convert("CMYK").save(tmp_path / "cmyk", "JPEG")
    paths = [str(tmp_path / name) for name in (*contents, "png", "cmyk")]
    assert len(contents["größer als gehalten"]) > headers.HELD_BYTES
    _, slices, parts = windows(FileList.of_images(paths, "RGB"), np.random.default_rng(0))
    for path, window, part in zip(paths, slices, parts, strict=True):
        np.testing.assert_array_equal(part, np.array(Image.open(path).convert("RGB"))[window])
    assert [file.path for file in whole_decodes] == paths[3 if kernels and native.jpeg_reader() else 0 :]


@pytest.mark.parametrize("damage", ["cut off", "hole"])
def test_damage_is_found_whatever_the_window_and_however_often(tmp_path, damage):
    sound = encoded(noise(200, 64))
    middle, path = len(sound) // 3, tmp_path / "a.jpg"
    crop = tvdata.Pipeline([tvdata.transforms.Pad([0, 0, 0, -190])], backend="torch")
    path.write_bytes(sound)
    assert crop([{"image": path}])["image"].shape == (1, 3, 10, 64)
    path.write_bytes(sound[:-900] if damage == "cut off" else sound[:middle] + sound[middle + 2000 :])
    for _ in range(2):
        with pytest.raises(tvdata.SampleError, match=r"a\.jpg.*truncated"):
            crop([{"image": path}])


@pytest.mark.filterwarnings("ignore")
def test_a_mutated_file_gives_what_a_whole_decode_gives(capfd):
    rng = np.random.default_rng(1)
    refused = 0
    for _ in range(400):
        data = bytearray(encoded(noise(40, 48), progressive=rng.random() < 0.3))
        for place in rng.integers(0, len(data), 2):
            data[place] = rng.integers(256)
        try:
            expected = ImageFile(data).load()
        except tvdata.SampleError:
            refused += 1
            with pytest.raises(tvdata.SampleError):
                windows(FileList.of_images([bytes(data)], "RGB"), rng)
            continue
        _, (window,), (part,) = windows(FileList.of_images([bytes(data)], "RGB"), rng)
        assert part.shape == expected[window].shape
        # Overflowing coefficients come out differently from one build of libjpeg to another.
        assert (part == expected[window]).mean() > 0.9
    assert 20 < refused < 380
    assert not capfd.readouterr().err


def test_a_file_that_is_replaced_between_header_and_pixels_is_an_error(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(encoded(noise(700, 700), quality=95))
    listed = FileList.of_images([str(path)], "RGB")
    assert listed.size.tolist() == [[700, 700]]
    path.write_bytes(encoded(noise(30, 30)))
    with pytest.raises(tvdata.SampleError, match=r"a\.jpg.*\(30, 30\), where \(700, 700\)"):
        windows(listed, np.random.default_rng(0))


@compiled
def test_real_photos(test_data, whole_decodes):
    paths = [
        *sorted((test_data / "flowers").glob("*/*.jpg")),
        *sorted((test_data / "formats/exif").glob("*.jpg")),
    ]
    _, slices, parts = windows(FileList.of_images(list(map(str, paths)), "RGB"), np.random.default_rng(0))
    for path, window, part in zip(paths, slices, parts, strict=True):
        np.testing.assert_array_equal(
            part, np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[window]
        )
    assert len(whole_decodes) < 3
