"""Real files against OpenCV, which shares no PNG or EXIF code with Pillow."""

import numpy as np
import pytest
from PIL import Image

from tvdata.io.files import ImageFile

cv2 = pytest.importorskip("cv2")


def files(test_data, pattern):
    paths = sorted(test_data.glob(pattern))
    assert paths
    return paths


def test_every_format_decodes_to_upright_rgb(test_data):
    for path in files(test_data, "formats/*/*.*"):
        file, expected = ImageFile(path), cv2.imread(str(path), cv2.IMREAD_COLOR)[..., ::-1]
        pixels = file.load()
        assert (*file.size, 3) == pixels.shape == expected.shape, path
        assert pixels.dtype == np.uint8
        rounds = path.stem.endswith("16") or "cmyk" in path.stem
        assert np.abs(pixels.astype(int) - expected).max() <= (2 if rounds else 0), path


def test_16_bit_pngs_keep_every_bit(test_data):
    for path in files(test_data, "formats/pngsuite/*16.png"):
        pixels, expected = ImageFile(path, None).load(), cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        order = {1: [0], 2: [0, 3], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[pixels.shape[2]]
        np.testing.assert_array_equal(pixels, np.atleast_3d(expected)[..., order], str(path), strict=True)


def test_transparency_becomes_alpha(test_data):
    for path in files(test_data, "formats/pngsuite/t[bm]*.png"):
        alpha = ImageFile(path, "RGBA").load()[..., 3]
        expected = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        if expected.ndim == 3:
            np.testing.assert_array_equal(alpha, expected[..., 3] >> 8 * (expected.itemsize - 1), str(path))
        assert alpha.min() == 0, path


def test_photos_equal_pillow_at_full_and_reduced_scale(test_data):
    for path in files(test_data, "flowers/*/*.jpg")[::10]:
        file = ImageFile(path)
        with Image.open(path) as image:
            np.testing.assert_array_equal(file.load(), image.convert("RGB"))
            halved = np.asarray(image.convert("RGB").reduce(2))
        assert np.abs(file.load(file.reduction(2)).astype(int) - halved).mean() < 3, path
