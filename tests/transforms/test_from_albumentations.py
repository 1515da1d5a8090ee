"""Converted pipelines, beside Albumentations running the originals."""

import pickle
import random
import sys
import warnings

import numpy as np
import pytest
import torch

import tvdata
from tests.helpers import noise, run
from tests.transforms.references import assert_alike, assert_frequencies, picture
from tvdata import preprocessing
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.transforms._albumentations import rules, warps

A = pytest.importorskip("albumentations")
cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special", "ignore:Got processor for")

HEIGHT, WIDTH = 47, 62
BOXES = np.array([[20, 15, 36, 27], [27, 20, 41, 33]], np.float32)
POINTS = np.array([[28, 21], [34, 26]], np.float32)
RAMPS = np.dstack(np.mgrid[:HEIGHT, :WIDTH][::-1]).astype(np.float32)


def photo(height=HEIGHT, width=WIDTH):
    """An image that is smooth enough for OpenCV's coordinates, which have five bits of fraction."""
    return cv2.GaussianBlur(picture(height, width), (0, 0), 0.7)


def mask():
    ids = np.ones((HEIGHT, WIDTH), np.uint8)
    for number, (left, top, right, bottom) in enumerate(BOXES.astype(int)):
        ids[top:bottom, left:right] = 2 + number
    return ids


def convert(step, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The converted pipeline differs")
        return T.from_albumentations(step, **options)


def converted(step, samples, **options):
    transforms, normalize = convert(step)
    return run(transforms, samples, normalize=normalize, **options)


def seeded(compose):
    """Albumentations' `seed=` gives every step the same draws, so let them share one stream."""
    compose.set_random_state(np.random.default_rng(0), random.Random(0))
    return compose


def with_targets(*steps, **filters):
    points = A.KeypointParams("xy", remove_invisible=False)
    return seeded(A.Compose(list(steps), A.BboxParams("pascal_voc", **filters), points))


def levels(batch):
    return batch["image"].permute(0, 2, 3, 1).numpy() * 255


def fixed(value):
    return value, value


def named(step):
    return type(step).__name__ if hasattr(step, "p") else None


def shift_scale_rotate(*args, **options):
    with warnings.catch_warnings(action="ignore"):
        return A.ShiftScaleRotate(*args, **options)


# With fixed parameters.

AFFINE = {"scale": {"x": fixed(1.2), "y": fixed(0.9)}, "rotate": fixed(25), "p": 1}
SHEAR = {"x": fixed(10), "y": fixed(-5)}
EXACT = [
    A.NoOp(),
    A.HorizontalFlip(p=1),
    A.VerticalFlip(p=1),
    A.Transpose(p=1),
    A.CenterCrop(28, 31),
    A.CenterCrop(50, 41, pad_if_needed=True, fill=(10, 20, 30), fill_mask=7),
    A.RandomCrop(52, 67, pad_if_needed=True, pad_position="bottom_right"),
    A.Crop(5, 7, 50, 40),
    A.Pad((1, 2, 3, 4), fill=90, fill_mask=255),
    A.Pad((3, 5), border_mode=cv2.BORDER_REPLICATE),
    A.PadIfNeeded(54, 67, border_mode=cv2.BORDER_REFLECT_101),
    A.PadIfNeeded(54, 40, position="bottom_left", border_mode=cv2.BORDER_REFLECT),
    A.PadIfNeeded(None, None, 16, 9, position="top_right"),
]
RESIZES = [
    A.Resize(30, 80),
    A.Resize(70, 41, cv2.INTER_CUBIC),
    A.LongestMaxSize(40),
    A.LongestMaxSize(max_size_hw=(30, 60)),
    A.SmallestMaxSize([66]),
    A.SmallestMaxSize(max_size_hw=(None, 50)),
    A.RandomScale(fixed(0.3), p=1),
    A.RandomResizedCrop((30, 30), fixed(1), fixed(WIDTH / HEIGHT)),
    A.RandomSizedCrop(fixed(60), (25, 35), 2),
]
WARPS = [
    A.Affine(**AFFINE, shear=SHEAR, translate_px={"x": fixed(3), "y": fixed(-2)}, fill=(200, 100, 0)),
    A.Affine(**AFFINE, translate_percent=fixed(-0.07), fill_mask=9),
    A.Affine(**AFFINE, interpolation=cv2.INTER_CUBIC, border_mode=cv2.BORDER_REFLECT_101),
    A.Affine(**AFFINE, shear=SHEAR, fit_output=True),
    A.Affine(scale=fixed(0.6), border_mode=cv2.BORDER_REFLECT_101, p=1),
    shift_scale_rotate(fixed(0.05), fixed(-0.2), fixed(-40), border_mode=cv2.BORDER_REPLICATE, p=1),
    A.Rotate(fixed(33), border_mode=cv2.BORDER_REFLECT, p=1),
    A.SafeRotate(fixed(-25), p=1),
    A.Rotate(fixed(12), crop_border=True, p=1),
    A.Rotate(fixed(-50), crop_border=True, p=1),
]
DISTORTIONS = [
    A.GridDistortion(4, fixed(0.2), normalized=False, border_mode=cv2.BORDER_REFLECT_101, p=1),
    A.OpticalDistortion(fixed(0.9), border_mode=cv2.BORDER_REPLICATE, p=1),
    A.OpticalDistortion(fixed(0.4), mode="fisheye", border_mode=cv2.BORDER_REPLICATE, p=1),
]


def assert_same_geometry(batch, theirs, pixels, share, boxes, points):
    """Images may differ by `pixels` grey levels, masks in a `share` of their area, and targets in pixels."""
    if cv2.getVersionMajor() < 5:  # It rounds a warp's positions to 1/32 px.
        pixels = max(pixels, 4)
    assert np.abs(levels(batch)[0] - theirs["image"]).max() <= pixels + 0.01
    assert (batch["mask"][0].numpy() != theirs["mask"]).mean() <= share
    # A reflected border gives Albumentations further copies of the targets.
    for ours, others, slack in [
        (batch["boxes"][0], theirs["bboxes"], boxes),
        (batch["keypoints"][0, :, 0, :2], theirs["keypoints"], points),
    ]:
        assert len(ours) == 2
        assert np.abs(ours.numpy()[:, None] - others).max(2).min(1).max() <= slack + 1e-3


def both(step, transforms=None):
    """Our batch and their result. Their keypoints count pixels, so ours lie half a pixel further on."""
    compose = with_targets(step)
    theirs = compose(image=photo(), mask=mask(), bboxes=BOXES, keypoints=POINTS)
    sample = {"image": photo(), "mask": mask(), "boxes": BOXES, "keypoints": POINTS[:, None] + 0.5}
    batch = run(transforms or convert(compose)[0], [sample])
    return batch, theirs | {"keypoints": theirs["keypoints"] + 0.5}


@pytest.mark.parametrize("step", EXACT, ids=named)
def test_crops_pads_and_flips_are_exact(step):
    assert_same_geometry(*both(step), pixels=0, share=0, boxes=0, points=0)


@pytest.mark.parametrize("step", RESIZES, ids=named)
def test_resizes_agree(step):
    """OpenCV's nearest pixel and Albumentations' keypoints lie up to half a pixel off the image's own."""
    batch, theirs = both(step)
    assert_same_geometry(batch, theirs, pixels=1, share=0.04, boxes=0, points=0.7)
    size = theirs["mask"].shape[::-1]
    assert (
        batch["mask"][0].numpy() != cv2.resize(mask(), size, None, 0, 0, cv2.INTER_NEAREST_EXACT)
    ).mean() < 0.01


@pytest.mark.parametrize("step", WARPS, ids=named)
def test_warps_agree(step):
    slack = getattr(step, "fit_output", 0)  # Albumentations then rounds the boxes' shift on its own.
    pixels = 3 if step.interpolation == cv2.INTER_CUBIC else 1
    assert_same_geometry(*both(step), pixels=pixels, share=0.002, boxes=slack, points=0)


@pytest.mark.parametrize("step", DISTORTIONS, ids=named)
def test_distortions_read_from_the_same_places(step):
    """Albumentations' maps are off by about a pixel, and it finds targets by warping masks of them."""
    ours, theirs = converted(step, [{"image": RAMPS / 100}])["image"][0].permute(1, 2, 0), step(image=RAMPS)
    cells = np.s_[:44, :60]  # It stretches the strip that whole cells leave over to the image's edge.
    error, movement = (np.abs(each - theirs["image"])[cells].max() for each in (ours.numpy() * 100, RAMPS))
    assert error < 1.5 < movement / 2
    assert_same_geometry(*both(step), pixels=255, share=0.03, boxes=2, points=2)


@pytest.mark.parametrize("keep_size", [True, False])
@pytest.mark.parametrize("fit_output", [True, False])
def test_perspective_agrees_at_the_same_corners(monkeypatch, keep_size, fit_output):
    jitter = np.array([[0.05, 0.1], [0.12, 0.02], [0.03, 0.08], [0.15, 0.06]])
    corners = np.abs([[0, 0], [1, 0], [1, 1], [0, 1]] - jitter) * (WIDTH, HEIGHT)
    monkeypatch.setattr(
        A.augmentations.geometric.functional, "generate_perspective_points", lambda *_: corners
    )
    monkeypatch.setattr(warps.Perspective, "plan", lambda self, plan, _: self._stretch(plan, jitter[None]))
    step = A.Perspective(keep_size=keep_size, fit_output=fit_output, fill=(9, 99, 199), p=1)
    assert_same_geometry(*both(step), pixels=1, share=0.002, boxes=0.3, points=0)


def as_rgb(step, image):
    """Albumentations hands OpenCV's JPEG codec an RGB image as if it were BGR, so swap them around it."""
    order = slice(None, None, -1 if isinstance(step, A.ImageCompression) else 1)
    return step(image=image[..., order].copy())["image"][..., order]


# Each with the largest difference and the mean one, in grey levels.
VALUES = [
    (A.Blur(fixed(5), p=1), 1, 0.3),
    (A.GaussianBlur(0, fixed(1.3), p=1), 1, 0.3),
    (A.GaussianBlur(fixed(3), fixed(2), p=1), 1, 0.3),
    (A.Sharpen(fixed(0.4), fixed(0.7), p=1), 1, 0.3),
    (A.RandomBrightnessContrast(fixed(0.1), fixed(-0.3), p=1), 1, 0.6),
    (A.RandomBrightnessContrast(fixed(0.2), fixed(0.4), ensure_safe_range=True, p=1), 1, 0.6),
    (A.RandomGamma(fixed(140), p=1), 1, 0.6),
    (A.RGBShift(fixed(20), fixed(-30), fixed(0.1), p=1), 1, 0.3),
    (A.MultiplicativeNoise(fixed(1.4), p=1), 1, 0.6),
    (A.GaussNoise(fixed(0), fixed(0.1), p=1), 1, 0.6),
    (A.ColorJitter(fixed(1.2), 0, 0, 0, p=1), 1, 0.6),
    (A.ColorJitter(0, fixed(0.7), 0, 0, p=1), 1, 0.6),
    (A.ColorJitter(0, 0, fixed(1.5), 0, p=1), 1, 0.4),
    (A.ColorJitter(0, 0, 0, fixed(0.2), p=1), 5, 1),
    (A.Solarize(fixed(0.4), p=1), 0, 0),
    (A.Posterize(3, p=1), 0, 0),
    (A.InvertImg(p=1), 0, 0),
    (A.Equalize(p=1), 12, 5),
    (A.AutoContrast(method="pil", p=1), 1, 0.3),
    (A.ToGray(p=1), 1, 0.3),
    (A.ToGray(1, "average", p=1), 1, 0.6),
    (A.ToSepia(p=1), 1, 0.3),
    (A.CoarseDropout((1, 1), fixed(HEIGHT), fixed(WIDTH), fill=(3, 40, 200), p=1), 0, 0),
    (A.HueSaturationValue(fixed(12), fixed(-20), fixed(15), p=1), 5, 1),
    (A.MedianBlur(fixed(5), p=1), 0, 0),
    (A.MotionBlur(fixed(7), False, fixed(30), fixed(0.5), p=1), 1, 0.3),
    (A.CLAHE(fixed(2), (2, 3), p=1), 12, 1.5),
    (A.ImageCompression(quality_range=fixed(60), p=1), 0, 0),
]


@pytest.mark.parametrize("step, largest, mean", VALUES, ids=named)
def test_steps_on_values_agree(step, largest, mean):
    image = picture(HEIGHT, WIDTH)
    theirs = np.atleast_3d(as_rgb(step, image))
    ours = levels(converted(step, [{"image": image}]))[0]
    assert ours.shape == theirs.shape and np.abs(ours - image).mean() > 2
    assert np.abs(ours - theirs).max() <= largest + 0.01 and np.abs(ours - theirs).mean() <= mean + 0.01


def test_holes_reach_the_mask_if_asked():
    sample = {"image": photo(), "mask": mask()}
    batch = converted(A.CoarseDropout(fill_mask=7, p=1), [sample])
    assert torch.equal(batch["mask"] == 7, batch["image"].sum(1) == 0) and (batch["mask"] == 7).any()
    assert np.array_equal(converted(A.CoarseDropout(p=1), [sample])["mask"][0], mask())


def test_grey_becomes_rgb():
    assert converted(A.ToRGB(), [{"image": noise(4, 4, 1)}])["image"].shape == (1, 3, 4, 4)


# With drawn parameters.

DRAWS = 400
MOVING = [
    A.HorizontalFlip(p=0.3),
    A.RandomRotate90(p=0.8),
    A.D4(),
    A.SquareSymmetry(p=0.5),
    A.RandomCrop(40, 50),
    A.RandomCrop(60, 50, pad_if_needed=True, pad_position="random"),
    A.RandomResizedCrop((40, 40), (0.7, 1), (0.9, 1.6)),
    A.RandomSizedCrop((36, 47), (40, 40), 1.2),
    A.RandomCropFromBorders(0.1, 0.3, 0.2, 0.05),
    A.BBoxSafeRandomCrop(0.3),
    A.RandomSizedBBoxSafeCrop(30, 50),
    A.RandomScale((-0.3, 0.5), p=0.9),
    A.LongestMaxSize([31, 62, 124]),
    A.Rotate((-20, 50), p=0.8),
    shift_scale_rotate(0.1, 0.2, 15, shift_limit_y=(0, 0.05), p=1),
    A.Affine((0.7, 1.3), translate_px=(-2, 5), shear={"x": (0, 20), "y": (-5, 5)}, p=1),
    A.Affine((0.9, 1.6), keep_ratio=True, balanced_scale=True, p=1),
    A.Affine({"x": (1.2, 1.5), "y": (0.5, 0.8)}, balanced_scale=True, p=1),
    A.Perspective((0.03, 0.12), p=1),
]


@pytest.mark.parametrize("step", MOVING, ids=named)
def test_boxes_move_by_the_same_distribution(step):
    compose, image = (
        seeded(A.Compose([step], A.BboxParams("pascal_voc"))),
        np.zeros((HEIGHT, WIDTH, 1), np.uint8),
    )
    theirs = np.array([compose(image=image, bboxes=BOXES[:1])["bboxes"][0] for _ in range(DRAWS)])
    batch = run([*convert(compose)[0], T.PadToLargest()], [{"image": image, "boxes": BOXES[:1]}] * DRAWS)
    measures = []
    for boxes in (batch["boxes"][:, 0].numpy(), theirs):
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        measures.append(np.stack([*boxes.T, width, width / height]).astype(np.float64))
    # Some of Albumentations' boxes follow its images by a fraction of a pixel, and ties must stay ties.
    for ours, other in zip(*measures, strict=True):
        assert_alike(np.round(ours + 3e-4, 2), np.round(other + 3e-4, 2))


@pytest.mark.parametrize(
    "step",
    [
        A.Blur((3, 9), p=0.7),
        A.GaussianBlur(p=1),
        A.GaussianBlur((3, 7), (0.5, 2), p=1),
        A.Sharpen(p=1),
        A.GaussNoise((0.02, 0.1), (-0.1, 0.1), p=1),
        A.RandomBrightnessContrast(p=0.8),
        A.RandomGamma((50, 150), p=1),
        A.RGBShift(40, 10, 25, p=1),
        A.MultiplicativeNoise((0.5, 1.2), p=1),
        A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
        A.Solarize((0.2, 0.8), p=1),
        A.Posterize((2, 5), p=0.9),
        A.ChannelShuffle(p=0.7),
        A.CoarseDropout((1, 4), (0.1, 0.4), (0.2, 0.3), p=0.8),
        A.HueSaturationValue(p=0.8),
        A.MedianBlur(p=0.8),
        A.MotionBlur(p=0.8),
        A.CLAHE((1, 8), (1, 1), p=0.8),
        A.ImageCompression(quality_range=(5, 60), p=0.8),
    ],
    ids=named,
)
def test_values_change_by_the_same_distribution(step):
    image, compose = picture(32, 32), seeded(A.Compose([step]))
    theirs = np.stack([as_rgb(compose[0], image) for _ in range(DRAWS)])
    ours = levels(converted(compose, [{"image": image}] * DRAWS))
    # Albumentations rounds to 8 bits, so blur both sets of measures by about as much as that moves them.
    blur = np.random.default_rng(0).normal(0, 1, (2, DRAWS))
    for measure in (np.mean, np.std):
        changes = [measure(each[..., 0] - image[..., 0].astype(float), (1, 2)) for each in (ours, theirs)]
        spread = 2 if measure is np.mean else 0.5
        assert_alike(changes[0] + spread * blur[0], changes[1] + spread * blur[1])


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 60, "sigma": 6},
        {"alpha": 30, "sigma": 50, "approximate": True, "same_dxdy": True},
        {"alpha": 20, "sigma": 12, "noise_distribution": "uniform"},
    ],
)
def test_elastic_fields_have_the_same_distribution(options):
    """A ramp shows where each pixel was read. Albumentations moves those at the edges furthest."""
    step = A.ElasticTransform(**options, border_mode=cv2.BORDER_REPLICATE, p=1)
    seeded(step)
    maps = [step.get_params_dependent_on_data({"shape": RAMPS.shape}, {}) for _ in range(DRAWS)]
    theirs = np.stack([[each["map_x"], each["map_y"]] for each in maps])
    ours = converted(step, [{"image": RAMPS / 100}] * DRAWS)["image"].numpy() * 100
    for measure in [
        lambda read: read[:, 0, 24, 30],
        lambda read: read[:, 1, 24, 30],
        lambda read: read[:, 0, 0, 30],
        lambda read: read[:, 0, HEIGHT - 1, 30],
        lambda read: read[:, 1, 20, 0],
        lambda read: read[:, 0, 24, 36] - read[:, 0, 24, 30],
        lambda read: np.round(read[:, 0, 24, 30] - read[:, 1, 24, 30], 3),
    ]:
        assert_alike(measure(ours), measure(theirs))


@pytest.mark.parametrize("count", [0, 2])
def test_a_safe_crop_erodes_several_boxes_or_the_image(count):
    compose = seeded(A.Compose([A.BBoxSafeRandomCrop(0.6)], A.BboxParams("pascal_voc")))
    theirs = np.array(
        [compose(image=RAMPS, bboxes=BOXES[:count])["image"][[0, -1], [0, -1]] for _ in range(DRAWS)]
    )
    batch = run(
        [*convert(compose)[0], T.PadToLargest()], [{"image": RAMPS / 100, "boxes": BOXES[:count]}] * DRAWS
    )
    ours = torch.stack([batch["image"][..., 0, 0], batch["image"].amax((2, 3))], dim=1).mul(100).round()
    for first, second in zip(ours.flatten(1).T, theirs.reshape(-1, 4).T, strict=True):
        assert_alike(first.numpy(), second)


def adding(amount, p=1.0):
    return A.RandomBrightnessContrast(fixed((amount + 0.01) / 255), fixed(0), p=p)


def doubling(p=1.0):
    return A.RandomBrightnessContrast(fixed(0), fixed(1), p=p)


@pytest.mark.parametrize(
    "container",
    [
        A.Compose([adding(1, 0.3), A.Compose([adding(2), adding(4, 0.5)], p=0.6)], p=0.8),
        A.Sequential([adding(1), adding(2, 0.2)]),
        A.OneOf([adding(1, 0.1), adding(2, 0.3), A.NoOp(0.2), adding(4, 0)], p=0.7),
        A.OneOf(
            [A.Sequential([adding(1), adding(2, 0.5)], p=0.2), A.OneOf([adding(4), adding(8)], p=0.4)], p=1
        ),
        A.OneOf([A.SomeOf([adding(1), adding(2)], p=0.3), adding(4, 0.1)], p=1),
        A.OneOrOther(adding(1, 0.1), adding(2, 0.1), p=0.8),
        A.SomeOf([adding(1, 0.5), doubling(), adding(4), adding(8, 0.7)], 2, p=0.9),
        A.SomeOf([adding(1, 0.5), doubling(), adding(8)], 3, replace=True),
        A.RandomOrder([adding(1), doubling(0.8), adding(4)], 2),
    ],
    ids=named,
)
def test_containers_keep_their_probabilities(container):
    black, compose = np.zeros((1, 1, 3), np.uint8), seeded(A.Compose([container]))
    theirs = np.bincount([compose(image=black)["image"][0, 0, 0] for _ in range(3000)])
    ours = levels(converted(container, [{"image": black}] * 600))[:, 0, 0, 0].round().astype(int)
    assert_frequencies(ours, theirs)


# Targets and scales.


@pytest.mark.parametrize("each_step", [True, False])
@pytest.mark.parametrize(
    "filters",
    [
        {"min_visibility": 0.6},
        {"min_area": 150},
        {"min_width": 12},
        {"min_height": 12},
        {"max_accept_ratio": 2},
    ],
)
def test_box_filters_keep_the_same_objects(filters, each_step):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, (WIDTH - 20, HEIGHT - 20), (80, 2))
    boxes = np.hstack([corners, corners + rng.uniform(3, 20, (80, 2))]).astype(np.float32)
    steps = [
        A.InvertImg(),
        A.Resize(94, 124),
        A.Crop(20, 10, 124, 94),
        A.Sequential([A.Crop(0, 9, 80, 70)], p=1),
    ]
    params = A.BboxParams(
        "pascal_voc", ["labels"], check_each_transform=each_step, **{"min_area": 1} | filters
    )
    compose = A.Compose(steps, params)
    theirs = compose(image=photo(), bboxes=boxes, labels=list(range(80)))["labels"]
    batch = converted(
        compose, [{"image": photo(), "boxes": boxes, "labels": np.arange(80)}, {"image": photo()}]
    )
    assert batch["labels"][0].tolist() == theirs and 5 < len(theirs) < 70


@pytest.mark.parametrize("first, kept", [(A.NoOp(), 0), (A.OneOf([A.Resize(94, 124)], p=1), 1)])
def test_small_boxes_go_after_the_first_step(first, kept):
    compose, boxes = with_targets(first, A.Resize(470, 620), min_area=300), BOXES[:1]
    assert len(compose(image=photo(), bboxes=boxes)["bboxes"]) == kept
    assert converted(compose, [{"image": photo(), "boxes": boxes}])["instance_valid"].sum() == kept


def test_visibility_is_measured_through_a_rotation():
    compose = with_targets(A.Rotate(fixed(40), p=1), min_visibility=0.8)
    boxes = np.array([[x, y, x + 9, y + 7] for x in range(0, 54, 6) for y in range(0, 41, 5)], np.float32)
    theirs = compose(image=photo(), bboxes=np.column_stack([boxes, range(len(boxes))]))["bboxes"][:, 4]
    batch = converted(compose, [{"image": photo(), "boxes": boxes, "labels": np.arange(len(boxes))}])
    assert batch["labels"][0].tolist() == theirs.tolist() and len(theirs) < len(boxes) - 10


@pytest.mark.parametrize(
    "steps, dtype, options",
    [
        ([A.Pad(2, fill=50), A.Normalize()], np.uint8, {}),
        ([A.Normalize(0.4, 0.2), A.Pad(2, fill=-1), A.HorizontalFlip(p=1)], np.uint8, {}),
        ([A.Normalize(0, 1, max_pixel_value=1)], np.uint8, {"max_value": 255}),
        ([A.Pad(2, fill=50), A.ToFloat(), A.Pad(1, fill=0.5), A.Normalize(max_pixel_value=1)], np.uint8, {}),
        ([A.Pad(2, fill=0.5), A.Normalize(max_pixel_value=1)], np.float32, {"max_value": 1}),
        ([A.Pad(2, fill=999), A.Normalize(max_pixel_value=65535)], np.uint16, {"max_value": 65535}),
    ],
)
def test_fills_and_normalisation_follow_the_scale(steps, dtype, options):
    from albumentations.pytorch import ToTensorV2

    image = (photo() * {np.uint8: 1.0, np.uint16: 257.0, np.float32: 1 / 255}[dtype]).astype(dtype)
    compose = A.Compose([*steps, ToTensorV2()])
    transforms, normalize = T.from_albumentations(compose, **options)
    ours = run(transforms, [{"image": image}], normalize=normalize)["image"][0]
    torch.testing.assert_close(ours, compose(image=image)["image"], atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "step, options",
    [(A.ToFloat(10000), {}), (A.Normalize(max_pixel_value=10000), {"max_value": 10000})],
)
def test_an_unusual_white_must_be_declared(step, options):
    image = photo().astype(np.uint16) * 39
    transforms, normalize = convert(step, **options)
    for fields in (None, {"image": {"kind": "image", "max_value": 4095}}):
        with pytest.raises(ValueError, match=r"white is 10000.*'max_value': 10000"):
            run(transforms, [{"image": image}], normalize=normalize, fields=fields)
    fields = {"image": {"kind": "image", "max_value": 10000}}
    ours = run(transforms, [{"image": image}], normalize=normalize, fields=fields)
    np.testing.assert_allclose(levels(ours)[0] / 255, step(image=image)["image"], atol=1e-5)


@pytest.mark.parametrize(
    "step, options, dtype, own",
    [
        (A.Normalize(), {}, np.uint16, 65535),
        (A.Normalize(), {}, np.float32, 1),
        (A.Normalize(max_pixel_value=1), {"max_value": 1}, np.uint8, 255),
        (A.ToFloat(1), {}, np.uint8, 255),
    ],
)
def test_images_on_another_scale_are_named(step, options, dtype, own):
    transforms, normalize = convert(step, **options)
    with pytest.warns(UserWarning, match=f"divides 'image' by {own}, which is the white of {dtype.__name__}"):
        run(transforms, [{"image": np.ones((4, 5, 3), dtype)}], normalize=normalize)


@pytest.mark.parametrize("key", ["mask", "other"])
@pytest.mark.parametrize(
    "step", [A.Affine(**AFFINE, fill_mask=1), A.Resize(3 * HEIGHT, 3 * WIDTH)], ids=named
)
def test_a_mask_of_several_channels_is_filled_and_not_blended(step, key):
    compose = A.Compose([step], additional_targets={"other": "mask"})
    sample = {"image": photo(), key: np.dstack([mask() == 2, mask() == 3]).astype(np.float32)}
    ours = converted(compose, [sample], fields={key: "dense"})[key][0].permute(1, 2, 0)
    assert (ours.numpy() != compose(**sample)[key]).mean() < 0.002
    soft = converted(compose, [sample], fields={key: {"kind": "dense", "interpolation": "bilinear"}})
    assert len(soft[key].unique()) > 2


@pytest.mark.parametrize("ignored", [None, [1], [1, 255]])
def test_crops_around_a_mask_lie_at_the_same_places(ignored):
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    ids[3:6, 40:45], ids[30:34, 2:5] = 1, 255
    compose, sample = (
        seeded(A.Compose([A.CropNonEmptyMaskIfExists(12, 15, ignored)])),
        {"image": RAMPS, "mask": ids},
    )
    theirs = np.array([compose(**sample)["image"][0, 0] for _ in range(1000)])
    ours = converted(compose, [sample | {"image": RAMPS / 64}] * 1000)["image"][:, :, 0, 0].numpy() * 64
    for axis in (0, 1):
        assert_alike(ours[:, axis].round(), theirs[:, axis])


def test_two_mask_fills_are_refused_only_where_there_is_a_mask():
    compose = A.Compose([A.Pad(1, fill_mask=255), A.Rotate()])
    converted(compose, [{"image": photo()}])
    with pytest.raises(ValueError, match="fill_mask=0 and fill_mask=255"):
        converted(compose, [{"image": photo(), "mask": mask()}])


def test_keys_that_albumentations_moved_must_be_declared():
    compose = A.Compose(
        [A.VerticalFlip(p=1)], A.BboxParams("coco", ["ids"]), additional_targets={"b": "image"}
    )
    sample = {"image": photo(), "b": photo(), "bboxes": [[1, 2, 30, 40]], "ids": [5]}
    fields = {"b": "image", "bboxes": "boxes", "ids": "per_instance"}
    for key, kind in fields.items():
        with pytest.raises(ValueError, match=f"fields={{'{key}': '{kind}'}}"):
            converted(compose, [sample], fields={name: each for name, each in fields.items() if name != key})
    with pytest.warns(UserWarning, match="format='coco'.*'xywh'"):
        converted(compose, [sample], fields=fields)
    batch = converted(compose, [sample], fields=fields | {"bboxes": {"kind": "boxes", "format": "xywh"}})
    assert batch["bboxes"].tolist() == [[[1, 5, 31, 45]]]


# What is said.


class Mine(A.HorizontalFlip):
    pass


@pytest.mark.parametrize(
    "step, message",
    [
        (A.RandomFog(), r"\(RandomFog\): tvdata has no such step"),
        (Mine(), "not one of Albumentations' own"),
        (A.Resize(4, 4, cv2.INTER_LANCZOS4), "interpolation=4 .* cv2.INTER_CUBIC"),
        (A.Rotate(mask_interpolation=cv2.INTER_LINEAR), "mask_interpolation=1 .* 'dense'"),
        (A.Rotate(border_mode=cv2.BORDER_WRAP), "border_mode=3"),
        (A.Rotate(rotate_method="ellipse"), "Use rotate_method='largest_box'"),
        (A.Pad(1, fill=300), "fill=300.0 .* max_value"),
        (A.Pad(1, fill_mask=0.5), "fill_mask=0.5"),
        (A.Crop(pad_if_needed=True), "PadIfNeeded"),
        (A.CoarseDropout(fill="inpaint_ns"), "fill='inpaint_ns'"),
        (A.GaussNoise(per_channel=False), "Use per_channel=True"),
        (A.ImageCompression("webp"), "Use compression_type='jpeg'"),
        (A.Equalize(mask=np.ones((2, 2))), "its mask"),
        (A.Normalize(normalization="min_max"), "Use normalization='standard'"),
        (A.Normalize(max_pixel_value=1), "max_pixel_value=1 .* max_value"),
        (A.Normalize(p=0.5), "by chance"),
        (A.OneOf([A.Normalize()], p=1), r"\[1\]\[0\] \(Normalize\).* by chance"),
        (A.Compose([A.Normalize(), A.InvertImg()]), "Move it before Normalize"),
    ],
)
def test_what_cannot_be_converted_is_named(step, message):
    with pytest.raises(ValueError, match=r"(?s)step \[1\].*PerSample") as caught:
        T.from_albumentations(with_targets(A.NoOp(), step))
    caught.match(message)


def test_all_problems_are_named_at_once():
    with pytest.raises(ValueError, match=r"(?s)\[0\] \(RandomFog.*\[1\] \(int.*already.*format='xya'"):
        T.from_albumentations([A.RandomFog(), 3, T.Resize(3), A.Compose([], None, A.KeypointParams("xya"))])


def test_an_argument_of_another_version_is_not_passed_over(monkeypatch):
    step = A.Blur()
    monkeypatch.setattr(A.Blur, "__init__", lambda self, blur_limit, novelty, p: None)
    with pytest.raises(ValueError, match="its argument novelty"):
        T.from_albumentations(step)


@pytest.mark.parametrize(
    "compose, message",
    [
        (A.Resize(4, 4, cv2.INTER_AREA), "area averaging"),
        (A.LongestMaxSize(4, area_for_downscale="image"), "area averaging"),
        (A.Resize(4, 4, cv2.INTER_NEAREST), "INTER_NEAREST_EXACT"),
        (A.Rotate(interpolation=cv2.INTER_CUBIC), "softer"),
        (A.Compose([A.Rotate(border_mode=cv2.BORDER_REFLECT)], A.BboxParams("yolo")), "not copied"),
        (A.Compose([A.CoarseDropout()], A.BboxParams("yolo")), "holes"),
        (A.Compose([], seed=3), "seed=3"),
        (A.Equalize(), "Pillow"),
    ],
)
def test_what_is_approximated_is_named(compose, message):
    with pytest.warns(UserWarning, match=message):
        T.from_albumentations(compose)


def test_every_rule_is_tested_and_survives_a_pickle_and_a_checkpoint():
    steps = [
        *EXACT,
        *RESIZES,
        *WARPS,
        *DISTORTIONS,
        *MOVING,
        *(step for step, *_ in VALUES),
        A.ElasticTransform(p=1),
    ]
    steps += [A.ToRGB(), A.ChannelShuffle(p=1), A.CropNonEmptyMaskIfExists(9, 9)]
    assert {named(step) for step in steps} == set(rules.RULES)
    samples = [{"image": photo(), "mask": mask(), "boxes": BOXES}]
    for step in steps:
        transforms, _ = convert(with_targets(A.SomeOf([step]), min_area=1))
        restored = preprocessing.restore(preprocessing.record(Engine(transforms), None))["transforms"]
        expected = run(transforms, samples)
        for other in (restored, pickle.loads(pickle.dumps(transforms))):
            torch.testing.assert_close(run(other, samples), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    "steps",
    [
        [A.LongestMaxSize(40), A.PadIfNeeded(40, 40, fill=114)],
        [A.SmallestMaxSize(35), A.CenterCrop(32, 31)],
        [A.Crop(3, 5, 30, 40)],
    ],
)
def test_evaluation_pipelines_export(steps):
    compose = A.Compose([*steps, A.Normalize()], A.BboxParams("pascal_voc", min_area=4))
    transforms, normalize = T.from_albumentations(compose)
    made = tvdata.Pipeline(transforms, normalize=normalize).to_module()(
        torch.from_numpy(photo()).permute(2, 0, 1)[None]
    )
    expected = torch.from_numpy(compose(image=photo())["image"]).permute(2, 0, 1)
    torch.testing.assert_close(made[0], expected, atol=1 / 255 / 0.224, rtol=0)


def test_converting_imports_neither_albumentations_nor_opencv(monkeypatch):
    compose = with_targets(*WARPS)
    for name in ("albumentations", "cv2"):
        monkeypatch.setitem(sys.modules, name, None)
    assert len(convert(compose)[0]) == 1 + len(WARPS)
