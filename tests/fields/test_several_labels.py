"""Label fields beside the first, which have classes of their own."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset

import tvdata
from tests.helpers import run
from tvdata import sources
from tvdata import transforms as T
from tvdata.preview import sheet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IMAGE = np.zeros((4, 4, 3), np.uint8)
SAMPLES = [{"image": IMAGE, "label": row % 3, "colour": row} for row in range(6)]


@pytest.mark.parametrize("options", [{"num_classes": 6}, {"classes": list("abcdef")}])
def test_each_label_is_mixed_with_its_own_number_of_classes(options):
    batch = run([T.MixUp(num_classes=3)], SAMPLES, fields={"colour": {"kind": "label", **options}})
    assert (batch["label"].shape, batch["colour"].shape) == ((6, 3), (6, 6))
    assert (batch["colour"] > 0).sum(1).tolist() == [2] * 6
    torch.testing.assert_close(batch["colour"].view(6, 2, 3).sum(1), batch["label"])


def test_a_label_without_a_count_borrows_that_of_the_first_and_says_so():
    with pytest.warns(UserWarning, match="'colour' is mixed with 6 classes, like 'label'") as caught:
        batch = run([T.MixUp(num_classes=6)], SAMPLES, fields={"colour": "label"})
    assert ([each.category for each in caught], batch["colour"].shape) == ([UserWarning], (6, 6))
    with pytest.raises(ValueError, match=r"key 'colour': 3 is not one of 3 classes.*'num_classes': N"):
        run([T.MixUp(num_classes=3)], SAMPLES, fields={"colour": "label"})


@pytest.fixture
def table(tmp_path):
    def make(name, *colours):
        for row in range(len(colours)):
            Image.fromarray(IMAGE).save(tmp_path / f"{name}{row}.png")
        rows = "".join(f"{name}{row}.png,{'ab'[row % 2]},{each}\n" for row, each in enumerate(colours))
        (tmp_path / f"{name}.csv").write_text("image,label,colour\n" + rows)
        return sources.Table(tmp_path / f"{name}.csv", columns={"colour": "label"})

    return make


def colours(data, split):
    return next(data.batches(split))["colour"].tolist()


@pytest.mark.parametrize("cached", [False, True])
def test_the_tables_of_all_splits_share_a_columns_classes(table, tmp_path, cached):
    first, val = table("first", "red", "green"), table("val", "red", "blue")
    data = tvdata.DataModule(
        train=ConcatDataset([first, table("second", "blue", "red")]),
        val=val,
        train_transforms=[T.MixUp()],
        batch_size=4,
        num_workers=0,
        cache=tmp_path / "cache" if cached else None,
    )
    batch = next(data.batches("train"))
    assert (data.classes, batch["label"].shape, colours(data, "val")) == (["a", "b"], (4, 2), [2, 0])
    assert batch["colour"].shape == (4, 3)
    assert (val.fields["colour"]["classes"], val[0]["colour"]) == (["blue", "red"], 1)


def test_classes_that_train_lacks_come_last_with_a_warning(table):
    data = tvdata.DataModule(train=table("t", "red", "green"), val=table("v", "blue", "red"), num_workers=0)
    with pytest.warns(sources.DataWarning, match="val has classes in 'colour' that train lacks: 'blue'"):
        assert colours(data, "val") == [2, 1]


@pytest.mark.parametrize(
    "options, message", [({"classes": ["red", "green"]}, "other"), ({"num_classes": 3}, "2")]
)
def test_fields_cannot_contradict_a_tables_classes(table, options, message):
    fields = {"colour": {"kind": "label", **options}}
    data = tvdata.DataModule(val=table("v", "red", "green"), fields=fields, num_workers=0)
    with pytest.raises(ValueError, match=rf"fields\['colour'\].* {message} classes"):
        colours(data, "val")


class Own(sources.Source):
    def __init__(self, classes, colours):
        self.classes, self.fields = classes, {"colour": {"kind": "label", "classes": colours}}

    def __len__(self):
        return 3

    def record(self, index):
        return {"image": IMAGE, "label": index % 2, "colour": index}


def test_a_new_class_list_renumbers_only_the_label_that_it_belongs_to():
    source = Own(["a", "b"], list("xyz")).with_classes(["b", "a"])
    assert [(sample["label"], sample["colour"]) for sample in source] == [(1, 0), (0, 1), (1, 2)]


def test_sources_that_disagree_on_a_labels_classes_are_reported():
    data = tvdata.DataModule(train=Own(["a", "b"], list("xyz")), val=Own(["a", "b"], list("zyx")))
    with pytest.warns(sources.DataWarning, match="val lists other classes in 'colour'"):
        data.setup("fit")


def test_a_preview_names_each_label_by_its_own_classes(table, monkeypatch):
    rows = []
    monkeypatch.setattr(sheet, "arrange", rows.extend)
    tvdata.DataModule(train=table("t", "red", "green"), num_workers=0).preview(samples=[0], draws=1)
    assert rows[0][1].caption == ["a", "colour: red"]
