"""timm's preprocessing, beside timm's own."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import run
from tests.transforms.references import picture
from tvdata import transforms as T

timm = pytest.importorskip("timm")


def assert_as_timm(converted, old):
    """Pillow rounds to 8 bits after each axis of a resize, so allow two grey levels."""
    transforms, normalize = converted
    levels = 2 / 255 / min(normalize["std"])
    for size in [(45, 70), (71, 43), (50, 50)]:
        photo = Image.fromarray(picture(*size))
        made = run(transforms, [{"image": photo}], normalize=normalize)["image"][0]
        torch.testing.assert_close(made, old(photo), atol=levels, rtol=0)


@pytest.mark.parametrize("size", [24, (3, 20, 31)])
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_every_evaluation_transform_converts(size, mode):
    old = timm.data.create_transform(
        size,
        crop_mode=mode,
        crop_pct=0.9,
        crop_border_pixels=3,
        interpolation="bicubic",
        mean=(0.2, 0.4, 0.6),
    )
    assert_as_timm(T.from_torchvision(old), old)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "vit_tiny_patch16_224", "test_efficientnet"])
def test_a_name_and_its_model_give_what_timm_would(name):
    model = timm.create_model(name)
    config = timm.data.resolve_model_data_config(model)
    assert repr(T.from_timm(name)) == repr(T.from_timm(model)) == repr(T.from_timm(config))
    assert_as_timm(T.from_timm(name), timm.data.create_transform(**config))


def test_a_local_folder_gives_its_own_settings(tmp_path):
    settings = {"input_size": [3, 32, 32], "crop_pct": 0.5, "mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}
    (tmp_path / "config.json").write_text(
        json.dumps({"architecture": "resnet18", "pretrained_cfg": settings})
    )
    transforms, normalize = T.from_timm(f"local-dir:{tmp_path}")
    assert repr(transforms) == repr([T.Resize(64, "bicubic"), T.CenterCrop(32)])
    assert normalize == {"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}


def test_training_takes_timms_default_augmentation():
    transforms, normalize = T.from_timm("vit_base_patch16_384", training=True)
    expected = [
        T.RandomResizedCrop(384, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.4, 0.4, 0.4),
    ]
    assert (repr(transforms), normalize) == (repr(expected), {"mean": [0.5] * 3, "std": [0.5] * 3})


def test_a_random_interpolation_is_a_choice():
    old = timm.data.create_transform(16, is_training=True, interpolation="random")
    choice = T.from_torchvision(old)[0][0]
    assert [each.interpolation for each in choice.transforms] == ["bilinear", "bicubic"]


@pytest.mark.parametrize(
    "given, error, message",
    [
        ("resnet19", ValueError, "no model 'resnet19'.*resnet18"),
        ("resnet18.a9_in1k", ValueError, r"resnet18\.a\d_in1k, "),
        (torch.nn.Linear(1, 1), TypeError, "pass the inner one"),
    ],
)
def test_what_is_no_timm_model_is_refused(given, error, message):
    with pytest.raises(error, match=message):
        T.from_timm(given)


@pytest.mark.parametrize(
    "options, remedy",
    [
        ({"auto_augment": "rand-m9"}, "TimmRandAugment"),
        ({"re_prob": 0.25}, "add RandomErasing"),
        ({"train_crop_mode": "rkrc"}, "ScaleJitter"),
    ],
)
def test_other_steps_of_timm_get_a_remedy(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        T.from_torchvision(timm.data.create_transform(16, is_training=True, **options))


@pytest.mark.slow
def test_a_pretrained_model_predicts_as_with_timms_transforms(test_data):
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except (OSError, RuntimeError) as error:
        pytest.skip(f"needs the weights of resnet18.a1_in1k: {error}")
    files = sorted((test_data / "flowers").rglob("*.jpg"))
    files = files[:: max(len(files) // 100, 1)][:100]
    old = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    transforms, normalize = T.from_timm(model)
    pipeline, agree = tvdata.Pipeline(transforms, normalize=normalize), []
    with torch.inference_mode():
        for some in np.array_split(files, 5):
            theirs = model(torch.stack([old(Image.open(file).convert("RGB")) for file in some]))
            ours = model(pipeline([{"image": file} for file in some])["image"])
            agree += (ours.argmax(1) == theirs.argmax(1)).tolist()
    assert np.mean(agree) >= 0.99
