"""Colour masks, and the id of what `remap` does not list."""

import numpy as np
import pytest
import tifffile
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tests.helpers import noise
from tests.sources.annotated import picture, write
from tvdata import transforms as T
from tvdata.sources import MaskFolder, Table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 0, 128), (255, 255, 255)], np.uint8)
IDS = noise(20, 40)[..., 0] % 4
REMAP = {tuple(colour): label for label, colour in enumerate(COLOURS.tolist())}


@pytest.fixture(params=["folder", "table"])
def source(request, tmp_path):
    def make(mask=None, **options):
        if mask is not None:
            picture(tmp_path / "photos/a.jpg")
            (tmp_path / "truth").mkdir(exist_ok=True)
            mask.save(tmp_path / "truth/a.png")
        if request.param == "folder":
            return MaskFolder(tmp_path / "photos", tmp_path / "truth", **options)
        file = write(tmp_path / "a.csv", "image,mask\nphotos/a.jpg,truth/a.png")
        return Table(file, columns={"mask": "mask"}, **options)

    return make


def paletted():
    image = Image.fromarray(3 - IDS)
    image.putpalette(COLOURS[::-1].tobytes())
    return image


@pytest.mark.parametrize(
    "mask", [Image.fromarray(COLOURS[IDS]), Image.fromarray(COLOURS[IDS]).convert("RGBA"), paletted()]
)
def test_colours_become_ids(source, mask):
    assert np.array_equal(source(mask, remap=REMAP)[0]["mask"], IDS)


def test_a_crop_of_a_tiled_colour_mask_is_read_alone(tmp_path):
    ids = noise(200, 300)[..., 0] % 4
    colours = COLOURS[ids]
    colours[0, 0], colours[100, 150] = (1, 1, 1), (2, 2, 2)
    picture(tmp_path / "photos/a.jpg", (300, 200))
    (tmp_path / "truth").mkdir()
    tifffile.imwrite(tmp_path / "truth/a.tif", colours, tile=(32, 32))

    def middle(remap):
        masks = MaskFolder(tmp_path / "photos", tmp_path / "truth", remap=remap)
        data = tvdata.DataModule(
            val=masks, eval_transforms=[T.CenterCrop(20)], num_workers=0, backend="torch"
        )
        return next(data.batches("val"))["mask"][0]

    with pytest.raises(OSError, match=r"\(2, 2, 2\) at x=150, y=100"):
        middle(REMAP)
    assert np.array_equal(middle(REMAP | {(2, 2, 2): int(ids[100, 150])}), ids[90:110, 140:160])


def test_a_colour_that_is_not_listed(source):
    colours = COLOURS[IDS]
    colours[3, 7] = 0, 128, 0
    with pytest.raises(OSError, match=r"a\.png' has the colour \(0, 128, 0\) at x=7, y=3.*remap_default="):
        source(Image.fromarray(colours), remap=REMAP)[0]
    expected = IDS.astype(int)
    expected[3, 7] = -100
    assert np.array_equal(source(remap=REMAP, remap_default=-100)[0]["mask"], expected)


@pytest.mark.parametrize("listed", [{2: 0, 0: 1}, {2: 0, 0: 1} | dict.fromkeys(range(10, 30), 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ids_that_are_not_listed(source, listed, dtype):
    assert np.array_equal(
        source(Image.fromarray(IDS.astype(dtype)), remap=listed)[0]["mask"], IDS.choose([1, 1, 0, 3])
    )
    assert np.array_equal(source(remap=listed, remap_default=300)[0]["mask"], np.array([1, 300, 0, 300])[IDS])


def test_a_cache_follows_the_colours_and_the_default(source, tmp_path):
    source(Image.fromarray(COLOURS[IDS]), remap=REMAP)
    for colour, default in ((1, 0), (1, 9), (2, 9)):
        masks = source(remap={tuple(COLOURS[colour]): 1}, remap_default=default)
        data = tvdata.DataModule(
            val=masks, cache=tvdata.Cache(tmp_path / "c"), num_workers=0, backend="torch"
        )
        assert np.array_equal(next(data.batches("val"))["mask"][0], np.where(colour == IDS, 1, default))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"remap": {(0, 0, 0): 0, 255: 1}}, "255 is not one"),
        ({"remap": {(0, 0, 0, 255): 0}}, r"a colour is \(r, g, b\)"),
        ({"remap": {(0, 0, 256): 0}}, "a channel of remap's key"),
        ({"remap": {(0, 0, 128): 0, "#000080": 1}}, "spells a colour in two ways"),
        ({"remap_default": 0}, "Give remap= too"),
    ],
)
def test_bad_arguments(source, options, message):
    with pytest.raises(ValueError, match=message):
        source(Image.fromarray(IDS), **options)


def test_colours_on_the_command_line(tmp_path):
    picture(tmp_path / "photos/a.jpg")
    Image.fromarray(COLOURS[IDS]).save(tmp_path / "photos/a_mask.png")
    folder = tmp_path / "photos"
    settings = [f"images={folder}", f"masks={folder}", "mask_suffix=_mask", "remap_default=0"]
    settings.append("remap={128-0-0:1,0-0-128:2,255-255-255:3}")
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        cfg = compose("config", ["data=masks", *(f"data.train.{each}" for each in settings)])
    assert np.array_equal(instantiate(cfg.data.train)[0]["mask"], IDS)
    assert (cfg.data.val.remap, cfg.data.val.remap_default) == (cfg.data.train.remap, 0)
