"""`to_original` on declared fields: what went through a pipeline comes back as it was."""

import numpy as np
import pytest
import torch

import tvdata
from tests.helpers import Steps, as_float, noise, run
from tvdata import transforms as T

IMAGE = noise(20, 30)
SHOWN = np.zeros((20, 30), bool)
SHOWN[2:14, 4:24] = True


def crop_mirror_and_turn(plan):
    plan.crop(2, 4, 12, 20)
    plan.flip()
    plan.rotate90(1)


def there_and_back(sample, declared, steps=crop_mirror_and_turn, **options):
    batch = run([Steps(steps)], [{"image": IMAGE} | sample], "torch", fields=declared)
    return tvdata.to_original(batch, [{key: batch[key][0] for key in sample}], **options)[0]


def test_each_mask_has_its_own_ignore_index():
    ids = IMAGE[..., 0] % 7
    fields = {"mask": {"ignore_index": -100}, "parts": {"kind": "mask", "ignore_index": 9}, "other": "mask"}
    back = there_and_back(dict.fromkeys(fields, ids), fields)
    for key, outside in (("mask", -100), ("parts", 9), ("other", 255)):
        assert np.array_equal(back[key], np.where(SHOWN, ids.astype(int), outside))


@pytest.mark.parametrize("dtype, outside", [(torch.uint8, -1), (torch.uint8, 65535), (torch.int8, 255)])
def test_a_declared_mask_need_not_be_in_the_samples_and_its_type_widens(dtype, outside):
    fields = {"mask": {"ignore_index": outside}}
    batch = run([Steps(crop_mirror_and_turn)], [{"image": IMAGE}], "torch", fields=fields)
    (back,) = tvdata.to_original(batch, [{"mask": torch.ones(20, 12, dtype=dtype)}])
    assert np.array_equal(back["mask"], np.where(SHOWN, 1, outside))


def test_images_and_instance_fields_under_any_key():
    planes, points = IMAGE.transpose(2, 0, 1)[:1] > 99, [[[6.0, 5, 1], [20, 9, 2]]]
    sample = {"image": IMAGE, "clean": IMAGE, "faces": [[6, 4, 12, 9]], "hands": points, "parts": planes}
    kinds = {"clean": "image", "faces": "boxes", "parts": "instance_masks"}
    kinds |= {"hands": {"kind": "keypoints", "flip_pairs": [[0, 1]]}}
    back = there_and_back(sample, kinds, fields={"image": "image"})
    for key in ("image", "clean"):
        np.testing.assert_allclose(back[key], as_float(IMAGE).numpy() * SHOWN, atol=1e-4)
    np.testing.assert_allclose(back["faces"], sample["faces"], atol=1e-4)
    np.testing.assert_allclose(back["hands"], points, atol=1e-4)
    assert np.array_equal(back["parts"], planes & SHOWN)


@pytest.mark.parametrize(
    "options, outside",
    [({}, 0), ({"fill": [3, 4]}, [[[3]], [[4]]]), ({"invalid": -1}, -1), ({"invalid": np.nan}, np.nan)],
)
@pytest.mark.parametrize("vectors", [None, "xy"])
def test_dense_fields_get_their_fill_and_vectors_turn_back(options, outside, vectors):
    values = IMAGE[..., :2] / 50 + 1
    back = there_and_back({"flow": values}, {"flow": {"kind": "dense", "vectors": vectors, **options}})
    np.testing.assert_allclose(back["flow"], np.where(SHOWN, values.transpose(2, 0, 1), outside), atol=1e-4)


def test_a_disparity_is_scaled_back_and_its_holes_are_not_blended():
    fields = {"disparity": {"kind": "dense", "vectors": "x", "invalid": 0}}
    batch = run([T.Resize((10, 10))], [{"image": IMAGE}], "torch", fields=fields)
    predicted = torch.full((10, 10), 2.0).index_fill(1, torch.tensor([4]), 0)
    expected = np.full((20, 30), 6.0)
    expected[:, 12:15] = 0
    back = tvdata.to_original(batch, [{"disparity": predicted}])[0]["disparity"]
    np.testing.assert_allclose(back, expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"Cannot map 'disparity' back.*1 channel"):
        tvdata.to_original(batch, [{"disparity": torch.ones(2, 10, 10)}])


def test_keys_that_the_samples_lack_can_be_declared_and_others_stay():
    batch = run([T.Resize((10, 15))], [{"image": IMAGE}], "torch")
    assert "fields" not in batch["tvdata"]
    steps = torch.arange(15.0).expand(10, 15)
    fields = {"steps": {"kind": "dense", "interpolation": "nearest"}}
    (back,) = tvdata.to_original(batch, [{"steps": steps, "raw": steps, "image": "a.jpg"}], fields=fields)
    assert back["steps"].tolist() == [[x // 2 for x in range(30)]] * 20
    assert back["raw"] is steps
    assert back["image"] == "a.jpg"


@pytest.mark.parametrize("options", [{}, {"interpolation": "bicubic"}])
def test_an_image_that_is_passed_along_stays_as_it_is(options):
    batch = run([T.Resize((10, 15))], [{"image": IMAGE}], "torch", fields={"image": options})
    for image in (batch["image"][0], IMAGE):
        assert tvdata.to_original(batch, [{"image": image}])[0]["image"] is image


def test_a_declared_key_can_be_left_alone():
    fields = {"depth": {"kind": "dense", "invalid": 0}}
    batch = run([T.Resize((10, 15))], [{"image": IMAGE, "depth": IMAGE[..., 0]}], "torch", fields=fields)
    depth = batch["depth"][0]
    assert tvdata.to_original(batch, [{"depth": depth}], fields={"depth": "keep"})[0]["depth"] is depth


def test_an_independent_image_goes_back_to_its_own_source():
    other = noise(9, 14, seed=1)
    fields = {"other": {"kind": "image", "independent": True}}
    back = there_and_back({"other": other}, fields, lambda plan: plan.flip())
    np.testing.assert_allclose(back["other"], as_float(other), atol=1e-4)


def test_an_images_own_options_do_not_hinder_the_way_back():
    fields = {"other": {"kind": "image", "fill": 0.5}}
    back = there_and_back({"other": IMAGE}, fields, lambda plan: plan.pad(2, 3, 4, 5))
    np.testing.assert_allclose(back["other"], as_float(IMAGE), atol=1e-4)
