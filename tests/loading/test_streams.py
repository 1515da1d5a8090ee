"""Iterable datasets under a real Trainer."""

import json
import multiprocessing
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

import tvdata
from tests.helpers import as_float
from tests.loading.runs import Model, Naive, fit, module, photos, real, sample, trainer
from tests.loading.stream_kinds import COUNT, KINDS, SplitByWorker, Unseeded, hugging_face, write_shards
from tvdata import transforms as T

ALL = list(range(COUNT))


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    pytest.importorskip("webdataset")
    pytest.importorskip("datasets")
    folder = tmp_path_factory.mktemp("shards")
    write_shards(folder)
    return folder


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_sample_comes_once_an_epoch(shards, kind, workers):
    steps = fit(module(KINDS[kind](shards), num_workers=workers), max_epochs=2)
    for epoch in (0, 1):
        assert sorted(real(steps, epoch=epoch)) == ALL
        assert len(set(real(steps, "index", epoch))) == COUNT
    assert not multiprocessing.active_children()


def test_hugging_face_features_give_the_image_and_the_classes(shards):
    datamodule = module(hugging_face(shards))
    assert datamodule.num_classes == COUNT
    torch.testing.assert_close(next(datamodule.batches("train"))["img"][1], as_float(sample(1)["image"]))


def test_batches_of_an_unsplit_stream_depend_on_seed_and_epoch_alone():
    def run(workers, seed=0):
        options = {"train_transforms": [T.RandomCrop(4)], "num_workers": workers, "seed": seed}
        return fit(module(SplitByWorker(COUNT), **options), max_epochs=2)

    before = random.getstate()
    steps = run(0)
    assert random.getstate() == before
    assert steps == run(2) != run(0, seed=1)
    assert real(steps, epoch=0) != real(steps, epoch=1)


def test_workers_that_see_different_orders_are_refused():
    assert sorted(real(fit(module(Unseeded(COUNT), num_workers="auto")))) == ALL
    with pytest.raises(ValueError, match=r"different samples.*shard\(num_shards, index\)"):
        fit(module(Unseeded(COUNT), num_workers=2))
    assert not multiprocessing.active_children()


def test_predict_reads_a_stream():
    predictions = trainer().predict(Model(), datamodule=module(predict=Naive(9), num_workers=2))
    assert predictions == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]


class Saver(Callback):
    def __init__(self, folder):
        self.folder, self.saved = folder, []

    def save(self, run, model, *_):
        self.saved.append((self.folder / f"{len(self.saved)}.ckpt", len(model.steps)))
        run.save_checkpoint(self.saved[-1][0])

    on_train_batch_end = on_train_epoch_end = on_train_epoch_start = save


@pytest.mark.parametrize("estimate", [False, True])
@pytest.mark.parametrize("limit", [None, 2])
def test_a_repeatable_stream_resumes_exactly(tmp_path, estimate, limit):
    def run(**options):
        datamodule = module(SplitByWorker(10), train_transforms=[T.RandomCrop(4)])
        return fit(datamodule, Model(estimate=estimate), max_epochs=3, limit_train_batches=limit, **options)

    saver = Saver(tmp_path)
    steps = run(callbacks=[saver])
    assert [path.name for path, done in saver.saved if run(ckpt_path=path) != steps[done:]] == []


@pytest.mark.parametrize(
    "options", [{"val_fraction": 0.1}, {"sample_weights": "balanced"}, {"sampler": max}, {"repeats": 2}]
)
def test_options_that_need_indices_are_refused(options):
    with pytest.raises(ValueError, match=f"iterable dataset.*{next(iter(options))}"):
        fit(module(Naive(9), **options))


def test_an_empty_stream_is_an_error():
    with pytest.raises(ValueError, match="train stream gave no batch"):
        fit(module(Naive(0)))


def test_bad_files_of_a_stream_are_named_or_skipped(tmp_path):
    paths = photos(tmp_path, 9)
    for bad in (1, 8):
        paths[bad].write_bytes(b"")

    class Files(Naive):
        def __iter__(self):
            return ((path, number) for number, path in enumerate(paths))

    with pytest.raises(tvdata.SampleError, match=r"001\.jpg.*empty"):
        fit(module(Files(9)))
    with pytest.warns(UserWarning, match="Skipped") as caught:
        steps = fit(module(Files(9), on_error="skip"), max_epochs=2)
    assert [len(step["label"]) for step in steps] == [4, 4, 1] * 2
    assert real(steps) == [0, 2, 3, 4, 5, 6, 7]
    assert sum("Skipped" in str(each.message) for each in caught) == 2


@pytest.fixture(scope="module")
def ranks(shards):
    launch = ["-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command = [
        *launch,
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "-m",
        "tests.loading.stream_kinds",
    ]
    subprocess.run([sys.executable, *command, shards], cwd=Path(__file__).parents[2], check=True, timeout=240)
    return [json.loads((shards / f"rank{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("kind", [*KINDS, "presplit", "one sample"])
@pytest.mark.slow
def test_two_ranks_take_equal_steps_and_see_each_sample_once(ranks, kind):
    first, second = (rank[kind] for rank in ranks)
    expected = [0] if kind == "one sample" else ALL
    assert len(first["steps"]) == len(second["steps"])
    assert sorted(real(first["steps"] + second["steps"])) == expected
    assert sorted(first["validated"] + second["validated"]) == expected


@pytest.mark.slow
def test_drop_last_ends_the_epoch_with_the_shorter_share(ranks):
    first, second = (rank["drop_last"]["steps"] for rank in ranks)
    assert len(first) == len(second) == 4
    assert len(np.unique(real(first + second))) == 16


@pytest.mark.slow
def test_ranks_that_see_different_orders_both_stop(ranks):
    assert all("different samples" in rank["unseeded"] for rank in ranks)
