"""How a key gets its kind, and the samples that are refused."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import tvdata
from tests.helpers import Steps, noise, run
from tvdata import transforms as T

FLIP = [T.RandomHorizontalFlip(1)]
IMAGE = noise(20, 30)
IDS = noise(20, 30)[..., 0] % 5
BOX = [[1, 2, 5, 8]]


def tv_boxes(boxes, form="xyxy", size=(20, 30)):
    return tv_tensors.BoundingBoxes(boxes, format=form, canvas_size=size)


@pytest.mark.filterwarnings("ignore:'first' has the image's")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 4), (20, 30), (3, 20, 30), (2, 3, 20, 30)])
def test_an_undeclared_tensor_ahead_of_the_image_is_untouched(dtype, shape):
    raw = np.random.default_rng(0).bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    value = torch.from_numpy(np.frombuffer(raw, dtype).reshape(shape).copy())
    batch = run(FLIP, [{"first": value, "image": IMAGE}] * 2, normalize="imagenet", dtype="float16")
    assert (batch["first"].shape, batch["first"].dtype) == ((2, *shape), value.dtype)
    assert batch["first"].numpy().tobytes() == 2 * raw


@pytest.mark.parametrize("value", [IDS, IMAGE, torch.zeros(2, 20, 30), Image.fromarray(IDS)])
@pytest.mark.parametrize("lead", [[], [{"image": IMAGE}]], ids=["first", "later"])
def test_an_undeclared_value_of_the_images_size_warns_once(value, lead):
    samples, pipeline = [*lead, {"image": IMAGE, "extra": value}], tvdata.Pipeline(FLIP)
    with pytest.warns(UserWarning, match=r"'extra'.*fields=\{'extra': 'mask'\}.*'keep'"):
        pipeline(samples)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pipeline(samples)
        run(FLIP, samples, fields={"extra": "keep"})


@pytest.mark.parametrize("inner", [IDS, tv_boxes(BOX)])
def test_a_target_in_a_nested_dict_warns(inner):
    with pytest.warns(UserWarning, match=r"'target' holds 'thing'.*top level.*'keep'"):
        batch = run(FLIP, [{"image": IMAGE, "target": {"id": 3, "thing": inner}}])
    assert np.array_equal(batch["target"]["thing"][0], inner)


@pytest.mark.filterwarnings("error")
def test_tv_tensors_declare_their_keys():
    sample = {
        "photo": tv_tensors.Image(Image.fromarray(IMAGE)),
        "seg": tv_tensors.Mask(IDS),
        "things": tv_tensors.Mask(np.stack([IDS == 1, IDS == 2])),
        "where": tv_boxes([[1, 2, 4, 6], [0, 0, 3, 3]], "xywh"),
        "joints": tv_tensors.KeyPoints([[[1, 2]], [[3, 4]]], canvas_size=(20, 30)),
    }
    plain = {key: value.numpy() for key, value in sample.items()} | {
        "photo": IMAGE,
        "where": [*BOX, [0, 0, 3, 3]],
    }
    kinds = dict(zip(sample, ["image", "mask", "instance_masks", "boxes", "keypoints"], strict=True))
    batch = run(FLIP, [sample])
    torch.testing.assert_close(batch, run(FLIP, [plain], fields=kinds), atol=0, rtol=0)
    assert all(type(batch[key]) is torch.Tensor for key in sample)


def test_a_declaration_outranks_a_tv_tensor():
    batch = run(FLIP, [{"image": IMAGE, "where": tv_boxes(BOX)}], fields={"where": "keep"})
    assert batch["where"].tolist() == [BOX]


@pytest.mark.parametrize("count", [1, 2])
def test_a_semantic_tv_mask_beside_boxes_is_not_per_instance(count):
    sample = {"image": IMAGE, "seg": tv_tensors.Mask(Image.fromarray(IDS)), "boxes": BOX * count}
    assert np.array_equal(run(FLIP, [sample])["seg"][0], IDS[:, ::-1])


@pytest.mark.parametrize("counts", [[1], [1, 2], [0, 1]])
def test_tv_masks_with_a_plane_a_box_are_per_instance(counts):
    samples = [
        {
            "image": IMAGE,
            "things": tv_tensors.Mask(torch.ones(n, 20, 30)),
            "where": tv_boxes(torch.tensor(BOX)[[0] * n]),
        }
        for n in counts
    ]
    assert run(FLIP, samples)["things"].shape == (len(counts), max(counts), 20, 30)


@pytest.mark.parametrize(
    ("fields", "key"),
    [({"area": "per_instance"}, "image"), ({"area": "per_instance", "photo": "image"}, "photo")],
)
def test_a_tuples_target_may_lack_declared_instance_fields(fields, key):
    samples = [(IMAGE, {"id": 0}), (IMAGE, {"id": 1, "boxes": BOX, "area": [24]})]
    batch = run([], samples, fields=fields)
    assert batch[key].shape == (2, 3, 20, 30)
    assert batch["area"].tolist() == [[0], [24]]


@pytest.mark.parametrize(
    ("sample", "fields", "message"),
    [
        ({"mask": IDS[:10]}, {}, r"key 'mask': it is 10x30, but 'image' is 20x30"),
        ({"masks": IDS.T[None]}, {}, r"key 'masks': it is 30x20"),
        ({"big": noise(40, 50)}, {"big": "image"}, "different sizes are not supported"),
        ({"boxes": tv_boxes(BOX, size=(40, 60))}, {}, r"key 'boxes': its canvas_size is 40x60, but"),
        ({"image": IMAGE.transpose(2, 0, 1)}, {}, r"'layout': 'chw'"),
        ({"image": torch.from_numpy(IMAGE)}, {}, r"'layout': 'hwc'"),
        ({"flow": np.zeros((2, 20, 30))}, {"flow": "dense"}, r"'kind': 'dense', 'layout': 'chw'"),
        ({"image": IMAGE * 1.0}, {}, r"colour steps clamp to 0..1.*max_value"),
        ({"image": IMAGE}, {"image": {"normalize": {"mean": 120, "std": 60}}}, "scaled to 0..1 first"),
        ({"image": IMAGE.astype(np.int64)}, {}, "uint8, uint16 or float, not int64"),
        ({"image": np.zeros((4, 20, 30, 3))}, {}, "video as 'clip' in fields"),
        ({"boxes": [[1, 2, 3, 4, 5]]}, {}, "Declare rotated boxes as 'oriented_boxes'"),
        ({"boxes": tv_boxes([[1.0, 2, 3, 4, 5]], "xywhr")}, {"boxes": "boxes"}, "key as 'oriented_boxes'"),
        ({"boxes": [[9, 9, 3, 4]] * 8}, {}, r"not a valid xyxy box.*'format': 'xywh'"),
        ({"boxes": [[0, 0, np.nan, 4]]}, {}, "not a valid xyxy box"),
        ({"boxes": BOX, "labels": [1, 2]}, {}, r"it has 2 instance\(s\), but 'boxes' has 1"),
        ({"boxes": BOX, "masks": np.zeros((2, 20, 30))}, {}, r"key 'masks': it has 2 instance"),
        ({"boxes": BOX, "labels": ["cat"]}, {}, "must be numbers"),
        ({"labels": 3}, {}, "declare the key as 'label'"),
        ({"mask": IMAGE}, {}, r"a mask is \(H, W\) class ids"),
        ({"mask": Image.fromarray(IMAGE)}, {}, "holds colours"),
        ({"mask": IDS / 7}, {}, "has fractions"),
        ({"mask": IDS * np.int64(2**30)}, {}, "class ids must lie within"),
        ({"masks": IDS}, {}, "Declare a map of class ids as 'mask'"),
        ({"keypoints": np.zeros((1, 51))}, {}, r"keypoints are \(n, K, 2\)"),
        ({"keypoints": np.zeros((1, 2, 3))}, {"keypoints": {"flip_pairs": [[1, 2]]}}, "beyond the 2"),
        ({"flow": IDS}, {"flow": {"kind": "dense", "vectors": "xy"}}, "needs 2 channel"),
        ({}, {"mask": {"fill": 0}}, "has no option 'fill'"),
        ({}, {"depth": {"kind": "dense", "invalid": "none"}}, "invalid must be a number"),
        ({}, {"scan": "volume"}, "not supported"),
    ],
)
def test_mistakes_are_refused_with_a_remedy(sample, fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run([Steps(lambda plan: plan.scale_values(0.9))], [{"image": IMAGE} | sample], fields=fields)


@pytest.mark.parametrize(
    "values, message",
    [
        ({"bboxes": BOX}, r"fields=\{'bboxes': 'boxes'\}"),
        ({"landmarks": [[1, 2]]}, r"fields=\{'landmarks': 'keypoints'\}"),
        ({"objects": {"bbox": BOX, "category": [1]}}, "'objects' holds 'bbox'.*top level"),
        ({"target": {"boxes": torch.tensor(BOX)}}, "'target' holds 'boxes'.*top level"),
        ({"planes": [IDS, IDS]}, "'planes' has the image's height and width"),
    ],
)
def test_targets_that_would_stay_behind_warn(values, message):
    with pytest.warns(UserWarning, match=message):
        run(FLIP, [{"image": IMAGE, **values}])


@pytest.mark.filterwarnings("error")
def test_a_raw_copy_of_the_boxes_is_kept_quietly():
    assert run(FLIP, [{"image": IMAGE, "boxes": BOX, "bbox": BOX}])["bbox"].tolist() == [BOX]


@pytest.mark.parametrize("sample", [(IMAGE, 3, {"label": 5}), (IMAGE, {"image": "a.jpg"})])
def test_a_dict_in_a_tuple_does_not_replace_its_other_values(sample):
    with pytest.raises(ValueError, match="a dict that has that key too"):
        run(FLIP, [sample])
