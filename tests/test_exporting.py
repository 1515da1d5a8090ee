"""`Pipeline.to_module()` against the pipeline's own rendering."""

import numpy as np
import pytest
import torch

from tests.helpers import DEVICE, Steps, assert_within, noise
from tvdata import Pipeline
from tvdata import transforms as T
from tvdata.preprocessing import MaxSide
from tvdata.transforms._fitting import PadIfNeeded, ResizeToFit

LEVELS = 0.05
# Among them are halves to round, a side of one pixel, and images smaller than the crops.
SIZES = [(37, 50), (50, 37), (24, 24), (5, 320), (45, 320), (1, 7), (19, 16), (211, 140), (25, 48)]
CASES = {
    "none": [],
    "bilinear": [T.Resize(24), T.CenterCrop(21)],
    "bicubic": [T.Resize(24, "bicubic"), T.CenterCrop((19, 30))],
    "nearest": [T.Resize((17, 23), "nearest")],
    "aliased": [T.Resize((17, 23), antialias=False)],
    "sharp": [T.Resize(17, "bicubic", antialias=False)],
    "max_size": [T.Resize(20, max_size=27), T.PadToLargest(8, fill=0.5)],
    "longer": [T.Resize(None, max_size=31)],
    "crop first": [T.CenterCrop((30, 22)), T.Transpose(1), T.Resize(13)],
    "letterbox": [T.Letterbox(224, fill=(0.1, 0.2, 0.3))],
    "corner": [T.Letterbox((24, 40), center=False, scale_up=False)],
    "cached": [MaxSide(32), T.Resize(16), T.CenterCrop(16)],
    "fit": [ResizeToFit([(30, 44)]), PadIfNeeded((33, 44), fill=0.5)],
    "cover": [
        ResizeToFit([(12, None)], True),
        PadIfNeeded((1, 1), (5, 8), "top_right", padding_mode="reflect"),
    ],
    "grey": [T.Grayscale(), T.RGB(), T.RandomVerticalFlip(1), T.Grayscale(3)],
    "nested": [T.Schedule({0: [T.Compose([T.RandomHorizontalFlip(1), T.RandomInvert(0)])], 1: [T.Pad(1)]})],
    **{mode: [T.Pad((3, 9, 0, 2), 0.25, mode)] for mode in ("constant", "edge", "reflect", "symmetric")},
}
MIXED = [MaxSide(64), T.Pad(2, padding_mode="reflect"), T.Letterbox(40, "bicubic"), T.Grayscale(3)]
FREE = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)


def stack(size, count=2, channels=3):
    return torch.from_numpy(np.stack([noise(*size, channels, seed) for seed in range(count)])).permute(
        0, 3, 1, 2
    )


@pytest.mark.parametrize("name", CASES)
def test_the_module_renders_what_the_pipeline_does(name):
    pipeline = Pipeline(CASES[name])
    module = pipeline.to_module()
    for images in map(stack, SIZES):
        assert_within(module(images.to(DEVICE)).cpu(), pipeline({"image": images})["image"], LEVELS)


@pytest.mark.parametrize(
    "settings",
    [
        {"normalize": "imagenet"},
        {"normalize": {"mean": 0.5, "std": 0.5}, "memory_format": "contiguous", "dtype": "float64"},
        {
            "fields": {"image": {"max_value": 100, "normalize": {"mean": 0.1, "std": 2}}},
            "normalize": "imagenet",
        },
    ],
)
def test_the_output_settings_are_followed(settings):
    pipeline, images = (
        Pipeline([T.Resize(9, "bicubic"), T.Pad(1, 0.5), T.Letterbox(14, fill="mean")], **settings),
        stack((12, 20)) // 3,
    )
    expected = pipeline({"image": images})["image"]
    torch.testing.assert_close(pipeline.to_module()(images), expected, atol=1e-4, rtol=0, check_stride=True)


def test_a_key_picks_the_field_and_its_steps():
    pipeline, images = Pipeline([T.Grayscale(keys="a")], fields={"a": "image", "b": "image"}), stack((5, 6))
    for key in "ab":
        assert_within(pipeline.to_module(key)(images), pipeline({"a": images, "b": images})[key], LEVELS)
    with pytest.raises(ValueError, match=r"'c' is not an image field.*a, b"):
        pipeline.to_module("c")


@pytest.mark.parametrize("transforms", [CASES["bilinear"], CASES["max_size"], MIXED])
def test_one_exported_graph_serves_every_size(transforms):
    pipeline = Pipeline(transforms)
    program = torch.export.export(pipeline.to_module(), (stack((40, 60)).contiguous(),), dynamic_shapes=FREE)
    graph = program.module()
    for images in (stack(size, 3) for size in SIZES if min(size) > 1):
        assert_within(graph(images), pipeline({"image": images})["image"], LEVELS)


def test_onnxruntime_renders_the_same():
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    pipeline = Pipeline([*MIXED, T.Resize(20, "nearest", max_size=27), T.PadToLargest(8)])
    example = (stack((40, 60)).contiguous(),)
    program = torch.onnx.export(pipeline.to_module(), example, dynamic_shapes=FREE, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for images in (stack(size, 1) for size in SIZES):
        (actual,) = session.run(None, {"images": images.numpy()})
        assert_within(torch.from_numpy(actual), pipeline({"image": images})["image"], LEVELS)


class Shifted(T.CenterCrop):
    pass


@pytest.mark.parametrize(
    "step",
    [
        T.RandomHorizontalFlip(),
        T.RandomCrop(4),
        T.GaussianBlur(3, 1),
        T.Batched(abs),
        Steps(print),
        Shifted(4),
        ResizeToFit([(4, 4), (5, 5)]),
        PadIfNeeded(9, position="random"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_other_steps_are_refused_by_name(step):
    with pytest.raises(ValueError, match=f"cannot express the step 'mine', {type(step).__name__}"):
        Pipeline([T.Resize(8), T.Compose({"mine": step})]).to_module()


def test_other_images_are_refused():
    with pytest.raises(ValueError, match="max_value=4095"):
        Pipeline([], fields={"image": {"max_value": 4095}}).to_module()
    module = Pipeline([], normalize="imagenet").to_module()
    with pytest.raises(ValueError, match="takes uint8"):
        module(stack((4, 4)) / 255)
    with pytest.raises(ValueError, match="1 channel"):
        module(stack((4, 4), channels=1))
