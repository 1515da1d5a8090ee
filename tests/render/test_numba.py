"""What is particular to the CPU kernels: direct reads, streamed writes and the size of scratch memory."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import tvdata
from tvdata import memory
from tvdata import transforms as T
from tvdata.render import numba as compiled
from tvdata.render.numba import workspace

LAYOUTS = {
    "hwc": lambda image: image,
    "chw": lambda image: image.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "mirrored": lambda image: image[:, ::-1].copy()[:, ::-1],
    "transposed": lambda image: image.transpose(1, 0, 2).copy().transpose(1, 0, 2),
    "every other pixel": lambda image: image.repeat(2, axis=1)[:, ::2],
}


def render(transforms, images, backend="numba", **options):
    """Return the batch as a BHWC array."""
    fields = {"image": {"kind": "image", "layout": "hwc"}}
    pipeline = tvdata.Pipeline(transforms, fields=fields, backend=backend, **options)
    return pipeline([{"image": image} for image in images])["image"].permute(0, 2, 3, 1).numpy()


def noise(shape, dtype=np.uint8):
    """Return an image, and its values on a scale of 0 to 1."""
    top = 1 if dtype is np.float32 else np.iinfo(dtype).max
    image = (np.random.default_rng(0).random(shape) * top).astype(dtype)
    return image, image.astype(np.float64) / top


@pytest.fixture(params=["cached", "streamed"])
def writes(request, monkeypatch):
    """Runs a test with both kinds of write, although only a large batch is streamed."""
    monkeypatch.setattr(compiled, "_WORTH_CACHING", 0 if request.param == "streamed" else 1 << 40)


@pytest.mark.usefixtures("writes")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_crops_pads_and_flips_equal_numpy_in_every_layout(channels, dtype):
    fill, mean, std = (np.linspace(low, 0.9, channels) for low in (0.1, 0.3, 0.5))
    normalize = {"mean": mean.tolist(), "std": std.tolist()}
    moves = [([], np.s_[:]), ([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)], np.s_[::-1, ::-1])]
    for width, (flips, flipped), form in product(
        [3, 10, 11, 32, 403], moves, ["channels_last", "contiguous"]
    ):
        image, values = noise((21, width, channels), dtype)
        padded = np.tile(fill, (21 + 9 + 3, width + 2, 1))
        padded[9:-3, 2:] = values
        # A negative pad crops. A crop with a fill of its own would leave the flips to a second pass.
        steps = [T.Pad([2, 9, -2, 3], fill.tolist()), *flips]
        batch = render(
            steps, [lay(image) for lay in LAYOUTS.values()], normalize=normalize, memory_format=form
        )
        np.testing.assert_allclose(batch[0], (padded[:, :-2][flipped] - mean) / std, atol=1e-6)
        assert (batch == batch[0]).all()


@pytest.mark.usefixtures("writes")
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_resizes_equal_torch_in_every_layout(channels, mode):
    image, values = noise((37, 45, channels))
    for size in [(1, 1), (5, 7), (19, 16), (33, 41), (64, 48)]:
        steps = [T.Resize(size, mode), T.RandomHorizontalFlip(1)]
        batch = render(steps, [lay(image) for lay in LAYOUTS.values()], normalize={"mean": [0.4], "std": [2]})
        resized = interpolate(
            torch.from_numpy(values).permute(2, 0, 1)[None], size, mode=mode, antialias=True
        )
        expected = resized[0].flip(2).clamp(0, 1).permute(1, 2, 0).numpy()
        np.testing.assert_allclose(batch[0], (expected - 0.4) / 2, atol=1e-5)
        assert (batch == batch[0]).all()


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop((27, 32)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()],
        [T.RandomResizedCrop((16, 48), interpolation="bicubic")],
        [T.Letterbox(64, fill=0.3)],
        [T.RandomZoomOut(0.2, p=1), T.Resize((32, 32))],
        [T.RandomCrop(32, padding=4, padding_mode="reflect")],
        [T.Resize((32, 32)), T.RandomInvert(1)],
    ],
)
def test_a_streamed_resize_has_the_bits_of_a_cached_one(steps, monkeypatch):
    images = [noise((*size, 3))[0] for size in [(37, 90), (90, 37), (33, 33), (40, 200)]]
    cached = render(steps, images, normalize="imagenet")
    monkeypatch.setattr(compiled, "_WORTH_CACHING", 0)
    np.testing.assert_array_equal(render(steps, images, normalize="imagenet"), cached)
    np.testing.assert_allclose(cached, render(steps, images, "torch", normalize="imagenet"), atol=1e-4)


def chains(side):
    """Return chains that keep a tall and a wide image of `side` pixels long for a while, and end small."""
    end = T.Resize((6, 6))
    return {
        "resize": [end],
        "shrink one axis and stretch the other": [T.Resize((2, side), "bicubic"), T.RandomInvert(1), end],
        "shrink and pad": [T.Resize((2, 2)), T.CenterCrop((2, side)), T.RandomInvert(1), end],
        "turn": [T.RandomRotate90(), T.RandomInvert(1), end],
        "warp": [T.RandomAffine(0, scale=(0.9, 0.9)), T.RandomInvert(1), end],
        "filter": [T.GaussianBlur(5, (1, 1)), end],
        "many passes": [T.RandomAutocontrast(1), T.GaussianBlur(3, (1, 1)), T.RandomEqualize(1), end],
    }


def long_images(side, shapes):
    line = noise((side, 1, 3))[0]
    return [line if shape == "tall" else line.transpose(1, 0, 2) for shape in shapes]


@pytest.mark.parametrize("shapes", [["tall"], ["wide"], ["tall", "wide"]], ids="+".join)
@pytest.mark.parametrize("name", chains(1))
def test_scratch_memory_grows_with_the_pixels_of_a_long_image(name, shapes, monkeypatch):
    # The reference backend needs memory for the square of a side, so it checks shorter images.
    short = chains(500)[name], long_images(500, shapes)
    np.testing.assert_allclose(render(*short), render(*short, "torch"), atol=5e-3)
    side, asked = 100_000, []

    def empty(shape, dtype):
        asked.append(shape[0])
        assert shape[0] < 600 * side
        return memory.empty(shape, dtype)

    monkeypatch.setattr(workspace, "memory", SimpleNamespace(empty=empty))
    monkeypatch.setattr(compiled, "_WORTH_A_THREAD", 1 << 60)  # One thread sees both images.
    batch = render(chains(side)[name], long_images(side, shapes))
    assert asked
    assert 0 <= batch.min() < batch.max() <= 1.0001
