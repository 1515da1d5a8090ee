"""Warps, filters, colour steps and pastes, against torchvision and against the reference backend."""

from functools import partial

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from tests.helpers import Steps, as_float, assert_within, noise, render, run
from tvdata.plan import matrices
from tvdata.plan.plan import Plan
from tvdata.plan.steps import Filter, Layer, Opcode
from tvdata.plan.table import WIDEN_ABOVE

BILINEAR = InterpolationMode.BILINEAR


def op(code, *parameters, **options):
    return Steps(lambda plan: plan._state.op(code, *parameters, **options))


def as_bytes(function):
    return lambda image: function((image * 255).round().byte()) / 255


def sharpen(plan):
    box = np.ones((len(plan), 3))
    plan._state.filter(Filter(plan.active, None, box, box * -1 / 13, np.full(len(plan), 2 - 4 / 13), True))
    plan.scale_values(1)


GAUSSIAN = np.exp(-0.5 * np.arange(-3, 4) ** 2) / np.exp(-0.5 * np.arange(-3, 4) ** 2).sum()
CASES = {
    "scale": (op(Opcode.SCALE, 1.3, 0), lambda x: F.adjust_brightness(x, 1.3)),
    "hue": (op(Opcode.HUE, -0.3), lambda x: F.adjust_hue(x, -0.3)),
    "gamma": (op(Opcode.GAMMA, 0.6, 1.1), lambda x: F.adjust_gamma(x, 0.6, 1.1).clamp(0, 1)),
    "solarize": (op(Opcode.SOLARIZE, 0.4), lambda x: F.solarize(x, 0.4)),
    "lift": (op(Opcode.SOLARIZE, 0.4, 0.25, True), lambda x: x + 0.25 * (x < 0.4)),
    "posterize": (op(Opcode.POSTERIZE, 32), as_bytes(lambda x: F.posterize(x, 3))),
    "contrast": (op(Opcode.CONTRAST, 1.6), lambda x: F.adjust_contrast(x, 1.6)),
    "autocontrast": (op(Opcode.AUTOCONTRAST), F.autocontrast),
    "equalize": (op(Opcode.EQUALIZE), as_bytes(F.equalize)),
    "blur": (Steps(lambda p: p.convolve(GAUSSIAN, GAUSSIAN)), lambda x: F.gaussian_blur(x, [7, 7], [1, 1])),
    "sharpen": (Steps(sharpen), lambda x: F.adjust_sharpness(x, 2)),
    "rotate": (Steps(lambda p: p.rotate(31, fill=0.7)), lambda x: F.rotate(x, 31, BILINEAR, fill=[0.7])),
    "rotate nearest": (Steps(lambda p: p.rotate(31, "nearest", 0.7)), lambda x: F.rotate(x, 31, fill=[0.7])),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_a_step_agrees_with_torchvision(backend, name, channels):
    transform, reference = CASES[name]
    image = noise(21, 43, channels) // 2 + 30
    assert_within(render([transform], image, backend), reference(as_float(image)), 0.02)


def test_a_warp_that_shrinks_by_just_the_threshold_keeps_its_filter(backend):
    """Rounding in float32 would tip some of these angles over it, and not the same ones on every backend."""
    turns = matrices.affine(np.full((32, 2), 10), np.arange(32), translate=-8, scale=1 / WIDEN_ABOVE)
    warp, samples = partial(Plan.warp, matrix=turns, height=4, width=4), [{"image": noise(20, 20)}] * 32
    actual, expected = (
        run([Steps(partial(warp, antialias=each))], samples, backend)["image"] for each in (True, False)
    )
    assert torch.equal(actual, expected)


@pytest.mark.parametrize(
    ("matrix", "widens"),
    [
        (np.diag([0.78, 2, 1]), True),
        (np.diag([2, 0.78, 1]), True),
        (np.diag([0.82, 0.82, 1]), False),
        ([[1, 0.8, 0], [0, 1, 0], [0, 0, 1]], True),
        ([[1, 0, 0], [0, 1, 0], [0.012, 0, 1]], True),
    ],
    ids=["x", "y", "too little", "shear", "perspective"],
)
def test_a_warp_widens_its_filter_if_it_shrinks_enough_anywhere(backend, matrix, widens):
    inward = matrices.axis_aligned(1, shift=(-4, -12))[0]  # No edge of the image is in view.
    warp = partial(Plan.warp, matrix=inward @ matrix, height=8, width=16)
    smooth, sharp = (
        render([Steps(partial(warp, antialias=each))], noise(32, 64), backend) for each in (True, False)
    )
    assert ((smooth - sharp).abs().max() > 0.02) == widens


def test_channels_mix_by_a_matrix(backend):
    matrix, image = np.array([[0, 1, 0], [0.5, 0, 0.2], [-0.3, 0.4, 1.0]]), noise(9, 21)
    expected = torch.einsum("ij,jhw->ihw", torch.tensor(matrix).float(), as_float(image)) + 0.1
    assert_within(
        render([Steps(lambda p: p.mix_channels(matrix, 0.1))], image, backend), expected.clamp(0, 1), 0.01
    )


def test_noise_is_normal_and_uncorrelated(backend):
    image = np.zeros((48, 64, 3), np.float32)
    values = render([op(Opcode.NOISE, 123, 456, 0.5, 2, 0)], image, backend)
    assert abs(values.mean() - 0.5) < 0.07
    assert abs(values.std() - 2) < 0.05
    for axis in range(3):
        assert abs(np.corrcoef(values.flatten(), values.roll(1, axis).flatten())[0, 1]) < 0.04


def mosaic(plan):
    rows, ones = np.arange(len(plan)), np.ones(len(plan))
    layers = [
        Layer(
            plan.active,
            slot,
            (rows + slot) % len(plan),
            *(np.tile(v, (len(plan), 1)) for v in part),
            w * ones,
            ones,
        )
        for slot, (*part, w) in enumerate(
            [([0, 0, 9, 12], [-1, -2], 1), ([7, 8, 16, 19], [5, 6], 1), ([2, 3, 11, 15], [0, 1], 0.3)]
        )
    ]
    plan._state.mix(np.tile([17, 20], (len(plan), 1)), (0.4,), layers)


def displace(plan):
    grids = {row: np.random.default_rng(row).normal(0, 1.5, (7, 9, 2)) for row in np.flatnonzero(plan.active)}
    plan.displace(grids, 2, fill=0.2)


def averaged(plan):
    chains = [lambda: plan.rotate(20), lambda: plan.scale_values(0.5)]
    plan._state.blend(chains, np.tile([0.2, 0.3, 0.5], (len(plan), 1)))


PERSPECTIVE = [[0.9, 0.2, 1], [-0.1, 1.1, 2], [0.02, 0.01, 1]]
CHAINS = {
    "shrinking warp": lambda p: (p.rotate([10, 50, -80], fill=0.3), p.resize(9, 8)),
    "bicubic warp": lambda p: (p.rotate(25, "bicubic"), p.resize(20, 25, "bicubic")),
    "perspective": lambda p: p.warp(PERSPECTIVE, fill=1),
    "canvases": lambda p: (
        p.rotate(30, fill=0.1),
        p.crop(2, 3, 12, 13),
        p.pad(3, 1, 2, 4, 0.9),
        p.rotate(-10, fill=0.5),
    ),
    "displacement": displace,
    "erase": lambda p: p._state.op(Opcode.ERASE, 2, 3, 9, 14, 5, 6, value="random"),
    "noise": lambda p: p._state.op(Opcode.NOISE, [7, 8, 9], 2**24 - 1, 0, 0.2, 1),
    "statistics": lambda p: [p._state.op(*step) for step in [(Opcode.CONTRAST, 0.5), (Opcode.AUTOCONTRAST,)]],
    "filter wider than the image": lambda p: p.convolve(np.linspace(0, 0.04, 41), [0.2, 0.5, 0.3]),
    "layers": lambda p: (p.resize(15, 18), mosaic(p)),
    "blend": averaged,
}


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("name", CHAINS)
def test_backends_agree_on_ragged_batches_with_masks(compiled_backend, name, channels):
    def steps(plan):
        with plan.only([True, False, True]):
            CHAINS[name](plan)
        plan.crop(0, 0, 19, 22, fill=0)

    samples = []
    for seed, shape in enumerate([(15, 37), (18, 16), (40, 21)]):
        ids = noise(*shape, 3, seed + 5)
        masks = ids[..., 1:].transpose(2, 0, 1) > 127
        samples.append(
            {"image": noise(*shape, channels, seed), "mask": ids[..., 0] % 7, "masks": masks[:seed]}
        )
    actual, expected = (run([Steps(steps)], samples, each) for each in (compiled_backend, "torch"))
    assert_within(actual["image"], expected["image"], 0.05)
    for key in ("mask", "masks"):  # A position on the very edge of a pixel may round either way.
        assert (actual[key] != expected[key]).float().mean() < 0.003
