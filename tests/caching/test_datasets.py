"""Users' datasets behind a cache: stored once while they stay the same, and again when they do not."""

import logging
import os
import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

import tvdata
from tests.caching.test_cache import assert_same, epoch
from tests.helpers import noise
from tvdata import sources
from tvdata.caching import store

COUNT = 30
UNPROBED = 1  # Not among the samples that are read to recognise a dataset.


class Labelled(Dataset):
    def __init__(self, held, read):
        self.held, self.read, self.log = held, read, logging.getLogger("data")
        self.itself = [self]

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return noise(9, 9, seed=index), int(self.read(self.held, index))


@dataclass(slots=True)
class Row:
    label: int


def labels(batches):
    return torch.cat([batch["label"] for batch in batches]).tolist()


def stored(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.bin"))


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda ids: pd.DataFrame({"id": ids, "name": "x"}), lambda held, i: held["id"][i]),
        (
            lambda ids: [{"objects": [{"id": [n]}]} for n in ids],
            lambda held, i: held[i]["objects"][0]["id"][0],
        ),
        (lambda ids: SimpleNamespace(ids=ids), lambda held, i: held.ids[i]),
        (lambda ids: [Row(n) for n in ids], lambda held, i: held[i].label),
        (lambda ids: {str(i) for i, n in enumerate(ids) if n}, lambda held, i: str(i) in held),
    ],
    ids=["frame", "nested", "object", "slots", "set"],
)
@pytest.mark.usefixtures("no_comparison")
def test_one_corrected_label_is_noticed_however_it_is_held(tmp_path, hold, read):
    ids = [0] * COUNT
    epoch(Labelled(hold(ids.copy()), read), tmp_path)
    size = stored(tmp_path)
    epoch(Labelled(hold(ids.copy()), read), tmp_path)
    assert stored(tmp_path) == size
    ids[UNPROBED] = 1
    assert labels(epoch(Labelled(hold(ids), read), tmp_path)) == ids


@pytest.mark.usefixtures("no_comparison")
def test_annotations_behind_a_link_are_noticed_and_logs_are_not(tmp_path):
    root, notes, cache = tmp_path / "root", tmp_path / "notes", tmp_path / "root" / "cache"
    (root / "wandb").mkdir(parents=True)
    notes.mkdir()
    (root / "labels").symlink_to(notes)
    (notes / "loop").symlink_to(root)
    for index in range(COUNT):
        (notes / f"{index}.txt").write_text("0")
    dataset = Labelled(root, lambda held, i: (held / "labels" / f"{i}.txt").read_text())
    epoch(dataset, cache)
    size = stored(cache)
    (root / "wandb" / "summary.json").write_text("{}")
    epoch(dataset, cache)
    assert stored(cache) == size
    (notes / f"{UNPROBED}.txt").write_text("12")
    assert labels(epoch(dataset, cache))[UNPROBED] == 12


def photos(root, classes="ab"):
    for number, name in enumerate(classes * 3):
        if not (path := root / name / f"{number}.png").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(noise(14, 15, seed=number)).save(path)
    return root


def tensors(_):
    return TensorDataset(torch.arange(9 * 64).view(9, 1, 8, 8).byte(), torch.arange(9))


def hugging_face(_):
    images = [Image.fromarray(noise(9, 9, seed=n)) for n in range(9)]
    return datasets.Dataset.from_dict({"img": images, "label": range(9)}).cast_column("img", datasets.Image())


def joined(root):
    folders = [torchvision.datasets.ImageFolder(photos(root / name, name)) for name in ("ab", "bc")]
    return ConcatDataset([Subset(folders[0], [4, 0]), folders[1]])


def transformed(root):
    v2 = torchvision.transforms.v2
    return torchvision.datasets.ImageFolder(photos(root), v2.Compose([v2.ToImage(), v2.CenterCrop(9)]))


@pytest.mark.parametrize("make", [tensors, hugging_face, joined, transformed])
def test_an_unchanged_dataset_is_stored_once(tmp_path, make):
    expected, sizes = epoch(make(tmp_path / "data")), set()
    for dataset in (make(tmp_path / "data"), pickle.loads(pickle.dumps(make(tmp_path / "data")))):
        assert_same(epoch(dataset, tvdata.Cache(tmp_path / "cache", on_device=True)), expected)
        sizes.add(stored(tmp_path / "cache"))
    assert len(sizes) == 1


def test_fields_name_a_tuple_s_values(tmp_path):
    samples = [(noise(9, 9, seed=n), noise(9, 9)[..., 0] % 4, n) for n in range(3)]
    fields = {"photo": "image", "seg": "mask", "id": "keep"}
    assert_same(epoch(samples, tmp_path, fields=fields), epoch(samples, fields=fields))


def test_a_transform_that_seldom_applies_is_refused(tmp_path):
    for seed in range(5):
        torch.manual_seed(seed)
        with pytest.raises(ValueError, match="returns another sample each time"):
            epoch(Labelled(None, lambda *_: torch.rand(()) < 0.04), tmp_path)


def test_any_error_in_a_sample_is_left_to_on_error(tmp_path):
    with pytest.warns(UserWarning, match="sample 0"):
        batches = epoch(Labelled(None, lambda _, i: i // i), tmp_path, on_error="skip", max_skipped=0.5)
    assert np.flatnonzero(batches[0]["tvdata"]["filler"]).tolist() == [0]


def test_an_unreadable_file_does_not_ask_for_write_access(tmp_path, monkeypatch):
    (photos(tmp_path / "data") / "a" / "0.png").write_bytes(b"no image")

    def run():
        with pytest.warns(UserWarning, match=r"0\.png"):
            source = sources.ImageFolder(tmp_path / "data")
            return epoch(source, tmp_path / "cache", on_error="skip", max_skipped=0.5)

    expected = run()
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.delattr(store.Store, "writing")
    assert_same(run(), expected)


def test_the_order_of_a_table_of_functions_does_not_count(tmp_path, fills):
    for table in ({"a": labels, "b": stored}, {"b": stored, "a": labels}):
        epoch(Labelled(table, lambda *_: 0), tmp_path)
    assert fills == [COUNT]
