"""TIFF files in the layouts and codecs that GDAL writes, with and without imagecodecs."""

import io
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from packaging.version import Version
from PIL import Image

import tvdata
from tvdata.caching import fingerprints
from tvdata.errors import SampleError
from tvdata.fields import Field
from tvdata.io import tiff
from tvdata.sources import ImageFile, ImageFolder, MaskFile

imagecodecs = pytest.importorskip("imagecodecs")


def bands(count, dtype="u2", high=None):
    rng, shape = np.random.default_rng(0), (21, 37, count)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, high or np.iinfo(dtype).max, shape, dtype)


def written(values, planar=False, photometric="minisblack", **options):
    """The bytes of a TIFF whose further bands have no name, unless `extrasamples` gives them one."""
    if "bitspersample" in options and Version(imagecodecs.__version__) < Version("2026.3.6"):
        pytest.skip("This imagecodecs cannot write packed bits.")
    if (count := values.shape[2]) > 1:
        options["planarconfig"] = "separate" if planar else "contig"
        options.setdefault("extrasamples", [0] * (count - (1 if photometric == "minisblack" else 3)))
    stored = values[..., 0] if count == 1 else values.transpose(2, 0, 1) if planar else values
    tifffile.imwrite(file := io.BytesIO(), stored, photometric=photometric, metadata=None, **options)
    return file.getvalue()


def assert_loads(file, expected):
    assert file.size == expected.shape[:2]
    np.testing.assert_array_equal(file.load(), expected, strict=True)


@pytest.fixture(params=[True, False], ids=["imagecodecs", "plain"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(tiff, "_HAS_IMAGECODECS", request.param)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "lzma"])
@pytest.mark.parametrize("blocks", [{"rowsperstrip": 8}, {"tile": (16, 16), "byteorder": ">"}], ids=str)
@pytest.mark.parametrize("planar", [False, True])
def test_every_band_is_kept(either_way, compression, blocks, planar):
    for count, dtype, photometric in [
        (1, "f4", "minisblack"),
        (4, "u1", "rgb"),
        (3, "u2", "rgb"),
        (13, "u2", "minisblack"),
        (2, "f8", "minisblack"),
    ]:
        values = bands(count, dtype)
        predictor = compression in ("lzw", "zlib") and dtype[0] == "u"
        data = written(values, planar, photometric, compression=compression, predictor=predictor, **blocks)
        assert_loads(ImageFile(data, None), values)


def test_a_plain_installation_reads_what_pillow_can_and_names_the_extra(tmp_path):

    rgb, depth, twelve = bands(3), bands(1, "f4"), bands(1, high=4096)
    readable = [
        (written(rgb, photometric="rgb", compression="lzw", predictor=True, rowsperstrip=8), rgb),
        (written(depth, compression="lzw", predictor=True), depth),
        (written(twelve, bitspersample=12), twelve),
    ]
    for mode, compression in (("RGB", "jpeg"), ("1", "group4"), ("P", "tiff_lzw"), ("CMYK", "tiff_lzw")):
        Image.fromarray(bands(3, "u1")).convert(mode).save(
            file := io.BytesIO(), "TIFF", compression=compression
        )
        expected = np.atleast_3d(Image.open(file).convert("L" if mode == "1" else "RGB"))
        assert_loads(ImageFile(file.getvalue(), None), expected)
        readable.append((file.getvalue(), expected))
    others = [written(rgb, compression="lerc"), written(bands(3, "f4"), compression="zlib", predictor=True)]
    (tmp_path / "files").write_bytes(pickle.dumps((readable, others)))
    script = r"""
import pickle, sys
sys.modules["imagecodecs"] = None
import numpy as np, pytest
from tvdata.io.files import ImageFile
readable, others = pickle.load(open(sys.argv[1], "rb"))
for data, expected in readable:
    np.testing.assert_array_equal(ImageFile(data, None).load(), expected, strict=True)
for data in others:
    with pytest.raises(OSError, match=r"needs imagecodecs.*extra `tiff`"):
        ImageFile(data, None).load()
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "files"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd"},
        {"compression": "zlib", "predictor": True},
        {"compression": "lerc"},
        {"bigtiff": True},
    ],
    ids=str,
)
def test_further_codecs(options):
    assert_loads(ImageFile(written(bands(5, "f4"), **options), None), bands(5, "f4"))


@pytest.mark.parametrize("planar", [False, True])
def test_lerc_keeps_nan(planar):

    values, valid = bands(2, "f4"), bands(1, "u1")[..., 0] > 99
    planes = values.transpose(2, 0, 1).copy() if planar else [values]
    strips = iter([imagecodecs.lerc_encode(plane, masks=valid, version=4) for plane in planes])
    layout = (
        {"shape": (2, 21, 37), "planarconfig": "separate"}
        if planar
        else {"shape": values.shape, "planarconfig": "contig"}
    )
    tifffile.imwrite(
        file := io.BytesIO(), strips, dtype="f4", photometric="minisblack", compression="lerc", **layout
    )
    assert_loads(ImageFile(file.getvalue(), None), np.where(valid[..., None], values, np.nan))


def test_omitted_tiles_hold_the_no_data_value(either_way, caplog):
    tiles = iter([np.full((16, 16), 5, np.int16), None])
    options = {"shape": (16, 32), "dtype": "i2", "tile": (16, 16), "extratags": [(42113, "s", 0, "32767")]}
    tifffile.imwrite(file := io.BytesIO(), tiles, compression="lzw", **options)
    assert ImageFile(file.getvalue(), None).load()[0, 15:17, 0].tolist() == [5, 32767]
    assert not caplog.records


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4"])
def test_the_type_decides_the_scale_and_not_the_values(tmp_path, dtype):
    for name, lowest in (("a", 0), ("b", 70000 if dtype == "u4" else -5)):
        (tmp_path / f"{name}.tif").write_bytes(written(np.array([[[100], [lowest]]], dtype)))
    data = tvdata.DataModule(
        val=ImageFolder(tmp_path, mode=None), fields={"image": {"max_value": 200}}, num_workers=0
    )
    assert next(data.batches("val"))["image"][:, 0, 0, 0].tolist() == [0.5, 0.5]
    for name in "ab":
        assert ImageFile(tmp_path / f"{name}.tif", None).load().dtype == np.float32
        with pytest.raises(SampleError, match=r"no 8-bit range.*mode=None"):
            ImageFile(tmp_path / f"{name}.tif").load()


@pytest.mark.parametrize("planar", [False, True])
def test_eight_bit_modes_take_three_bands_for_colour_and_refuse_to_choose_among_more(planar):
    expected = np.rint(bands(3) / 257).astype(np.uint8)
    assert_loads(ImageFile(written(bands(3), planar)), expected)
    assert_loads(ImageFile(written(bands(5, "u1"), planar, "rgb")), bands(5, "u1")[..., :3])
    for count in (2, 4, 13):
        with pytest.raises(SampleError, match=f"{count} bands are not RGB.*mode=None"):
            ImageFile(written(bands(count, "u1"), planar)).load()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bands_are_turned_as_pillow_turns_a_photo(orientation):
    data = written(bands(3, "u1"), photometric="rgb", extratags=[(274, "H", 1, orientation)])
    assert_loads(ImageFile(data, None), np.asarray(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize("kind", ["palette", "miniswhite", "four bits", "premultiplied"])
def test_values_that_stand_for_colours_agree_with_pillow(either_way, kind):
    ids, alpha = bands(1, "u1", 16), bands(1, "u1")
    data = {
        "palette": lambda: written(
            ids, photometric="palette", colormap=bands(1).ravel()[:768].reshape(3, -1)
        ),
        "miniswhite": lambda: written(ids, photometric="miniswhite"),
        "four bits": lambda: written(ids, bitspersample=4),
        "premultiplied": lambda: written(
            np.dstack([alpha // 2] * 3 + [alpha]), False, "rgb", extrasamples=[1]
        ),
    }[kind]()
    image = Image.open(io.BytesIO(data))
    assert_loads(ImageFile(data, None), np.atleast_3d(image.convert("RGB") if kind == "palette" else image))
    if kind in ("palette", "four bits"):
        assert_loads(MaskFile(data), ids[..., 0])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "u4", "i8"])
def test_masks_keep_their_integers(either_way, dtype):
    ids = bands(1, dtype)
    np.testing.assert_array_equal(
        MaskFile(written(ids, compression="lzw", byteorder=">")).load(), ids[..., 0]
    )


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_a_file_cut_anywhere_is_an_error(either_way, compression):
    data = written(bands(5), True, compression=compression, rowsperstrip=8)
    for length in range(4, len(data), 211):
        with pytest.raises(SampleError):
            ImageFile(data[:length], None).load()


def test_strips_that_the_header_lacks_are_not_filled_in():
    data = written(bands(5), compression="zlib", rowsperstrip=8)
    taller = data.replace(struct.pack("<HHII", 257, 4, 1, 21), struct.pack("<HHII", 257, 4, 1, 40))
    with pytest.raises(SampleError, match="truncated"):
        ImageFile(taller, None).load()


def test_bands_count_towards_the_pixel_limit(either_way, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 21 * 37)
    assert_loads(ImageFile(written(bands(8), compression="lzw"), None), bands(8))
    with pytest.raises(SampleError, match=r"9 bands.*MAX_IMAGE_PIXELS"):
        _ = ImageFile(written(bands(9)), None).load()


def test_complex_numbers_are_refused():
    with pytest.raises(SampleError, match=r"complex64.*real numbers"):
        ImageFile(written(np.zeros((2, 2, 1), np.complex64)), None).load()


@pytest.mark.parametrize(
    ("values", "options", "changed"),
    [
        (bands(3, "u1"), {"photometric": "rgb", "compression": "lzw"}, []),
        (bands(3), {"photometric": "rgb"}, []),
        (bands(1, "f4"), {}, []),
        (bands(4, "u1"), {"photometric": "rgb"}, ["own"]),
        (bands(1, "i2"), {}, ["own", "RGB"]),
        (bands(13), {"planar": True}, ["own", "RGB", "mask"]),
        (bands(1, "f4"), {"byteorder": ">", "compression": "zlib"}, ["own", "RGB", "mask"]),
        (bands(1, "u1", 16), {"bitspersample": 4}, ["mask"]),
    ],
)
@pytest.mark.parametrize("name", ["a.TIF", "a", None])
def test_only_files_that_were_misread_get_new_cache_digests(
    tmp_path, monkeypatch, values, options, changed, name
):
    source = written(values, **options)
    if name:
        (tmp_path / name).write_bytes(source)
        source = tmp_path / name
    files = {"own": ImageFile(source, None), "RGB": ImageFile(source), "mask": MaskFile(source)}
    now = {key: fingerprints.of_file(file, Field("image")) for key, file in files.items()}
    for kind in (ImageFile, MaskFile):
        monkeypatch.setattr(kind, "_was_misread", lambda *_: False)
    assert [
        key for key, file in files.items() if fingerprints.of_file(file, Field("image")) != now[key]
    ] == changed
