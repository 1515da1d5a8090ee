"""Files with more than a photo's bands or bits."""

import numpy as np
import pytest
from PIL import Image

import tvdata
from tvdata.sources import ImageFolder

BANDS = np.random.default_rng(0).random((5, 40, 48), np.float32)


def images(source, options=None, **settings):
    data = tvdata.DataModule(val=source, fields={"image": options or {}}, num_workers=0, **settings)
    return next(iter(data.batches("val")))["image"].numpy()


@pytest.mark.parametrize("cached", [False, True])
def test_an_array_file_follows_its_fields_layout(tmp_path, cached):
    (tmp_path / "a").mkdir()
    np.save(path := tmp_path / "a/1.npy", BANDS)
    for source in (ImageFolder(path.parent, mode=None), [{"image": path}]):
        options = {"layout": "chw", "max_value": 1}
        np.testing.assert_allclose(
            images(source, options, cache=tmp_path / "c" if cached else None)[0], BANDS
        )


def test_an_array_file_that_is_plainly_channels_first_is_refused(tmp_path):
    np.save(tmp_path / "1.npy", BANDS)
    with pytest.raises(tvdata.SampleError, match=r"1\.npy.*48 channels.*'layout': 'chw'"):
        images(ImageFolder(tmp_path, mode=None))
    assert images(ImageFolder(tmp_path, mode=None), {"layout": "hwc"}).shape == (1, 48, 5, 40)


def test_a_max_value_beyond_the_sources_8_bits_is_refused(tmp_path):
    Image.fromarray(np.full((4, 4), 4095, np.uint16)).save(tmp_path / "1.png")
    with pytest.raises(ValueError, match=r"max_value is 4095.*1\.png' to 8 bits.*mode=None"):
        images(ImageFolder(tmp_path), {"max_value": 4095})
    np.testing.assert_allclose(images(ImageFolder(tmp_path, mode=None), {"max_value": 4095}), 1, rtol=1e-6)


def test_bands_saved_as_pages_are_not_dropped_but_a_thumbnail_is(tmp_path):
    first, *others = map(Image.fromarray, BANDS)
    first.save(tmp_path / "1.tif", save_all=True, append_images=others)
    with pytest.raises(tvdata.SampleError, match=r"1\.tif.*several pages"):
        ImageFolder(tmp_path, mode=None)[0]
    first.save(tmp_path / "1.tif", save_all=True, append_images=[first.resize((6, 5))])
    np.testing.assert_array_equal(ImageFolder(tmp_path, mode=None)[0]["image"][..., 0], BANDS[0])


def test_heic_names_its_plugin(tmp_path):
    (tmp_path / "1.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(tvdata.SampleError, match=r"1\.heic.*pillow_heif"):
        ImageFolder(tmp_path)[0]
