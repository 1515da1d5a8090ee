"""A window of a TIFF or .npy file equals the same slice of the whole, and little else is read."""

import io
import itertools
import zlib

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import tvdata
from tests.helpers import run
from tvdata import transforms as T
from tvdata.io import storage, tiff
from tvdata.io.lazy import Area
from tvdata.sources import ImageFile, MaskFile, MaskFolder

pytest.importorskip("imagecodecs")
HEIGHT, WIDTH = 75, 91


def values(count, dtype="u1", size=(HEIGHT, WIDTH)):
    return np.random.default_rng(0).uniform(0, 250, (*size, count)).astype(dtype)


def written(pixels, planar=False, **options):
    options.setdefault("photometric", "rgb" if pixels.shape[2] == 3 else "minisblack")
    if pixels.shape[2] > 1:
        options["planarconfig"] = "separate" if planar else "contig"
    stored = pixels[..., 0] if pixels.shape[2] == 1 else pixels.transpose(2, 0, 1) if planar else pixels
    tifffile.imwrite(file := io.BytesIO(), stored, **options)
    return file.getvalue()


def assert_windows(file, whole=None):
    whole = file.load() if whole is None else whole
    height, width = file.size
    assert file._has_windows
    assert (height, width) == whole.shape[:2]
    for area in [(0, 0, 1, 1), (19, 35, 50, 70), (height - 9, width - 20, height, width), (3, 0, 40, width)]:
        window = file._load_area(Area(*area))
        np.testing.assert_array_equal(window, whole[area[0] : area[2], area[1] : area[3]], strict=True)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
@pytest.mark.parametrize(
    "blocks",
    [{}, {"rowsperstrip": 8, "byteorder": ">"}, {"tile": (16, 32)}, {"tile": (32, 16), "bigtiff": True}],
    ids=str,
)
def test_every_layout(compression, blocks):
    for (count, dtype), planar in itertools.product([(1, "f4"), (3, "u1"), (7, "u2")], [False, True]):
        pixels, predictor = values(count, dtype), compression == "zlib"
        data = written(pixels, planar, compression=compression, predictor=predictor, **blocks)
        assert_windows(ImageFile(data, None), pixels)
        if count == 3:
            assert_windows(ImageFile(data), pixels)
        for bands in [[2], [2, 0, 2]] * (count > 1):
            assert_windows(ImageFile(data, None, bands), pixels[..., bands])


@pytest.mark.parametrize("has_imagecodecs", [True, False])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[("1", None), ("1", "group4"), ("P", "tiff_lzw"), ("CMYK", None), ("RGB", "jpeg")],
        *[("YCbCr", "jpeg"), ("RGBA", "tiff_lzw"), ("L", "tiff_adobe_deflate")],
    ],
)
def test_what_pillow_writes(monkeypatch, has_imagecodecs, mode, compression):
    monkeypatch.setattr(tiff, "_HAS_IMAGECODECS", has_imagecodecs)
    image = Image.fromarray(values(3)).convert(mode)
    image.save(file := io.BytesIO(), "TIFF", compression=compression, strip_size=8 * 3 * WIDTH)
    assert_windows(ImageFile(file.getvalue()), np.asarray(Image.open(file).convert("RGB")))
    assert_windows(ImageFile(file.getvalue(), None))
    if mode in "1PL":
        assert_windows(MaskFile(file.getvalue()), np.asarray(image).astype(np.uint8))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("blocks", [{"rowsperstrip": 8}, {"tile": (16, 32), "compression": "zlib"}], ids=str)
def test_orientations(orientation, blocks):
    data = written(values(3), extratags=[(274, "H", 1, orientation)], **blocks)
    assert_windows(ImageFile(data))
    assert_windows(ImageFile(data, "L"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {"driver": "COG", "blocksize": 128, "compress": "deflate"},
        {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "blockxsize": 32, "blockysize": 32},
        {"compress": "lerc", "dtype": "float32", "interleave": "band", "blockysize": 8},
        {"sparse_ok": True, "nodata": 9, "tiled": True, "blockxsize": 16, "blockysize": 16},
        {"sparse_ok": True, "nodata": 9, "blockysize": 8},
        {"nbits": 12, "dtype": "uint16"},
    ],
    ids=str,
)
def test_what_gdal_writes(tmp_path, options):
    rasterio = pytest.importorskip("rasterio")
    options = {"driver": "GTiff", "dtype": "uint8", "count": 3, "height": 300, "width": 270} | options
    pixels = values(3, options["dtype"], (300, 270))
    pixels[:32] = 9
    with rasterio.open(tmp_path / "a.tif", "w", **options) as scene:
        scene.write(pixels.transpose(2, 0, 1))
    whole = None if "photometric" in options else pixels
    assert_windows(ImageFile(tmp_path / "a.tif", None), whole)
    assert_windows(ImageFile(tmp_path / "a.tif", None, [1]), None if whole is None else whole[..., 1:2])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", ">u2", "<f4"])
def test_arrays(tmp_path, order, dtype):
    pixels, path = values(5, dtype, (300, 200)), tmp_path / "a.npy"
    native = pixels.astype(pixels.dtype.newbyteorder("="))
    for layout, stored in [("hwc", pixels), ("chw", pixels.transpose(2, 0, 1))]:
        np.save(path, np.asarray(stored, order=order))
        assert_windows(ImageFile(path, None)._with_layout(layout), native)
        assert_windows(ImageFile(path, None, [4, 1])._with_layout(layout), native[..., [4, 1]])
    np.save(path, np.asarray(pixels[..., 0].astype("u1"), order=order))
    assert_windows(MaskFile(path), pixels[..., 0].astype("u1"))


class Counted(io.BufferedReader):
    total = 0

    def read(self, *count):
        Counted.total += len(data := super().read(*count))
        return data


@pytest.mark.parametrize("name", ["tiles.tif", "strips.tif", "rows.tif", "planes.tif", "array.npy"])
def test_a_crop_reads_little_of_a_file(tmp_path, monkeypatch, name):
    pixels, path = values(4, "f4", (1500, 700)), tmp_path / name
    options = {"tiles": {"tile": (32, 32)}, "strips": {"rowsperstrip": 4, "compression": "packbits"}}
    if name == "array.npy":
        np.save(path, pixels)
    else:
        path.write_bytes(written(pixels, name == "planes.tif", **options.get(path.stem, {})))
    pipeline = tvdata.Pipeline(T.CenterCrop(20), fields={"image": {"max_value": 1}}, backend="torch")
    pipeline([{"image": pixels[:20, :20]}] * 16)  # It reviews its first samples.
    monkeypatch.setattr(storage, "open_file", lambda path: Counted(io.FileIO(path)))
    Counted.total = 0
    batch = pipeline([{"image": ImageFile(path, None)}])
    np.testing.assert_array_equal(batch["image"][0].permute(1, 2, 0), pixels[740:760, 340:360])
    assert 0 < Counted.total < path.stat().st_size / 20


def giant(path, tile, photometric):
    """Write a scene of 40,000 pixels square in which every tile is `tile`."""
    block, count = zlib.compress(tile.tobytes()), (40_000 // len(tile)) ** 2
    path.parent.mkdir(exist_ok=True)
    options = {"dtype": np.uint8, "tile": tile.shape[:2], "compression": "zlib", "photometric": photometric}
    tifffile.imwrite(path, iter([block] * count), shape=(40_000, 40_000, *tile.shape[2:]), **options)


def test_the_pixel_limit_applies_to_what_is_decoded(tmp_path):
    ids = np.repeat(np.arange(400, dtype=np.uint8)[None] % 7, 400, 0)
    giant(tmp_path / "images/a.tif", np.stack([ids] * 3, 2), "rgb")
    giant(tmp_path / "masks/a.tif", ids, "minisblack")
    source = MaskFolder(tmp_path / "images", tmp_path / "masks", remap={1: 8})
    batch = run([T.RandomCrop(64), T.RandomHorizontalFlip()], [source.record(0)] * 3)
    shown = (batch["image"][:, 0] * 255).round().long()
    assert torch.equal(torch.where(shown == 1, 8, shown), batch["mask"])
    assert batch["tvdata"]["original_size"].tolist() == [[40_000, 40_000]] * 3
    assert batch["mask"].unique().tolist() == [0, 2, 3, 4, 5, 6, 8]
    with pytest.raises(tvdata.SampleError, match=r"a\.tif.*40000 x 40000 pixels exceed"):
        run([T.Resize((64, 64))], [source.record(0)])


def test_a_subclass_with_its_own_load_sees_the_whole_image():
    class Mirrored(ImageFile):
        def load(self, reduction=1):
            return super().load(reduction)[:, ::-1]

    pixels = values(3)
    batch = run([T.Pad((0, 0, -60, -50))], [{"image": Mirrored(written(pixels, tile=(16, 16)))}])
    np.testing.assert_array_equal((batch["image"][0] * 255).round().permute(1, 2, 0), pixels[:25, :-32:-1])


def test_damage_is_reported_by_the_windows_that_it_touches(tmp_path):
    pixels = values(3)
    (tmp_path / "a.tif").write_bytes(written(pixels, tile=(16, 16), compression="zlib")[:-2000])
    file = ImageFile(tmp_path / "a.tif")
    np.testing.assert_array_equal(file._load_area(Area(0, 0, 20, 20)), pixels[:20, :20])
    with pytest.raises(tvdata.SampleError, match=r"a\.tif.*truncated"):
        file._load_area(Area(60, 60, HEIGHT, WIDTH))


def test_wrong_bands_are_refused():
    for planar in (False, True):
        with pytest.raises(tvdata.SampleError, match="names band 7, but it has 7"):
            ImageFile(written(values(7), planar), None, [0, 7]).load()
    with pytest.raises(ValueError, match="Pass mode=None"):
        ImageFile("a.tif", bands=[0])
    with pytest.raises(TypeError, match="list of channel numbers"):
        ImageFile("a.tif", None, 3)


@pytest.mark.parametrize(("count", "dtype", "planar"), [(3, "u1", False), (5, "i2", True), (4, "u2", False)])
def test_libtiff_decodes_deflate_tiles_but_hides_no_damage(count, dtype, planar):
    pixels = values(count, dtype, (32, 96))
    data = written(pixels, planar, compression="zlib", predictor=True, tile=(16, 32))
    assert tiff.Tiff(io.BytesIO(data))._by_libtiff() is not None
    np.testing.assert_array_equal(ImageFile(data, None).load(), pixels)
    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    start, longer = page.dataoffsets[4], zlib.compress(b"\1" * 10_000)
    with pytest.raises(tvdata.SampleError):
        ImageFile(data[:start] + longer + data[start + len(longer) :], None).load()
