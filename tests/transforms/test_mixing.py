"""MixUp, CutMix and Mosaic."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import tvdata
from tests.helpers import as_float, assert_within, noise, run
from tests.transforms.references import assert_alike, assert_in_step, scene
from tvdata import transforms as T

MIXES = {
    "mixup": T.MixUp(0.4, 5),
    "cutmix": T.CutMix(1, 5),
    "some": T.CutMix(1, 5, p=0.5),
    "mosaic": T.Mosaic(num_classes=5),
    "large mosaic": T.Mosaic((30, 34), num_classes=5),
    "choice": T.RandomChoice([T.MixUp(num_classes=5), T.CutMix(), T.Mosaic(), T.RandomHorizontalFlip()]),
    "mixup after cutmix": T.Compose([T.CutMix(num_classes=5), T.MixUp(p=0.7)]),
}


def flags(count=5, size=(13, 17)):
    """Samples whose image lights only the channel of their class."""
    return [
        {"image": np.ones((*size, 1), np.float32) * np.eye(5, dtype=np.float32)[i % 5], "label": i % 5}
        for i in range(count)
    ]


def assert_shares(batch):
    shown = batch["image"].sum((2, 3))
    torch.testing.assert_close(batch["label"], shown / shown.sum(1, keepdim=True), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", MIXES)
def test_labels_equal_the_share_of_pixels(name, backend):
    batch = run(MIXES[name], flags(3 if backend == "triton" else 20), backend, epoch=1)
    assert_shares(batch)
    assert (batch["label"].amax(1) < 1).any()


@pytest.mark.parametrize("name", MIXES)
def test_a_batch_of_one_keeps_its_label(name):
    assert_within(run(MIXES[name], flags(1))["label"], torch.eye(5)[:1], 0.001)


@pytest.mark.parametrize("kind", [T.MixUp, T.CutMix])
def test_a_batch_of_one_is_left_alone(kind):
    for epoch in range(4):
        actual, expected = run(kind(num_classes=1), [scene(0)], epoch=epoch), run([], [scene(0)])
        torch.testing.assert_close(actual, expected | {"label": torch.ones(1, 1)})


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("alpha", [0.2, 1.0, 4.0])
def test_weights_follow_torchvision(name, alpha):
    torch.manual_seed(0)
    samples = [{"image": np.zeros((13, 17), np.uint8), "label": i} for i in range(1000)]
    ours = run(getattr(T, name)(alpha, 1000), samples)["label"].diagonal()
    reference = getattr(v2, name)(alpha=alpha, num_classes=2)
    theirs = torch.stack([reference(torch.zeros(2, 1, 13, 17), torch.arange(2))[1][0, 0] for _ in range(500)])
    assert_alike(ours.round(decimals=3), theirs.round(decimals=3))


@pytest.mark.parametrize(
    "mix",
    [
        T.MixUp(1, 8),
        T.RandomChoice([T.MixUp(1, 8), T.MixUp(2)]),
        T.RandomChoice([T.RandomApply([T.MixUp(1, 8)], 0.9), T.Compose([T.MixUp(2)])]),
    ],
    ids=["alone", "choice", "nested"],
)
def test_partners_are_read_as_they_stood_before(mix):
    images = [noise(6, 7, seed=seed) for seed in range(8)]
    batch = run([T.RandomInvert(1), mix], [{"image": image, "label": i} for i, image in enumerate(images)])
    assert ((batch["label"] > 0).sum(1) <= 2).all()
    expected = torch.einsum(
        "bk,kchw->bchw", batch["label"], 1 - torch.stack([as_float(each) for each in images])
    )
    assert_within(batch["image"], expected, 0.01)


def test_partners_are_read_before_other_branches_change_them():
    mix = T.Compose([T.CutMix(1, 5), T.RandomHorizontalFlip()])
    batch = run(T.RandomChoice([T.RandomInvert(1), mix]), flags(40))
    mixed = batch["label"].amax(1) < 1
    assert mixed.sum() > 10
    assert_shares({key: batch[key][mixed] for key in ("image", "label")})


def test_label_vectors_blend():
    samples = [sample | {"label": sample["image"][0, 0]} for sample in flags()]
    assert_shares(run(T.CutMix(), samples))


@pytest.mark.parametrize(
    "transforms",
    [
        [T.CutMix(1, 8)],
        [T.RandomHorizontalFlip(), T.CutMix(1, 8, p=0.6), T.RandomVerticalFlip()],
        [T.Mosaic(num_classes=8, p=0.7)],
        [T.Mosaic((64, 80), num_classes=8), T.RandomCrop(50)],
        [T.Mosaic((64, 80), num_classes=8, p=0.5), T.CenterCrop(48)],
        [T.RandomChoice([T.Mosaic(num_classes=8), T.CutMix()])],
    ],
    ids=repr,
)
@pytest.mark.parametrize("epoch", range(3))
def test_targets_follow_the_pixels(transforms, epoch):
    batch = run(transforms, [scene(number) for number in range(8)], epoch=epoch)
    covered = batch["image"][:, 2] > 0.5
    assert torch.equal(batch["mask"], torch.where(covered, (batch["image"][:, 0] * 255).round().long(), 255))
    assert_in_step(batch, 0)


def test_mosaic_takes_ragged_images_and_fills_the_rest():
    samples = [scene(number, 32 + number, 40 - number) for number in range(4)]
    batch = run(T.Mosaic(80, (0.5, 0.5), (0.2, 0.4, 0.0), 4), samples)
    assert_in_step(batch, 0)
    assert batch["instance_valid"].sum(1).tolist() == [8] * 4
    assert_within(batch["image"][:, :, 0, 0], torch.tensor([[0.2, 0.4, 0.0]] * 4), 0.01)


def test_mixup_keeps_both_sets_of_instances_and_the_heavier_mask():
    samples = [scene(number) for number in range(8)]
    batch = run(T.MixUp(num_classes=8), samples)
    for row, label in enumerate(batch["label"]):
        (partner,) = set(label.nonzero().flatten().tolist()) - {row}
        for key in ("boxes", "masks", "labels"):
            np.testing.assert_equal(
                batch[key][row].numpy(), np.concatenate([samples[row][key], samples[partner][key]])
            )
        np.testing.assert_equal(batch["mask"][row].numpy(), samples[label.argmax()]["mask"])


def test_the_number_of_classes_comes_from_the_dataset():
    class Flags(list):
        classes = tuple("abcdefg")

    dm = tvdata.DataModule(
        train=Flags(flags()), val=Flags(flags()), train_transforms=[T.MixUp()], num_workers=0
    )
    assert next(iter(dm.batches("train")))["label"].shape == (5, 7)
    assert next(iter(dm.batches("val")))["label"].tolist() == [0, 1, 2, 3, 4]


def test_mistakes():
    with pytest.raises(ValueError, match="num_classes="):
        run(T.MixUp(), flags())
    with pytest.raises(ValueError, match="3 is not one of 3 classes"):
        run(T.MixUp(num_classes=3), flags())
    with pytest.raises(ValueError, match="CutMix needs images of one size"):
        run(T.CutMix(num_classes=5), flags(1) + flags(1, (8, 8)))


def test_size_holds_what_a_partner_lays_on_the_padding():
    samples = [{"image": np.ones(size, np.float32)} for size in [(9, 5), (6, 7)]]
    batch = run([T.PadToLargest(16), T.MixUp()], samples)
    assert batch["tvdata"]["size"].tolist() == [[9, 7]] * 2
