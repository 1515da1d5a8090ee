"""Policies against torchvision and timm: each result is one that the reference can give, as often."""

import random
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from tests.helpers import LEVEL, as_float, assert_within, run
from tests.transforms.references import (
    assert_alike,
    assert_frequencies,
    assert_in_step,
    draws,
    nearest,
    on_bytes,
    picture,
    scene,
)
from tvdata import transforms as T

IMAGE = picture(22, 36)
OPTIONS = {"interpolation": v2.InterpolationMode.BILINEAR, "fill": 0.4}


def outcomes(policy, image, name, bins, level):
    """The equally likely results of one of torchvision's operations."""
    magnitudes, signed = policy._AUGMENTATION_SPACE[name]
    magnitudes = magnitudes(bins, *image.shape[1:])
    magnitude = 0.0 if magnitudes is None else float(magnitudes[level])
    if name.startswith("Translate"):
        magnitude += 1e-5  # A float32 linspace can fall just short of a whole pixel.
    step = policy._apply_image_or_video_transform
    step = on_bytes(step) if name in ("Posterize", "Equalize") else step
    return [
        step(image, name, sign * magnitude, policy.interpolation, policy._fill)
        for sign in (1, -1 if signed else 1)
    ]


def every_outcome(policy, bins, levels):
    space, image = policy._AUGMENTATION_SPACE, as_float(IMAGE)
    return [
        each for name, level in product(space, levels) for each in outcomes(policy, image, name, bins, level)
    ]


def check(images, candidates, chances=None, levels=0.1, share=1.0):
    """Assert that `share` of each image's values lie within `levels` of a candidate's, as often as is due."""
    candidates = torch.stack(candidates)
    found = nearest(images, candidates)
    close = (images - candidates[found]).abs() <= levels * LEVEL
    assert close.flatten(1).double().mean(1).min() >= share
    assert_frequencies(found, np.bincount(nearest(candidates, candidates), chances, len(candidates)))


@pytest.mark.parametrize("magnitude", [1, 9, 17, 30])
def test_rand_augment(magnitude):
    candidates = every_outcome(v2.RandAugment(**OPTIONS), 31, [magnitude])
    check(draws(T.RandAugment(1, magnitude, **OPTIONS), IMAGE, 1400), candidates)


def test_rand_augment_without_a_fill():
    candidates = every_outcome(v2.RandAugment(interpolation=OPTIONS["interpolation"]), 31, [9])
    check(draws(T.RandAugment(1), IMAGE, 300), candidates)


def test_rand_augment_on_each_backend(backend):
    candidates = every_outcome(v2.RandAugment(**OPTIONS), 31, [14])
    check(
        draws(T.RandAugment(1, 14, **OPTIONS), IMAGE, 8 if backend == "triton" else 100, backend), candidates
    )


def test_rand_augment_takes_its_operations_in_turn():
    policy = v2.RandAugment(**OPTIONS)
    candidates = [
        each
        for first, name in product(every_outcome(policy, 31, [11]), policy._AUGMENTATION_SPACE)
        for each in outcomes(policy, first, name, 31, 11)
    ]
    check(draws(T.RandAugment(2, 11, **OPTIONS), IMAGE, 1500), candidates, levels=2, share=0.97)


def test_trivial_augment():
    candidates = every_outcome(v2.TrivialAugmentWide(**OPTIONS), 31, range(31))
    check(draws(T.TrivialAugmentWide(**OPTIONS), IMAGE, 3000), candidates, share=0.99)


@pytest.mark.parametrize("name", list(v2.AutoAugmentPolicy))
def test_auto_augment(name):
    policy, candidates = v2.AutoAugment(name, **OPTIONS), []
    for pair in policy._policies:
        results = [(as_float(IMAGE), 1.0)]
        for step, p, level in pair:
            results = [(image, chance * (1 - p)) for image, chance in results] + [
                (each, chance * p / 2)
                for image, chance in results
                for each in outcomes(policy, image, step, 10, level)
            ]
        candidates += results
    images = draws(T.AutoAugment(name, **OPTIONS), IMAGE, 2500)
    check(images, *zip(*candidates, strict=True), levels=2, share=0.97)


def test_augmix_blends_the_image_with_one_of_torchvisions_results():
    image = as_float(IMAGE)
    ways = (torch.stack(every_outcome(v2.AugMix(**OPTIONS), 10, range(10))) - image).flatten(1).double()
    changes = (draws(T.AugMix(10, 1, 1, **OPTIONS), IMAGE, 500) - image).flatten(1).double()
    weights = (changes @ ways.T / ways.square().sum(1).clamp(min=1e-9)).clamp(0, 1)
    best = (weights**2 * ways.square().sum(1) - 2 * weights * (changes @ ways.T)).argmin(1)
    assert_within(changes, weights.gather(1, best[:, None]) * ways[best], 0.1)


@pytest.mark.parametrize(
    "given", [{}, {"severity": 8, "mixture_width": 2, "chain_depth": 2, "alpha": 0.4, "all_ops": False}]
)
def test_augmix_is_as_strong_as_torchvision(given):
    torch.manual_seed(0)
    policy, image = v2.AugMix(**given, fill=0), torch.from_numpy(IMAGE).permute(2, 0, 1)
    theirs = (torch.stack([policy(image) for _ in range(300)]) + 0.5) / 255
    ours = draws(T.AugMix(**given, fill=0), IMAGE, 1500)
    assert_alike(*((each - as_float(IMAGE)).abs().mean((1, 2, 3)).clamp(min=0.01) for each in (ours, theirs)))


def test_augmix_on_each_backend(compiled_backend):
    actual, expected = (
        draws(T.AugMix(5, 2, 1), picture(9, 11), 2, each) for each in (compiled_backend, "torch")
    )
    assert_within(actual, expected, 0.1)


def timm_policy(config):
    timm = pytest.importorskip("timm.data.auto_augment")
    return timm.rand_augment_transform(config, {"interpolation": Image.BILINEAR, "img_mean": (128,) * 3})


@pytest.mark.parametrize(
    "config", ["m7-inc1", "m3", "m9-inc0", "m15-mmax20-inc1", "m15-inc1", "m2-t3a", "m9-t3aw", "m6-tweights"]
)
def test_timm_operations(config, monkeypatch):
    if "inc0" in config:
        pytest.importorskip("timm", "1.0.32", reason="an older timm may read inc0 as inc1")
    config, candidates, inner = f"rand-n1-p1-{config}", [], (..., slice(1, -1), slice(1, -1))
    for sign, operation in product([1, -1], timm_policy(config).ops):
        monkeypatch.setattr("timm.data.auto_augment._randomly_negate", lambda value, sign=sign: sign * value)
        candidates.append(as_float(np.array(operation(Image.fromarray(IMAGE))))[inner])
    # Pillow truncates, and gives the fill a hard edge.
    weights = timm_policy(config).choice_weights
    chances = None if weights is None else np.tile(weights, 2)
    check(draws(T.TimmRandAugment(config), IMAGE, 900)[inner], candidates, chances, levels=2, share=0.88)


def test_timm_draws_weighted_operations_without_replacement(monkeypatch):
    slots, policy = [], T.TimmRandAugment("rand-n3-p1-tweights")
    monkeypatch.setattr(policy, "_slot", lambda plan, choice, amounts: slots.append(choice))
    draws(policy, picture(2, 2), 2000)
    assert (np.diff(np.sort(slots, axis=0), axis=0) > 0).all()


def test_timm_draws_no_seam():
    images = draws(T.TimmRandAugment("rand-m5-n1-p1"), np.full((20, 20, 3), 128, np.uint8), 60)
    assert_within(images.amin((1, 2, 3)), images.amax((1, 2, 3)), 0.01)


@pytest.mark.parametrize(
    ("config", "message"), [("rand-t3b", "3a, 3aw, weights"), ("rand-n15-t3aw", "0 to 14")]
)
def test_timm_sets_are_checked(config, message):
    with pytest.raises(ValueError, match=message):
        T.TimmRandAugment(config)


@pytest.mark.parametrize(
    "config", ["rand-m7-mstd0.5-inc1", "rand-m8-n3-p0.8-mstd101", "rand-m5-n1-mstd4-inc1", "rand-m7-n3-t3aw"]
)
def test_timm_draws(config):
    random.seed(0)
    np.random.seed(0)
    policy, image = timm_policy(config), picture(40, 48)
    theirs = torch.stack([as_float(np.array(policy(Image.fromarray(image)))) for _ in range(1500)])
    ours = draws(T.TimmRandAugment(config), image, 1500)
    assert_alike(*((each - as_float(image)).abs().mean((1, 2, 3)).clamp(min=0.02) for each in (ours, theirs)))


@pytest.mark.parametrize(
    "transform",
    [
        T.RandAugment(3, 15),
        T.TrivialAugmentWide(),
        T.AutoAugment("svhn"),
        T.AugMix(8),
        T.AugMix(8, p=0.5),
        T.TimmRandAugment("rand-m7-p1"),
        T.ElasticTransform(70, 6),
    ],
    ids=repr,
)
def test_targets_move_together(transform):
    samples = [scene(number % 8) for number in range(40)]
    batch = run([T.RandomHorizontalFlip(), transform], samples)
    assert_in_step(batch, 2.5)
    assert (batch["mask"] == 255).flatten(1).any(1).sum() >= 5


@pytest.mark.parametrize(
    "transform", [T.RandAugment(2, 12), T.AugMix(8), T.ElasticTransform(70, 6)], ids=repr
)
def test_masks_move_with_the_image(transform):
    mask = (np.add.outer(np.arange(32) // 8, np.arange(40) // 8) % 2).astype(np.uint8)
    batch = run(transform, [{"image": 30 + 70 * mask, "mask": mask}] * 40)
    agreement = [
        abs(np.corrcoef(image[0][ids != 255], ids[ids != 255])[0, 1])
        for image, ids in zip(batch["image"], batch["mask"], strict=True)
    ]
    assert np.quantile(agreement, 0.1) > 0.85
