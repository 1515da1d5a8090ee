"""Warps, scalings and box-aware crops, against torchvision."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

from tests.helpers import as_float, assert_within, noise, render, run
from tvdata import transforms as T

stats = pytest.importorskip("scipy.stats")

BILINEAR = InterpolationMode.BILINEAR
FILL = [0.2, 0.5, 0.9]
BOXES = np.array([[5.0, 4, 30, 25], [35, 20, 58, 38]])
DRAWS = 600


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomRotation", {"degrees": (25, 25)}),
        ("RandomRotation", {"degrees": (-70, -70), "expand": True}),
        ("RandomRotation", {"degrees": (90, 90), "expand": True}),
        ("RandomRotation", {"degrees": (25, 25), "center": [4, 13]}),
        ("RandomAffine", {"degrees": (12, 12), "scale": (1.3, 1.3), "shear": (9, 9, -14, -14)}),
        ("RandomAffine", {"degrees": (-30, -30), "scale": (0.85, 0.85), "center": [20, 3]}),
    ],
)
def test_fixed_warps_agree_with_torchvision(backend, name, options):
    image = noise(19, 30)
    expected = getattr(v2, name)(**options, interpolation=BILINEAR, fill=FILL)(as_float(image))
    assert_within(render([getattr(T, name)(**options, fill=FILL)], image, backend), expected, 0.05)


def test_perspective_agrees_with_torchvision(backend):
    image = noise(31, 40)
    batch = run([T.RandomPerspective(0.15, 1, fill=FILL)], [{"image": image}], backend)
    expected = F.perspective(as_float(image), None, None, BILINEAR, FILL, coefficients(batch)[0].tolist())
    assert_within(batch["image"][0], expected, 0.05)
    assert not torch.allclose(expected, as_float(image), atol=0.1)


def coefficients(batch):
    matrices = batch["tvdata"]["to_original"].flatten(1)
    return matrices[:, :8] / matrices[:, 8:]


def many(transform):
    sample = {"image": np.zeros((40, 60, 1), np.uint8), "boxes": BOXES}
    return run([transform, T.PadToLargest()], [sample] * DRAWS)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RandomRotation", (15, BILINEAR)),
        ("RandomAffine", (20, (0.05, 0.05), (0.6, 0.9), 10)),
        ("ScaleJitter", ((50, 30),)),
        ("RandomShortestSize", ([20, 30, 44], 55)),
        ("RandomResize", (20, 50)),
        ("RandomZoomOut", (0, (1, 2.5))),
        ("RandomIoUCrop", ()),
    ],
)
def test_sizes_and_boxes_are_distributed_as_torchvision_s(name, args):
    torch.manual_seed(0)
    peer = v2.Compose([getattr(v2, name)(*args), v2.SanitizeBoundingBoxes(labels_getter=None)])
    expected = []
    for _ in range(DRAWS):
        boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(40, 60))
        image, boxes = peer(torch.zeros(1, 40, 60), boxes)
        expected.append([*image.shape[1:], len(boxes), *boxes[0].tolist()])
    batch = many(getattr(T, name)(*args))
    actual = torch.cat(
        [batch["tvdata"]["size"], batch["instance_valid"].sum(1, True), batch["boxes"][:, 0]], 1
    )
    for ours, theirs in zip(actual.double().T, np.array(expected).T, strict=True):
        assert stats.ks_2samp(ours.numpy().round(3), theirs.round(3)).pvalue > 1e-4


def test_perspectives_are_distributed_as_torchvision_s():
    torch.manual_seed(0)
    peer, image = v2.RandomPerspective(0.6), torch.zeros(1, 40, 60)
    expected = np.array([peer.make_params([image])["coefficients"] for _ in range(DRAWS)])
    for ours, theirs in zip(coefficients(many(T.RandomPerspective(0.6, 1))).T, expected.T, strict=True):
        assert stats.ks_2samp(ours.double().numpy().round(4), theirs.round(4)).pvalue > 1e-4


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (5, 4)])
def test_the_strongest_perspective_copes_with_tiny_images(shape):
    images = run([T.RandomPerspective(1, 1)], [{"image": noise(*shape)}] * 200)["image"]
    assert 0 <= images.min() <= images.max() <= 1 + 1e-6


def test_right_angles_are_exact_and_equally_likely():
    image = noise(5, 5)
    images = run([T.RandomRotate90()], [{"image": image}] * 400)["image"]
    counts = [int((images == as_float(image).rot90(k, (1, 2))).flatten(1).all(1).sum()) for k in range(4)]
    assert sum(counts) == 400
    assert min(counts) > 70


@pytest.mark.parametrize(("options", "top"), [({}, 5), ({"center": False}, 0)])
def test_letterbox_resizes_and_pads(backend, options, top):
    image = noise(20, 40)
    expected = F.pad(F.resize(as_float(image), [10, 20]), [0, top, 0, 10 - top], FILL)
    assert_within(render([T.Letterbox(20, fill=FILL, **options)], image, backend), expected, 0.02)


def test_letterbox_can_leave_small_images_small():
    image = noise(4, 6)
    assert torch.equal(render([T.Letterbox(10, scale_up=False)], image), F.pad(as_float(image), [2, 3]))


def test_pad_to_largest_records_the_size_before():
    batch = run([T.PadToLargest(8)], [{"image": noise(5, 17)}, {"image": noise(9, 3)}])
    assert batch["tvdata"]["size"].tolist() == [[5, 17], [9, 3]]
    assert torch.equal(batch["image"][1], F.pad(as_float(noise(9, 3)), [0, 0, 21, 7]))


def test_crop_to_box_shows_real_context(backend):
    image = noise(40, 60)
    batch = run([T.CropToBox((20, 16), padding=2)], [{"image": image, "boxes": [[22, 10, 26, 20]]}], backend)
    assert_within(batch["image"][0], as_float(image[5:25, 16:32]), 0.02)
    assert batch["boxes"][0].tolist() == [[6, 5, 10, 15]]


def test_crop_to_box_turns_about_the_box():
    image, crop = noise(40, 60), T.CropToBox(16, padding=2, degrees=(90, 90))
    batch = run([crop], [{"image": image, "boxes": [[22, 10, 26, 18]]}])
    assert_within(batch["image"][0], as_float(image[6:22, 16:32]).rot90(1, (1, 2)), 0.02)


def test_sanitize_drops_small_boxes_from_all_fields():
    boxes = [[0, 0, 2, 9], [1, 1, 4, 4], [0, 0, 3, 5]]
    sample = {"image": noise(9, 9), "boxes": boxes, "labels": [4, 5, 6]}
    batch = run([T.SanitizeBoundingBoxes(3, 10)], [sample])
    assert (batch["boxes"].tolist(), batch["labels"].tolist()) == ([boxes[2:]], [[6]])


@pytest.mark.parametrize(
    "transform", [T.RandomIoUCrop(), T.SanitizeBoundingBoxes(), T.CropToBox(9, padding=1)]
)
def test_box_transforms_without_boxes(transform):
    image = noise(9, 9)
    batch = run([transform, T.RandomHorizontalFlip(0.001)], [{"image": image}])
    assert_within(batch["image"][0], as_float(image), 0.01)
    with pytest.raises(ValueError, match="needs boxes"):
        run([transform], [{"image": image, "keypoints": np.ones((1, 2, 2))}])


@pytest.mark.parametrize("fill", [None, 0])
def test_no_fill_has_another_edge_than_black(fill, backend):
    image, bilinear = noise(14, 17), v2.InterpolationMode.BILINEAR
    expected = v2.RandomRotation((25, 25), bilinear, fill=fill)(as_float(image))
    assert_within(render(T.RandomRotation((25, 25), fill=fill), image, backend), expected, 0.01)


def test_crop_to_box_draws_no_seam():
    sample = {"image": np.full((32, 32, 3), 0.5, np.float32), "boxes": np.array([[0.0, 0, 32, 32]])}
    images = run(T.CropToBox(40, degrees=20, fill=0.5), [sample] * 4)["image"]
    assert_within(images, torch.full_like(images, 0.5), 0.01)
