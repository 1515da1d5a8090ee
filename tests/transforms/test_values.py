"""Transforms of pixel values against torchvision: results at fixed parameters, and draws."""

from itertools import permutations, product

import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from tests.helpers import as_float, assert_within, render, run
from tests.transforms.references import assert_alike, assert_frequencies, draws, nearest, on_bytes, picture
from tvdata import transforms as T

IMAGE = picture(11, 14)
SAME = {
    "brightness": ("ColorJitter", {"brightness": (1.4, 1.4)}),
    "contrast": ("ColorJitter", {"contrast": (1.7, 1.7)}),
    "saturation": ("ColorJitter", {"saturation": (1.8, 1.8)}),
    "hue": ("ColorJitter", {"hue": (-0.3, -0.3)}),
    "grey": ("Grayscale", {}),
    "grey3": ("Grayscale", {"num_output_channels": 3}),
    "random grey": ("RandomGrayscale", {"p": 1}),
    "rgb": ("RGB", {}),
    "invert": ("RandomInvert", {"p": 1}),
    "solarize": ("RandomSolarize", {"threshold": 0.45, "p": 1}),
    "autocontrast": ("RandomAutocontrast", {"p": 1}),
    "blur": ("GaussianBlur", {"kernel_size": (7, 3), "sigma": 1.5}),
    "sharpen": ("RandomAdjustSharpness", {"sharpness_factor": 3, "p": 1}),
    "soften": ("RandomAdjustSharpness", {"sharpness_factor": 0, "p": 1}),
    "noise's mean": ("GaussianNoise", {"mean": 0.4, "sigma": 0}),
    "unclipped": ("GaussianNoise", {"mean": 0.4, "sigma": 0, "clip": False}),
    "resize": ("Resize", {"size": (13, 9)}),
    "pad": ("Pad", {"padding": 2, "fill": 0.9}),
    "rotate": ("RandomRotation", {"degrees": (20, 20), "interpolation": 2, "fill": 0.3}),
}
PAIRS = {
    key: (getattr(T, name)(**given), getattr(v2, name)(**given)) for key, (name, given) in SAME.items()
} | {
    "posterize": (T.RandomPosterize(3, p=1), on_bytes(v2.RandomPosterize(3, p=1))),
    "equalize": (T.RandomEqualize(p=1), on_bytes(F.equalize)),
    "gamma": (T.RandomGamma(0.6, 1.2, p=1), lambda image: F.adjust_gamma(image, 0.6, 1.2)),
}
ON_VALUES = [name for name in PAIRS if name not in ("resize", "pad", "rotate")]


def check(names, image, backend="auto"):
    expected = as_float(image)
    for name in names:
        expected = PAIRS[name][1](expected)
    assert_within(render([PAIRS[name][0] for name in names], image, backend), expected, 0.1)


@pytest.mark.parametrize("name", ON_VALUES)
def test_fixed_parameters(name, backend):
    check([name], picture(24, 26) if name == "equalize" else IMAGE, backend)


@pytest.mark.parametrize("name", ON_VALUES)
def test_fixed_parameters_on_grey(name):
    check([name], picture(24, 26)[..., :1])


@pytest.mark.parametrize(
    "names",
    [
        ["resize", "brightness", "rotate", "contrast", "hue", "blur"],
        ["posterize", "invert", "pad", "autocontrast", "sharpen", "grey", "gamma"],
    ],
)
def test_chains_on_each_backend(names, backend):
    check(names, IMAGE, backend)


@pytest.mark.parametrize("first", [name for name in PAIRS if name != "unclipped"])
def test_every_step_follows_every_other(first):
    seconds = ["contrast", "hue", "invert", "blur", "sharpen", "autocontrast", "rgb", "pad"]
    for second in seconds:
        check([first, second], IMAGE)


@pytest.mark.parametrize("name", ["ColorJitter", "RandomPhotometricDistort"])
def test_orders_and_chances_of_jitter(name):
    amounts = {"brightness": 1.9, "contrast": 0.5, "saturation": 2.5, "hue": 0.2}
    if name == "ColorJitter":
        cases = [(order, [0, 1, 2]) for order in permutations(amounts)]
    else:
        orders = (
            ["brightness", "contrast", "saturation", "hue"],
            ["brightness", "saturation", "hue", "contrast"],
        )
        cases = [
            ([step for step in order if taken[list(amounts).index(step)]], channels)
            for order in orders
            for taken in product([False, True], repeat=4)
            for channels in [(0, 1, 2)] * 6 + list(permutations(range(3)))
        ]
    candidates = []
    for steps, channels in cases:
        image = as_float(IMAGE)
        for step in steps:
            image = getattr(F, f"adjust_{step}")(image, amounts[step])
        candidates.append(image[list(channels)])
    candidates = torch.stack(candidates)
    images = draws(getattr(T, name)(**{key: (v, v) for key, v in amounts.items()}), IMAGE, 2400)
    found = nearest(images, candidates)
    assert_within(images, candidates[found], 0.1)
    assert_frequencies(found, nearest(candidates, candidates).bincount(minlength=len(cases)))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("ColorJitter", {"brightness": 1.5}),
        ("ColorJitter", {"contrast": 0.4}),
        ("ColorJitter", {"saturation": (0.2, 1.5)}),
        ("ColorJitter", {"hue": 0.2}),
        ("RandomPhotometricDistort", {}),
        ("RandomChannelPermutation", {}),
        ("RandomGrayscale", {}),
        ("RandomInvert", {}),
        ("RandomAutocontrast", {}),
        ("RandomSolarize", {"threshold": 0.3}),
        ("RandomAdjustSharpness", {"sharpness_factor": 2}),
        ("GaussianBlur", {"kernel_size": 5}),
        ("GaussianNoise", {}),
        ("RandomErasing", {"value": 0}),
        ("RandomErasing", {"value": 0, "p": 1, "scale": (0.5, 1), "ratio": (1, 4)}),
    ],
)
def test_draws_follow_torchvision(name, given):
    torch.manual_seed(0)
    image, reference = as_float(IMAGE), getattr(v2, name)(**given)
    changes = [
        each - image
        for each in (
            draws(getattr(T, name)(**given), IMAGE, 2000),
            torch.stack([reference(image) for _ in range(400)]),
        )
    ]
    for summary in (
        lambda change: change.abs().mean((1, 2, 3)),
        lambda change: change[:, 0].mean((1, 2)),
        lambda change: change[:, 1, :4].abs().mean((1, 2)),
        lambda change: change[:, 2, :, :4].abs().mean((1, 2)),
    ):
        assert_alike(*((summary(change) * 1000 + 0.123).round() for change in changes))


def test_gamma_is_uniform():
    grey = np.full((1, 1, 1), 0.5, np.float32)
    assert_alike(-draws(T.RandomGamma((0.5, 2), p=1), grey, 2000).log2(), np.linspace(0.5, 2, 5000))


def test_noise_is_normal_and_unrelated(backend):
    values = draws(T.GaussianNoise(0.1, 0.3, clip=False), np.zeros((24, 32, 3), np.uint8), 2, backend)
    assert_alike(values, np.random.default_rng(0).normal(0.1, 0.3, 20000))
    for axis in range(4):
        assert abs(np.corrcoef(values.flatten(), values.roll(1, axis).flatten())[0, 1]) < 0.08


@pytest.mark.parametrize("value", ["mean", "random", (0.2, 0.4, 1.0)])
def test_erased_values(value, backend):
    image, options = picture(30, 32), {"normalize": "imagenet"}
    erased = render(T.RandomErasing(1, (0.5, 0.5), (1, 1), value), image, backend, **options)
    changed = (erased - render([], image, **options)).abs().amax(0) > 1e-4
    assert changed.sum() == 22 * 22 == changed.any(0).sum() * changed.any(1).sum()
    inside = erased[:, changed]
    if value == "random":
        assert_alike(inside, np.random.default_rng(0).normal(size=20000))
    else:
        colour = (np.array(value) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] if value != "mean" else 0
        assert np.abs(inside.T.numpy() - colour).max() < 1e-5


@pytest.mark.parametrize("given", [{}, {"alpha": (50.0, 20.0), "sigma": 2.0}, {"alpha": 300.0, "sigma": 8.0}])
def test_elastic_fields_are_as_strong_and_smooth_as_torchvision(given):
    torch.manual_seed(0)
    side, inner = 72, (..., slice(12, -12), slice(12, -12))
    places = np.mgrid[:side, :side][::-1].astype(np.float32).transpose(1, 2, 0) / side
    ours = (
        draws(T.ElasticTransform(**given), places, 200) - torch.from_numpy(places).permute(2, 0, 1)
    ) * side
    reference = v2.ElasticTransform(**given)
    theirs = torch.cat(
        [reference.make_params([torch.zeros(1, side, side)])["displacement"] for _ in range(40)]
    )
    theirs = theirs.permute(0, 3, 1, 2) * side / 2
    for summary in (lambda f: f, lambda f: f - f.roll(4, 2), lambda f: f - f.roll(4, 3)):
        actual, expected = (summary(field)[inner].square().mean((0, 2, 3)).sqrt() for field in (ours, theirs))
        torch.testing.assert_close(actual, expected, rtol=0.15, atol=0)


def test_elastic_pixels_follow_their_field(backend):
    places = (np.mgrid[:20, :24][::-1].astype(np.float32).transpose(1, 2, 0) + 0.5) / [24, 20]
    sample = {"image": picture(20, 24), "places": places.astype(np.float32)}
    batch = run(T.ElasticTransform(20, 4), [sample], backend, fields={"places": "image"})
    field = 2 * (batch["places"].permute(0, 2, 3, 1) - torch.from_numpy(sample["places"]))
    assert field[:, 3:-3, 3:-3].abs().max() > 0.03
    expected = F.elastic(as_float(sample["image"]), field)
    assert_within(batch["image"][0, :, 3:-3, 3:-3], expected[:, 3:-3, 3:-3], 0.1)
