"""Fetching only what the plan needs."""

import pytest
from PIL import Image

import tvdata
from tests.helpers import LEVEL, noise, run
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.io.file_list import FileList


def scene(height, width, seed=0):
    return Image.fromarray(noise(9, 12, seed=seed)).resize((width, height), Image.BICUBIC)


@pytest.fixture
def reductions(monkeypatch):
    seen, decode = [], FileList.decode

    def noting(files, factors, *others):
        seen.extend(factors.tolist())
        decode(files, factors, *others)

    monkeypatch.setattr(FileList, "decode", noting)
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


def test_decode_is_checked():
    with pytest.raises(ValueError, match="decode='gpu' is not valid"):
        tvdata.DataModule(decode="gpu")
