"""The steps on whole images and the HSV shift, against OpenCV, Pillow and SciPy."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import DEVICE, LEVEL, Steps, as_float, assert_within, noise, render, run
from tvdata import transforms as T
from tvdata.render.numba import effects, workspace

cv2 = pytest.importorskip("cv2")
ndimage = pytest.importorskip("scipy.ndimage")

SIZES = [(1, 1), (2, 5), (5, 3), (16, 32), (18, 9), (35, 50)]
EFFECTS = {
    "convolve": lambda plan: plan.convolve_sparse([0, -2, 3], [1, 4, -3], [0.5, 0.3, 0.2]),
    "median": lambda plan: plan.median(5),
    "jpeg": lambda plan: plan.jpeg(40),
    "clahe": lambda plan: plan.clahe(3, 2, 3),
}
every_effect = pytest.mark.parametrize("name", EFFECTS)


@pytest.fixture(params=["torch", "numba"] if DEVICE == "cpu" else ["triton"])
def engine(request):
    """Each implementation of the effects. The Triton backend shares torch's."""
    return request.param


def picture(height, width, channels=3, seed=0):
    """Smooth colours with some grain."""
    coarse = noise(height // 6 + 2, width // 6 + 2, channels, seed)
    smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).reshape(height, width, -1)
    return (smooth * 0.9 + noise(height, width, channels, seed + 1) * 0.1).astype(np.uint8)


def together(add, images, backend):
    """Each image as HWC floats, after steps that see them all in one batch."""
    batch = run([Steps(add), T.PadToLargest()], [{"image": image} for image in images], backend)["image"]
    return [
        out.permute(1, 2, 0)[: len(x), : x.shape[1]].numpy() for out, x in zip(batch, images, strict=True)
    ]


def errors(actual, expected):
    """The differences of all values of two lists of images, in levels."""
    pairs = zip(actual, expected, strict=True)
    return np.concatenate([np.abs(a.ravel() * 255 - b.ravel()) for a, b in pairs])


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_a_sparse_convolution_is_opencvs(engine, channels):
    rng, images = np.random.default_rng(0), [noise(*size, channels) for size in SIZES]
    (dy, dx), weights = rng.integers(-4, 5, (2, len(images), 6)), rng.normal(size=(len(images), 6))
    weights[1] = 0
    kernels = np.zeros((len(images), 9, 9))
    np.add.at(kernels, (np.arange(len(images))[:, None], dy + 4, dx + 4), weights)
    expected = [
        np.dstack([cv2.filter2D(plane, cv2.CV_64F, kernel) for plane in image.transpose(2, 0, 1).copy()])
        for image, kernel in zip(images, kernels, strict=True)
    ]
    actual = together(lambda plan: plan.convolve_sparse(dy, dx, weights), images, engine)
    assert errors(actual, expected).max() < 1e-3


@pytest.mark.parametrize("size, channels", [(3, 3), (5, 1), (7, 3), (9, 4), (17, 1)])
def test_the_median_of_8_bit_images_is_opencvs(engine, size, channels):
    images = [noise(*each, channels) for each in SIZES]
    actual = together(lambda plan: plan.median(size), images, engine)
    assert errors(actual, [cv2.medianBlur(image, size) for image in images]).max() < 1e-3


@pytest.mark.parametrize("size, channels", [(3, 13), (7, 3), (11, 1)])
def test_the_median_keeps_the_precision_of_other_images(engine, size, channels):
    rng = np.random.default_rng(0)
    floats = rng.normal(0.5, 0.6, (19, 23, channels)).astype(np.float32)
    images = [floats, rng.integers(0, 2**16, (9, 40, channels), np.uint16), noise(7, 6, channels)]
    actual = together(lambda plan: plan.median(size), images, engine)
    for out, image, white in zip(actual, images, (1, 65535, 255), strict=True):
        expected = ndimage.median_filter(image, (size, size, 1), mode="nearest") / white
        np.testing.assert_allclose(out, expected, atol=2e-7, rtol=0)


def through_pillow(image, quality):
    file = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_gives_the_pixels_of_a_saved_file(engine, channels):
    qualities = np.repeat([1, 20, 49, 75, 90, 100], 2 * len(SIZES))
    images = [make(*size, channels) for size in SIZES for make in (picture, noise)] * 6
    actual = together(lambda plan: plan.jpeg(qualities), images, engine)
    found = errors(actual, map(through_pillow, images, qualities.tolist()))
    # numba's floats can tip a rounding that libjpeg makes in integers.
    assert (found > 1e-3).mean() <= (0.002 if engine == "numba" else 0)
    assert found.max() < 3.001


@pytest.mark.parametrize("rows, columns", [(8, 8), (2, 5), (1, 1)])
def test_clahe_of_grey_images_is_opencvs(engine, rows, columns):
    images = [picture(*size, 1) for size in [*SIZES, (64, 80), (64, 83), (97, 130)]]
    limits = np.linspace(40, 1, len(images))
    expected = [cv2.createCLAHE(a, (columns, rows)).apply(b) for a, b in zip(limits, images, strict=True)]
    found = errors(together(lambda plan: plan.clahe(limits, rows, columns), images, engine), expected)
    assert found.max() < 1.001
    assert (found > 1e-3).mean() < 0.01


def test_clahe_of_colours_equalises_lightness(engine):
    """The reference converts in floats, where OpenCV's 8-bit conversion would add errors of its own."""
    images, expected = [picture(96, 120), picture(67, 45, seed=3) // 3], []
    for image in images:
        linear = np.where(image > 10, ((image / 255 + 0.055) / 1.055) ** 2.4, image / 255 / 12.92)
        lab = cv2.cvtColor(np.float32(linear), cv2.COLOR_LRGB2LAB)
        lab[..., 0] = cv2.createCLAHE(2.5, (3, 2)).apply(np.uint8(lab[..., 0] * 2.55 + 0.5)) / 2.55
        expected.append(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB) * 255)
    found = errors(together(lambda plan: plan.clahe(2.5, 2, 3), images, engine), expected)
    assert found.mean() < 0.1
    assert (found > 1).mean() < 0.01


@pytest.mark.parametrize("shifts", [(0.3, 0.2, -0.1), (-0.1, -0.4, 0.3), (0, 0.5, 0), (0, 0, -0.2)])
def test_an_hsv_shift_is_opencvs_in_floats(backend, shifts):
    image = noise(9, 21)
    image[:2] = image[:2, :, :1]
    image[0, 0] = 0
    hsv = cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 360 * shifts[0]) % 360
    hsv[..., 1:] = np.clip(hsv[..., 1:] + shifts[1:], 0, 1)
    hsv[:2, :, 1] = 0
    expected = torch.from_numpy(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).permute(2, 0, 1)
    steps = [Steps(lambda plan: plan.shift_hsv(*shifts))]
    assert_within(render(steps, image, backend), expected, 0.01)
    assert_within(render(steps, image[:2, :, :1], backend), expected[:1, :2], 0.01)


@every_effect
def test_only_chosen_samples_change_and_each_as_it_would_alone(backend, name):
    def add(plan):
        with plan.only([True, False, True, False]):
            EFFECTS[name](plan)

    images = [picture(*size) for size in [(9, 20), (12, 7), (17, 11), (3, 3)]]
    for row, out in enumerate(together(add, images, backend)):
        expected = as_float(images[row]) if row % 2 else render([Steps(EFFECTS[name])], images[row], backend)
        assert_within(torch.from_numpy(out).permute(2, 0, 1), expected, 1e-3)


def test_effects_run_in_the_order_of_the_list_among_other_steps(engine):
    steps = [
        T.RandomHorizontalFlip(1),
        Steps(EFFECTS["median"]),
        Steps(EFFECTS["jpeg"]),
        T.CenterCrop((20, 24)),
        Steps(EFFECTS["clahe"]),
        T.RandomEqualize(1),
        T.RandomInvert(1),
        Steps(EFFECTS["median"]),
    ]
    image = expected = picture(30, 33, 1)
    for step in steps:
        expected = (render([step], expected, engine).permute(1, 2, 0) * 255).round().byte().numpy()
    assert_within(render(steps, image, engine), as_float(expected), 1e-3)


def test_an_effect_leaves_what_other_views_and_chains_read(engine):
    image, blurred = picture(12, 15), Steps(EFFECTS["median"])
    blend = Steps(lambda plan: plan.blend([lambda: plan.median(5), lambda: None], [0.25, 0.5, 0.25]))
    expected = (render([blurred], image, engine) + as_float(image)) / 2
    assert_within(render([blend], image, engine), expected, 1e-3)
    views = run([T.Views({"a": [blurred], "b": []})], [{"image": image}], engine)["views"]
    assert_within(views["b"][0]["image"][0], as_float(image), 1e-3)


def test_clahe_knows_whether_an_image_is_grey_at_its_place_in_the_list():
    clahe, grey = Steps(EFFECTS["clahe"]), picture(40, 45, 1)
    expected = render([clahe], grey)
    assert_within(render([clahe, T.RGB()], grey), expected.expand(3, -1, -1), 1e-3)
    assert_within(render([T.Grayscale(), clahe], grey.repeat(3, 2)), expected, 1e-3)


@pytest.mark.parametrize("name", ["jpeg", "clahe"])
def test_deep_and_float_images_count_as_their_8_bit_values(engine, name):
    image, steps = picture(20, 27), [Steps(EFFECTS[name])]
    for other in (image.astype(np.uint16) * 257, image / np.float32(255)):
        assert (render(steps, other, engine) - render(steps, image, engine)).abs().mean() < 0.01 * LEVEL
    with pytest.raises(ValueError, match="max_value"):
        render(steps, image.astype(np.float32), engine)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(1, 1), (3, 700), (700, 3), (47, 65)])
@pytest.mark.parametrize(
    "add",
    [
        lambda plan: plan.convolve_sparse([-40, 0, 9], [2, 60, -5], [0.5, 0.3, 0.2]),
        lambda plan: plan.median(15),
        lambda plan: plan.jpeg(70),
        lambda plan: plan.clahe(2, 3, 40),
    ],
    ids=EFFECTS,
)
def test_numba_stays_within_its_scratch_memory_and_ignores_what_lay_there(add, size, channels, monkeypatch):
    blocks = []

    def empty(shape, dtype):
        blocks.append(torch.full((shape[0] + 2**16,), 255, dtype=dtype))  # As floats, these are NaN.
        return blocks[-1][: shape[0]]

    monkeypatch.setattr(workspace, "memory", SimpleNamespace(empty=empty))
    samples = [{"image": picture(*size, channels) / np.float32(255)}]
    actual, expected = (tvdata.Pipeline([Steps(add)], backend=name)(samples) for name in ("numba", "torch"))
    assert [bool((block[-(2**16) :] == 255).all()) for block in blocks] == [True]
    assert torch.isclose(actual["image"], expected["image"], atol=LEVEL, rtol=0).float().mean() > 0.98


def test_numba_compiles_only_the_effects_of_a_pipeline(monkeypatch):
    asked, original = set(), effects.address_of_kernel
    monkeypatch.setattr(effects, "address_of_kernel", lambda *given: asked.add(given[0]) or original(*given))
    tvdata.Pipeline([T.GaussianBlur(3), T.JPEG(50)], backend="numba")([{"image": noise(4, 4)}])
    assert asked == {effects.jpeg.jpeg}


@pytest.mark.parametrize(
    "add, message",
    [
        (lambda plan: plan.median(4), "must be odd"),
        (lambda plan: plan.jpeg(0), "quality 0. It takes whole numbers from 1 to 100"),
        (lambda plan: plan.clahe(2, rows=0), "rows of tiles"),
        (lambda plan: plan.convolve_sparse([0.5], [0], [1]), "offset 0.5"),
        (lambda plan: plan.convolve_sparse([0], [0, 1], [1, 1]), r"dy of shape \(1,\)"),
    ],
)
def test_bad_parameters_are_refused(add, message):
    with pytest.raises(ValueError, match=message):
        render([Steps(add)], noise(4, 4))
