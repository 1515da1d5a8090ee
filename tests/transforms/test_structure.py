"""Containers, views, schedules, users' own steps, and the launches that all of them take."""

from itertools import permutations

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from PIL import Image, PngImagePlugin

import tvdata
from tests.helpers import Steps, as_float, assert_within, noise, render, run
from tests.transforms.references import assert_frequencies, assert_in_step, draws, nearest, picture, scene
from tvdata import transforms as T

IMAGE = picture(12, 14)
LAST = T.CenterCrop((12, 14))
FIXED = [
    T.RandomInvert(1),
    T.Resize((16, 11)),
    T.RandomRotation((25, 25), fill=0.5),
    T.ColorJitter(contrast=(1.6, 1.6)),
    T.Pad((3, 1, 0, 0), padding_mode="reflect"),
    T.GaussianBlur(3, 1.0),
    T.RandomHorizontalFlip(1),
    T.Pad((0, 2, 3, 0), fill=0.8),
    T.CenterCrop(9),
    T.Grayscale(3),
]
INVERT, RESIZE, ROTATE, CONTRAST, REFLECT, BLUR, FLIP, PAD, CROP, GREY = FIXED


def check(transform, lists, chances, count=600):
    """Assert that each sample gets one of `lists`, by `chances`."""
    candidates = torch.stack([render([*each, LAST], IMAGE) for each in lists])
    images = draws([transform, LAST], IMAGE, count)
    found = nearest(images, candidates)
    assert_within(images, candidates[found], 0.05)
    assert_frequencies(found, np.bincount(nearest(candidates, candidates), chances, len(lists)))


def test_random_apply_gives_all_or_nothing():
    check(T.RandomApply([INVERT, RESIZE, BLUR], 0.3), [[], [INVERT, RESIZE, BLUR]], [0.7, 0.3])


@pytest.mark.parametrize("order", [1, -1])
def test_random_choice_follows_its_weights(order):
    check(T.RandomChoice(FIXED[::order], range(10)), [[each] for each in FIXED[::order]], range(10))


def test_an_entry_that_is_switched_off_takes_its_weight_along():
    check(T.RandomChoice({"a": INVERT, "b": None, "c": FLIP}, [1, 50, 3]), [[INVERT], [FLIP]], [1, 3])


@pytest.mark.parametrize(
    "steps", [[INVERT, PAD, CONTRAST], [RESIZE, REFLECT, CROP], [BLUR, FLIP, PAD, INVERT]]
)
def test_random_order(steps):
    orders = list(permutations(steps))
    check(T.RandomOrder(steps), orders, [1] * len(orders))


@pytest.mark.parametrize("seed", range(20))
def test_branches_of_any_length_lie_side_by_side(seed):
    rng, steps = np.random.default_rng(seed), [each for each in FIXED if each is not ROTATE]
    lists = [[steps[i] for i in rng.integers(0, len(steps), rng.integers(1, 5))] for _ in range(4)]
    check(T.RandomChoice([T.Compose(each) for each in lists]), lists, [1] * 4, 40)


def test_nested_containers():
    inner = T.RandomChoice([T.RandomApply([CONTRAST, PAD]), T.RandomOrder([INVERT, PAD])])
    lists = [[], [BLUR], [CONTRAST, PAD, BLUR], [INVERT, PAD, BLUR], [PAD, INVERT, BLUR]]
    check(T.RandomApply([inner, BLUR], 0.8), lists, [1] * 5)


def test_branches_that_wait_for_the_batch_keep_targets_in_step():
    parts = [
        T.RandomRotation(30),
        T.AugMix(),
        T.Batched(torch.sqrt),
        T.RandomHorizontalFlip(),
        T.CutMix(1, 8),
    ]
    for container in (T.RandomChoice(parts), T.RandomOrder(parts[:4])):
        assert_in_step(run(container, [scene(number % 8) for number in range(16)]), 2.5, tight=False)


def test_a_transform_keeps_its_draws_when_others_come_and_go():
    alone = draws({"noise": T.GaussianNoise()}, IMAGE, 4)
    assert torch.equal(draws({"first": T.RandomInvert(1e-12), "noise": T.GaussianNoise()}, IMAGE, 4), alone)
    twice = draws([T.RandomInvert(), T.RandomInvert()], IMAGE, 400)
    assert_frequencies(nearest(twice, torch.stack([as_float(IMAGE), 1 - as_float(IMAGE)])), [1, 1])


def test_views_share_what_comes_before_and_draw_their_own_after(backend):
    views = T.Views({"whole": [], "small": [T.RandomCrop(5), T.GaussianNoise()]}, {"small": 2})
    samples = [{"image": IMAGE, "label": label} for label in (3, 4)]
    batch = run([T.RandomRotation(40), views], samples, backend)
    (whole,), (first, second) = batch["views"]["whole"], batch["views"]["small"]
    assert_within(whole["image"], run([T.RandomRotation(40)], samples, backend)["image"], 0.01)
    assert first["image"].shape == second["image"].shape == (2, 3, 5, 5)
    assert not torch.equal(first["image"], second["image"])
    assert batch["label"].tolist() == first["label"].tolist() == [3, 4]
    assert "image" not in batch


def test_views_have_their_own_targets():
    views = T.Views({"a": [T.RandomCrop(28), T.RandomHorizontalFlip()], "b": [T.CutMix(1, 8)]}, {"a": 2})
    batch = run([T.RandomVerticalFlip(), views], [scene(number) for number in range(8)])
    for view in (*batch["views"]["a"], *batch["views"]["b"]):
        assert_in_step(view, 0)


def test_views_decode_once(tmp_path, monkeypatch):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    decodes, prepare = [], PngImagePlugin.PngImageFile.load_prepare
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile, "load_prepare", lambda self: (decodes.append(1), prepare(self))
    )
    views = T.Views({"a": [T.RandomResizedCrop(8)], "b": [T.RandomResizedCrop(4), BLUR]}, {"a": 2, "b": 3})
    actual = run(views, [{"image": tmp_path / "a.png"}])
    assert decodes == [1]
    torch.testing.assert_close(actual, run(views, [{"image": IMAGE}]))


def test_views_come_last():
    views = T.Views({"a": []})
    with pytest.raises(ValueError, match="Views must come last"):
        tvdata.Pipeline([T.Compose([views]), FLIP])
    for nested in (T.RandomApply([views]), T.Views({"b": [views]})):
        with pytest.raises(ValueError, match="Views cannot lie inside"):
            render(nested, IMAGE)


class Recorder(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), set()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        label = batch["label"]
        self.seen.add(
            (self.current_epoch, batch["image"].shape[-1], label.shape, bool(label.amax(1).min() < 1))
        )
        return self.weight * batch["image"].mean()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_schedule_follows_the_trainers_epochs(workers):
    stages = {0: [T.Resize((6, 6)), T.MixUp(4, 8)], "2": [T.Resize((10, 10))]}
    data = [{"image": IMAGE, "label": label} for label in range(8)]
    dm = tvdata.DataModule(
        train=data, train_transforms=[T.Schedule(stages)], batch_size=4, num_workers=workers
    )
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    model = Recorder()
    Trainer(accelerator="cpu", max_epochs=4, **quiet).fit(model, datamodule=dm)
    assert model.seen == {(epoch, 6 if epoch < 2 else 10, (4, 8), epoch < 2) for epoch in range(4)}


def test_repeats_draw_afresh_in_every_container():
    transforms = [T.RandomChoice([T.GaussianNoise(), T.RandomApply([T.ElasticTransform()], 1)])]
    dm = tvdata.DataModule(
        train=[{"image": IMAGE}] * 8, train_transforms=transforms, repeats=4, num_workers=0
    )
    (batch,) = dm.batches("train")
    assert len(batch["tvdata"]["index"].unique()) == 2
    assert len(batch["image"].unique(dim=0)) == 8


def test_batched_runs_at_its_place_before_normalisation(backend):
    transforms = [INVERT, T.Batched(lambda images: images.square_()), PAD]
    actual = render(transforms, IMAGE, backend, normalize={"mean": [0.5], "std": [0.5]})
    expected = torch.nn.functional.pad((1 - as_float(IMAGE)) ** 2, (0, 3, 2, 0), value=0.8)
    assert_within(actual, 2 * expected - 1, 0.01)


def test_batched_by_chance_in_place():
    check(T.Batched(lambda images: images.neg_().add_(1), 0.3), [[], [INVERT]], [0.7, 0.3])


def test_batched_kornia_is_keyed():
    K = pytest.importorskip("kornia.augmentation")
    transform, results = T.Batched(K.ColorJiggle(0.4, 0.4, p=1.0)), []
    for global_seed, epoch in [(1, 0), (2, 0), (1, 1)]:
        state = torch.manual_seed(global_seed).get_state()
        results.append(draws(transform, IMAGE, 4, epoch=epoch))
        assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(results[0], results[1])
    assert len(torch.cat([results[0], results[2]]).unique(dim=0)) == 8


def test_batched_must_keep_the_shape():
    with pytest.raises(ValueError, match=r"Batched was given .* returned shape \(1, 3, 12, 2\)"):
        render(T.Batched(lambda images: images[..., :2]), IMAGE)


@pytest.mark.parametrize(("channels", "before"), [(3, [T.Grayscale()]), (1, [])])
def test_batched_gets_grey_images_as_one_channel(channels, before):
    image = noise(6, 7, channels)
    actual = render([*before, T.Batched(lambda images: images / (1 + images.shape[1]))], image)
    assert_within(actual, render(before, image) / 2, 0.01)


class Tilt(T.Transform):
    def __init__(self, degrees, p=1.0):
        super().__init__(p)
        self.degrees = degrees

    def plan(self, plan, rng):
        plan.rotate(self.degrees * (1 - 2 * rng.chance(0.25)))


def test_a_users_own_transform():
    assert repr(Tilt(10, p=0.8)) == "Tilt(degrees=10, p=0.8)"
    check(Tilt(10, 0.8), [[], [T.RandomRotation((10, 10))], [T.RandomRotation((-10, -10))]], [1, 3, 1])
    assert_in_step(run(Tilt(20), [scene(number) for number in range(4)]), 2)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda plan: plan.scale_values(np.nan), "a colour step a value that is not finite"),
        (lambda plan: plan.scale_values(np.ones((2, 3))), r"the plan a gain of shape \(2, 3\)"),
        (lambda plan: plan.scale_values(np.ones((2, 1)), 0.2), r"the plan a gain of shape \(2, 1\)"),
        (lambda plan: plan.warp(np.eye(2, 3)), r"the plan a matrix .* or \(2, 3, 3\) for one per sample"),
        (lambda plan: plan.resize([4, 5, 6], 4), r"the plan a length of shape \(3,\)"),
    ],
)
def test_a_users_own_steps_are_checked(add, message):
    with pytest.raises(ValueError, match=f"Steps gave {message}"):
        draws(Steps(add), IMAGE, 2)


@pytest.mark.parametrize("inner", [T.MixUp(num_classes=2), T.Mosaic(), T.Batched(abs)], ids=repr)
def test_a_step_that_the_pipeline_must_know_cannot_be_hidden(inner):
    with pytest.raises(TypeError, match=r"Steps (mixes|plans a function).* subclass Compose"):
        render(Steps(lambda plan: inner.plan(plan, T.Rng(np.zeros(1, np.uint64)))), IMAGE)


def test_a_container_cannot_be_appended_to_in_vain():
    with pytest.raises(AttributeError, match="append"):
        T.Compose([INVERT]).transforms.append(PAD)


def test_a_subclass_keeps_its_order_of_steps_in_a_choice():
    class Darker(T.Compose):
        def plan(self, plan, rng):
            super().plan(plan, rng)
            plan.scale_values(0.5)

    images = draws(T.RandomChoice([Darker([T.MixUp(5)]), T.MixUp()], [1, 1]), np.ones((4, 4), np.float32), 16)
    assert set(images.round(decimals=4).unique().tolist()) == {0.5, 1.0}


def test_a_users_own_container():
    class First(T.Compose):
        def plan(self, plan, rng):
            with plan.only([True, False]):
                super().plan(plan, rng)

    samples = [{"image": np.full((4, 4), label, np.float32), "label": label} for label in range(2)]
    batch = run(First([T.MixUp(num_classes=2)]), samples)
    assert 0 < batch["label"][0, 1] < batch["label"][1, 1] == 1
    assert_within(batch["image"].mean((1, 2, 3)), batch["label"][:, 1], 0.01)


@pytest.mark.parametrize(
    ("transform", "most"),
    [
        (T.ColorJitter(0.4, 0.4, 0.4, 0.1), 3),
        (T.RandAugment(), 5),
        (T.TrivialAugmentWide(), 3),
        (T.AutoAugment(), 5),
        (T.TimmRandAugment(), 5),
        (T.AugMix(), 26),
        (T.RandomChoice([T.MixUp(), T.CutMix(), T.Mosaic()]), 2),
        (T.RandomOrder([T.RandomEqualize(), T.ElasticTransform(p=0.3), T.GaussianBlur(3, p=0.5)]), 10),
    ],
    ids=lambda each: type(each).__name__,
)
def test_triton_launches_depend_on_neither_batch_size_nor_draws(transform, most, monkeypatch):
    kernels, launches = pytest.importorskip("tvdata.render.triton"), []
    for name in ("render", "measure"):
        monkeypatch.setattr(
            getattr(kernels, name), "run", lambda *_, name=name, **__: launches[-1].append(name)
        )
    for epoch, count in enumerate([1, 1, 2, 64]):
        launches.append([])
        draws([T.RandomResizedCrop(8), transform], IMAGE, count, "triton", epoch=epoch)
    assert all(each == launches[0] for each in launches)
    assert 0 < len(launches[0]) <= most
