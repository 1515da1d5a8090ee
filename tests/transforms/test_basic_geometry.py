"""The arguments, sizes and draws of the resizing, cropping, padding and flipping transforms."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from tests.helpers import as_float, assert_within, noise, render, run
from tvdata import transforms as T

stats = pytest.importorskip("scipy.stats")

DRAWS = 1000
EXAMPLES = [
    T.Resize(5, "bicubic", max_size=6, antialias=False),
    T.Resize((4, 5)),
    T.CenterCrop((4, 5)),
    T.Pad((1, 2), fill=(0.1, 0.2, 0.3)),
    T.RandomCrop(6, padding=2, pad_if_needed=True, padding_mode="edge"),
    T.RandomResizedCrop(4, scale=(0.2, 0.9)),
    T.RandomHorizontalFlip(0.7),
    T.RandomVerticalFlip(),
]


def to_original(transforms, height, width):
    images = torch.zeros(DRAWS, 1, height, width, dtype=torch.uint8)
    return run(transforms, {"image": images})["tvdata"]["to_original"].double().numpy()


def windows(transform, height, width):
    """The (top, left, height, width) that each of many samples shows of its image."""
    matrix, (rows, columns) = to_original([transform], height, width), transform.size
    return np.rint([matrix[:, 1, 2], matrix[:, 0, 2], matrix[:, 1, 1] * rows, matrix[:, 0, 0] * columns]).T


def torchvision_draws(transform, height, width):
    torch.manual_seed(0)
    image = [torch.zeros(1, height, width)]
    return [transform.make_params(image) for _ in range(DRAWS)]


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3


@pytest.mark.parametrize("name", sorted({type(each).__name__ for each in EXAMPLES}))
def test_arguments_have_torchvisions_order_and_defaults(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (T, v2))
    assert list(ours)[: len(theirs)] == list(theirs)
    for argument, parameter in theirs.items():
        assert ours[argument].default == getattr(parameter.default, "value", parameter.default)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Resize", {"size": 7}),
        ("Resize", {"size": [7]}),
        ("Resize", {"size": (5, 9)}),
        ("Resize", {"size": 7, "max_size": 9}),
        ("Resize", {"size": None, "max_size": 11}),
        ("CenterCrop", {"size": 6}),
        ("CenterCrop", {"size": (3, 20)}),
        ("CenterCrop", {"size": (21, 5)}),
        ("Pad", {"padding": 2}),
        ("Pad", {"padding": [1, 3], "fill": 0.5}),
        ("Pad", {"padding": [1, 2, 3, 4], "fill": (0.25, 0.5, 1.0)}),
        ("Pad", {"padding": [-1, 2, 3, -2]}),
        ("Pad", {"padding": [1, 2, 3, 4], "padding_mode": "edge"}),
        ("Pad", {"padding": [1, 2, 3, 4], "padding_mode": "reflect"}),
        ("Pad", {"padding": [1, 2, 3, 4], "padding_mode": "symmetric"}),
        ("RandomHorizontalFlip", {"p": 1}),
        ("RandomVerticalFlip", {"p": 1}),
    ],
    ids=str,
)
def test_fixed_transforms_give_torchvisions_size_and_pixels(name, arguments):
    for size in [(10, 10), (9, 14), (23, 8), (13, 15), (11, 33)]:
        image = noise(*size)
        expected = getattr(v2, name)(**arguments)(as_float(image))
        assert_within(render([getattr(T, name)(**arguments)], image), expected, 0.1)


def test_a_thin_image_keeps_one_pixel():
    assert render([T.Resize(None, max_size=4)], noise(1, 40)).shape == (3, 1, 4)


@pytest.mark.parametrize(
    ("size", "arguments"),
    [((30, 40), {}), ((60, 14), {}), ((30, 40), {"scale": (0.5, 0.9), "ratio": (0.3, 1.5)})],
    ids=str,
)
def test_random_resized_crop_draws_as_torchvision_does(size, arguments):
    ours = windows(T.RandomResizedCrop(2, **arguments), *size)
    draws = torchvision_draws(v2.RandomResizedCrop(2, **arguments), *size)
    theirs = np.array([[each[key] for key in ("top", "left", "height", "width")] for each in draws])
    for column in range(4):
        assert_same_distribution(ours[:, column], theirs[:, column])
    for combine in (np.multiply, np.divide):
        assert_same_distribution(combine(*ours.T[2:]), combine(*theirs.T[2:]))


@pytest.mark.parametrize("size", [(10, 50), (51, 10), (12, 13)])
def test_random_resized_crop_falls_back_to_torchvisions_window(size):
    image, arguments = noise(*size), {"size": (6, 5), "scale": (2, 3)}
    expected = v2.RandomResizedCrop(**arguments)(as_float(image))
    assert_within(render([T.RandomResizedCrop(**arguments)], image), expected, 0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"size": (3, 4)},
        {"size": 4, "padding": [1, 2, 0, 3]},
        {"size": (9, 5), "pad_if_needed": True},
        {"size": 11, "padding": 1, "pad_if_needed": True},
    ],
    ids=str,
)
def test_random_crop_draws_as_torchvision_does(arguments):
    ours = windows(T.RandomCrop(**arguments), 6, 8)[:, :2]
    draws = torchvision_draws(v2.RandomCrop(**arguments), 6, 8)
    theirs = [(each["top"] - each["padding"][1], each["left"] - each["padding"][0]) for each in draws]
    places, counts = np.unique(ours, axis=0, return_counts=True)
    np.testing.assert_array_equal(places, np.unique(theirs, axis=0))
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("p", [0.2, 0.5])
def test_flips_are_independent_and_as_likely_as_asked(p):
    matrix = to_original([T.RandomHorizontalFlip(p), T.RandomVerticalFlip(p)], 2, 2)
    counts = np.bincount(2 * (matrix[:, 0, 0] < 0) + (matrix[:, 1, 1] < 0))
    assert stats.chisquare(counts, DRAWS * np.outer([1 - p, p], [1 - p, p]).ravel()).pvalue > 1e-3


@pytest.mark.parametrize(
    "transform",
    [T.RandomCrop(20, p=0), T.RandomResizedCrop(3, p=0), T.RandomHorizontalFlip(0), T.RandomVerticalFlip(0)],
    ids=repr,
)
def test_probability_zero_changes_nothing(transform):
    assert_within(render([transform], noise(5, 7)), as_float(noise(5, 7)), 1e-3)


@pytest.mark.parametrize("transform", [T.RandomCrop(6, 9, p=0.5), T.RandomResizedCrop(6, (0.1, 0.5), p=0.5)])
def test_a_probability_spares_some_samples_of_a_batch(transform):
    images = run([transform], [{"image": noise(6, 6)}] * 100)["image"]
    spared = (images - as_float(noise(6, 6))).abs().amax((1, 2, 3)) < 1e-5
    assert stats.binomtest(int(spared.sum()), 100).pvalue > 1e-3


@pytest.mark.parametrize("transform", EXAMPLES, ids=repr)
def test_a_pickle_and_the_repr_rebuild_the_transform(transform):
    samples = [{"image": noise(8, 11)}] * 4
    expected = run([transform], samples)["image"]
    for rebuilt in (pickle.loads(pickle.dumps(transform)), eval(repr(transform), vars(T).copy())):
        assert torch.equal(run([rebuilt], samples)["image"], expected)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: T.Resize(0), ValueError, "size must be an integer of at least 1, not 0"),
        (lambda: T.Resize(22.5), TypeError, "size must be an integer"),
        (lambda: T.Resize(None), ValueError, "needs a size, or a max_size"),
        (lambda: T.Resize((4, 5), max_size=9), ValueError, "Give size as one number"),
        (lambda: T.Resize(8, max_size=4), ValueError, "must be at least size=8"),
        (lambda: T.Resize(8, "bilinaer"), ValueError, "Did you mean 'bilinear'"),
        (lambda: T.Resize(8, antialias="no"), TypeError, "antialias must be True or False"),
        (lambda: T.CenterCrop((1, 2, 3)), ValueError, r"one side or \(height, width\)"),
        (lambda: T.Pad((1, 2, 3)), ValueError, "left, top, right, bottom"),
        (lambda: T.Pad(1, fill=128), ValueError, "Divide 8-bit values by 255"),
        (lambda: T.Pad(1, padding_mode="wrap"), ValueError, "padding_mode='wrap' is not valid"),
        (lambda: T.RandomCrop(4, pad_if_needed=1), TypeError, "pad_if_needed must be True or False"),
        (lambda: T.RandomResizedCrop(4, scale=(1, 0.1)), ValueError, "scale must be .* in that order"),
        (lambda: T.RandomResizedCrop(4, ratio=(0, 1)), ValueError, "ratio must be"),
        (lambda: T.RandomHorizontalFlip(50), ValueError, "p must be a finite number from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused_at_construction(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_random_crop_names_the_sample_that_is_too_small():
    with pytest.raises(ValueError, match=r"6x6 pixels from sample 41, which is 5x9\. Set pad_if_needed"):
        run([T.RandomCrop(6)], [{"image": noise(8, 8)}, {"image": noise(5, 9)}], indices=[40, 41])
