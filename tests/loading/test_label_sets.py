import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tvdata.loading.labels import label_sets
from tvdata.sources import Arrays, Table

SETS = [[1, 0, 1], [0, 0, 0], [0, 0.5, 1]]
IMAGES = np.zeros((3, 4, 4, 3), np.uint8)


class Listed(list):
    def __init__(self, targets):
        super().__init__(IMAGES)
        self.targets = targets


@pytest.fixture
def table(tmp_path):
    (tmp_path / "0.png").write_bytes(b"never decoded")
    rows = "".join(f"0.png,{a},{b},{c}\n" for a, b, c in SETS)
    (tmp_path / "m.csv").write_text("image,a,b,c\n" + rows)
    return Table(tmp_path / "m.csv", label=["a", "b", "c"])


def test_label_vectors_are_known_through_wrappers(table):
    parts = [
        table,
        Arrays({"image": IMAGES, "label": SETS}),
        TensorDataset(torch.from_numpy(IMAGES), torch.tensor(SETS)),
        Listed(SETS),
    ]
    chosen = [11, 0, 5, 6, 4]
    sets = label_sets(Subset(ConcatDataset(parts), chosen))
    assert (sets.dtype, sets.tolist()) == (np.float32, [SETS[index % 3] for index in chosen])


def test_they_follow_the_class_list(table):
    assert label_sets(table.with_classes(["c", "x", "a", "b"]))[2].tolist() == [1, 0, 0, 0.5]


@pytest.mark.parametrize(
    "targets", [None, [0, 1, 0], [[0, 1], [1], []], [[0, 2]] * 3, [[-1, 1]] * 3, SETS[:2]]
)
def test_other_labels_are_no_sets(table, targets):
    assert label_sets(Listed(targets)) is None
    assert label_sets(ConcatDataset([table, Listed(targets)])) is None
