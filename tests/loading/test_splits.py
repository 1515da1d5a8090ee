import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder as TorchvisionFolder

from tvdata import sources
from tvdata.loading.holding import hold_out
from tvdata.loading.labels import labels_of
from tvdata.loading.splits import Splits

LABELS = np.repeat([0, 1, 2, 3], [100, 50, 49, 1])


@pytest.mark.parametrize("labels", [LABELS, None])
def test_parts_are_disjoint_seeded_and_independent(labels):
    parts = hold_out(200, labels, {"val": 0.1, "test": 0.2}, 0)
    assert {split: len(part) for split, part in parts.items()} == {"train": 140, "val": 20, "test": 40}
    assert sorted(np.concatenate(list(parts.values()))) == list(range(200))
    assert hold_out(200, labels, {"val": 0.1}, 0)["val"].tolist() == parts["val"].tolist()
    assert hold_out(200, labels, {"val": 0.1}, 1)["val"].tolist() != parts["val"].tolist()


def test_parts_are_stratified_and_a_lone_sample_is_trained_on():
    parts = hold_out(200, LABELS, {"val": 0.1, "test": 0.2}, 0)
    assert np.bincount(LABELS[parts["val"]]).tolist() == [10, 5, 5]
    assert np.bincount(LABELS[parts["test"]]).tolist() == [20, 10, 10]


def test_nothing_left_to_train_on():
    with pytest.raises(ValueError, match="none of train's 1 samples"):
        hold_out(1, None, {"val": 0.1}, 0)


def test_labels_through_wrappers():
    tensors = TensorDataset(torch.zeros(3, 1), torch.tensor([4, 5, 6]))
    joined = ConcatDataset([Subset(tensors, [2, 0]), tensors])
    assert labels_of(joined).tolist() == [6, 4, 4, 5, 6]
    assert labels_of(ConcatDataset([tensors, [0]])) is None
    assert Splits({"train": joined}).num_classes == 7


def folder(root, classes):
    for name in classes:
        (root / name).mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(root / name / "0.png")
    return root


def labels(dataset):
    samples = [dataset[i] for i in range(len(dataset))]
    return [int(sample["label"] if isinstance(sample, dict) else sample[1]) for sample in samples]


@pytest.mark.parametrize("read", [sources.ImageFolder, TorchvisionFolder])
def test_a_class_missing_from_one_split(tmp_path, read):
    val = read(folder(tmp_path / "val", "ac"))
    wrapped = ConcatDataset([Subset(val, [1]), val])
    splits = Splits({"train": read(folder(tmp_path / "train", "abc")), "val": wrapped})
    assert splits.classes == ["a", "b", "c"]
    assert labels(splits.parts["val"].whole) == labels_of(splits.parts["val"].whole).tolist() == [2, 0, 2]
    assert labels(wrapped) == [1, 0, 1]


@pytest.mark.parametrize("read", [sources.ImageFolder, TorchvisionFolder])
def test_a_class_missing_from_train(tmp_path, read):
    given = {"train": read(folder(tmp_path / "train", "ac")), "val": read(folder(tmp_path / "val", "bc"))}
    with pytest.warns(UserWarning, match=r"train lacks 1 .*\['b'\]"):
        splits = Splits(given)
    assert [labels(part.whole) for part in splits.parts.values()] == [[0, 2], [1, 2]]


def test_folders_to_predict_on_add_no_class(tmp_path):
    given = {key: sources.ImageFolder(folder(tmp_path / key, key[:2])) for key in ("train", "predict")}
    with pytest.warns(UserWarning, match="predict has classes that the other splits lack"):
        assert Splits(given).classes == ["r", "t"]


def test_labels_that_cannot_be_renumbered(tmp_path):
    train = TorchvisionFolder(folder(tmp_path / "train", "abc"))
    val = TorchvisionFolder(folder(tmp_path / "val", "ac"), target_transform=float)
    with pytest.raises(ValueError, match="val numbers its classes differently"):
        Splits({"train": train, "val": val})


def numbered(root, ids):
    """Return torchvision's dataset of a folder per name, with the labels `ids`."""

    class Numbered(TorchvisionFolder):
        def find_classes(self, directory):
            return sorted(ids), ids

    return Numbered(folder(root, ids))


@pytest.mark.parametrize(
    ("train", "val", "classes", "expected"),
    [
        ({"a": 2, "b": 0, "c": 1}, {"a": 2, "c": 1}, ["b", "c", "a"], [2, 1]),
        ({"a": 2, "b": 0, "c": 1}, {"a": 0, "b": 1, "c": 2}, ["b", "c", "a"], [2, 0, 1]),
        ({"a": 0, "b": 1, "c": 2}, {"a": 9, "c": 4}, ["a", "b", "c"], [0, 2]),
        ({"a": 1, "b": 3}, {"b": 3}, ["(unused 0)", "a", "(unused 2)", "b"], [3]),
        ({"a": 0, "b": 0, "c": 1}, {"b": 0, "c": 1}, ["a", "c", "(unused 2)"], [0, 1]),
        ({"a": 7, "b": 10**9}, {"b": 0}, None, [10**9]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_dataset_s_own_class_to_idx(tmp_path, train, val, classes, expected):
    given = {"train": numbered(tmp_path / "train", train), "val": numbered(tmp_path / "val", val)}
    splits = Splits(given)
    assert splits.classes == classes
    assert [labels(part.whole) for part in splits.parts.values()] == [list(train.values()), expected]


def test_a_source_follows_the_class_to_idx_of_train(tmp_path):
    val = sources.ImageFolder(folder(tmp_path / "val", "abc"))
    with pytest.warns(UserWarning, match=r"train lacks 1 .*\['b'\]"):
        splits = Splits({"train": numbered(tmp_path / "train", {"a": 1, "c": 0}), "val": val})
    assert (splits.classes, labels(splits.parts["val"].whole)) == (["c", "a", "b"], [1, 2, 0])


def test_class_to_idx_without_classes(tmp_path):
    given = {"train": TorchvisionFolder(folder(tmp_path / "train", "abc"))}
    given["val"] = TorchvisionFolder(folder(tmp_path / "val", "bc"))
    del given["train"].classes, given["val"].classes
    splits = Splits(given)
    assert (splits.classes, labels(splits.parts["val"].whole)) == (["a", "b", "c"], [1, 2])


def test_a_class_to_idx_that_the_labels_contradict_is_ignored(tmp_path):
    train = TorchvisionFolder(folder(tmp_path, "bc"))
    train.class_to_idx = {"a": 0, "b": 1, "c": 2}
    assert Splits({"train": train}).classes == ["b", "c"]


def test_classes_that_one_split_merges_and_another_tells_apart_are_refused(tmp_path):
    given = {"train": numbered(tmp_path / "train", {"a": 0, "b": 1})}
    with pytest.raises(ValueError, match=r"val numbers its classes differently.*class_to_idx"):
        Splits(given | {"val": numbered(tmp_path / "val", {"a": 0, "b": 0})})
