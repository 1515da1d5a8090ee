"""Each kind of field against torchvision or plain maths."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F

from tests.helpers import COMPILED, Steps, noise, run
from tvdata import transforms as T

FLIP = T.RandomHorizontalFlip(1)
BLANK = np.zeros((10, 20, 3), np.uint8)


def ids(height, width, values=(0, 3, 7, 200), dtype=np.uint8):
    return np.random.default_rng(1).choice(np.array(values, dtype), (height, width))


def one(transforms, backend=COMPILED, *, fields=None, **sample):
    return run(transforms, [{"image": BLANK} | sample], backend, fields=fields)


def test_a_tensor_a_pil_image_and_an_array_come_out_identical(backend):
    array = noise(11, 14)
    sample = {"c": array, "a": torch.from_numpy(array).permute(2, 0, 1), "b": Image.fromarray(array)}
    transforms = [T.RandomResizedCrop((8, 9)), Steps(lambda plan: plan.rotate(20))]
    batch = run(transforms, [sample], backend, fields=dict.fromkeys("abc", "image"))
    assert batch["a"].std() > 0.1
    assert torch.equal(batch["a"], batch["b"])
    assert torch.equal(batch["a"], batch["c"])


@pytest.mark.parametrize("channels", [1, 2, 5, 13])
@pytest.mark.parametrize(("dtype", "top"), [(np.uint16, 65535), (">u2", 65535), (np.float64, 1)])
def test_images_have_any_depth_and_channel_count(backend, channels, dtype, top):
    image = (noise(6, 8, channels) / 255 * top).astype(dtype)
    expected = F.resize(torch.from_numpy(image / top).permute(2, 0, 1).float(), [4, 5])
    torch.testing.assert_close(one([T.Resize((4, 5))], backend, image=image)["image"][0], expected)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [((0, 3, 200), np.uint8), ((1, 257, 65535), np.uint16), ((-1, 70001, 2**24), np.int64), ((0, 9), float)],
)
@pytest.mark.parametrize("size", [(5, 6), (15, 20)])
def test_masks_take_the_id_at_each_pixel_centre(backend, values, dtype, size):
    mask = ids(7, 9, values, dtype)
    batch = one([T.Resize(size, interpolation="bicubic")], backend, image=noise(7, 9), mask=mask)
    rows, columns = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(size, (7, 9), strict=True))
    assert batch["mask"].dtype == torch.int64
    assert np.array_equal(batch["mask"][0], mask[rows][:, columns])


@pytest.mark.parametrize("ignore", [None, 11, -100])
@pytest.mark.parametrize(
    "step", [T.Pad([2, 0, -2, 0], fill=1), Steps(lambda p: p.warp(np.eye(3) + 2 * np.eye(3, k=2)))]
)
def test_uncovered_pixels_get_each_fields_own_fill(backend, step, ignore):
    fields = {"mask": {"ignore_index": ignore}, "depth": {"kind": "dense", "fill": -3}, "heat": "dense"}
    mask = ids(10, 20)
    batch = one([step], backend, fields=fields, mask=mask, masks=mask[None] > 0, depth=mask, heat=mask)
    for key, fill in {"mask": ignore or 255, "masks": 0, "depth": -3, "heat": 0}.items():
        values, source = batch[key].reshape(10, 20), mask > 0 if key == "masks" else mask
        assert (values[:, :2] == fill).all()
        np.testing.assert_allclose(values[:, 2:], source[:, :-2], atol=1e-3)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_other_padding_modes_pad_targets_as_they_do_pixels(backend, mode):
    mask = ids(5, 6)
    sample = {"image": mask, "mask": mask, "depth": mask, "masks": mask[None] > 3, "boxes": [[1, 1, 3, 4]]}
    batch = one([T.Pad([1, 2, 3, 4], padding_mode=mode)], backend, fields={"depth": "dense"}, **sample)
    expected = np.pad(mask, [(2, 4), (1, 3)], mode)
    assert np.array_equal(batch["mask"][0], expected)
    assert np.array_equal(batch["depth"][0, 0], expected)
    assert np.array_equal(batch["masks"][0, 0], expected > 3)
    assert batch["boxes"].tolist() == [[[2, 3, 4, 6]]]


def test_a_palette_mask_keeps_its_ids_however_it_is_given(tmp_path):
    mask = ids(10, 20)
    palette = Image.fromarray(mask).convert("P")
    palette.putpalette(noise(1, 256).tobytes())
    palette.save(tmp_path / "mask.png")
    forms = [palette, tmp_path / "mask.png", torch.from_numpy(mask)[None], mask[..., None], mask.tolist()]
    batch = run([FLIP], [{"image": BLANK, "mask": form} for form in forms])
    assert (batch["mask"].numpy() == mask[:, ::-1]).all()


def test_a_bilevel_images_array_holds_zeros_and_ones(backend):
    truth = ids(10, 20) > 3
    bits = np.asarray(Image.fromarray(truth))  # Pillow stores true as the byte 255.
    batch = one([], backend, fields={"heat": "dense"}, image=bits, mask=bits, masks=bits[None], heat=bits)
    for values in (batch["image"], batch["mask"], batch["heat"], batch["masks"].view(torch.uint8)):
        assert np.array_equal(values.reshape(10, 20), truth)


def test_only_images_take_colour_filters_normalisation_and_the_dtype(backend):
    mask = ids(6, 7, (0, 257, 1001), np.int32)
    steps = Steps(lambda plan: (plan.scale_values(0.5), plan.convolve([0.25, 0.5, 0.25], 1), plan.flip()))
    sample = {"image": noise(6, 7), "mask": mask, "depth": mask, "masks": mask[None] > 0, "label": 257}
    options = {"fields": {"depth": "dense"}, "normalize": "imagenet", "dtype": "bfloat16"}
    batch = run([steps], [sample], backend, **options)
    assert (batch["image"].dtype, batch["depth"].dtype) == (torch.bfloat16, torch.float32)
    assert np.array_equal(batch["mask"][0], mask[:, ::-1])
    assert np.array_equal(batch["depth"][0, 0], mask[:, ::-1])
    assert np.array_equal(batch["masks"][0, 0], mask[:, ::-1] > 0)
    assert batch["label"].tolist() == [257]


@pytest.mark.parametrize(
    ("form", "box"), [("xyxy", [2, 1, 8, 5]), ("xywh", [2, 1, 6, 4]), ("CXCYWH", [5, 3, 6, 4])]
)
def test_boxes_of_any_format_come_out_as_xyxy(form, box):
    batch = one([FLIP], fields={"boxes": {"format": form}}, boxes=torch.tensor([box]))
    assert batch["boxes"].dtype == torch.float32
    assert batch["boxes"].tolist() == [[[12, 1, 18, 5]]]


def test_an_instance_that_leaves_the_view_leaves_every_instance_field(backend):
    boxes = np.array([[12, 0, 15, 4], [1, 1, 4, 4], [10, 0, 12, 2], [3, 3, 3, 9], [8, 2, 14, 6]])
    masks = np.zeros((5, 10, 20), np.uint8)
    for plane, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        plane[top:bottom, left:right] = 255
    sample = {"boxes": boxes, "masks": masks, "labels": np.arange(5), "keypoints": boxes.reshape(5, 2, 2)}
    sample["keypoints"] = (
        sample["keypoints"] * (np.arange(5) != 3)[:, None, None]
    )  # They would give it a box.
    sample["pair"] = np.arange(10, dtype=np.float16).reshape(5, 2)
    samples = [
        {"image": BLANK, "mask": ids(10, 20)} | {k: v[:n] for k, v in sample.items()} for n in (2, 5, 0)
    ]
    crop = Steps(lambda plan: plan.crop(0, 0, 10, 10))
    batch = run([crop], samples, backend, fields={"pair": "per_instance"})
    assert batch["instance_valid"].tolist() == [[True, False], [True, True], [False, False]]
    assert batch["labels"].tolist() == [[1, 0], [1, 4], [0, 0]]
    assert batch["boxes"][1].tolist() == [[1, 1, 4, 4], [8, 2, 10, 6]]
    assert batch["keypoints"][1, 1].tolist() == [[8, 2, 1], [14, 6, 0]]
    assert (batch["pair"][1].tolist(), batch["pair"].dtype) == ([[2, 3], [8, 9]], torch.float16)
    assert np.array_equal(batch["masks"][1], masks[[1, 4], :, :10] > 0)
    assert (batch["mask"].numpy() == ids(10, 20)[:, :10]).all()
    for key in sample:
        assert not batch[key][~batch["instance_valid"]].any()


@pytest.mark.parametrize(
    "empty",
    [
        {"boxes": [], "labels": [], "masks": [], "keypoints": []},
        {"boxes": None, "labels": None, "masks": None, "keypoints": None},
        {
            "boxes": torch.zeros(0, 4),
            "labels": torch.tensor([]).long(),
            "masks": torch.zeros(0, 10, 20),
            "keypoints": np.zeros((0, 0, 3)),
        },
        {
            "boxes": [[0, 0, 1, 1]],
            "labels": [3],
            "masks": np.ones((1, 10, 20)),
            "keypoints": np.zeros((1, 0, 2)),
        },
    ],
    ids=["lists", "none", "tensors", "cropped"],
)
def test_a_batch_without_objects_has_every_field(backend, empty):
    transforms = [T.CenterCrop(6), Steps(lambda plan: plan.rotate(10)), T.Resize(4)]
    batch = run(transforms, [{"image": BLANK} | empty] * 2, backend)
    assert {key: (tuple(batch[key].shape), batch[key].dtype) for key in [*empty, "instance_valid"]} == {
        "boxes": ((2, 0, 4), torch.float32),
        "labels": ((2, 0), torch.int64),
        "masks": ((2, 0, 4, 4), torch.bool),
        "keypoints": ((2, 0, 0, 3), torch.float32),
        "instance_valid": ((2, 0), torch.bool),
    }


def test_per_instance_values_keep_their_dtype_without_objects():
    batch = one([], boxes=[], labels=np.zeros(0, np.int8))
    assert batch["labels"].dtype == torch.int8


@pytest.mark.parametrize(
    ("transforms", "expected"),
    [
        ([FLIP], [[19, 2, 2], [15, 6, 0], [17, 4, 1]]),
        ([T.RandomVerticalFlip(1)], [[1, 8, 2], [5, 4, 0], [3, 6, 1]]),
        ([FLIP, T.RandomVerticalFlip(1)], [[19, 8, 2], [17, 6, 1], [15, 4, 0]]),
        ([Steps(lambda plan: plan.rotate90(1))], [[2, 19, 2], [4, 17, 1], [6, 15, 0]]),
        (
            [Steps(lambda plan: plan.warp([[-1, 0, 20], [0, 1, 0], [0, 0, 1]]))],
            [[19, 2, 2], [15, 6, 0], [17, 4, 1]],
        ),
    ],
)
def test_flip_pairs_swap_when_the_net_transform_mirrors(transforms, expected):
    points = [[[1, 2, 2], [3, 4, 1], [5, 6, 0]]]
    batch = one(transforms, fields={"keypoints": {"flip_pairs": [[1, 2]]}}, keypoints=points)
    assert batch["keypoints"].tolist() == [[expected]]


def test_points_that_are_outside_or_not_finite_are_invisible():
    batch = one([T.Pad(5)], keypoints=[[[-1, 2], [np.nan, 1], [20, 10]]])
    assert batch["keypoints"][0, 0, :, 2].tolist() == [0, 0, 1]
    assert batch["keypoints"].isfinite().all()


def test_a_stacked_dict_of_every_kind_equals_its_samples(backend):
    rng = np.random.default_rng(0)
    stacked = {
        "image": torch.from_numpy(rng.integers(0, 256, (2, 3, 8, 9), np.uint8)),
        "mask": torch.from_numpy(rng.integers(0, 999, (2, 8, 9))),
        "depth": torch.from_numpy(rng.normal(size=(2, 8, 9))),
        "flow": torch.from_numpy(rng.normal(size=(2, 2, 8, 9))),
        "masks": torch.from_numpy(rng.random((2, 1, 8, 9)) > 0.5),
        "boxes": torch.tensor([[[1, 1, 7, 7]], [[2, 2, 8, 6]]]),
        "keypoints": torch.from_numpy(rng.uniform(0, 8, (2, 1, 3, 2))),
        "labels": torch.tensor([[4], [5]]),
        "label": torch.tensor([1, 2]),
    }
    transforms = [T.RandomResizedCrop(6), T.RandomHorizontalFlip(), Steps(lambda plan: plan.rotate(15))]
    fields = {"depth": "dense", "flow": {"kind": "dense", "vectors": "xy"}}
    samples = [{key: value[row] for key, value in stacked.items()} for row in range(2)]
    batch = run(transforms, samples, backend, fields=fields)
    torch.testing.assert_close(run(transforms, stacked, backend, fields=fields), batch, atol=0, rtol=0)
    again = run([], batch, backend, fields=fields)
    torch.testing.assert_close(again | {"tvdata": 0}, batch | {"tvdata": 0})
