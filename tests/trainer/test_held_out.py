"""What a checkpoint knows of the splits' members, and says when they have moved."""

import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset, random_split
from torchvision.datasets import ImageFolder as TorchvisionFolder

import tvdata
from tests.trainer.runs import WEIGHTS_ONLY, Model, trainer
from tvdata import sources

STAGES = ["fit", "validate", "test", "predict"]
STORED = json.loads(Path(__file__).with_name("held_out_states.json").read_text())


class Noting(Model):
    test_step = Model.validation_step


def photos(root, numbers=range(40)):
    for number in numbers:
        (root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), number).save(root / "ab"[number % 2] / f"{number + 100}.png")
    return root


def module(**options):
    predict = [{"image": np.zeros((4, 4, 3), np.uint8)}]
    return tvdata.DataModule(predict=predict, batch_size=64, num_workers=0, backend="torch", **options)


def split(dataset):
    return module(train=dataset, val_fraction=0.2, test_fraction=0.2)


def trained(data, path, ckpt_path=None, epochs=1):
    run = trainer(max_epochs=epochs)
    run.fit(Noting(), data, ckpt_path=ckpt_path, **WEIGHTS_ONLY)
    run.save_checkpoint(path)
    return path


def said(data, path, stage="test"):
    """Return the warnings about held-out samples that running a stage from a checkpoint gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        getattr(trainer(max_epochs=3), stage)(Noting(), datamodule=data, ckpt_path=path, **WEIGHTS_ONLY)
    return "\n".join(str(each.message) for each in caught if re.search("held.out", str(each.message)))


def files(data, key):
    return {path for batch in data.batches(key) for path in batch["path"]}


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_counts_the_samples_that_were_trained_on(tmp_path, stage):
    first = split(sources.ImageFolder(root := photos(tmp_path / "photos")))
    path = trained(first, tmp_path / "run.ckpt")
    assert not said(split(sources.ImageFolder(root)), path, stage)
    later = split(sources.ImageFolder(photos(root, [40, 41])))
    text = said(later, path, stage)
    for key in ("val", "test"):
        leaked = len(files(first, "train") & files(later, key))
        assert leaked
        assert f"trained on {leaked} of the 8 samples that are now held out as {key}" in text


@pytest.mark.parametrize("read", [sources.ImageFolder, TorchvisionFolder])
def test_moved_data_is_the_same_data(tmp_path, read):
    path = trained(split(read(photos(tmp_path / "here"))), tmp_path / "run.ckpt")
    root = (tmp_path / "here").rename(tmp_path / "there")
    assert not said(split(read(root)), path)
    (root / "a" / "100.png").rename(root / "b" / "999.png")
    assert "The checkpoint was trained on" in said(split(read(root)), path)


def test_a_resumed_run_remembers_what_its_first_part_trained_on(tmp_path):
    first = trained(split(sources.ImageFolder(root := photos(tmp_path / "photos"))), tmp_path / "1.ckpt")
    later = split(sources.ImageFolder(photos(root, [40])))
    with pytest.warns(sources.DataWarning, match="held out"):
        second = trained(later, tmp_path / "2.ckpt", first, epochs=2)
    assert "The checkpoint was trained on" in said(later, second)
    assert not said(later, trained(later, tmp_path / "afresh.ckpt"))


def test_separate_folders_are_judged_by_their_files(tmp_path):
    train, test = (sources.ImageFolder(photos(tmp_path / name, range(6))) for name in ("train", "test"))
    path = trained(module(train=train, test=test), tmp_path / "run.ckpt")
    other = sources.ImageFolder(photos(tmp_path / "other", range(8)))
    assert not said(module(train=train, test=other), path)
    assert not said(module(test=other), path)
    assert "trained on 2 of the 2 samples" in said(module(test=Subset(train, [0, 4])), path)


def tensors(count, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (count, 3, 4, 4), np.uint8)
    return TensorDataset(torch.from_numpy(pixels), torch.zeros(count, dtype=torch.int64))


def test_a_user_s_own_random_split_is_compared_by_index(tmp_path):
    def parts(seed):
        train, test = random_split(tensors(40), [30, 10], torch.Generator().manual_seed(seed))
        return {"train": train, "test": test}

    path = trained(module(**parts(0)), tmp_path / "run.ckpt")
    assert not said(module(**parts(0)), path)
    leaked = len(set(parts(0)["train"].indices) & set(parts(1)["test"].indices))
    assert f"trained on {leaked} of the 10 samples" in said(module(**parts(1)), path)


def test_the_record_follows_subsets_that_are_given_other_indices(tmp_path):
    train, test = random_split(tensors(40), [20, 20])
    first = trained(data := module(train=train, test=test), tmp_path / "1.ckpt")
    train.indices, test.indices = test.indices, train.indices
    assert not said(data, trained(data, tmp_path / "2.ckpt"))
    assert "trained on 20 of the 20 samples" in said(data, first)


@pytest.mark.parametrize("changed", [tensors(41), tensors(40, seed=1)], ids=["longer", "other rows"])
def test_changed_samples_without_files_may_have_leaked(tmp_path, changed):
    path = trained(split(tensors(40)), tmp_path / "run.ckpt")
    assert not said(split(tensors(40)), path)
    assert "may now be held out as test" in said(split(changed), path)


@pytest.fixture
def rows():
    return pytest.importorskip("datasets").Dataset.from_dict({"image": [Image.new("RGB", (4, 4))] * 20})


def test_hugging_face_s_own_split_is_compared(tmp_path, rows):
    path = trained(module(**rows.train_test_split(seed=0)), tmp_path / "run.ckpt")
    assert not said(module(**rows.train_test_split(seed=0)), path)
    assert "may now be held out as test" in said(module(**rows.train_test_split(seed=1)), path)


@pytest.mark.parametrize(("seed", "workers"), [(1, 0), (0, 2)])
def test_a_cut_stream_is_compared_by_its_shuffle_and_its_readers(tmp_path, rows, seed, workers):
    def cut(seed, workers):
        stream = rows.to_iterable_dataset(num_shards=2).shuffle(seed=seed)
        data = module(train=stream.skip(4).shuffle(), test=stream.take(4))
        data.num_workers = workers
        return data

    path = trained(cut(0, 0), tmp_path / "run.ckpt")
    assert not said(cut(0, 0), path)
    assert re.search(r"held out as test: train was skip\(4\) of shuffle", said(cut(seed, workers), path))


def test_streams_that_are_only_shortened_are_not_compared(rows):
    def shortened(workers):
        train, test = (rows.to_iterable_dataset(num_shards=2).take(4) for _ in range(2))
        return tvdata.DataModule(train=train, test=test, num_workers=workers)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        shortened(2).load_state_dict(shortened(0).state_dict())


def test_the_record_of_many_samples_is_small_and_estimates_the_leak():
    whole = TensorDataset(torch.zeros(200_000, 1, 1, 1))
    state = module(train=Subset(whole, range(150_000))).state_dict()
    assert len(pickle.dumps(state)) < 12_000
    later = module(train=Subset(whole, range(100_000)), test=Subset(whole, range(100_000, 200_000)))
    with pytest.warns(UserWarning) as caught:
        later.load_state_dict(state)
    estimate = int(re.search(r"about (\d+) of the 100000", str(caught[0].message))[1])
    assert estimate == pytest.approx(50_000, rel=0.15)


def table(root, rows):
    lines = "".join(f"{'ab'[number % 2]}/{number + 100}.png,{'ab'[number % 2]}\n" for number in rows)
    (photos(root, rows) / "list.csv").write_text("image,label\n" + lines)
    return sources.Table(root / "list.csv")


ROWS = {"distinct": [*range(20)], "repeated": [*range(10)] * 2}


def with_state(tmp_path, state):
    checkpoint = torch.load(trained(split(tensors(20)), tmp_path / "run.ckpt"), weights_only=True)
    torch.save(checkpoint | {"DataModule": state}, tmp_path / "run.ckpt")
    return tmp_path / "run.ckpt"


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("version", ["1", "2"])
def test_stored_states_are_compared(tmp_path, version, stage):
    """The file is never regenerated. Release 0.1.0 wrote its version 1."""
    stored = STORED[version]["distinct"]
    path, same = with_state(tmp_path, stored["state"]), split(table(tmp_path / "same", ROWS["distinct"]))
    assert not said(same, path, stage)
    assert next(same.batches("test"))["tvdata"]["index"].tolist() == stored["test"]
    assert "trained on" in said(split(table(tmp_path / "longer", range(21))), path, stage)


@pytest.mark.parametrize("stage", ["fit", "test"])
def test_a_state_from_before_rows_were_grouped_by_image_draws_a_warning(tmp_path, stage):
    path = with_state(tmp_path, STORED["1"]["repeated"]["state"])
    assert "split_seed=0, by image" in said(split(table(tmp_path / "data", ROWS["repeated"])), path, stage)
