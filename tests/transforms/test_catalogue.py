"""What holds for every transform."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch

from tests.helpers import COMPILED, assert_within, noise, run
from tests.transforms.references import scene
from tvdata import transforms as T
from tvdata.engine import Engine


def entry(name, **given):
    return {"_target_": f"tvdata.transforms.{name}", **given}


PARTS = [entry("RandomInvert"), entry("RandomRotation", degrees=30)]
# Arguments that work, and some that do not.
CASES = {
    "AugMix": ({"severity": 5}, {"severity": 11, "mixture_width": 0, "alpha": 0}),
    "AutoAugment": ({"policy": "cifar10"}, {"policy": "mnist"}),
    "Batched": ({"fn": {"_target_": "torch.nn.Tanh"}}, {"fn": 3}),
    "CLAHE": ({"tile_grid_size": [3, 2], "p": 0.9}, {"clip_limit": 0.5, "tile_grid_size": [0, 8]}),
    "CenterCrop": ({"size": [20, 24]}, {"size": 0}),
    "CoarseDropout": (
        {"num_holes_range": [2, 4], "p": 0.9},
        {"num_holes_range": [1.5, 2], "hole_width_range": [0.5, 8], "fill_mask": 0.5},
    ),
    "ColorJitter": ({"brightness": 0.4, "contrast": [0.5, 2], "hue": 0.1}, {"hue": 0.6, "contrast": -1}),
    "Compose": ({"transforms": {"a": PARTS[0], "b": None, "c": PARTS[1]}}, {"transforms": [3]}),
    "CopyPaste": ({"p": 0.9, "num_classes": 8}, {"p_object": 2}),
    "CropToBox": ({"size": [16, 12], "degrees": 20}, {"padding": 0, "p_rotate": 2}),
    "CutMix": ({"num_classes": 8}, {"alpha": 0, "num_classes": 0}),
    "ElasticTransform": ({"alpha": [40, 60]}, {"sigma": -1, "alpha": [1, 2, 3]}),
    "GaussianBlur": ({"kernel_size": [3, 5]}, {"kernel_size": 4, "sigma": 0}),
    "GaussianNoise": ({"sigma": [0.05, 0.2]}, {"sigma": -1, "mean": [1, 0]}),
    "Grayscale": ({}, {"num_output_channels": 2}),
    "GridDistortion": (
        {"padding_mode": "reflect", "normalized": False},
        {"num_steps": 0, "distort_limit": 2},
    ),
    "HueSaturationValue": ({"hue_shift_limit": 40, "p": 0.9}, {"sat_shift_limit": 300}),
    "JPEG": ({"quality": [20, 90]}, {"quality": 0}),
    "Letterbox": ({"size": 24}, {"size": -1}),
    "MedianBlur": ({"blur_limit": 5, "p": 0.9}, {"blur_limit": 1}),
    "MixUp": ({"num_classes": 8}, {"alpha": -1}),
    "Mosaic": ({"num_classes": 8}, {"center_range": [0.8, 0.2], "size": 0}),
    "MotionBlur": ({"p": 0.9}, {"blur_limit": [7, 3], "direction_range": [0, 2], "allow_shifted": 1}),
    "OpticalDistortion": ({"distort_limit": 0.5, "fill": "mean"}, {"mode": "pinhole", "distort_limit": -1}),
    "Pad": ({"padding": [1, 2]}, {"padding_mode": "wrap"}),
    "PadToLargest": ({"multiple": 16}, {"multiple": 0}),
    "RGB": ({}, {"keys": []}),
    "RandAugment": ({}, {"magnitude": 31, "num_ops": -1}),
    "RandomAdjustSharpness": ({"sharpness_factor": 2}, {"sharpness_factor": -1}),
    "RandomAffine": ({"degrees": 20, "scale": [0.8, 1.2]}, {"scale": [2, 1]}),
    "RandomApply": ({"transforms": PARTS}, {"transforms": ["flip"]}),
    "RandomAutocontrast": ({}, {}),
    "RandomBrightnessContrast": ({"p": 0.9}, {"contrast_limit": [0.2, -0.2], "brightness_by_max": 1}),
    "RandomChannelPermutation": ({}, {}),
    "RandomChoice": ({"transforms": PARTS, "p": [1, 2]}, {"p": [0, 0], "transforms": []}),
    "RandomCrop": ({"size": 24, "padding": 2}, {"size": [1, 2, 3]}),
    "RandomEqualize": ({}, {}),
    "RandomErasing": ({"value": "random", "p": 0.9}, {"value": 128, "scale": [0.5, 2]}),
    "RandomGamma": ({"gamma": [0.5, 2]}, {"gamma": -1}),
    "RandomGrayscale": ({"p": 0.6}, {}),
    "RandomHorizontalFlip": ({}, {}),
    "RandomInvert": ({}, {}),
    "RandomIoUCrop": ({}, {"trials": 0}),
    "RandomOrder": ({"transforms": PARTS}, {"transforms": [1]}),
    "RandomPerspective": ({}, {"distortion_scale": 2}),
    "RandomPhotometricDistort": ({}, {"hue": [-1, 1]}),
    "RandomPosterize": ({"bits": 2}, {"bits": 9}),
    "RandomResize": ({"min_size": 10, "max_size": 30}, {"max_size": 5}),
    "RandomResizedCrop": ({"size": 16}, {"scale": [1, 0.5]}),
    "RandomRotate90": ({}, {}),
    "RandomRotation": ({"degrees": 30}, {"degrees": -3}),
    "RandomShortestSize": ({"min_size": [12, 20]}, {"min_size": 0}),
    "RandomSolarize": ({"threshold": 0.5}, {"threshold": 128}),
    "RandomVerticalFlip": ({}, {}),
    "RandomZoomOut": ({"side_range": [1, 2]}, {"side_range": [0.5, 2]}),
    "Resize": ({"size": 20}, {"size": 0}),
    "SanitizeBoundingBoxes": (
        {"min_size": 11, "labels_getter": None},
        {"min_size": -1, "min_visibility": 2, "max_aspect_ratio": 0.5, "fit": "boxes"},
    ),
    "ScaleJitter": ({"target_size": [24, 24]}, {"scale_range": [2, 1]}),
    "Schedule": ({"stages": {0: PARTS, 3: []}}, {"stages": {1: []}}),
    "TimmRandAugment": ({"config": "rand-m7-mstd0.5-inc1"}, {"config": "rand-x3"}),
    "Transpose": ({}, {}),
    "TrivialAugmentWide": ({}, {"num_magnitude_bins": 1}),
    "Views": ({"views": {"a": PARTS}, "counts": {"a": 2}}, {"counts": {"b": 1}, "views": []}),
}
BAD_EVERYWHERE = {"p": 1.5, "fill": 255, "interpolation": "cubist", "keys": [1], "labels_getter": abs}
BAD_EVERYWHERE |= {"padding_mode": "wrap"}
MIXING = {"CopyPaste", "CutMix", "MixUp", "Mosaic"}
NEED_RGB = {
    "AugMix",
    "AutoAugment",
    "CLAHE",
    "ColorJitter",
    "Grayscale",
    "HueSaturationValue",
    "JPEG",
    "RandAugment",
    "RandomChannelPermutation",
} | {"RandomGrayscale", "RandomPhotometricDistort", "TimmRandAugment", "TrivialAugmentWide"}
NAMES = [
    name
    for name in T.__all__
    if inspect.isclass(kind := getattr(T, name))
    and issubclass(kind, T.Transform)
    and not inspect.isabstract(kind)
]
NAMES.remove("PerSample")  # It adds no step to a plan, and has tests of its own.
NAMES = [name for name in NAMES if not name.endswith("Clip")]  # These need clips, and so do their tests.
every = pytest.mark.parametrize("name", NAMES)


def taking(argument):
    return [name for name in NAMES if argument in inspect.signature(getattr(T, name)).parameters]


def plain(value):
    """A config's value with its entries built by hand."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    given = {key: plain(each) for key, each in value.items() if key != "_target_"}
    if "_target_" not in value:
        return given
    module, name = value["_target_"].rsplit(".", 1)
    return getattr(torch.nn if module == "torch.nn" else T, name)(**given)


def build(name, **changes):
    return getattr(T, name)(**plain(CASES[name][0]) | changes)


def samples(name, channels=3, ragged=False):
    made = []
    for number in range(6):
        size = (32 + number, 45 - number) if ragged else (32, 40)
        sample = scene(number, *size) | {"image": noise(*size, channels, number) // 2 + 40}
        if name == "CropToBox":
            sample |= {key: sample[key][:1] for key in ("masks", "boxes", "keypoints", "labels")}
        made.append(sample)
    return made


def result(transform, given, backend="auto", **options):
    """The batch, or the last view's, with images brought to one size."""
    if isinstance(transform, T.Views):
        return run([T.CenterCrop(32), transform], given, backend, **options)["views"]["a"][-1]
    return run([transform, T.CenterCrop((32, 40))], given, backend, **options)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


def test_every_transform_has_a_case():
    assert sorted(CASES) == sorted(NAMES)


@every
def test_input_and_global_generators_are_untouched(name):
    given = samples(name)
    before, torch_state, numpy_state = copy.deepcopy(given), torch.get_rng_state(), np.random.get_state()
    result(build(name), given)
    np.testing.assert_equal(given, before)
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert torch.equal(torch.get_rng_state(), torch_state)


@pytest.mark.parametrize("name", sorted(set(NAMES) - MIXING - {"PadToLargest"}))
def test_a_sample_does_not_depend_on_its_batch(name):
    given = samples(name, ragged=name != "Batched")
    together = result(build(name), given)
    for row in (0, 3, 5):
        alone = result(build(name), [given[row]], indices=[row])
        for key in ("image", "mask"):
            assert torch.equal(alone[key][0], together[key][row])
        for key in ("boxes", "keypoints", "labels", "masks"):
            assert_same(alone[key][0], together[key][row, together["instance_valid"][row]])


@every
def test_the_compiled_backend_agrees_with_the_reference(name):
    actual, expected = (result(build(name), samples(name)[:3], each)["image"] for each in (COMPILED, "torch"))
    assert ((actual - expected).abs() > 2 / 255).float().mean() < 0.002


@pytest.mark.parametrize("name", sorted(set(taking("p")) - {"RandomChoice"}))
@pytest.mark.parametrize("p", [0, 1e-12])
def test_no_chance_is_the_identity(name, p):
    actual, expected = run(build(name, p=p), samples(name)), run([], samples(name))
    if name in MIXING:
        expected["label"] = torch.eye(8)[expected["label"]]
    assert_same(actual, expected)


def assert_rebuilds(name, *others):
    transform, given = build(name), samples(name)
    expected = result(transform, given)
    for other in others:
        assert repr(other) == repr(transform)
        assert_same(result(other, given), expected)


@every
def test_pickle_and_repr_give_the_same_transform(name):
    spelt = eval(repr(build(name)), vars(T) | {"Tanh": torch.nn.Tanh})
    assert_rebuilds(name, pickle.loads(pickle.dumps(build(name))), spelt)


@every
def test_yaml_gives_the_same_transform(name):
    instantiate = pytest.importorskip("hydra.utils").instantiate
    from omegaconf import OmegaConf

    assert_rebuilds(name, instantiate(OmegaConf.create(OmegaConf.to_yaml(entry(name, **CASES[name][0])))))


@every
def test_bad_arguments_are_refused(name):
    bad = {key: value for key, value in BAD_EVERYWHERE.items() if name in taking(key)} | CASES[name][1]
    assert bad
    for key, value in bad.items():
        with pytest.raises((TypeError, ValueError), match="transform" if key == "transforms" else key):
            build(name, **{key: value})


@every
@pytest.mark.parametrize("channels", [1, 3, 4, 13])
def test_channel_counts(name, channels):
    given = samples(name, channels)
    if (channels > 3 and name in NEED_RGB) or (name, channels) == ("RGB", 13):
        with pytest.raises(ValueError, match=f"'image' has {channels} channels.*(keys=|RGB)"):
            result(build(name), given)
        return
    images = result(build(name), given)["image"]
    assert images.shape[1] == {"RGB": 3, "Grayscale": 1}.get(name, channels)
    if channels > 3 and name not in ("GaussianNoise", "RandomErasing", "RGB"):
        last = [sample | {"image": sample["image"][..., -1:]} for sample in given]
        assert_within(images[:, -1:], result(build(name), last)["image"], 0.05)


@pytest.mark.parametrize("name", taking("fill"))
def test_a_mean_fill_is_the_colour_that_normalises_to_zero(name):
    normalize = {"mean": [0.2, 0.5, 0.7], "std": [0.5, 0.25, 0.2]}
    named, given = (
        result(build(name, fill=fill), samples(name), normalize=normalize)["image"]
        for fill in ("mean", normalize["mean"])
    )
    assert torch.equal(named, given)


@every
def test_launches_do_not_grow_with_the_batch(name):
    def launches(count):
        steps = [T.CenterCrop(32), build(name)] + [T.CenterCrop(32)] * (name != "Views")
        tree = Engine(steps).pack((samples(name) * 4)[:count], indices=range).manifest.tree
        batch = tree["views"]["a"][-1] if name == "Views" else tree
        return [len(stage.launches) for stage in batch["image"].program.stages]

    assert launches(2) == launches(24)


@pytest.mark.parametrize("name", taking("keys"))
def test_keys_limit_a_step_and_fields_share_draws(name):
    given = [
        {"image": s["image"], "left": s["image"], "right": s["image"]}
        for s in samples(name, 1 if name == "RGB" else 3)
    ]
    fields = {"left": "image", "right": "image"}
    batch = run(build(name, keys=["left", "right"]), given, fields=fields)
    assert_same(batch["image"], run([], given, fields=fields)["image"])
    assert_same(batch["left"], run(build(name), given, fields=fields)["image"])
    assert torch.equal(batch["left"], batch["right"]) == (name != "GaussianNoise")
    assert not torch.equal(batch["left"], batch["image"])
    with pytest.raises(ValueError, match="'lft', which is not an image field"):
        run(build(name, keys="lft"), given, fields=fields)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"CropToBox", "RandomIoUCrop", "RandomCrop"}))
@pytest.mark.parametrize("size", [(1, 1), (2, 5)])
def test_tiny_images(name, size):
    given = [{"image": noise(*size, seed=seed)} for seed in range(8)]
    images = result(build(name), given)["image"]
    assert images.isfinite().all()
