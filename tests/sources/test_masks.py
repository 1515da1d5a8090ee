import copy

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import tvdata
from tvdata.sources import DataWarning, MaskFolder

IDS = np.arange(24, dtype=np.uint8).reshape(4, 6)


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*names, image=None, **options):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (image or Image.fromarray(IDS)).save(name, **options)

    return write


def test_palette_and_16_bit_ids_reach_the_batch(save):
    palette, deep = Image.fromarray(IDS), IDS.astype(np.uint16) * 1000
    palette.putpalette(list(range(255, -1, -1)) * 3)
    save("i/a.JPG", "i/sub/a.jpg", "i/._a.jpg", "i/__MACOSX/b.jpg", "m/.ipynb_checkpoints/a.png")
    save("m/a.png", image=palette)
    save("m/sub/a.png", image=Image.fromarray(deep))
    (batch,) = tvdata.DataModule(val=MaskFolder("i", "m"), num_workers=0, backend="torch").batches("val")
    assert batch["mask"].tolist() == [IDS.tolist(), deep.tolist()]


def test_an_exif_turned_photo_matches_its_upright_mask(save):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("i/a.png", exif=exif)
    with Image.open("i/a.png") as photo:
        save("m/a.png", image=ImageOps.exif_transpose(photo))
    sample = MaskFolder("i", "m")[0]
    assert sample["mask"].shape == (6, 4)
    np.testing.assert_array_equal(sample["image"][..., 0], sample["mask"])


@pytest.mark.parametrize(
    "mask, folder, options", [("i/a_mask.png", "i", {"mask_suffix": "_mask"}), ("i/m/a.png", "i/m", {})]
)
def test_masks_may_lie_among_the_images(save, mask, folder, options):
    save("i/a.jpg", mask)
    source = MaskFolder("i", folder, **options)
    assert len(source) == 1
    np.testing.assert_array_equal(source[0]["mask"], IDS)


def test_files_that_do_not_pair_are_reported(save):
    save("i/a.jpg", "i/b.jpg", "m/a.png", "m/c.png")
    with pytest.raises(FileNotFoundError, match=r"1 of 2 images .* no mask .*'b\.jpg'.*mask_suffix="):
        MaskFolder("i", "m")
    with pytest.warns(UserWarning, match=r"masks without an image .*'c\.png'"):
        assert len(MaskFolder("i", "m", unpaired="skip")) == 1
    save("i/a.png")
    with pytest.raises(ValueError, match="share a stem"):
        MaskFolder("i", "m")


def test_jpeg_masks_and_renumbering_are_reported(save):
    save("i/a.jpg", "m/a.jpg")
    with pytest.warns(UserWarning, match="JPEG invents class ids"):
        source = MaskFolder("i", "m", classes=["road", "car"])
    with pytest.raises(ValueError, match="cannot be renumbered"):
        source.with_classes(["car", "road"])


@pytest.mark.filterwarnings("error::UserWarning")
def test_black_and_white_masks_are_not_ignored_silently(save):
    save("i/a.jpg", "i/b.jpg")
    save("m/a.png", image=Image.new("L", (6, 4)))
    save("m/b.png", image=Image.fromarray((IDS > 9) * np.uint8(255)))
    with pytest.warns(DataWarning, match=r"only 0 and 255.*remap=\{255: 1\}"):
        MaskFolder("i", "m")
    assert MaskFolder("i", "m", remap={})[1]["mask"].max() == 255
    for remap in ({255: 1}, {"255": 1}):
        source = MaskFolder("i", "m", remap=remap)
        (batch,) = tvdata.DataModule(val=source, num_workers=0, cache="cache").batches("val")
        np.testing.assert_array_equal(batch["mask"][1], IDS > 9)


def test_ids_are_remapped_all_at_once_and_the_cache_follows(save):
    save("i/a.jpg", "m/a.png")
    for remap, expected in (({0: 1, 1: 0, 999: 5}, [1, 0, 2, 3]), ({0: -100, 2: 300}, [-100, 1, 300, 3])):
        data = tvdata.DataModule(val=MaskFolder("i", "m", remap=remap), num_workers=0, cache="cache")
        assert next(iter(data.batches("val")))["mask"][0, 0, :4].tolist() == expected


@pytest.mark.parametrize("channels", [1, 3])
def test_a_mask_drawn_in_transparency_is_not_read_as_empty(save, channels):
    save("i/a.jpg")
    save("m/a.png", image=Image.fromarray(np.dstack([0 * IDS] * channels + [IDS])))
    with pytest.raises(tvdata.SampleError, match=r"a\.png.*transparency alone"):
        MaskFolder("i", "m")[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("radius", [0, 2])
def test_soft_edges_do_not_hide_black_and_white_masks(save, radius):
    ringed = np.pad(np.pad(np.full((12, 12), 255, np.uint8), 1, constant_values=90), 13)
    mask = Image.fromarray(ringed).filter(ImageFilter.GaussianBlur(radius))
    save(*(f"{folder}/{n:02}.png" for folder in "im" for n in range(30)), image=Image.new("L", (40, 40)))
    save("m/13.png", image=mask)
    for remap in (None, {255: 1}):
        with pytest.warns(DataWarning, match=r"soft edges.*int\(v > 127\)"):
            MaskFolder("i", "m", remap=remap)
    source = MaskFolder("i", "m", remap={v: int(v > 127) for v in range(256)})
    np.testing.assert_array_equal(source[13]["mask"], np.asarray(mask) > 127)


def test_masks_that_each_have_their_own_palette_are_reported(save):
    save("i/a.png", "i/b.png")
    for name, colour in (("a", (200, 0, 0)), ("b", (0, 200, 0))):
        save(f"m/{name}.png", image=Image.fromarray((IDS[..., None] > 9) * np.uint8(colour)).quantize())
    with pytest.warns(DataWarning, match=r"palettes differ.*b\.png"):
        MaskFolder("i", "m")


@pytest.mark.filterwarnings("error::tvdata.sources.DataWarning")
def test_joined_folders_do_not_report_their_masks_a_second_time(save):
    save("i/a.jpg")
    save("m/a.jpg", image=Image.new("L", (6, 4)))
    with pytest.warns(DataWarning, match="JPEG invents"):
        source = MaskFolder("i", "m")
    (batch,) = tvdata.DataModule(predict=source + copy.copy(source), batch_size=2, num_workers=0).batches(
        "predict"
    )
    assert len(batch["mask"]) == 2
