"""The steps that follow Albumentations, and warps with borders, against Albumentations and OpenCV."""

import os

import numpy as np
import pytest
import torch

from tests.helpers import as_float, assert_within, noise, render, run
from tests.transforms.references import assert_alike, assert_in_step, draws, picture, scene
from tvdata import transforms as T

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
A = pytest.importorskip("albumentations")
cv2 = pytest.importorskip("cv2")

BORDERS = {"edge": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101, "symmetric": cv2.BORDER_REFLECT}
SCENES = [scene(number) for number in range(6)]


def both(name, **options):
    theirs = getattr(A, name)(**options, p=1)
    theirs.set_random_seed(0)
    return getattr(T, name)(**options, p=1), theirs


def their_draws(transform, image, count):
    return torch.stack([as_float(transform(image=image)["image"]) for _ in range(count)])


def places(height, width):
    """An image whose two channels are each pixel's x and y, over 256."""
    return np.ascontiguousarray(np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0) / 256)


def test_transpose():
    sample = scene(1)
    batch, (x, y, _) = run(T.Transpose(1), [sample]), np.append(sample["keypoints"][0, 0], 1)
    assert_within(batch["image"][0], as_float(A.Transpose(p=1)(image=sample["image"])["image"]), 0.01)
    assert batch["boxes"][0].tolist() == sample["boxes"][:, [1, 0, 3, 2]].tolist()
    assert batch["keypoints"][0, 0, 0, :2].tolist() == [y, x]
    assert_in_step(batch, 0)


@pytest.mark.parametrize("flags", [{}, {"ensure_safe_range": True}, {"brightness_by_max": False}], ids=str)
@pytest.mark.parametrize(("brightness", "contrast"), [(0.3, 0.4), (-0.5, 0.3), (-0.2, -0.3), (0.9, -1.5)])
def test_brightness_and_contrast(brightness, contrast, flags):
    ours, theirs = both(
        "RandomBrightnessContrast",
        brightness_limit=(brightness,) * 2,
        contrast_limit=(contrast,) * 2,
        **flags,
    )
    image = noise(9, 11, 1 if "brightness_by_max" in flags else 3)  # Luma is the mean of a grey image.
    assert_within(render(ours, image), as_float(theirs(image=image)["image"]), 1.01)


def test_brightness_and_contrast_are_drawn_alike():
    image = np.array([[[0.3], [0.6]]], np.float32)
    ours, theirs = both("RandomBrightnessContrast", contrast_limit=0.3)
    found = draws(ours, image, 1000).flatten(1).numpy()
    expected = np.stack([theirs(image=image)["image"].ravel() for _ in range(1000)])
    for weights in ([2, -1], [-1, 1]):  # The bias and the gain.
        assert_alike(found @ weights, expected @ weights)


@pytest.mark.parametrize("options", [{"ensure_safe_range": True}, {"brightness_limit": 0.8}])
def test_what_a_bias_by_the_mean_cannot_do_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        T.RandomBrightnessContrast(brightness_by_max=False, **options)


@pytest.mark.parametrize(
    "options", [{}, {"num_holes_range": (2, 5), "hole_height_range": (2, 6), "hole_width_range": (3, 99)}]
)
def test_holes_are_drawn_alike(options):
    image, (ours, theirs) = np.full((24, 40, 1), 255, np.uint8), both("CoarseDropout", **options)
    found, expected = (
        (images[:, 0] == 0).numpy() for images in (draws(ours, image, 800), their_draws(theirs, image, 800))
    )
    assert_alike(found.sum((1, 2)), expected.sum((1, 2)))
    for axis in (1, 2):
        assert_alike(found.any(axis).sum(1), expected.any(axis).sum(1))
        assert_alike(found.any(axis).argmax(1), expected.any(axis).argmax(1))


def test_a_hole_hides_boxes_and_keypoints_as_in_albumentations():
    functional = A.augmentations.dropout.functional
    sample = scene(0) | {"image": np.full((32, 40, 3), 255, np.uint8)}
    batch = run(T.CoarseDropout((1, 1), (12, 22), (12, 22), (0, 0.5, 0), p=1), [sample] * 60)
    assert (batch["mask"] == torch.from_numpy(sample["mask"])).all()
    changes = set()
    for row, image in enumerate(batch["image"]):
        ys, xs = (image[1] == 0.5).nonzero().numpy().T
        hole, valid = (
            np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]),
            batch["instance_valid"][row],
        )
        boxes = functional.filter_bboxes_by_holes(sample["boxes"], hole, (32, 40), 0, 0)
        assert batch["boxes"][row, valid].tolist() == boxes.tolist()
        points = batch["keypoints"][row, valid, 0]
        shown = functional.filter_keypoints_in_holes(sample["keypoints"][:, 0], hole)
        assert points[points[:, 2] > 0, :2].tolist() == shown.tolist()
        changes.add((len(boxes), len(shown), np.array_equal(boxes, sample["boxes"])))
    assert changes >= {(1, 1, False), (2, 1, False), (2, 1, True)}


@pytest.mark.parametrize("before", [[], [T.GaussianBlur(1)], [T.Batched(abs)]], ids=repr)
@pytest.mark.parametrize("class_id", [255, -100])
def test_holes_reach_masks_on_request(backend, before, class_id):
    samples = [sample | {"depth": np.ones((32, 40), np.float32)} for sample in SCENES[:3]]
    dropout = T.CoarseDropout((2, 3), (8, 12), (8, 12), 0.5, class_id, p=0.8)
    batch, plain = (
        run([*before, *steps, T.RandomVerticalFlip(1)], samples, backend, fields={"depth": "dense"})
        for steps in ([dropout], [])
    )
    holes = batch["image"][:, 2] == 0.5
    assert (plain["masks"] & holes[:, None]).any()
    assert torch.equal(batch["mask"], plain["mask"].masked_fill(holes, class_id))
    assert torch.equal(batch["masks"], plain["masks"] & ~holes[:, None])
    assert torch.equal(batch["depth"], plain["depth"])


def test_holes_in_some_fields_leave_the_targets():
    batch = run(T.CoarseDropout((1, 1), (32, 32), (40, 40), "random", p=1, keys="image"), SCENES)
    assert batch["instance_valid"].all()
    assert batch["image"].std() == pytest.approx(1, abs=0.03)


def read_from(transform, height, width):
    """Where a transform of ours reads each pixel, as (H, W, xy) pixel indices."""
    return render(transform, places(height, width)).permute(1, 2, 0).numpy() * 256


@pytest.mark.parametrize("mode", ["camera", "fisheye"])
@pytest.mark.parametrize("k", [-0.3, 0.05, 0.5])
def test_a_lens_reads_from_the_same_places(mode, k):
    image, theirs = places(91, 140), both("OpticalDistortion", distort_limit=(k, k), mode=mode)[1]
    expected = theirs(image=image)["image"] * 256
    found = read_from(T.OpticalDistortion((k, k), mode=mode, padding_mode="edge", p=1), 91, 140)
    inside = ((found > 1) & (found < (138, 89))).all(2)
    # With a camera, Albumentations shifts the whole image by half a pixel. Its fisheye is off centre by that.
    error = np.abs(found + 0.5 * (mode == "camera") - expected)[inside]
    assert inside.mean() > 0.6
    assert error.max() < (0.1 if mode == "camera" else 0.05 + 2 * abs(k))


@pytest.mark.parametrize("normalized", [True, False])
def test_a_grid_reads_from_the_same_places(normalized):
    class Fixed:
        def __init__(self):
            self.values = [0.3, -0.2, 0.1, -0.3, 0.2, -0.1, -0.3, -0.1, 0.25, 0, -0.2, 0.3]

        def uniform(self, low, high, shape=None):  # Albumentations draws x first, and tvdata y.
            return np.reshape(self.values, (1, 2, 6))[:, ::-1] if shape else self.values.pop(0)

    class Ours(T.GridDistortion):
        def plan(self, plan, rng):
            super().plan(plan, Fixed())

    theirs = A.GridDistortion(normalized=normalized, border_mode=cv2.BORDER_REPLICATE)
    theirs.py_random = Fixed()
    maps = theirs.get_params_dependent_on_data({"shape": (103, 150)}, {})
    expected = theirs.apply(places(103, 150), **maps) * 256
    error = np.abs(read_from(Ours(normalized=normalized, padding_mode="edge", p=1), 103, 150) - expected)
    assert error[: 103 if normalized else 100].max() < 1.5
    assert np.abs(expected - places(103, 150) * 256).max() > 6


@pytest.mark.parametrize(
    ("name", "options"),
    [("GridDistortion", {}), ("OpticalDistortion", {"distort_limit": 0.9, "mode": "fisheye"})],
)
def test_distortions_are_drawn_alike(name, options):
    image, (ours, theirs) = places(100, 100)[..., :1].copy(), both(name, **options)
    found = draws(ours, image, 300)[:, 0, 50].numpy()
    expected = np.stack([theirs(image=image)["image"][50, :, 0] for _ in range(300)])
    for column in (22, 41, 81) if name == "GridDistortion" else (22, 78):
        assert_alike(found[:, column], expected[:, column])


@pytest.mark.parametrize("name", ["GridDistortion", "OpticalDistortion"])
def test_no_distortion_changes_nothing(name):
    assert_within(render(getattr(T, name)(distort_limit=0, p=1), picture()), as_float(picture()), 0.01)


@pytest.mark.parametrize(
    "transform",
    [T.GridDistortion(p=0.8), T.GridDistortion(3, normalized=False, p=1), T.OpticalDistortion(0.4, p=0.8)],
    ids=repr,
)
def test_targets_follow_a_distortion(transform):
    batch = run(transform, SCENES)
    assert not torch.equal(batch["mask"], run([], SCENES)["mask"])
    assert_in_step(batch, 1)


@pytest.mark.parametrize(
    "transform", [T.GridDistortion(distort_limit=1, p=1), T.OpticalDistortion((3, 4), p=1)], ids=repr
)
def test_keypoints_land_on_their_pixels_under_the_strongest_distortions(transform):
    points = np.random.default_rng(0).uniform(8, 92, (1, 50, 2))
    batch = run(transform, [{"image": places(100, 100), "keypoints": points}] * 30)
    landed = batch["keypoints"][:, :, :, :2]
    read = torch.nn.functional.grid_sample(batch["image"], landed / 50 - 1, align_corners=False)
    # The offsets bend at nodes, which lie on pixel centres, so interpolating between pixels is exact.
    inner = ((landed > 2) & (landed < 98)).all(3)
    assert inner.float().mean() > 0.8
    assert (read.permute(0, 2, 3, 1) * 256 + 0.5 - torch.from_numpy(points)).abs()[inner].max() < 0.02


def test_noise_has_a_strength_for_each_sample_and_values_for_each_field():
    grey, fields = np.full((24, 24, 3), 0.5, np.float32), {"other": "image"}
    noisy = T.GaussianNoise((-0.1, 0.1), (0.02, 0.1), clip=False)
    batch = run(noisy, [{"other": grey, "image": grey}] * 300, fields=fields)
    image, other = batch["image"].flatten(1), batch["other"].flatten(1)
    assert_alike(image.std(1), np.linspace(0.02, 0.1, 1000))
    assert_alike(image.mean(1), np.linspace(0.4, 0.6, 1000))
    torch.testing.assert_close(image.std(1), other.std(1), rtol=0.15, atol=0)
    assert abs(np.corrcoef(image[0], other[0])[0, 1]) < 0.1
    assert torch.equal(batch["image"], draws(noisy, grey, 300))


@pytest.mark.parametrize("mode", BORDERS)
def test_a_warp_mirrors_the_crop_before_it_and_not_the_whole_image(mode):
    image, mask = picture(30, 40), noise(30, 40)[..., 0] % 5
    turn = T.RandomAffine((25, 25), scale=(0.6, 0.6), padding_mode=mode)
    batch = run([T.CenterCrop((20, 26)), turn, T.RandomVerticalFlip(1)], [{"image": image, "mask": mask}])
    matrix = cv2.getRotationMatrix2D((12.5, 9.5), -25, 0.6)
    expected = cv2.warpAffine(mask[5:25, 7:33], matrix, (26, 20), None, cv2.INTER_NEAREST, BORDERS[mode])
    assert (batch["mask"][0].numpy() == expected[::-1]).mean() > 0.99
    # tvdata's filter widens where a warp shrinks, which OpenCV's does not.
    expected = cv2.warpAffine(image[5:25, 7:33], matrix, (26, 20), None, cv2.INTER_LINEAR, BORDERS[mode])
    assert (batch["image"][0] - as_float(expected[::-1])).abs().mean() < 8 / 255


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomRotation", {"degrees": (30, 60)}),
        ("RandomAffine", {"degrees": 0, "scale": (0.5, 0.7)}),
        ("RandomPerspective", {}),
        ("CropToBox", {"size": 20, "padding": 4}),
        ("ElasticTransform", {"alpha": 150}),
        ("GridDistortion", {"distort_limit": (0.1, 0.3), "normalized": False}),
        ("OpticalDistortion", {"distort_limit": (0.3, 0.5)}),
    ],
)
def test_a_border_changes_only_what_was_fill(name, options):
    filled, mirrored = (
        run(getattr(T, name)(**options, padding_mode=mode, p=1), SCENES) for mode in ("constant", "reflect")
    )
    outside = filled["mask"] == 255
    assert outside.any()
    assert torch.equal(mirrored["mask"][~outside], filled["mask"][~outside])
    assert (mirrored["mask"] != 255).all()
    assert mirrored["image"][:, 2].min() > 0.999
    for key in ("boxes", "keypoints", "labels"):
        assert torch.equal(mirrored[key], filled[key])


def test_a_warp_mirrors_what_the_warp_before_it_made():
    first, second = T.RandomRotation((30, 30), fill=1), T.RandomRotation((20, 20), padding_mode="reflect")
    between = render(first, picture()).permute(1, 2, 0).numpy()
    assert_within(render([first, second], picture()), render(second, between), 0.05)


def test_vectors_are_not_mirrored():
    sample, fields = (
        {"image": noise(8, 8), "flow": np.ones((8, 8, 2))},
        {"flow": {"kind": "dense", "vectors": "xy"}},
    )
    with pytest.raises(ValueError, match=r"vectors of 'flow' cannot follow.*mirrored border"):
        run(T.RandomRotation(30, padding_mode="reflect"), [sample], fields=fields)


def test_a_share_of_windows_is_turned_by_the_same_draws():
    some, every = (
        run(T.CropToBox(8, degrees=40, p_rotate=p), SCENES[:1] * 500)["tvdata"]["to_original"]
        for p in (0.6, 1)
    )
    turned = some[:, 0, 1] != 0
    assert turned.float().mean() == pytest.approx(0.6, abs=0.07)
    assert torch.equal(some[turned], every[turned])


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("OneOf", "RandomChoice"), ("HorizontalFlip", "Write RandomHorizontalFlip"), ("Blur", "from_alb")],
)
def test_another_spelling_says_what_to_write(name, remedy):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'.*{remedy}"):
        getattr(T, name)


def test_a_transform_of_albumentations_says_how_to_run_it():
    for build in (T.Compose, T.Batched):
        with pytest.raises(TypeError, match=r"from_albumentations.*PerSample"):
            build(A.Blur())


@pytest.mark.parametrize("kind", [T.GridDistortion, T.OpticalDistortion])
def test_opencvs_cubic_is_not_taken_for_pillows_bilinear(kind):
    with pytest.raises(ValueError, match="Name it: 'nearest'"):
        kind(interpolation=cv2.INTER_CUBIC)


def test_a_conversion_that_is_not_unpacked_says_so():
    with pytest.raises(TypeError, match="transforms, normalize = from_albumentations"):
        run(T.from_albumentations(A.Compose([A.Blur(), A.Normalize()])), SCENES)
