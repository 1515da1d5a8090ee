"""Groups and folds, beside scikit-learn's splitters."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from torch.utils.data import ConcatDataset, Subset

from tests.loading.runs import Model, Naive, Numbered, module, photos, trainer
from tvdata import sources
from tvdata import transforms as T
from tvdata.datamodule import prepared


def labelled(labels):
    return sources.Arrays({"image": np.zeros((len(labels), 4, 4, 3), np.uint8), "label": np.asarray(labels)})


def members(train, **options):
    parts = prepared(module(train, **options))[0].build().parts
    return {key: part.indices for key, part in parts.items()}


def folds_of(train, count, **options):
    return [members(train, folds=count, fold=fold, **options)["val"] for fold in range(count)]


def patients(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(60), rng.integers(1, 14, 60)))
    own = rng.choice(3, 60, p=[0.6, 0.3, 0.1])[groups]
    return np.where(rng.random(len(groups)) < 0.7, own, 0), groups


def imbalance(folds, labels):
    """Return the chi-square of the folds' class counts."""
    even = np.bincount(labels) / len(folds)
    return sum(((np.bincount(labels[fold], minlength=len(even)) - even) ** 2 / even).sum() for fold in folds)


@pytest.mark.parametrize("seed", range(4))
def test_folds_are_stratified_as_scikit_learn_s_are(seed):
    labels, _ = patients(seed)
    ours = folds_of(labelled(labels), 5, split_seed=seed)
    theirs = [test for _, test in StratifiedKFold(5).split(labels, labels)]
    counts = [np.sort([np.bincount(labels[fold]) for fold in each], 0) for each in (ours, theirs)]
    assert np.array_equal(*counts)
    assert sorted(map(len, ours)) == sorted(map(len, theirs))
    assert np.sort(np.concatenate(ours)).tolist() == list(range(len(labels)))


def test_grouped_folds_cover_every_sample_once_and_are_as_even_as_scikit_learn_s():
    scores = []
    for seed in range(8):
        labels, groups = patients(seed)
        ours = folds_of(labelled(labels), 5, groups=groups, split_seed=seed)
        assert np.sort(np.concatenate(ours)).tolist() == list(range(len(labels)))
        assert sum(len(set(groups[fold])) for fold in ours) == 60
        theirs = [test for _, test in StratifiedGroupKFold(5).split(labels, labels, groups)]
        scores.append([(imbalance(each, labels), np.ptp(list(map(len, each)))) for each in (ours, theirs)])
    ours, theirs = np.sum(scores, 0)
    assert (ours <= theirs * (1.1, 1)).all()  # Classes nearly as even, and sizes at least as even.


@pytest.mark.parametrize("held", [{"val_fraction": 0.2}, {"folds": 4, "fold": 3}])
@pytest.mark.parametrize("seed", range(3))
def test_no_group_is_in_two_splits(held, seed):
    labels, groups = patients(seed)
    parts = members(labelled(labels), groups=[f"p{each}" for each in groups], test_fraction=0.15, **held)
    assert np.sort(np.concatenate(list(parts.values()))).tolist() == list(range(len(labels)))
    assert sum(len(set(groups[part])) for part in parts.values()) == 60
    assert len(parts["test"]) == pytest.approx(0.15 * len(labels), abs=7)
    assert all(2 in labels[part] for part in parts.values())
    alone = members(labelled(labels), groups=torch.from_numpy(groups), test_fraction=0.15)
    assert alone["test"].tolist() == parts["test"].tolist()


def test_folds_are_pinned_and_follow_split_seed_alone():
    train, groups = labelled([0, 1] * 6), np.arange(12) // 2
    assert members(train, folds=3, seed=5)["val"].tolist() == [3, 4, 5, 10]
    assert members(train, folds=3, fold=1, groups=groups)["val"].tolist() == [6, 7, 8, 9]
    assert members(train, folds=3, split_seed=1)["val"].tolist() != [3, 4, 5, 10]


def test_a_rare_one_of_several_labels_reaches_every_fold():
    labels = np.ones((60, 2), np.float32)
    labels[5:, 1] = 0
    assert [labels[fold, 1].sum() for fold in folds_of(labelled(labels), 5)] == [1] * 5


def test_a_sample_counts_for_its_rarest_label():
    labels = np.zeros((40, 3), np.float32)
    labels[:, 0], labels[:10, 1], labels[:20, 2] = 1, 1, 1
    for seed in range(4):
        folds = folds_of(labelled(labels), 5, split_seed=seed)
        assert [labels[fold].sum(0).tolist() for fold in folds] == [[8, 2, 4]] * 5


def test_a_held_out_share_of_groups_has_its_share_of_a_rare_class():
    labels, groups = np.zeros(100, int), np.arange(100) // 2
    labels[1:20:2] = 1  # It is never the class of a group's first sample.
    for seed in range(6):
        held = members(labelled(labels), val_fraction=0.2, groups=groups, split_seed=seed)["val"]
        assert labels[held].sum() == 2


def table(root, patients, images=None):
    paths = photos(root, len(patients))
    rows = {
        "image": [paths[n].name for n in images or range(len(paths))],
        "label": "cat",
        "patient": patients,
    }
    pd.DataFrame(rows).to_csv(root / "rows.csv", index=False)
    return sources.Table(root / "rows.csv", root=root / "cats")


def test_a_column_names_the_groups_through_wrappers(tmp_path):
    one, two = table(tmp_path / "1", list("abcabc")), table(tmp_path / "2", list("cba"))
    folds = folds_of(ConcatDataset([Subset(one, [5, 0, 1]), two]), 3, groups="patient")
    assert sorted(fold.tolist() for fold in folds) == [[0, 3], [1, 5], [2, 4]]


def test_ids_that_one_table_has_as_numbers_and_another_as_text_are_one_group(tmp_path):
    ids = [[1, 2, 3], ["3", "x", "1"], [2, 0.5, 1]]
    train = ConcatDataset([table(tmp_path / str(number), each) for number, each in enumerate(ids)])
    folds = folds_of(train, 5, groups="patient")
    assert sorted(fold.tolist() for fold in folds) == [[0, 5, 8], [1, 6], [2, 3], [4], [7]]


@pytest.mark.parametrize("form", [torch.tensor, np.array, lambda n: ("site", torch.tensor([n]))])
def test_groups_are_told_apart_by_value(form):
    folds = folds_of(Numbered(9), 3, groups=[form(n % 3) for n in range(9)])
    assert sorted(fold.tolist() for fold in folds) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_groups_that_share_an_image_are_one(tmp_path):
    train = table(tmp_path, list("aabbccdd"), [0, 1, 1, 2, 2, 3, 4, 5])
    for groups in ("patient", lambda dataset: dataset.column("patient")):
        assert sorted(fold.tolist() for fold in folds_of(train, 2, groups=groups)) == [
            [0, 1, 2, 3, 4, 5],
            [6, 7],
        ]
    assert all(sum(row in fold for row in (1, 2)) != 1 for fold in folds_of(train, 6))
    for seed in range(6):
        held = members(train, val_fraction=0.25, groups="patient", split_seed=seed)["val"]
        assert held.tolist() in ([0, 1, 2, 3, 4, 5], [6, 7])


def test_a_group_in_a_table_of_its_own_draws_a_warning(tmp_path):
    train, test = table(tmp_path / "1", list("abc")), table(tmp_path / "2", list("xb"))
    with pytest.warns(
        sources.DataWarning, match="1 values of 'patient' are in both train and test, first 'b'"
    ):
        members(train, test=test, groups="patient")
    with warnings.catch_warnings(action="error"):
        members(train, predict=test, groups="patient")


def test_resuming_with_other_groups_is_not_taken_for_exact():
    first, second = (module(Numbered(8), folds=2, groups=np.arange(8) // size) for size in (2, 4))
    with pytest.warns(UserWarning) as caught:
        second.load_state_dict(first.state_dict())
    assert any("not exact" in str(each.message) and "groups" in str(each.message) for each in caught)


def test_out_of_fold_predictions_cover_every_sample_once():
    seen = []
    for fold in range(3):
        data = module(Numbered(10), folds=3, fold=fold, predict="val", predict_transforms=[T.CenterCrop(2)])
        seen += [label for batch in trainer().predict(Model(), data) for label in batch]
    assert sorted(seen) == list(range(10))
    shapes = [next(data.batches(split))["image"].shape[-1] for split in ("val", "predict")]
    assert shapes == [8, 2]


def test_predicting_on_named_sets():
    data = module(
        test={"a": Numbered(2), "b": Numbered(3)}, predict="test", eval_transforms=[T.CenterCrop(2)]
    )
    model = Model()
    model.predict_step = lambda batch, batch_idx, dataloader_idx=0: batch["label"].tolist()
    assert trainer().predict(model, data) == [[[0, 1]], [[0, 1, 2]]]
    assert next(data.batches("predict/b"))["image"].shape == (3, 3, 2, 2)
    with pytest.raises(ValueError, match="no val data"):
        module(Numbered(4), predict="val").predict_dataloader()


def test_a_fold_replaces_val_and_its_fraction():
    assert len(members(Numbered(10), folds=2, val_fraction=0.1)["val"]) == 5
    with pytest.warns(UserWarning, match="val is not used"):
        parts = members(Numbered(10), folds=2, val={"a": Numbered(3)})
    assert {key: len(each) for key, each in parts.items()} == {"train": 5, "val": 5}


def test_scoring_another_fold_s_checkpoint_draws_a_warning(tmp_path):
    fitted = trainer(limit_val_batches=0)
    fitted.fit(Model(), module(Numbered(10), folds=2, fold=0))
    fitted.save_checkpoint(tmp_path / "0.ckpt")
    with pytest.warns(sources.DataWarning, match="trained on 5 of the 5 samples"):
        trainer().validate(Model(), module(Numbered(10), folds=2, fold=1), tmp_path / "0.ckpt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 1}, "needs the number of folds"),
        ({"folds": 1}, "folds must be"),
        ({"folds": 3, "fold": 3}, "numbered 0 to 2"),
        ({"folds": 5}, "train has 4"),
        ({"folds": 3, "groups": [0, 0, 1, 1]}, "train has 2"),
        ({"folds": 2, "groups": [0, 1]}, "groups has 2 values"),
        ({"folds": 2, "groups": dict(enumerate("aabb"))}, "not be a dict"),
        ({"folds": 2, "groups": pd.DataFrame(np.eye(4))}, "not a frame"),
        ({"folds": 2, "groups": "patient"}, "not a Table"),
        ({"folds": 2, "groups": np.zeros((4, 2))}, "one number or string per sample"),
        ({"folds": 2, "groups": np.array([0, 1, np.nan, 2])}, "no value for sample 2"),
        ({"folds": 2, "groups": pd.Series([0, None, 1, 2], dtype="Int64")}, "no value for sample 1"),
        ({"folds": 2, "groups": ["a", "b", "c", ""]}, "no value for sample 3"),
        ({"val_fraction": 0.2, "groups": [7] * 4}, "has 1 groups"),
        ({"folds": 2, "train": Naive(4)}, "no indices for folds"),
        ({"folds": 2, "train": None}, "folds holds out part of train"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        members(**{"train": Numbered(4), **options})
