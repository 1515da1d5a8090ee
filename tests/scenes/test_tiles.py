"""A tile is the same slice of every field of its scene."""

import json
import pickle
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torch.utils.data import ConcatDataset

import tvdata
from tests.helpers import noise
from tvdata import transforms as T
from tvdata.sources import Arrays, Coco, ImageFile, ImageFolder, MaskFolder, Tiles

SIZES = [(70, 90), (32, 32), (33, 64)]


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels, tile=(16, 16), compression="zlib")
    else:
        Image.fromarray(pixels).save(path)


def scenes(root, suffix=".tif"):
    images = [noise(*size, seed=number) for number, size in enumerate(SIZES)]
    for number, image in enumerate(images):
        save(root / "images" / f"{number}{suffix}", image)
        save(root / "masks" / f"{number}{suffix}", image[..., 0] % 5)
    return MaskFolder(root / "images", root / "masks"), images


def batches(dataset, transforms=(), **options):
    options = {"num_workers": 0, "batch_size": 5, "eval_transforms": list(transforms)} | options
    return list(tvdata.DataModule(predict=dataset, **options).batches("predict"))


def rows(found):
    for batch in found:
        for row, (top, left) in enumerate(batch["tile"]["corner"].tolist()):
            yield batch, row, int(batch["tile"]["scene"][row]), top, left


def levels(image):
    return (image * 255).round().permute(1, 2, 0)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("way", ["threads", "cache", "per_sample"])
def test_tiles_cover_their_scenes(tmp_path, suffix, way):
    source, images = scenes(tmp_path, suffix)
    tiles, seen = Tiles(source, 32, overlap=(0, 8)), [np.zeros(size, bool) for size in SIZES]
    assert np.bincount(tiles.scenes).tolist() == [3 * 4, 1, 2 * 3]
    options = {"threads": {"num_workers": 2}, "cache": {"cache": tmp_path / "cache"}}.get(way, {})
    transforms = [T.PerSample(lambda sample: sample)] * (way == "per_sample")
    for batch, row, scene, top, left in rows(batches(tiles, transforms, **options)):
        expected = images[scene][top : top + 32, left : left + 32]
        np.testing.assert_array_equal(levels(batch["image"][row]), expected)
        np.testing.assert_array_equal(batch["mask"][row], expected[..., 0] % 5)
        np.testing.assert_array_equal(tiles[batch["tvdata"]["index"][row]]["image"], expected)
        assert batch["path"][row].endswith(f"{scene}{suffix}")
        seen[scene][top : top + 32, left : left + 32] = True
    assert all(each.all() for each in seen)


def test_a_file_without_windows_is_decoded_once_for_all_its_tiles(tmp_path):
    scenes(tmp_path, ".png")
    tiles = pickle.loads(pickle.dumps(Tiles(ImageFolder(tmp_path / "images"), 16)))
    with patch.object(ImageFile, "_decode", autospec=True, side_effect=ImageFile._decode) as decode:
        batches(tiles, num_workers=2)
    assert decode.call_count == len(SIZES)


def test_a_replaced_file_is_decoded_again(tmp_path):
    save(tmp_path / "0.png", noise(16, 32))
    batches(tiles := Tiles(ImageFolder(tmp_path), 16))
    save(tmp_path / "0.png", new := noise(16, 32) // 2)
    np.testing.assert_array_equal(levels(batches(tiles)[0]["image"][1]), new[:, 16:])


def test_a_scene_beyond_the_pixel_limit_is_read_tile_by_tile(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1500)
    source, images = scenes(tmp_path)
    np.testing.assert_array_equal(levels(batches(Tiles(source, 32))[0]["image"][1]), images[0][:32, 32:64])


@pytest.mark.parametrize("stack", [np.asarray, torch.from_numpy], ids=["array", "tensor"])
def test_keys_that_only_the_data_module_declares_are_cut_too(stack):
    image, depth = noise(40, 60, 1)[None, ..., 0], np.arange(2400, dtype=np.float32).reshape(1, 40, 60)
    objects = {
        "boxes": np.array([[[2, 3, 8, 5], [25, 22, 15, 10]]]),
        "labels": np.array([[7, 8]]),
        "joints": np.array([[[[4, 4]], [[35, 30]]]]),
        "turned": np.array([[[6, 5, 4, 2, 30], [31, 27, 4, 2, 30]]]),
        "masks": np.stack([depth[0] == 244, depth[0] == 1835])[None],
    }
    fields = {
        "depth": "dense",
        "boxes": {"format": "xywh"},
        "joints": "keypoints",
        "turned": "oriented_boxes",
    }
    source = Arrays({"image": stack(image), "depth": stack(depth), **objects})
    (batch,) = batches(Tiles(source, (20, 30)), fields=fields)
    assert torch.equal(batch["depth"][3, 0], torch.from_numpy(depth[0, 20:, 30:]))
    assert batch["instance_valid"].tolist() == [[True], [False], [True], [True]]
    assert batch["labels"][:, 0].tolist() == [7, 0, 8, 8]
    assert batch["boxes"][[0, 2, 3], 0].tolist() == [[2, 3, 10, 8], [25, 2, 30, 12], [0, 2, 10, 12]]
    assert batch["joints"][[0, 2, 3], 0, 0].tolist() == [[4, 4, 1], [35, 10, 0], [5, 10, 1]]
    assert batch["turned"][3, 0].tolist() == pytest.approx(
        [1, 7, 4, 2, 30], abs=0.3
    )  # The edge cuts a corner.
    assert batch["masks"].nonzero().tolist() == [[0, 0, 4, 4], [3, 0, 10, 5]]


def test_polygons_are_cut_at_the_tile(tmp_path):
    save(tmp_path / "1.png", noise(40, 60))
    shapes = [[5, 5, 55, 8, 20, 35], [41, 25, 58, 25, 50, 38]]
    notes = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": box, "segmentation": [shape]}
        for n, (box, shape) in enumerate(zip([[5, 5, 50, 30], [41, 25, 17, 13]], shapes, strict=True))
    ]
    images, categories = (
        [{"id": 1, "file_name": "1.png", "height": 40, "width": 60}],
        [{"id": 1, "name": "a"}],
    )
    (tmp_path / "a.json").write_text(
        json.dumps({"images": images, "annotations": notes, "categories": categories})
    )
    source = Coco(tmp_path, tmp_path / "a.json", masks=True)
    whole, tiles = batches(source)[0]["masks"][0], Tiles(source, (20, 30))
    for batch, row, _, top, left in rows(batches(tiles, [T.Pad(4)])):
        expected = whole[: 1 + (row == 3), top : top + 20, left : left + 30]
        assert torch.equal(batch["masks"][row, : len(expected)], torch.nn.functional.pad(expected, [4] * 4))
        assert len(tiles[row]["masks"]) == batch["instance_valid"][row].sum() == len(expected)


@pytest.mark.parametrize(
    "objects",
    [
        {"boxes": [[0, 0, 0, 0], [10, 10, 42, 30], [70, 0, 200, 9]]},
        {"ships": [[0, 0, 0, 0, 0], [26, 20, 20, 32, 90], [135, 5, 130, 9, 0]]},
    ],
    ids=["upright", "oriented"],
)
def test_what_a_tile_cuts_off_counts_against_visibility(objects):
    """The second object has 30 columns in one tile and 2 in the other. The third overhangs the scene."""
    columns = {"image": noise(40, 80), "labels": range(3)} | objects
    tiles = Tiles(Arrays({key: np.array([value]) for key, value in columns.items()}), 40)
    fields = {"ships": "oriented_boxes"} if "ships" in objects else None
    for least, expected in ((0.06, [[1], [1, 2]]), (0.07, [[1], [2]]), (0.94, [[], [2]])):
        (batch,) = batches(tiles, [T.SanitizeBoundingBoxes(min_visibility=least)], fields=fields)
        assert [each["labels"].tolist() for each in tvdata.to_targets(batch, label_offset=0)] == expected


def test_coarser_fields_are_cut_on_their_own_grid():
    low = noise(10, 11)
    source = Arrays(
        {"image": np.pad(low.repeat(4, 0).repeat(4, 1), [(0, 3), (0, 0), (0, 0)])[None], "low": low[None]}
    )
    fields = {"low": {"kind": "image", "stride": 4}}
    for batch in batches(Tiles(source, 16, overlap=4, fields=fields)):
        assert torch.equal(batch["low"], batch["image"][..., ::4, ::4])
    with pytest.raises(ValueError, match="must be multiples of 4"):
        Tiles(source, 16, overlap=2, fields=fields)
    with pytest.raises(ValueError, match="Declare that field to Tiles"):
        batches(Tiles(source, 16), fields=fields)


def test_labels_follow_and_a_scene_stays_in_one_split(tmp_path):
    for number in range(8):
        save(tmp_path / "bc"[number % 2] / f"{number}.png", noise(16, 32))
    tiles = Tiles(ImageFolder(tmp_path), 16).with_classes(["a", "b", "c"])
    assert tiles.labels.tolist() == [each["label"] for each in tiles] == [1] * 8 + [2] * 8
    data = tvdata.DataModule(train=tiles, val_fraction=0.5, num_workers=0)
    train, val = (set(next(data.batches(split))["path"]) for split in ("train", "val"))
    assert (len(train), len(val), train & val) == (4, 4, set())


@pytest.mark.parametrize("options", [{"val_fraction": 0.25}, {"folds": 4}])
def test_a_scene_that_is_no_file_stays_in_one_split_too(options):
    tiles = Tiles(Arrays({"image": np.stack([noise(32, 32, seed=n) for n in range(4)])}), 16, overlap=8)
    data = tvdata.DataModule(train=tiles, batch_size=36, num_workers=0, **options)
    train, val = (next(data.batches(split))["tile"]["scene"].tolist() for split in ("train", "val"))
    assert (len(train), len(val), set(train) & set(val)) == (27, 9, set())


def test_tiles_share_a_batch_with_whole_images():
    scene, photo = Arrays({"image": noise(8, 16)[None]}), Arrays({"image": noise(8, 8, seed=1)[None]})
    (batch,) = batches(ConcatDataset([Tiles(scene, 8), photo]))
    assert batch["tile"]["scene"].tolist() == [0, 0, -1]
    np.testing.assert_array_equal(levels(batch["image"][2]), noise(8, 8, seed=1))


def test_bad_arguments_and_a_shrinking_cache_are_refused(tmp_path):
    source, _ = scenes(tmp_path)
    with pytest.raises(TypeError, match="source of whole scenes"):
        Tiles([noise(8, 8)], 4)
    with pytest.raises(ValueError, match="smaller than the tiles"):
        Tiles(source, (8, 16), overlap=8)
    with pytest.raises(ValueError, match="Leave max_side out"):
        batches(Tiles(source, 32), cache=tvdata.Cache(tmp_path / "cache", max_side=48))
    tiles = Tiles(source, 32)
    save(tmp_path / "images" / "0.tif", noise(80, 90))
    save(tmp_path / "masks" / "0.tif", noise(80, 90)[..., 0])
    with pytest.raises(ValueError, match="is 80x90, but Tiles found 70x90"):
        batches(tiles)
