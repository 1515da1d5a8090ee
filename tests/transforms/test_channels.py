"""The number of channels changes at its place in the list."""

import numpy as np
import pytest
import torch

from tests.helpers import Steps, as_float, assert_within, noise, render, run
from tests.transforms.references import assert_in_step, scene
from tvdata import transforms as T

GREY, COLOUR = noise(9, 11, 1), noise(9, 11)
NOISE = T.GaussianNoise()
LATER = [T.GaussianBlur(3), T.ColorJitter(contrast=0.5), T.RandomRotation(20)]


@pytest.mark.parametrize("widen", [T.RGB(), T.Grayscale(3)], ids=repr)
@pytest.mark.parametrize(("image", "before"), [(GREY, []), (COLOUR, [T.Grayscale()])], ids=["grey", "greyed"])
def test_noise_on_grey_stays_grey(image, before, widen, backend):
    actual = render([*before, NOISE, widen, *LATER], image, backend)
    assert_within(actual, render([*before, NOISE, *LATER], image, "torch").expand(3, -1, -1), 0.1)


def test_noise_after_widening_has_colour():
    red, green, _ = render([T.RGB(), NOISE], GREY)
    assert (red - green).std() > 0.1


@pytest.mark.parametrize(
    "later",
    [
        [NOISE, T.ColorJitter(0, 0.5, 0.9, 0.5)],
        [Steps(lambda plan: plan.mix_channels(np.diag([0.2, 1, 1])))],
        [T.AugMix(), T.Mosaic(), NOISE],
    ],
    ids=["noise", "matrix", "mixing"],
)
def test_a_greyed_image_behaves_as_one_channel(later, backend):
    later = later[1:] if backend == "triton" and len(later) == 3 else later
    grey = render(T.Grayscale(), COLOUR)
    assert_within(render([T.Grayscale(), *later], COLOUR, backend), render(later, grey, "torch"), 0.1)


@pytest.mark.parametrize("channels", [2, 4])
def test_a_function_sees_alpha_before_it_is_dropped(channels, backend):
    image = noise(9, 11, channels)
    actual = render([T.Batched(lambda x: x * x[:, -1:]), T.RGB()], image, backend)
    assert_within(actual, (as_float(image)[:-1] * as_float(image)[-1]).expand(3, -1, -1), 0.01)


@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize("stacked", [False, True])
def test_each_view_has_its_own_channels(channels, stacked, backend):
    image = as_float(noise(9, 11, channels))
    views = T.Views({"own": [], "rgb": [T.RandomHorizontalFlip(1), T.RGB()]})
    views = run(views, {"image": image[None]} if stacked else [{"image": image}], backend)["views"]
    assert_within(views["own"][0]["image"][0], image, 0.01)
    assert_within(
        views["rgb"][0]["image"][0], image[: 3 if channels == 4 else 1].flip(2).expand(3, -1, -1), 0.01
    )


@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
def test_grayscale_by_chance_keeps_the_channels(image):
    assert len(render(T.RandomApply([T.Grayscale()]), image)) == image.shape[2]


@pytest.mark.parametrize(
    ("step", "channels"), [(T.RGB(), 3), (T.Grayscale(3), 3), (T.Grayscale(), 1)], ids=repr
)
def test_grey_and_colour_share_a_batch(step, channels):
    images = run([T.CenterCrop(8), step], [{"image": GREY}, {"image": COLOUR}])["image"]
    assert_within(images[0], render(T.CenterCrop(8), GREY).expand(channels, -1, -1), 0.05)


def test_other_fields_keep_their_channels_and_places():
    samples = [scene(number) | {"other": noise(32, 40, 1)} for number in range(4)]
    steps = [
        T.GaussianNoise(keys="other"),
        T.RGB(keys="other"),
        T.Grayscale(keys="image"),
        NOISE,
        T.RandomRotation(9),
    ]
    batch = run(steps, samples, fields={"other": "image"})
    assert (batch["image"].shape[1], batch["other"].shape[1]) == (1, 3)
    assert_in_step(batch, 2)


def test_a_late_change_names_the_channels_that_it_cannot_take():
    with pytest.raises(ValueError, match="'image' has 13 channels"):
        render([NOISE, T.RGB()], noise(20, 20, 13))


def test_erasing_before_widening_is_zero_after_normalisation():
    steps = [T.RandomErasing(1, (0.3, 0.3), (1, 1)), T.RGB()]
    assert (
        torch.isclose(render(steps, GREY, normalize="imagenet"), torch.zeros(1), atol=1e-6).all(0).sum() == 25
    )
