"""Random chains on awkward images: the compiled kernels against the reference backend.

`TVDATA_FUZZ_CASES` sets how many seeds run.
"""

import os
import random

import numpy as np
import pytest
import torch

import tvdata
from tvdata import transforms as T
from tvdata.render import numba as compiled

CASES = int(os.environ.get("TVDATA_FUZZ_CASES", "40"))
SIDES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 11, 15, 16, 17, 31, 32, 33, 47, 65]
STEPS = {torch.float32: 2e-3, torch.float16: 4e-3, torch.bfloat16: 2e-2}


def shape(rng):
    if rng.random() < 0.15:
        return tuple(rng.sample([rng.choice(SIDES[:6]), rng.randint(200, 1500)], 2))
    return rng.choice(SIDES), rng.choice(SIDES)


def step(rng, channels):
    size, smooth = shape(rng), rng.choice(["bilinear", "bicubic"])
    border = rng.choice(["constant", "edge", "reflect", "symmetric"])
    makers = [
        lambda: T.Resize(size, rng.choice([smooth, "nearest-exact"]), antialias=rng.random() < 0.7),
        lambda: T.RandomResizedCrop(size, interpolation=smooth),
        lambda: T.Letterbox(size, smooth, fill=0.3),
        lambda: T.CenterCrop(size),
        lambda: T.RandomCrop(size, pad_if_needed=True, padding_mode=border),
        lambda: T.Pad([rng.randint(0, 20) for _ in range(4)], 0.7, border),
        lambda: T.RandomZoomOut(0.2),
        lambda: T.Mosaic(size),
        lambda: T.RandomRotation(180, smooth, expand=rng.random() < 0.1),
        lambda: T.RandomAffine(40, (0.3, 0.3), (0.05, 4), 30, smooth, 0.5),
        lambda: T.RandomPerspective(0.7, 0.8, smooth),
        lambda: T.ElasticTransform(20.0, 2.0),
        lambda: T.GaussianBlur([rng.choice([1, 3, 9, 41]) for _ in range(2)], (0.1, 9), p=0.8),
        lambda: T.RandomAdjustSharpness(2),
        lambda: T.RandomGamma((1.0, 2.0)),
        lambda: T.RandomErasing(0.8, value=rng.choice(["mean", "random", 0.5])),
        *(T.RandomHorizontalFlip, T.RandomVerticalFlip, T.RandomRotate90, T.RandomInvert),
        T.GaussianNoise,
    ]
    if channels in (1, 3):
        makers += [lambda: T.ColorJitter(0.5, 0.5, 0.5, 0.3), T.RandomGrayscale, T.RGB]
        makers += [T.RandomChannelPermutation, T.RandomPhotometricDistort]
    return rng.choice(makers)()


def last_step(rng, channels):
    """Return a step that may jump where rounding differs, which later steps would spread."""
    makers = [lambda: T.RandomPosterize(3), lambda: T.RandomSolarize(0.437), T.MixUp, T.CutMix]
    return rng.choice(makers + [T.RandomEqualize] * (channels in (1, 3)))()


def strided(rng, array):
    """Return the values of an HWC array, laid out in memory in some other way."""
    order = rng.choice([(0, 1, 2), (0, 1, 2), (2, 0, 1), (1, 0, 2), (0, 2, 1)])
    steps = [rng.choice([1, 1, 1, -1, 2, -2]) for _ in order]
    memory = np.zeros([array.shape[axis] * abs(each) for axis, each in zip(order, steps, strict=True)])
    view = memory.astype(array.dtype)[tuple(slice(None, None, each) for each in steps)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    return view


def case(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    channels, dtype = rng.choice([1, 2, 3, 3, 3, 4, 5]), rng.choice([np.uint8, np.uint16, np.float32])
    samples = []
    for _ in range(rng.randint(1, 3)):
        size = shape(rng)
        image = values.random((*size, channels)) * (1 if dtype is np.float32 else np.iinfo(dtype).max)
        mask = values.integers(0, 9, (*size, 1), np.uint8)
        samples.append({"image": strided(rng, image.astype(dtype)), "mask": strided(rng, mask)[..., 0]})
    chain = [step(rng, channels) for _ in range(rng.randint(0, 4))]
    chain.append(rng.choice([T.PadToLargest(), T.Resize(shape(rng)), T.CenterCrop(shape(rng))]))
    if rng.random() < 0.2:
        chain.append(last_step(rng, channels))
    masked = not isinstance(chain[-1], T.MixUp)
    options = {
        "fields": {"image": {"kind": "image", "layout": "hwc"}} | ({"mask": "mask"} if masked else {}),
        "dtype": rng.choice([torch.float32, *STEPS]),
        "memory_format": rng.choice(["channels_last", "contiguous"]),
        "normalize": rng.choice([None, {"mean": [0.4], "std": [0.5]}]),
        "seed": seed,
    }
    return chain, [{key: sample[key] for key in options["fields"]} for sample in samples], options


@pytest.fixture
def two_threads(monkeypatch):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    monkeypatch.setattr(compiled, "_WORTH_A_THREAD", 64)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(CASES))
def test_numba_agrees_with_torch(seed, two_threads, monkeypatch):
    monkeypatch.setattr(compiled, "_WORTH_CACHING", 0 if seed % 2 else 1 << 23)
    chain, samples, options = case(seed)
    actual = tvdata.Pipeline(chain, backend="numba", **options)(samples)
    torch.set_num_threads(1)
    expected = tvdata.Pipeline(chain, backend="torch", **options)(samples)
    for key in options["fields"]:
        assert (actual[key].shape, actual[key].stride()) == (expected[key].shape, expected[key].stride())
        close = (actual[key].float() - expected[key].float()).abs() <= STEPS[options["dtype"]]
        jumps = key == "mask" or isinstance(
            chain[-1], T.RandomPosterize | T.RandomSolarize | T.RandomEqualize
        )
        assert (~close).sum() <= (0.02 * close.numel() if jumps else 0), (key, chain)
