"""`epoch_size`, `ClassBatches`, and balancing several labels."""

from collections import Counter

import numpy as np
import pytest

import tvdata
from tests.helpers import noise
from tests.loading.runs import Model, Naive, Numbered, fit, module, trainer
from tvdata import sources
from tvdata import transforms as T
from tvdata.loading.weights import chances
from tvdata.trainer import running

CROP = [T.RandomResizedCrop(4)]
LABELS = np.repeat(np.arange(6), [20, 9, 8, 5, 4, 2])


def labelled(labels=LABELS):
    images = np.stack([noise(8, 8, seed=n) for n in range(len(labels))])
    return sources.Arrays({"image": images, "label": labels})


def indices(data, epoch=0):
    return [n for batch in data.batches("train", epoch=epoch) for n in batch["tvdata"]["index"].tolist()]


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("size", [4, 10, 25])
def test_epochs_of_any_size_go_through_the_usual_order(size, shuffle):
    sized, usual = (module(Numbered(10), epoch_size=each, shuffle=shuffle) for each in (size, None))
    assert len(sized.train_dataloader()) == -(-size // 4)
    seen = [n for epoch in range(100 // size) for n in indices(sized, epoch)]
    assert seen == [n for epoch in range(10) for n in indices(usual, epoch)]


def test_epoch_size_with_weights_and_with_repeats():
    assert indices(module(Numbered(3), epoch_size=7, sample_weights=[0, 1, 0])) == [1] * 7
    data = module(Numbered(4), epoch_size=5, repeats=2, shuffle=False)
    assert [indices(data, epoch) for epoch in (0, 1)] == [[0, 0, 1, 1, 2], [3, 3, 0, 0, 1]]


def test_a_sample_that_comes_again_gets_new_draws():
    (batch,) = module(Numbered(1), epoch_size=4, train_transforms=CROP).batches("train")
    assert len(batch["image"].flatten(1).unique(dim=0)) == 4


@pytest.mark.parametrize("options", [{"epoch_size": 70}, {"sampler": tvdata.ClassBatches(2, 2)}])
def test_resuming_is_exact(tmp_path, options):
    def data():
        return module(labelled(), train_transforms=CROP, **options)

    stopped = trainer(max_steps=21, max_epochs=2)
    stopped.fit(Model(), data())
    stopped.save_checkpoint(tmp_path / "a.ckpt")
    assert fit(data(), ckpt_path=tmp_path / "a.ckpt", max_epochs=2) == fit(data(), max_epochs=2)[21:]


@pytest.mark.parametrize("world", [1, 2, 5])
def test_each_rank_s_batch_has_its_classes_and_samples(monkeypatch, world):
    seen = []
    for rank in range(world):
        monkeypatch.setattr(running, "ranks", lambda _, rank=rank: (rank, world))
        data = tvdata.DataModule(
            train=labelled(),
            sampler=tvdata.ClassBatches(3, 4),
            epoch_size=120,
            num_workers=0,
            backend="torch",
        )
        for batch in data.batches("train"):
            labels, own = batch["label"].view(3, 4), batch["tvdata"]["index"].view(3, 4).tolist()
            assert (labels == labels[:, :1]).all()
            assert len(labels.unique()) == 3
            assert not batch["tvdata"]["filler"].any()
            assert [len(set(row)) for row in own] == [2 if LABELS[row[0]] == 5 else 4 for row in own]
            seen += [n for row in own for n in row]
    assert Counter(LABELS[seen].tolist()) == dict.fromkeys(range(6), 20)
    assert set(seen) == set(range(len(LABELS)))


def test_class_batches_change_with_the_epoch_and_leave_out_what_is_held_out_or_unlabelled():
    data = module(labelled(np.r_[LABELS, -1, -1]), sampler=tvdata.ClassBatches(2, 2), val_fraction=0.25)
    held = {n for batch in data.batches("val") for n in batch["tvdata"]["index"].tolist()}
    epochs = [indices(data, epoch) for epoch in range(4)]
    assert epochs[0] != epochs[1]
    assert not {n for each in epochs for n in each} & (held | {48, 49})


def test_balancing_several_labels_draws_a_class_and_then_a_sample():
    labels = np.array([[1, 0, 0]] * 4 + [[1, 1, 0], [0, 0, 0], [0, 0, 0]], np.float32)
    expected = np.array([1 / 5] * 4 + [1 / 5 + 1, 1 / 2, 1 / 2]) / 3
    assert chances("balanced", labelled(labels), None) == pytest.approx(expected)
    assert chances("balanced", labelled(labels), np.array([0, 4])) == pytest.approx([1 / 4, 3 / 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch_size": 0}, "epoch_size must be"),
        ({"epoch_size": 3, "sampler": lambda *_: [0]}, "Drop epoch_size"),
        ({"epoch_size": 3, "train": Naive(4)}, "no indices for epoch_size"),
        ({"sampler": tvdata.ClassBatches(2, 3)}, "batches of 6, but batch_size is 4"),
        ({"sampler": tvdata.ClassBatches(2, 2), "repeats": 2}, "does not go with repeats"),
        ({"sampler": tvdata.ClassBatches(2, 2), "train": Numbered(8)}, "known without decoding"),
        ({"sampler": tvdata.ClassBatches(7, 1), "batch_size": 7}, "but train has 6"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        module(**{"train": labelled(), **options}).train_dataloader()
