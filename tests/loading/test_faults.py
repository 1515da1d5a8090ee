"""How runs end when something breaks, and the known traps of loader workers, under a real Trainer."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import get_worker_info

from tests.loading.runs import Model, Naive, Numbered, fit, module, photos, real, sample, starting_by
from tvdata import sources
from tvdata import transforms as T

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resources():
    """The threads, child processes and descriptors of this process."""
    descriptors = set()
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            descriptors.add(f"{link.name}: {link.readlink()}")
    return {*threading.enumerate(), *multiprocessing.active_children(), *descriptors}


@pytest.fixture(scope="module")
def _warm():
    fit(module(Numbered(4), num_workers=1))


@pytest.fixture
def nothing_left(_warm):
    before, handler = resources(), signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)  # Lightning ignores it after a Ctrl-C.
    for _ in range(100):  # A queue's feeder thread ends a moment after it is told to.
        if not resources() - before:
            break
        time.sleep(0.05)
        gc.collect()
    assert not resources() - before


@pytest.fixture(params=["threads", "processes", "stream"])
def dataset(request, tmp_path):
    if request.param == "threads":
        photos(tmp_path, 40)
        return sources.ImageFolder(tmp_path)
    return Numbered(40) if request.param == "processes" else Naive(40)


def assert_no_workers():
    assert not multiprocessing.active_children()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tvdata")]


def test_an_exception_in_training_step_ends_the_workers(dataset, nothing_left):
    with pytest.raises(ZeroDivisionError) as _held:
        fit(module(dataset, num_workers=2), Model(lambda _: 1 / 0))
    assert_no_workers()


def test_ctrl_c_ends_the_workers(dataset, nothing_left):
    def interrupt(_):
        for pid in [*(child.pid for child in multiprocessing.active_children()), os.getpid()]:
            os.kill(pid, signal.SIGINT)  # A terminal signals them all.

    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = Model(lambda model: len(model.steps) == 3 and interrupt(model))
    with pytest.raises(SystemExit) as _held:
        fit(module(dataset, num_workers=2), model)
    assert len(model.steps) == 3
    assert model.trainer.interrupted
    assert_no_workers()


@pytest.mark.parametrize("kind", [Numbered, Naive])
def test_a_killed_worker_ends_the_run(kind, nothing_left):
    model = Model(lambda model: len(model.steps) == 1 and multiprocessing.active_children()[0].kill())
    with pytest.raises(RuntimeError, match=r"worker \(pid.*(killed by signal|exited unexpectedly)"):
        fit(module(kind(400), num_workers=2), model)
    assert_no_workers()


class Cramped(Numbered):
    """Caps its own worker's file sizes, which stops shared memory as a full mount does."""

    def __getitem__(self, index):
        import resource

        assert get_worker_info() is not None
        resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256))
        return sample(index)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_full_shared_memory_names_the_remedies(on_error, nothing_left):
    with pytest.raises(RuntimeError, match=r"shared memory.*--shm-size.*num_workers=0") as caught:
        fit(module(Cramped(40), num_workers=1, on_error=on_error))
    assert_no_workers()
    name = str(caught.value).rpartition("</")[2].partition(">")[0]
    assert name.startswith("torch_")
    assert not Path("/dev/shm", name).exists()


def test_annotations_are_not_python_objects_that_each_worker_would_copy(tmp_path):
    def objects(count):
        table = tmp_path / f"{count}.csv"
        table.write_text("image,label\n" + f"cats/{path.name},cat\n" * count)
        tracemalloc.start()
        datamodule = module(sources.Table(table), num_workers=1, val_fraction=0.1)
        loader = datamodule.train_dataloader()
        blocks = len(tracemalloc.take_snapshot().traces)
        tracemalloc.stop()
        assert len(fit(datamodule, limit_train_batches=2)) == 2 < len(loader)
        return blocks

    (path,) = photos(tmp_path, 1)
    assert objects(100) + 1000 > objects(10000)


class ManyTensors(Numbered):
    def __getitem__(self, index):
        return sample(index) | {f"extra{key}": torch.zeros(index + 1) for key in range(50)}


def test_a_batch_of_many_tensors_takes_one_descriptor(nothing_left):
    counts = []
    fit(
        module(ManyTensors(16), num_workers=1),
        Model(lambda _: counts.append(sum("/dev/shm/torch" in str(each) for each in resources()))),
    )
    assert 1 <= max(counts) <= 4


def test_workers_that_outlive_an_epoch_follow_it():
    def run(workers, model):
        return fit(
            module(Numbered(8), train_transforms=[T.RandomCrop(4)], num_workers=workers), model, max_epochs=3
        )

    pids = set()
    steps = run(2, Model(lambda _: pids.update(child.pid for child in multiprocessing.active_children())))
    assert len(pids) == 2
    assert steps == run(0, Model())
    assert real(steps, epoch=0) != real(steps, epoch=1)


def test_a_packed_batch_that_a_user_holds_is_never_refilled(dataset):
    class Holder(Model):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            held.append(batch)
            return batch

    held, datamodule = [], module(dataset, num_workers=2, train_transforms=[T.RandomCrop(4)])
    steps = fit(datamodule, Holder(), max_epochs=2)
    assert len(steps) == 20
    assert [datamodule.finish(each)["image"].flatten(1).tolist() for each in held] == [
        s["image"] for s in steps
    ]


def test_workers_fork_after_numba_has_run():
    def run(workers):
        options = {"train_transforms": [T.Resize(5)], "backend": "numba"}
        return fit(
            starting_by("fork" if workers else None, module(Numbered(8), num_workers=workers, **options))
        )

    assert run(0) == run(2)


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_fresh_workers_get_the_same_batches_and_the_pixel_limit(tmp_path, monkeypatch, method):
    paths = photos(tmp_path, 6)
    Image.fromarray(np.zeros((80, 80), np.uint8)).save(paths[2])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    dataset = list(zip(paths, range(6), strict=True))
    options = {"train_transforms": [T.RandomCrop(4)], "on_error": "skip"}
    datamodule = starting_by(method, module(dataset, num_workers=1, **options))
    assert fit(datamodule) == fit(module(dataset, **options))
    (message,) = datamodule.skipped["train"]
    assert "002.jpg': its 80 x 80 pixels exceed the limit of 2000" in message
