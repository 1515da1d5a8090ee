import inspect
from importlib.resources import files

import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tests.helpers import assert_within, noise
from tvdata.cli.builders import data_arguments


def config(*overrides):
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        return compose("config", list(overrides))


def options(group):
    names = [file.name for file in files("tvdata.conf").joinpath(group).iterdir()]
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def first_images(split, *overrides):
    return next(iter(instantiate(config(*overrides).data).batches(split)))["image"]


@pytest.mark.parametrize("data", options("data"))
def test_every_argument_of_the_data_module_is_a_key(data):
    arguments = inspect.signature(tvdata.DataModule).parameters
    cfg = config(f"data={data}", *(f"data.{name}=set" for name in arguments))
    keys = {key: value for key, value in cfg.data.items() if not key.startswith("_")}
    assert keys == dict.fromkeys(arguments, "set")


@pytest.mark.parametrize("size, shape", [("20", (20, 20)), ("[16,24]", (16, 24))])
@pytest.mark.parametrize("augment", ["none", "basic"])
@pytest.mark.parametrize("split", ["train", "val"])
def test_one_key_sets_the_size_of_both_pipelines(split, augment, size, shape):
    images = first_images(split, f"augment={augment}", f"augment.size={size}", "data.batch_size=3")
    assert images.shape == (3, 3, *shape)


def test_size_follows_generated_data_and_is_224_for_photos():
    assert config("data.train.size=48").augment.size == 48
    assert config("data=folder").augment.size == 224


def test_an_entry_can_be_changed_or_removed():
    never = first_images("train", "augment.train.flip.p=0")
    torch.testing.assert_close(first_images("train", "augment.train.flip=null"), never)
    torch.testing.assert_close(first_images("train", "augment.train.flip.p=1"), never.flip(-1))


@pytest.mark.parametrize("augment", ["none", "basic"])
@pytest.mark.parametrize("key", ["augment.train.geometry", "augment.train.colour", "+augment.train.extra"])
def test_an_entry_can_be_added(augment, key):
    flip = f"{key}={{_target_:tvdata.transforms.RandomVerticalFlip,p:1}}"
    plain = first_images("train", f"augment={augment}")
    torch.testing.assert_close(first_images("train", f"augment={augment}", flip), plain.flip(-2))


def test_a_preset_adds_its_policy_to_the_basic_pipeline():
    basic = first_images("train", "augment=basic", "augment.train.crop.scale=[0.08,1.0]")
    idle = first_images("train", "augment=randaugment", "augment.train.policy=null")
    torch.testing.assert_close(idle, basic)
    changed = (first_images("train", "augment=randaugment") - basic).abs().amax((1, 2, 3)) > 0.1
    assert changed.float().mean() > 0.5


def test_an_entry_is_removed_and_another_added_in_one_line():
    gray = "+augment.train.gray={_target_:tvdata.transforms.RandomGrayscale,p:1}"
    images = first_images("train", "augment.train.flip=null", gray, "data.normalize=null")
    torch.testing.assert_close(images[:, 0], images[:, 2])
    assert images.std() > 0.05


def test_normalize_takes_a_mapping():
    plain = first_images("val", "data.normalize=null")
    scaled = first_images("val", "data.normalize={mean:[0.5,0.5,0.5],std:[0.25,0.25,0.25]}")
    torch.testing.assert_close(scaled, (plain - 0.5) / 0.25)


@pytest.mark.parametrize("overrides, counts", [([], [36, 4]), (["data.val.root=photos"], [40, 40])])
def test_folder_holds_out_a_tenth_unless_a_validation_folder_is_named(photos, overrides, counts):
    data = instantiate(config("data=folder", f"data.train.root={photos}", "augment.size=8", *overrides).data)
    assert [sum(len(batch["label"]) for batch in data.batches(split)) for split in ("train", "val")] == counts


def test_the_command_line_overrules_a_recipe():
    cfg = config("recipe=finetune", "model.lr=0.5", "augment.interpolation=nearest")
    assert (cfg.model.pretrained, cfg.model.lr) == (True, 0.5)
    assert cfg.augment.train.crop.interpolation == "nearest"


@pytest.mark.parametrize(
    "name",
    [
        "resnet18.a1_in1k",
        "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "convnext_tiny.in12k_ft_in1k_384",
        "tf_efficientnetv2_m.in21k_ft_in1k",
        "deepseek_vit_412m.deepseek_v4_1_flash",
    ],
)
def test_finetuning_evaluates_as_timm_does_for_the_model(name):
    timm = pytest.importorskip("timm")
    if not timm.is_model(name):
        pytest.skip(f"this timm has no {name}")
    wanted = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    photo = Image.fromarray(noise(12, 16)).resize((700, 500), Image.BICUBIC)
    data = data_arguments(config("recipe=finetune", f"model.name={name}", "data.train.root=unused").data)
    pipeline = tvdata.Pipeline(data["eval_transforms"], normalize=data["normalize"])
    expected = timm.data.create_transform(**wanted)(photo)
    assert_within(pipeline([photo])["image"][0], expected, 1.5 / min(wanted["std"]))


def test_overrides_replace_what_the_weights_expect():
    vit = ["recipe=finetune", "model.name=vit_tiny_patch16_384.augreg_in21k_ft_in1k"]
    assert (config(*vit).model.size, config(*vit).augment.train.crop.size) == (384, 384)
    cfg = config(*vit, "augment.size=64", "data.normalize=imagenet", "augment.crop_fraction=0.5")
    assert (cfg.model.size, cfg.data.normalize, instantiate(cfg.augment.eval.resize).size) == (
        64,
        "imagenet",
        128,
    )
    assert config(*vit, "data.normalize.mean=0").data.normalize == {"mean": 0, "std": [0.5] * 3}
