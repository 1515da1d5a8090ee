"""Crops, pads, flips and resizes, on every backend, against torchvision's float32 path."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from tests.helpers import DEVICE, Steps, as_float, assert_within, noise, render, run
from tvdata import Pipeline
from tvdata import transforms as T

MODES = {
    "nearest": InterpolationMode.NEAREST_EXACT,
    "bilinear": InterpolationMode.BILINEAR,
    "bicubic": InterpolationMode.BICUBIC,
}
SHAPES = [(1, 1), (2, 3), (7, 11), (9, 40), (10, 33), (90, 47)]


def reference_resize(image, size, interpolation="bilinear", antialias=True):
    return F.resize(image, list(size), MODES[interpolation], antialias=antialias).clamp(0, 1)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("interpolation", "antialias"),
    [("nearest", True), ("bilinear", True), ("bilinear", False), ("bicubic", True), ("bicubic", False)],
)
def test_resize_agrees_with_torchvision(backend, interpolation, antialias, channels):
    images = [noise(*shape, channels, seed) for seed, shape in enumerate(SHAPES)]
    resize = T.Resize((7, 11), interpolation, antialias=antialias)
    batch = run([resize], [{"image": image} for image in images], backend)
    for actual, image in zip(batch["image"], images, strict=True):
        assert_within(actual, reference_resize(as_float(image), (7, 11), interpolation, antialias), 0.02)


@pytest.mark.parametrize("channels", [2, 4, 5, 13])
def test_any_number_of_channels(backend, channels):
    image = noise(23, 50, channels)
    assert_within(
        render([T.Resize((18, 37))], image, backend), reference_resize(as_float(image), (18, 37)), 0.02
    )


def random_chain(rng, height, width):
    """Steps for a plan, and the same as torchvision calls."""
    steps = []
    interpolation = str(rng.choice(list(MODES)))
    for kind in rng.choice(["crop", "pad", "border", "flip", "vflip", "turn", "resize"], 5):
        if kind == "crop":
            h, w = rng.integers(max(height // 2, 1), height + 1), rng.integers(max(width // 2, 1), width + 1)
            window = int(rng.integers(height - h + 1)), int(rng.integers(width - w + 1)), int(h), int(w)
            steps.append((lambda p, a=window: p.crop(*a), lambda x, a=window: F.crop(x, *a)))
            height, width = window[2:]
        elif kind in ("pad", "border"):
            mode = "constant" if kind == "pad" else str(rng.choice(["edge", "reflect", "symmetric"]))
            top, left, bottom, right = rng.integers(0, min(height, width, 5), 4).tolist()
            fill = [[0.0], [0.2, 0.5, 1.0]][rng.integers(2)] if kind == "pad" else None
            sides = [left, top, right, bottom]
            steps.append(
                (
                    lambda p, s=sides, f=fill, m=mode: p.pad(s[1], s[0], s[3], s[2], f, m),
                    lambda x, s=sides, f=fill, m=mode: F.pad(x, s, f, m),
                )
            )
            height, width = height + top + bottom, width + left + right
        elif kind == "flip":
            steps.append((lambda p: p.flip(), F.horizontal_flip))
        elif kind == "vflip":
            steps.append((lambda p: p.flip(vertical=True), F.vertical_flip))
        elif kind == "turn":
            turns = int(rng.integers(1, 4))
            steps.append((lambda p, k=turns: p.rotate90(k), lambda x, k=turns: x.rot90(k, (1, 2))))
            height, width = (width, height) if turns % 2 else (height, width)
        else:
            height, width = size = rng.integers(3, 30, 2).tolist()
            steps.append(
                (
                    lambda p, s=size: p.resize(*s, interpolation),
                    lambda x, s=size: reference_resize(x, s, interpolation),
                )
            )
    return steps


@pytest.mark.parametrize("seed", range(60))
def test_a_merged_chain_equals_its_steps_in_turn(backend, seed):
    rng = np.random.default_rng(seed)
    image = noise(*rng.integers(4, 40, 2), seed=seed)
    steps, expected = random_chain(rng, *image.shape[:2]), as_float(image)
    for _, reference in steps:
        expected = reference(expected)
    assert_within(render([Steps(add) for add, _ in steps], image, backend), expected, 0.02)


def test_a_window_wholly_beyond_the_image_is_fill(backend):
    steps = Steps(lambda plan: (plan.crop(20, -30, 6, 7, fill=0.25), plan.resize(4, 5)))
    assert_within(render([steps], noise(9, 9), backend), torch.full((3, 4, 5), 0.25), 0.001)


def test_pixels_that_are_only_moved_are_exact(backend):
    image = noise(20, 41)
    actual = render([T.CenterCrop((10, 35)), T.RandomHorizontalFlip(1)], image, backend)
    assert torch.equal(actual, as_float(image[5:15, 3:38][:, ::-1]))


def test_every_form_of_one_picture_gives_identical_output(backend):
    image = noise(37, 53)
    tensor = torch.from_numpy(image).permute(2, 0, 1)
    forms = [
        image,
        Image.fromarray(image),
        tensor,
        tensor.contiguous(),
        np.asfortranarray(image),
        image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        np.repeat(image, 2, axis=1)[:, ::2],
    ]
    chain = [T.RandomResizedCrop((16, 21), scale=(0.5, 1)), T.RandomHorizontalFlip(1)]
    outputs = list(
        run(chain, [{"image": form} for form in forms], backend, indices=[3] * len(forms))["image"]
    )
    for stacked in (tensor[None], tensor[None].contiguous(), image[None]):
        stacked = stacked.to(DEVICE) if isinstance(stacked, torch.Tensor) else stacked
        outputs.append(run(chain, {"image": stacked}, backend, indices=[3])["image"][0])
    assert all(torch.equal(output, outputs[0]) for output in outputs)


@pytest.mark.parametrize(
    "dtypes", [[np.uint16], [np.float32], [np.float64], [np.uint8, np.uint16, np.float16]]
)
def test_source_dtypes(backend, dtypes):
    image = noise(12, 19)
    tops = {np.uint8: 255, np.uint16: 65535}
    samples = [{"image": (image * (tops.get(dtype, 1) / 255)).astype(dtype)} for dtype in dtypes]
    for actual in run([T.Resize((9, 9))], samples, backend)["image"]:
        assert_within(actual, reference_resize(as_float(image), (9, 9)), 0.1)


def test_floats_are_not_clamped_by_geometry(backend):
    image = noise(9, 9).astype(np.float32) - 100
    expected = F.resize(torch.from_numpy(image).permute(2, 0, 1), [14, 14], InterpolationMode.BICUBIC)
    torch.testing.assert_close(render([T.Resize(14, "bicubic")], image, backend), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("memory_format", ["channels_last", "contiguous"])
@pytest.mark.parametrize(("count", "channels"), [(1, 1), (2, 3), (2, 4)])
def test_output_dtype_strides_and_normalisation(backend, dtype, memory_format, count, channels):
    images = [noise(9, 20, channels, seed) for seed in range(count)]
    mean, std = [0.1, 0.5, 0.7, 0.2][:channels], [0.2, 0.3, 0.4, 0.5][:channels]
    options = {"normalize": {"mean": mean, "std": std}, "dtype": dtype, "memory_format": memory_format}
    pipeline = Pipeline([T.Resize((5, 11))], backend=backend, **options)
    actual = pipeline([{"image": image} for image in images], device=DEVICE)["image"]
    inner = (1, 11 * channels, channels) if memory_format == "channels_last" else (55, 11, 1)
    assert (actual.dtype, actual.stride()) == (dtype, (55 * channels, *inner))
    expected = torch.stack([F.normalize(reference_resize(as_float(i), (5, 11)), mean, std) for i in images])
    # Within one step of the dtype, which is what Triton's interpreter loses by truncating.
    torch.testing.assert_close(actual.cpu().float(), expected, atol=2e-5, rtol=torch.finfo(dtype).eps)


def test_a_sample_does_not_depend_on_its_batch(backend):
    samples = [{"image": noise(20 + 9 * i, 70 - 7 * i, seed=i)} for i in range(4)]
    chain = [T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.RandomCrop(12, padding=2)]
    together = run(chain, samples, backend)["image"]
    for index, sample in enumerate(samples):
        assert torch.equal(run(chain, [sample], backend, indices=[index])["image"][0], together[index])
