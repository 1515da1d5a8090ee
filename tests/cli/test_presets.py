import shlex

import numpy as np
import pytest
import torch
from hydra.utils import instantiate
from torchvision.ops import masks_to_boxes

from tests.cli.test_conf import config, options
from tests.cli.test_fit import TINY, checkpoints, fit
from tvdata.cli import main

CLASSIFY = ["none", "basic", "randaugment", "trivial", "deit", "heavy"]
VIEWS = {"simclr": {"global": 2}, "dino": {"global1": 1, "global2": 1, "local": 8}}
TARGETS = ["segment", "detect", "instances", "pose"]
SIZES = pytest.mark.parametrize("size, shape", [("28", (28, 28)), ("[28,42]", (28, 42))])
WHITE = "{_target_:tvdata.transforms.RandomGamma,gamma:0.0001,p:1}"
QUICK = ["data.backend=torch", "data.num_workers=0"]


def first(augment, *overrides, split="train", samples=None):
    cfg = config(f"augment={augment}", *QUICK, "data.batch_size=6", *overrides)
    given = {} if samples is None else {"train": lambda: samples, "val": lambda: samples}
    return next(iter(instantiate(cfg.data, **given).batches(split)))


def scenes(*keys):
    """Black pictures with a white rectangle, which the mask, the box and a point at its centre all mark."""
    samples = []
    for n in range(6):
        image = np.zeros((40 + n, 56 - n, 3), np.uint8)
        image[10:30, 12 + n : 36 + n] = 255
        targets = {
            "mask": image[..., 0] // 255,
            "masks": image[None, ..., 0] > 0,
            "boxes": np.array([[12.0 + n, 10, 36 + n, 30]]),
            "labels": np.array([1]),
            "keypoints": np.array([[[24.0 + n, 20, 2]]]),
        }
        samples.append({"image": image} | {key: targets[key] for key in keys})
    return samples


def test_every_preset_is_tested_here():
    elsewhere = ["video", "patches"]  # See tests/clips and tests/scenes.
    assert options("augment") == sorted([*CLASSIFY, *VIEWS, *TARGETS, *elsewhere])


@pytest.mark.parametrize("augment", [*CLASSIFY, *TARGETS])
def test_slots_are_empty_and_come_before_erasing_and_mixing(augment):
    train = config(f"augment={augment}").augment.train
    assert [name for name in train if train[name] is None] == ["geometry", "colour"]
    assert set(list(train)[list(train).index("colour") + 1 :]) <= {"erase", "mix"}


@pytest.mark.parametrize(
    "augment, size",
    [("deit", 224), ("segment", 512), ("detect", 640), ("instances", 1024), ("pose", [256, 192])],
)
def test_sizes_on_real_data(augment, size):
    train = config(f"augment={augment}", "data=folder").augment.train
    assert instantiate(train.crop).size == tuple(np.broadcast_to(size, 2))


@SIZES
@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("augment", CLASSIFY)
def test_classification_batches(augment, split, size, shape):
    batch = first(augment, f"augment.size={size}", split=split)
    assert batch["image"].shape == (6, 3, *shape)
    assert batch["label"].shape == ((6, 4) if (augment, split) == ("deit", "train") else (6,))


@pytest.mark.parametrize("overrides, distinct", [([], 2), (["data.repeats=1"], 6)])
def test_deit_repeats_samples(overrides, distinct):
    batch = first("deit", *overrides)
    assert len(batch["tvdata"]["index"].unique()) == distinct
    torch.testing.assert_close(batch["label"].sum(1), torch.ones(6))


@pytest.mark.parametrize("augment, smoothing", [("deit", 0.1), ("basic", 0)])
def test_deit_smooths_labels(augment, smoothing):
    assert config(f"augment={augment}").model.label_smoothing == smoothing


@SIZES
@pytest.mark.parametrize("augment", VIEWS)
def test_views(augment, size, shape):
    views = first(augment, f"augment.size={size}")["views"]
    assert {name: len(each) for name, each in views.items()} == VIEWS[augment]
    for name, each in views.items():
        sides = [side * 96 // 224 for side in shape] if name == "local" else shape
        assert {view["image"].shape for view in each} == {(6, 3, *sides)}
    images = [view["image"] for each in views.values() for view in each]
    assert not torch.equal(images[0], images[1])
    assert first(augment, f"augment.size={size}", split="val")["image"].shape == (6, 3, *shape)


@pytest.mark.parametrize("augment", VIEWS)
def test_one_slot_reaches_every_view(augment):
    views = first(augment, f"augment.colour={WHITE}", "augment.jitter=null", "data.normalize=null")["views"]
    assert all(view["image"].median() > 0.99 for each in views.values() for view in each)


@SIZES
@pytest.mark.parametrize("split", ["train", "val"])
def test_segment_masks_lie_on_their_pixels(split, size, shape):
    batch = first(
        "segment", f"augment.size={size}", "data.normalize=null", split=split, samples=scenes("mask")
    )
    assert batch["mask"].shape[1:] == shape if split == "train" else batch["mask"].shape[1] == max(shape)
    assert {0, 1} <= set(batch["mask"].unique().tolist()) <= {0, 1, 255}
    assert ((batch["image"][:, 0] > 0.5) == (batch["mask"] == 1)).float().mean() > 0.98


@SIZES
@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("augment", ["detect", "pose"])
def test_boxes_and_keypoints_lie_on_their_pixels(augment, split, size, shape):
    samples = scenes("boxes", "labels", "keypoints")
    batch = first(augment, f"augment.size={size}", "data.normalize=null", split=split, samples=samples)
    assert batch["image"].shape == (6, 3, *shape)
    valid, boxes = batch["instance_valid"], batch["boxes"]
    assert (valid.shape[1] > 1) == ((augment, split) == ("detect", "train"))
    points = batch["keypoints"][:, :, 0, :2] if augment == "pose" else (boxes[..., :2] + boxes[..., 2:]) / 2
    x, y = points[valid].long().T
    assert len(x) >= 6
    assert (batch["image"][valid.nonzero()[:, 0], 0, y, x] > 0.5).all()


def test_detect_drops_the_boxes_that_are_hardly_in_view():
    """Each box fills its image, and a zoom of 1 leaves it the area that it had on the canvas."""
    samples = [{"image": np.zeros((64, 64, 3), np.uint8), "boxes": [[0, 0, 64, 64]]}] * 24
    options = ["augment.size=64", "augment.train.affine.scale=[1,1]", "data.batch_size=24"]
    shares = []
    for more in ([], ["augment.train.sanitize.min_visibility=0"]):
        batch = first("detect", *options, *more, samples=samples)
        boxes = batch["boxes"][batch["instance_valid"]]
        shares.append((boxes[:, 2:] - boxes[:, :2]).prod(1) / 64**2)
    kept, every = shares
    assert every.min() < 0.1
    assert torch.equal(kept, every[every >= 0.1])


@SIZES
@pytest.mark.parametrize("split", ["train", "val"])
def test_instance_masks_lie_on_their_pixels_and_in_their_boxes(split, size, shape):
    options = [f"augment.size={size}", "data.normalize=null", "augment.fill=0", "augment.train.paste.p=1"]
    batch = first("instances", *options, split=split, samples=scenes("boxes", "labels", "masks"))
    valid, masks = batch["instance_valid"], batch["masks"]
    assert masks.shape[2:] == shape
    assert (valid.shape[1] > 1) == (split == "train")
    white = batch["image"][:, 0] > 0.5
    assert (white & masks.any(1)).sum() > 0.85 * (white | masks.any(1)).sum()
    assert masks.sum(1).max() == 1
    slack = 0 if split == "train" else 0.5
    torch.testing.assert_close(
        batch["boxes"][valid], masks_to_boxes(masks[valid]) + torch.tensor([0, 0, 1, 1]), atol=slack, rtol=0
    )


@pytest.mark.parametrize("augment", [*CLASSIFY, *TARGETS])
def test_single_view_presets_train_on_the_demo(augment):
    fit(*TINY, *QUICK, f"augment={augment}")
    (checkpoint,) = checkpoints()
    saved = torch.load(checkpoint)
    assert saved["global_step"] == 4
    assert all(weights.isfinite().all() for weights in saved["state_dict"].values())


@pytest.mark.parametrize("augment", VIEWS)
def test_fit_says_why_it_cannot_train_on_views(augment, capsys):
    with pytest.raises(SystemExit) as stopped:
        fit(*TINY, *QUICK, f"augment={augment}")
    message = str(stopped.value) + capsys.readouterr().err
    assert "several views" in message
    assert "Traceback" not in message


@pytest.mark.parametrize(
    "line, runs",
    [
        ("", 1),
        ("data=folder data.train.root=photos augment=randaugment data.batch_size=64 trainer.max_epochs=3", 1),
        ("augment=basic augment.size=160 augment.train.flip.p=0.2", 1),
        (
            "augment=basic augment.train.flip=null "
            "'+augment.train.gray={_target_:tvdata.transforms.RandomGrayscale,p:0.1}'",
            1,
        ),
        ("-m data.batch_size=32,64", 2),
    ],
)
def test_command_lines(photos, line, runs, capsys):
    small = (
        ["augment.size=16"]
        if "folder" in line
        else ["data.train.count=8", "data.val.count=4", "trainer.max_epochs=1"]
    )
    main(["fit", *shlex.split(line), *small, *QUICK, "trainer.accelerator=cpu"])
    assert capsys.readouterr().out.count("val/accuracy: ") >= runs
    assert len(checkpoints()) == runs


@pytest.mark.parametrize("augment", [*CLASSIFY, *VIEWS, *TARGETS])
def test_presets_build_at_their_own_size(augment):
    samples = scenes()
    cfg = config(f"augment={augment}", "data=folder", "data.train.root=unused", "data.val_fraction=null")
    assert len(instantiate(cfg.data, train=lambda: samples).train_dataloader().dataset) == 6
