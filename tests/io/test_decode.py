import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

from tvdata.errors import SampleError
from tvdata.io.files import ImageFile, MaskFile
from tvdata.io.pil import pil_ids, pil_pixels


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def ramps(height, width):
    y, x = np.mgrid[:height, :width]
    return np.stack([3 * x, 3 * y, 3 * (x + y) // 2], axis=-1).astype(np.uint8)


def save(path, pixels, orientation=None, endian=">", **options):
    if orientation is not None:
        exif = Image.Exif()
        exif.endian = endian
        exif[0x010F], exif[0x0112] = "camera", orientation
        options["exif"] = exif.tobytes()
    Image.fromarray(pixels).save(path, **options)
    return path


def pillow(path, mode="RGB"):
    with Image.open(path) as image:
        return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image).convert(mode)))


def assert_loads(file, expected):
    assert file.size == expected.shape[:2]
    np.testing.assert_array_equal(file.load(), expected, strict=True)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", None])
@pytest.mark.parametrize("stored", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}])
def test_jpeg_equals_pillow(tmp_path, mode, stored, options):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise(19, 27, 3)).convert(stored).save(path, **options)
    assert_loads(ImageFile(path, mode), pillow(path, mode or ("L" if stored == "L" else "RGB")))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("endian", "<>")
def test_files_load_upright(tmp_path, orientation, suffix, endian):
    path = save(tmp_path / f"a.{suffix}", noise(10, 14, 3), orientation, endian)
    assert ImageFile(path).size == ((14, 10) if 5 <= orientation <= 8 else (10, 14))
    assert_loads(ImageFile(path), pillow(path))


def test_a_damaged_exif_block_is_ignored(tmp_path):
    path = save(tmp_path / "a.jpg", noise(10, 14, 3), exif=b"Exif\0\0MM\0*\xff\xff\0\0")
    assert_loads(ImageFile(path), pillow(save(tmp_path / "b.jpg", noise(10, 14, 3))))


def test_a_jpeg_is_read_once_and_without_pillow(tmp_path, monkeypatch):
    path = save(tmp_path / "a.jpg", noise(10, 14, 3), 6)
    expected, file = pillow(path), ImageFile(path)
    monkeypatch.delattr(Image, "open")
    assert file.size == (14, 10)
    path.unlink()
    assert_loads(pickle.loads(pickle.dumps(file)), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(64, 80), (65, 80), (64, 73), (66, 76), (9, 3)])
@pytest.mark.parametrize("limit", [2, 4.5, 100])
def test_a_reduced_pixel_covers_its_block(tmp_path, orientation, size, limit):
    path = save(tmp_path / "a.jpg", ramps(*size), orientation, quality=100, subsampling=0)
    file = ImageFile(path)
    factor = file.reduction(limit)
    expected = np.asarray(Image.fromarray(pillow(path)).reduce(factor))
    reduced = file.load(factor)
    assert factor <= limit
    assert reduced.shape == expected.shape
    assert np.abs(reduced.astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize(
    ("size", "orientation", "limit", "factor"),
    [
        ((65, 73), 1, 1.9, 1),
        ((65, 73), 1, 7.9, 4),
        ((65, 73), 5, 100, 8),
        ((64, 73), 6, 8, 8),
        ((64, 73), 8, 8, 1),
        ((66, 76), 2, 8, 4),
        ((66, 76), 3, 8, 2),
        ((5, 7), 1, 8, 1),
    ],
)
def test_the_largest_exact_reduction_is_offered(tmp_path, size, orientation, limit, factor):
    assert ImageFile(save(tmp_path / "a.jpg", ramps(*size), orientation)).reduction(limit) == factor


def test_a_reduction_that_was_not_offered_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot be reduced by 2"):
        ImageFile(save(tmp_path / "a.png", ramps(16, 16))).load(2)


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xd9"])
@pytest.mark.parametrize("extra", [b"\xff\xff", b"stray bytes, as some cameras write them"])
def test_harmless_irregularities_in_a_jpeg_are_accepted(tmp_path, marker, extra):
    path = save(tmp_path / "a.jpg", ramps(33, 47))
    expected = pillow(path)
    path.write_bytes(path.read_bytes().replace(marker, extra + marker, 1))
    file = ImageFile(path)
    assert_loads(file, expected)
    factor = file.reduction(2)
    assert file.load(factor).shape == (-(-33 // factor), -(-47 // factor), 3)


@pytest.mark.parametrize(("name", "content"), [("a.jpg", "PNG"), ("a.png", "JPEG"), ("a", "BMP")])
def test_content_decides_the_format(tmp_path, name, content):
    path = save(tmp_path / name, noise(5, 7, 3), format=content)
    assert_loads(ImageFile(path), pillow(path))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_scaled_or_kept(tmp_path, suffix):
    values = noise(5, 7, 1, dtype=np.uint16)
    path = save(tmp_path / f"a.{suffix}", values[..., 0])
    assert_loads(ImageFile(path), np.rint(values / 257).astype(np.uint8).repeat(3, axis=2))
    assert_loads(ImageFile(path, None), values)


@pytest.mark.parametrize("name", ["a.png", "raw.tif", "lzw.tif"])
def test_16_bit_colour_keeps_its_low_bytes(tmp_path, name):
    cv2 = pytest.importorskip("cv2")
    values = noise(5, 7, 3, dtype=np.uint16)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if name == "raw.tif" else []
    cv2.imwrite(str(tmp_path / name), values[..., ::-1], options)
    assert_loads(ImageFile(tmp_path / name, None), values)


def test_floats_need_mode_none(tmp_path):
    depth = noise(5, 7).astype(np.float32) / 7 - 3
    path = save(tmp_path / "depth.tif", depth)
    assert_loads(ImageFile(path, None), depth[..., None])
    with pytest.raises(SampleError, match=r"depth\.tif.*float32.*mode=None"):
        ImageFile(path).load()


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_keeps_channels_and_depth(tmp_path, dtype, order):
    values = noise(5, 7, 13).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", values)
    assert_loads(ImageFile(tmp_path / "a.npy", None), values.astype(values.dtype.newbyteorder("=")))
    with pytest.raises(SampleError, match=r"13 channels.*mode=None"):
        ImageFile(tmp_path / "a.npy").load()


def test_npy_as_a_photo_and_as_a_mask(tmp_path):
    np.save(tmp_path / "a.npy", noise(5, 7))
    assert_loads(ImageFile(tmp_path / "a.npy"), noise(5, 7, 1).repeat(3, axis=2))
    assert_loads(MaskFile(tmp_path / "a.npy"), noise(5, 7))
    np.save(tmp_path / "a.npy", noise(1, 20, 30))
    assert_loads(MaskFile(tmp_path / "a.npy"), noise(20, 30))


@pytest.mark.parametrize("values", [np.zeros(4), np.zeros((0, 4)), np.full((2, 2), None)])
def test_npy_that_is_no_image(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(SampleError, match="HW or HWC array of numbers"):
        ImageFile(tmp_path / "a.npy", None).load()


@pytest.mark.parametrize("kind", [ImageFile, MaskFile])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"<html>404", "not an image.*<html>")],
)
def test_unreadable_files_name_file_and_cause(tmp_path, kind, content, cause):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    file = kind(tmp_path / "bad.jpg")
    for use in (lambda: file.size, file.load):
        with pytest.raises(SampleError, match=rf"bad\.jpg.*{cause}"):
            use()


@pytest.mark.parametrize("suffix", ["jpg", "png", "npy"])
def test_a_file_cut_anywhere_is_an_error(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    (np.save if suffix == "npy" else save)(path, noise(24, 24, 3))
    data = path.read_bytes()
    for length in range(1, len(data) - 30, 13):
        path.write_bytes(data[:length])
        with pytest.raises(SampleError, match=rf"cut\.{suffix}"):
            ImageFile(path).load()


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("reduction", [1, 2])
def test_a_truncated_jpeg_is_not_painted_grey(tmp_path, ending, reduction):
    path = save(tmp_path / "cut.jpg", noise(64, 64, 3))
    path.write_bytes(path.read_bytes()[:-500] + ending)
    with pytest.raises(SampleError, match="truncated"):
        ImageFile(path).load(reduction)


def test_damaged_jpeg_headers_load_at_their_size_or_raise_sample_error(tmp_path):
    path = save(tmp_path / "a.jpg", ramps(16, 24), 6)
    data, rng, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    sides = data.index(struct.pack(">HH", 16, 24))
    for at in set(range(sides + 60)) - {sides, sides + 2}:  # the high bytes would only make it slow
        path.write_bytes(data[:at] + rng.bytes(1) + data[at + 1 :])
        file = ImageFile(path)
        try:
            outcomes.add(file.load().shape == (*file.size, 3))
        except SampleError:
            outcomes.add("error")
    assert outcomes == {True, "error"}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_the_pixel_limit_applies_before_decoding(tmp_path, monkeypatch, suffix):
    path = save(tmp_path / f"a.{suffix}", ramps(20, 20))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(SampleError, match=r"limit of 200.*MAX_IMAGE_PIXELS"):
        _ = ImageFile(path).size
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert ImageFile(path).size == (20, 20)


def test_a_wrong_mode_lists_the_choices():
    with pytest.raises(ValueError, match=r"mode='BGR'.*RGB, L, RGBA, None"):
        ImageFile("a.jpg", "BGR")


@pytest.mark.parametrize(
    ("mode", "plain"),
    [(mode, mode) for mode in ("L", "LA", "RGB", "RGBA", "F")]
    + [(mode, "RGB") for mode in ("P", "CMYK", "YCbCr", "HSV", "RGBX")]
    + [("1", "L")],
)
def test_pil_pixels(mode, plain):
    image = Image.fromarray(noise(5, 7, 3)).convert(mode)
    expected = np.asarray(image.convert(plain)).reshape(5, 7, -1)
    np.testing.assert_array_equal(pil_pixels(image), expected, strict=True)


@pytest.mark.parametrize(
    ("stored", "value", "dtype"),
    [("<u2", 300, "u2"), (">u2", 300, "u2"), ("i4", 65535, "f4"), ("i4", 65536, "f4"), ("i4", -1, "f4")],
)
def test_pil_pixels_of_deep_integers(stored, value, dtype):
    pixels = pil_pixels(Image.fromarray(np.full((2, 3), value, stored)))
    np.testing.assert_array_equal(pixels, np.full((2, 3, 1), value, dtype), strict=True)


def test_a_palette_mask_keeps_its_indices(tmp_path):
    image = Image.fromarray(noise(5, 7))
    image.putpalette(noise(768)[::-1].tobytes())
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(pil_ids(image), noise(5, 7))
    assert_loads(MaskFile(tmp_path / "a.png"), noise(5, 7))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_grey_masks_in_any_mode(tmp_path, mode):
    image = Image.fromarray(noise(5, 7)).convert(mode)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(pil_ids(image), noise(5, 7))
    np.testing.assert_array_equal(MaskFile(tmp_path / "a.png").load(), noise(5, 7))


def test_a_binary_mask_is_0_and_1_and_upright(tmp_path):
    bits = noise(5, 7) > 127
    assert_loads(MaskFile(save(tmp_path / "a.png", bits, 6)), np.rot90(bits, -1).astype(np.uint8))


def test_masks_of_colours_or_fractions_are_refused(tmp_path):
    with pytest.raises(SampleError, match=r"a\.png.*colours.*palette PNG"):
        MaskFile(save(tmp_path / "a.png", noise(5, 7, 3))).load()
    with pytest.raises(ValueError, match=r"not whole class ids.*'dense'"):
        pil_ids(Image.new("F", (2, 2), 0.5))


def test_npy_bytes_read_like_the_file(tmp_path):
    np.save(tmp_path / "a.npy", values := noise(5, 7, 2, dtype=np.uint16).astype(">u2"))
    assert_loads(ImageFile((tmp_path / "a.npy").read_bytes(), None), values.astype(np.uint16))


def test_a_large_npy_is_refused_from_its_header(tmp_path, monkeypatch):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (3000, 3000))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    tracemalloc.start()
    try:
        with pytest.raises(SampleError, match="limit of 200"):
            ImageFile(tmp_path / "a.npy", None).load()
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
