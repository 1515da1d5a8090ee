"""Several data modules in one training batch."""

import random
import warnings
from functools import partial

import lightning.pytorch
import pytest
import pytorch_lightning
from lightning.pytorch.utilities import CombinedLoader
from torch import nn, ones, optim
from torch.utils.data import Subset

import tvdata
from tests.loading.runs import Naive, Numbered, module, photos, sample
from tests.trainer.runs import SaveAtStartsToo
from tvdata import sources
from tvdata import transforms as T
from tvdata.loading import stream_reader
from tvdata.packing import trimming

QUIET = dict.fromkeys(
    ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
)


def member(count, **options):
    return module(Numbered(count), batch_size=2, train_transforms=[T.RandomResizedCrop(3)], **options)


def run(data, path=None, saves=None, package=lightning.pytorch, callbacks=(), **options):
    class Model(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.steps, self.validated = nn.Parameter(ones(())), [], []

        def configure_optimizers(self):
            return optim.SGD(self.parameters(), lr=0.1)

        def training_step(self, batch):
            self.steps.append({name: plain(each) for name, each in batch.items()})
            return self.weight * 1

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            self.validated.append((dataloader_idx, type(batch)))

        def on_train_batch_end(self, *_):
            if saves:
                self.trainer.save_checkpoint(saves / f"{self.global_step}.ckpt")

    model, options = Model(), {"max_epochs": 2, "num_sanity_val_steps": 0, **QUIET, **options}
    package.Trainer(accelerator="cpu", callbacks=list(callbacks), **options).fit(model, data, ckpt_path=path)
    return model


def plain(batch):
    return batch and list(
        zip(batch["label"].tolist(), map(tuple, batch["image"].flatten(1).tolist()), strict=True)
    )


def samples(steps, name):
    return [each for step in steps for each in step[name] or ()]


def test_a_member_that_cycles_is_shuffled_and_drawn_afresh():
    steps = run(tvdata.Combined({"short": member(6), "long": member(18)})).steps
    assert len(steps) == 18
    short = samples(steps, "short")
    cycles = [tuple(label for label, _ in short[start : start + 6]) for start in range(0, 36, 6)]
    assert all(sorted(cycle) == list(range(6)) for cycle in cycles)
    assert len(set(cycles)) == 6
    assert len({pixels for _, pixels in short}) >= 34  # A crop of so few pixels may come twice by chance.
    assert sorted(label for label, _ in samples(steps[:9], "long")) == list(range(18))


def test_members_alike_are_not_paired():
    steps = run(tvdata.Combined({"a": member(12, seed=1), "b": member(12, seed=1)}), max_epochs=1).steps
    assert [label for label, _ in samples(steps, "a")] != [label for label, _ in samples(steps, "b")]


@pytest.mark.parametrize(
    ("mode", "count", "package"),
    [
        ("max_size_cycle", 10, lightning.pytorch),
        ("max_size_cycle", 10, pytorch_lightning),
        ("min_size", 4, lightning.pytorch),
        ("max_size", 10, lightning.pytorch),
    ],
)
def test_resuming_from_every_step_is_exact(tmp_path, mode, count, package):
    def data():
        return tvdata.Combined({"short": member(3, val=Numbered(2)), "long": member(10)}, mode)

    whole = run(data(), saves=tmp_path, package=package).steps
    assert len(whole) == count
    for step in range(1, count):
        assert run(data(), tmp_path / f"{step}.ckpt", package=package).steps == whole[step:], step


def test_each_member_takes_its_seed_from_the_checkpoint(tmp_path):
    def data(**seed):
        return tvdata.Combined({"short": member(3, **seed), "long": member(10, **seed)})

    whole = run(data(seed=7), saves=tmp_path, max_epochs=1).steps
    assert run(data(), tmp_path / "2.ckpt", max_epochs=1).steps == whole[2:]


def test_resuming_from_validation_and_from_the_end_of_an_epoch_is_exact(tmp_path):
    def data():
        return tvdata.Combined({"short": member(3, val=Numbered(2)), "long": member(6)})

    options = {"max_epochs": None, "max_steps": 5}
    whole = run(data(), callbacks=[saver := SaveAtStartsToo(tmp_path)], **options).steps
    for path, done in saver.saved:
        if done == 3:
            assert run(data(), path, **options).steps == whole[3:], path.name


def test_the_members_that_have_a_split_evaluate_with_their_own_settings():
    named = module(val={"x": Numbered(1), "y": Numbered(1)}, output=("image", "label"))
    model = run(tvdata.Combined({"a": member(2, val=Numbered(1)), "b": member(2), "c": named}), max_epochs=1)
    assert model.validated == [(0, dict), (1, tuple), (2, tuple)]
    assert list(model.steps[0]) == ["a", "b"]


def test_the_checkpoint_has_the_preprocessing_of_the_member_that_validates(tmp_path):
    labelled = member(2, val=Numbered(1), eval_transforms=[T.CenterCrop(5)])
    run(tvdata.Combined({"unlabelled": member(2), "labelled": labelled}), saves=tmp_path, max_epochs=1)
    pipeline = tvdata.Pipeline.from_checkpoint(tmp_path / "1.ckpt", backend="torch")
    assert pipeline([sample(0)])["image"].shape[-1] == 5
    assert len(tvdata.DataModule.load_from_checkpoint(tmp_path / "1.ckpt").eval_transforms) == 1
    with pytest.raises(ValueError, match="trained on the members"):
        run(tvdata.Combined({"other": member(2)}), tmp_path / "1.ckpt")


def test_a_member_that_trains_on_what_another_holds_out_draws_a_warning(tmp_path):
    photos(tmp_path, 10)

    def both(unlabelled):
        labelled = module(sources.ImageFolder(tmp_path), val_fraction=0.3)
        tvdata.Combined({"labelled": labelled, "unlabelled": module(unlabelled)}).setup("fit")
        return next(labelled.batches("train"))["tvdata"]["index"].tolist()

    with pytest.warns(
        sources.DataWarning, match="'unlabelled' trains on 3 of the 3 samples in val of 'labelled'"
    ):
        trained = both(sources.ImageFolder(tmp_path / "cats"))
    with warnings.catch_warnings(action="error"):
        both(Subset(sources.ImageFolder(tmp_path / "cats"), trained))
        both(Naive(4))
        tvdata.Combined({"a": member(4, val=Numbered(4)), "b": member(4)}).setup("fit")


CROP = [T.RandomResizedCrop(3), T.ColorJitter(0.5)]


class Beside(tvdata.DataModule):
    """A stream and a map-style dataset in Lightning's own `CombinedLoader`."""

    def __init__(self, mode="max_size_cycle", streamed=4, indexed=12, kind=Naive):
        super().__init__(
            train=kind(streamed), train_transforms=CROP, batch_size=2, num_workers=0, backend="torch"
        )
        self.mode, self.other = mode, member(indexed)

    def train_dataloader(self):
        self.other.trainer = self.trainer
        loaders = {"stream": super().train_dataloader(), "indexed": self.other.train_dataloader()}
        return CombinedLoader(loaders, self.mode)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return {name: each and self.finish(each) for name, each in batch.items()}


def test_a_stream_that_lightning_cycles_is_drawn_afresh():
    short = samples(run(Beside()).steps, "stream")
    assert [label for label, _ in short[:12]] == [0, 1, 2, 3] * 3
    assert len({pixels for _, pixels in short}) == len(short) >= 24
    alone = module(Naive(4), train_transforms=CROP, batch_size=2).batches("train")
    assert short[:4] == [each for batch in alone for each in plain(batch)]


def test_a_stream_that_shuffles_itself_has_a_new_order_in_each_cycle():
    class Shuffling(Naive):
        def __iter__(self):
            return map(sample, random.sample(range(self.count), self.count))

    steps = run(Beside(streamed=8, indexed=24, kind=Shuffling), max_epochs=1).steps
    labels = [label for label, _ in samples(steps, "stream")]
    assert len({tuple(labels[start : start + 8]) for start in (0, 8, 16)}) == 3


def test_a_cycled_stream_of_large_images_is_cut_to_the_windows_of_its_own_cycle(monkeypatch):
    data = Beside()
    data.train_transforms = [T.RandomCrop(2)]
    whole = run(data, max_epochs=1).steps
    monkeypatch.setattr(stream_reader, "take_some", partial(trimming.take_some, limit=1))
    monkeypatch.setattr(trimming, "_SMALL_BYTES", 0)
    assert run(data, max_epochs=1).steps == whole


def test_a_loader_that_cycles_beside_a_stream_has_a_new_order_each_time():
    steps = run(Beside(streamed=32, indexed=8), max_epochs=1).steps
    labels = [label for label, _ in samples(steps, "indexed")]
    assert len({tuple(labels[start : start + 8]) for start in (0, 8, 16, 24)}) == 4


@pytest.mark.parametrize("lengths", [(6, 10), (10, 6)])
@pytest.mark.parametrize("mode", ["min_size", "max_size", "max_size_cycle"])
def test_beside_a_stream_resuming_is_exact_or_says_that_it_is_not(tmp_path, mode, lengths):
    whole = run(Beside(mode, *lengths), saves=tmp_path).steps
    per_epoch = len(whole) // 2
    for step in range(1, len(whole)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            rest = run(Beside(mode, *lengths), tmp_path / f"{step}.ckpt").steps
        warned = any("Lightning cycles a stream" in str(each.message) for each in caught)
        assert warned == (mode == "max_size_cycle" and step != per_epoch), step
        if not warned:
            assert rest == whole[step:], step
        elif step < per_epoch:
            assert rest[-per_epoch:] == whole[per_epoch:], step


def test_each_member_gets_a_preview(tmp_path):
    data = tvdata.Combined({"a": member(2), "b": member(2)})
    run(data, callbacks=[tvdata.LogPreview(samples=1, draws=1)], default_root_dir=tmp_path, max_epochs=1)
    assert sorted(path.parent.name for path in tmp_path.glob("preview/*/train-epoch-0.png")) == ["a", "b"]


def test_bad_members():
    one = member(2)
    for members, message in (
        ([one], "by name"),
        ({"a": Numbered(2)}, "Wrap a dataset"),
        ({"a": one, "b": one}, "two"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            tvdata.Combined(members)
    with pytest.raises(ValueError, match="'b' trains on an iterable dataset"):
        tvdata.Combined({"a": one, "b": module(Naive(4))}).train_dataloader()
    with pytest.raises(ValueError, match="no test data"):
        tvdata.Combined({"a": one}).test_dataloader()
