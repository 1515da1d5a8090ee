"""A mosaic that only geometry follows is read in pieces, and gives what its canvas would."""

import random

import numpy as np
import pytest
import torch

from tests.helpers import Steps, noise, run
from tests.render.test_fuzz import shape
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.plan import pieces, table

FIELDS = {"image": {"kind": "image", "layout": "hwc"}, "mask": "mask", "masks": "instance_masks"}
GREY = (0.2, 0.4, 0.6)
ZOOM = T.RandomAffine(0, (0.1, 0.1), (0.4, 1.6), fill=0.9)
FOLLOWERS = {
    "zoom": [ZOOM, T.CenterCrop(30), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0, 0.7, 0.015)],
    "turn": [T.RandomAffine(40, (0.1, 0.1), (0.4, 1.6), 10, "bicubic", 0.9), T.CenterCrop(30)],
    "perspective": [T.RandomPerspective(0.6, 0.7)],
    "mirrored border": [T.RandomAffine(0, (0.3, 0.3), (0.5, 1), padding_mode="reflect")],
    "elastic": [T.ElasticTransform(20.0, 3.0)],
    "crop": [T.RandomCrop(31), T.RandomVerticalFlip()],
    "right angle": [T.RandomCrop(40), T.RandomRotate90()],
    "flip, pad and shrink": [T.RandomHorizontalFlip(), T.Pad(5, 0.7), T.Resize((21, 33))],
    "enlarge": [T.RandomResizedCrop(61, interpolation="bicubic", antialias=False)],
    "reflected pad": [T.Pad(7, padding_mode="reflect")],
}


def samples(count=4, channels=3, sizes=((20, 27), (31, 18), (9, 40), (25, 25))):
    made = []
    for seed in range(count):
        size = sizes[seed % len(sizes)]
        planes = noise(*size, 1 + seed % 2, seed).transpose(2, 0, 1) > 100
        made.append(
            {"image": noise(*size, channels, seed), "mask": noise(*size, 1, seed)[..., 0], "masks": planes}
        )
    return made


def stages(chain, key="image", count=4):
    packed = Engine(chain, fields=FIELDS).pack(samples(count), indices=range)
    return packed.manifest.tree[key].program.stages


def assert_as_on_the_canvas(chain, batch, backend, monkeypatch, **options):
    actual = run(chain, batch, backend, fields=FIELDS, **options)
    with monkeypatch.context() as patch:
        patch.setattr(pieces, "skips_canvas", lambda *_: False)
        expected = run(chain, batch, "torch", fields=FIELDS, **options)
    torch.testing.assert_close(actual["image"], expected["image"], atol=1e-3, rtol=0)
    for key in ("mask", "masks"):  # A position on the border of two pixels may be rounded to either.
        assert actual[key].shape == expected[key].shape
        assert (actual[key] != expected[key]).sum() <= (backend != "torch") * 0.005 * expected[key].numel()


@pytest.mark.parametrize("name", FOLLOWERS)
def test_pieces_give_what_the_canvas_gives(name, backend, monkeypatch):
    chain = [T.Mosaic((44, 50), fill=GREY), *FOLLOWERS[name]]
    assert [len(stages(chain, key)[1].launches) for key in FIELDS] == [1, 1, 1]
    assert_as_on_the_canvas(chain, samples(2 if backend == "triton" else 4), backend, monkeypatch)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "follower",
    [T.RandomCrop(144), ZOOM, T.Resize((96, 112)), T.Pad(48, padding_mode="reflect"), T.Pad(16, 0.7)],
    ids=lambda follower: type(follower).__name__,
)
def test_a_canvas_that_is_mostly_blank(follower, channels, monkeypatch):
    """The CPU filters only near the pieces, and writes a large batch past its caches."""
    monkeypatch.setattr("tvdata.render.numba._WORTH_CACHING", 0)
    chain = [T.Mosaic(160, (0.1, 0.9), GREY[:channels]), follower, T.RandomVerticalFlip()]
    assert_as_on_the_canvas(chain, samples(4, channels), "auto", monkeypatch)


@pytest.mark.parametrize("channels", [1, 5])
def test_mixed_and_unmixed_samples_share_a_launch(channels, backend, monkeypatch):
    mosaics = T.RandomChoice([T.Mosaic(40, fill=0.3, p=0.5), T.Mosaic((30, 50), fill=0.8)])
    chain = [mosaics, T.RandomApply([ZOOM]), T.CenterCrop(32)]
    assert_as_on_the_canvas(chain, samples(6, channels), backend, monkeypatch, memory_format="contiguous")


@pytest.mark.parametrize("own", ["nearest", "bicubic"])
@pytest.mark.parametrize(
    "follower",
    [[T.Resize((7, 9)), T.RandomHorizontalFlip(1)], [T.Resize((70, 90)), T.CenterCrop(40)]],
    ids=["shrink", "enlarge"],
)
def test_a_field_with_a_filter_of_its_own_reads_as_far_as_that(own, follower, backend, monkeypatch):
    """Masks read less of the canvas than the steps' filter does, and a bicubic image more."""
    monkeypatch.setitem(FIELDS, "image", FIELDS["image"] | {"interpolation": own})
    assert_as_on_the_canvas([T.Mosaic((44, 50), fill=GREY), *follower], samples(2), backend, monkeypatch)


@pytest.mark.parametrize("seed", range(10))
def test_awkward_sizes(seed, monkeypatch):
    rng = random.Random(seed)
    batch = samples(rng.randint(1, 5), 3, [shape(rng) for _ in range(5)])
    names = ["zoom", "turn", "flip, pad and shrink", "enlarge", "mirrored border"]
    chain = [T.Mosaic(shape(rng), (0, 1), GREY), *FOLLOWERS[rng.choice(names)]]
    assert_as_on_the_canvas(chain, batch, "auto", monkeypatch, seed=seed)


def test_a_crop_shows_the_images_corner_to_corner(backend):
    """Four copies of one image meet in the middle, whichever way they are drawn."""
    sample = samples(1)[0]
    batch = run([T.Mosaic(60, (0.5, 0.5), 0.5), T.CenterCrop((44, 56))], [sample] * 4, backend, fields=FIELDS)
    image = np.pad(np.tile(sample["image"] / 255, (2, 2, 1)), ((2, 2), (1, 1), (0, 0)), constant_values=0.5)
    np.testing.assert_allclose(batch["image"][0].permute(1, 2, 0), image, atol=1e-6)
    np.testing.assert_array_equal(batch["mask"][0, 2:-2, 1:-1], np.tile(sample["mask"], (2, 2)))
    assert (batch["masks"][0].sum((1, 2)) == sample["masks"].sum()).all()
    np.testing.assert_array_equal(batch["masks"][0].sum(0)[2:-2, 1:-1], np.tile(sample["masks"][0], (2, 2)))


@pytest.mark.parametrize("count", [1, 4, 24])
def test_nothing_of_the_size_of_the_canvas_is_written(count):
    chain = [T.Mosaic(200), ZOOM, T.CenterCrop(50)]
    for key in FIELDS:
        launches = [launch for stage in stages(chain, key, count) for launch in stage.launches]
        assert len(launches) == 2
        assert max(max(launch.height, launch.width) for launch in launches) == 50


@pytest.mark.parametrize(
    "between",
    [T.RandomInvert(), T.GaussianBlur(3), T.RandAugment(1), T.ColorJitter(contrast=0.5), T.JPEG(50)],
)
def test_a_step_on_values_gets_its_canvas(between):
    assert not any(each.pieces for each in stages([T.Mosaic(40), between, T.CenterCrop(30)])[1].launches)


def test_masks_skip_a_canvas_that_only_images_need_unless_they_are_erased():
    assert stages([T.Mosaic(40), T.RandomInvert(), T.CenterCrop(30)], "mask")[1].launches[0].pieces
    erase = Steps(lambda plan: plan.erase(0, 0, 20, 20, fill_mask=7))
    assert not stages([T.Mosaic(40), erase, T.CenterCrop(30)], "mask")[1].launches[0].pieces


@pytest.mark.parametrize("mix", [T.MixUp(p=1e-9), T.MixUp(), T.CutMix()])
def test_layers_that_overlap_get_their_canvas(mix):
    assert not any(each.pieces for each in stages([T.Resize((40, 40)), mix, T.CenterCrop(30)])[1].launches)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["constant", "edge"])
def test_an_upright_warp_is_read_as_a_resize_and_gives_the_same(interpolation, padding_mode):
    scales = [(1, 1), (0.31, 1.7), (-0.77, 0.83), (2.3, -0.13), (0.5, 0.5), (1.1, 1.1)]
    shifts = [(3.3, -2.1), (4.02, -9.13), (30.2, 5.1), (-20.3, 11.1), (-400.1, 3.1), (-3.07, 500)]
    matrix = [[[sx, 0, x], [0, sy, y], [0, 0, 1]] for (sx, sy), (x, y) in zip(scales, shifts, strict=True)]
    options = {"interpolation": interpolation, "padding_mode": padding_mode, "fill": GREY}
    chain = [Steps(lambda plan: plan.warp(matrix, 29, 37, **options))]
    assert stages(chain, count=6)[0].launches[0].floats[:, table.UPRIGHT].all()
    actual, expected = (run(chain, samples(6), name, fields=FIELDS) for name in ("auto", "torch"))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
