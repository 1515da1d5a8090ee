"""Draws, order and splits as version 0.1.0 gave them. Seeds and checkpoints of users depend on them.

A failure here is a break of that promise: mend the code, and leave the numbers alone.
"""

import numpy as np
import pytest
import torch

import tvdata
from tvdata import transforms as T

DOT = np.zeros((1, 1, 3), np.uint8)


class Recorder(T.Transform):
    def __init__(self, draw=lambda rng: rng.integers(0, 1000)):
        self.draw, self.drawn = draw, []

    def plan(self, plan, rng):
        self.drawn += self.draw(rng).ravel().tolist()


def drawn(draw, arrange=lambda recorder: [recorder], seed=0, epoch=0, index=0):
    recorder = Recorder(draw)
    pipeline = tvdata.Pipeline(arrange(recorder), seed=seed, backend="torch")
    pipeline([{"image": DOT}], indices=[index], epoch=epoch)
    return recorder.drawn


KEYS = {
    "zeros": ({}, 4990523232947924),
    "seed": ({"seed": 2**40 + 7}, 2148853463168417),
    "negative seed": ({"seed": -1}, 2586153683504465),
    "epoch": ({"epoch": 3}, 2840428355692430),
    "index": ({"index": 2**33 + 5}, 8130570276658123),
    "named": ({"arrange": lambda r: {"crop": r}}, 479643467511547),
    "second of its class": ({"arrange": lambda r: [Recorder(), r]}, 5838691384580915),
    "nested": ({"arrange": lambda r: [T.RandomApply([T.Compose([r])], 1)]}, 5952352317536632),
    "in a view": ({"arrange": lambda r: [T.Views({"local": [r]})]}, 1129204472402500),
    "in a schedule": ({"arrange": lambda r: [T.Schedule({0: [], 2: [r]})], "epoch": 2}, 7112640603726196),
}


@pytest.mark.parametrize(("key", "bits"), KEYS.values(), ids=KEYS)
def test_the_hash(key, bits):
    assert drawn(lambda rng: rng.random() * 2**53, **key) == [bits]


METHODS = {
    "calls": (lambda rng: np.stack([rng.random(), rng.random()]), [0.55405938, 0.56108632]),
    "shape": (lambda rng: rng.random((2, 2)), [0.8810096, 0.54564865, 0.05942482, 0.94011814]),
    "child": (lambda rng: rng.child("a").random(), [0.8522009]),
    "uniform": (lambda rng: rng.uniform(-2, 5, 2), [4.16706717, 1.81954056]),
    "integers": (lambda rng: rng.integers(-5, 100, 4), [87, 52, 1, 93]),
    "chance": (lambda rng: rng.chance(0.4, 8) * 1, [0, 0, 1, 0, 0, 0, 1, 1]),
    "normal": (lambda rng: rng.normal(1, 2, 2), [2.19273451, -1.49085653]),
    "choice": (lambda rng: rng.choice(np.arange(100)), [74]),
    "permutation": (lambda rng: rng.permutation(6), [2, 1, 4, 0, 3, 5]),
    "dirichlet": (lambda rng: rng.dirichlet(0.7, 3), [0.44958324, 0.2825888, 0.26782796]),
}


@pytest.mark.parametrize(("draw", "expected"), METHODS.values(), ids=METHODS)
def test_the_distributions(draw, expected):
    assert drawn(draw) == pytest.approx(expected, abs=1e-7)


def fingerprint(transform):
    """Return two fixed projections of a batch. Other draws move them about as far as they move a pixel."""
    random = np.random.RandomState(0)  # Its stream is the same in every version of numpy.
    y, x = np.mgrid[:24, :28]
    pixels = random.randint(20, 100, (16, 24, 28, 3)) + np.dstack([5 * x, 6 * y, 2 * (x + y)])
    samples = [{"image": each.astype(np.uint8), "boxes": [[6, 5, 20, 17]]} for each in pixels]
    if isinstance(transform, T.MixUp):
        samples = [{"image": sample["image"]} for sample in samples]
    pipeline = tvdata.Pipeline([transform, T.CenterCrop(24)], seed=5, backend="torch")
    values = pipeline(samples, epoch=2)["image"].numpy().ravel()
    return (random.standard_normal((2, len(values))) @ values / len(values) ** 0.5).tolist()


PARTS = [T.RandomInvert(), T.ColorJitter(0.8), T.RandomGamma((0.5, 2))]
TRANSFORMS = [
    (T.AugMix(), [-0.8736, 0.2346]),
    (T.AutoAugment(), [-1.352, 0.5366]),
    (T.ColorJitter(0.4, 0.4, 0.4, 0.1), [-0.7122, 0.4488]),
    (T.CropToBox(24, scale=(0.7, 1.3), degrees=20, translate=0.1), [-0.7291, 0.3696]),
    (T.CutMix(), [-0.6981, 0.4663]),
    (T.ElasticTransform(60, 3), [-0.7342, 0.5005]),
    (T.GaussianBlur(5), [-0.7534, 0.3735]),
    (T.GaussianNoise(), [-0.7589, 0.2035]),
    (T.MixUp(), [-0.7686, 0.4517]),
    (T.Mosaic(), [-0.5539, 0.7168]),
    (T.RandAugment(), [-0.5077, 0.3795]),
    (T.RandomAffine(20, (0.1, 0.2), (0.9, 1.2), (-9, 9, -5, 5), "bilinear"), [-0.817, 0.2122]),
    (T.RandomApply(PARTS), [-0.6862, 0.5598]),
    (T.RandomChannelPermutation(), [-0.7076, 0.2286]),
    (T.RandomChoice(PARTS, [1, 2, 3]), [-0.8827, 0.2125]),
    (T.RandomCrop(24, padding=4), [-0.4582, 0.4047]),
    (T.RandomErasing(value="random"), [-0.2564, 0.8529]),
    (T.RandomGrayscale(0.5), [-0.8252, 0.3784]),
    (T.RandomHorizontalFlip(), [-0.6119, 0.526]),
    (T.RandomIoUCrop(), [-0.6427, -0.0673]),
    (T.RandomOrder(PARTS), [-0.1313, 0.5467]),
    (T.RandomPerspective(0.2), [-0.8914, 0.3398]),
    (T.RandomPhotometricDistort(), [-0.6448, 0.4113]),
    (T.RandomResize(16, 40), [-0.8149, 0.2187]),
    (T.RandomResizedCrop(24), [-0.4375, 0.432]),
    (T.RandomRotate90(), [-0.9617, 0.2736]),
    (T.RandomRotation(30, "bilinear"), [-0.6436, 0.6121]),
    (T.RandomShortestSize([16, 24, 32]), [-0.327, 0.4387]),
    (T.RandomVerticalFlip(), [-0.5177, 0.1876]),
    (T.RandomZoomOut(), [-0.7824, 0.4492]),
    (T.ScaleJitter((24, 24)), [-0.6767, 0.4748]),
    (T.TimmRandAugment(), [-0.6645, 0.5082]),
    (T.TrivialAugmentWide(), [-0.5221, 0.2143]),
]


@pytest.mark.parametrize(
    ("transform", "expected"), TRANSFORMS, ids=[type(each).__name__ for each, _ in TRANSFORMS]
)
def test_the_transforms(transform, expected):
    assert fingerprint(transform) == pytest.approx(expected, abs=1e-3)


class Dots(torch.utils.data.Dataset):
    def __init__(self, labelled):
        self.targets = [0] * 6 + [1] * 4 + [2] * 2 if labelled else None

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {"image": DOT}


def order(split="train", epoch=0, labelled=True, **options):
    options = {"seed": 3, "batch_size": 5, "num_workers": 0, "backend": "torch"} | options
    batches = tvdata.DataModule(train=Dots(labelled), **options).batches(split, epoch=epoch)
    return [index for batch in batches for index in batch["tvdata"]["index"].tolist()]


HELD = {"val_fraction": 0.33, "test_fraction": 0.25}
ORDERS = {
    "shuffled": ({}, [10, 11, 6, 3, 7, 9, 5, 0, 2, 8, 1, 4]),
    "next epoch": ({"epoch": 1}, [7, 1, 0, 11, 3, 2, 6, 8, 10, 9, 5, 4]),
    "other seed": ({"seed": 4}, [2, 9, 10, 5, 3, 6, 4, 1, 11, 0, 8, 7]),
    "weights": ({"sample_weights": list(range(12))}, [7, 8, 8, 5, 3, 9, 11, 10, 5, 8, 8, 7]),
    "balanced": ({"sample_weights": "balanced"}, [6, 8, 8, 3, 1, 9, 11, 10, 3, 8, 7, 5]),
    "repeats": ({"repeats": 3}, [10, 10, 10, 11, 11, 11, 6, 6, 6, 3, 3, 3]),
    "repeats in turn": ({"repeats": 3, "shuffle": False, "epoch": 1}, [4, 4, 4, 5, 5, 5, 6, 6, 6, 7, 7, 7]),
    "train": (HELD, [2, 0, 1, 7, 9]),
    "val": (HELD | {"split": "val"}, [4, 5, 8, 11]),
    "test": (HELD | {"split": "test"}, [3, 6, 10]),
    "split seed": (HELD | {"split": "val", "split_seed": 1}, [2, 4, 6, 11]),
    "without labels": (HELD | {"split": "val", "labelled": False}, [4, 7, 8, 11]),
}


@pytest.mark.parametrize(("options", "expected"), ORDERS.values(), ids=ORDERS)
def test_order_and_splits(options, expected):
    assert order(**options) == expected


def test_the_draws_of_repeated_samples_beside_a_held_out_split():
    recorder = Recorder()
    order(epoch=1, repeats=2, val_fraction=0.33, train_transforms=[recorder])
    assert recorder.drawn == [275, 378, 893, 800, 25, 99, 202, 379]
