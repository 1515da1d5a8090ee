"""A store holds the same pixels once, says when half of it is dead, and can be compacted."""

import errno
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torchvision
from filelock import FileLock
from PIL import Image
from torch.utils.data import Dataset

import tvdata
from tests.caching.test_cache import assert_same, epoch
from tests.caching.test_datasets import photos, stored
from tests.helpers import noise
from tests.loading.test_orphans import killing, survivors
from tvdata import sources
from tvdata.caching import store
from tvdata.caching.compaction import compact
from tvdata.cli import main

pytestmark = pytest.mark.filterwarnings("error:.*holds earlier versions")
KINDS = [sources.ImageFolder, torchvision.datasets.ImageFolder]
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """Hydra writes where it is started."""
    monkeypatch.chdir(tmp_path_factory.mktemp("run"))


def linked(root, other):
    other.symlink_to(root)
    return other


def with_other_rights(root, _):
    for path in root.rglob("*.png"):
        path.chmod(0o600)
    return root


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [Path.rename, shutil.copytree, linked, with_other_rights])
def test_the_same_files_take_no_more_room(tmp_path, kind, change):
    epoch(kind(photos(tmp_path / "a")), cache := tmp_path / "cache")
    size, dataset = stored(cache), kind(change(tmp_path / "a", tmp_path / "b"))
    assert_same(epoch(dataset, cache), epoch(dataset))
    assert stored(cache) == size


class Configured(Dataset):
    def __init__(self, **config):
        self.config = config

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return noise(40, 40, seed=index + 10 * self.config.get("seed", 0)), torch.tensor(index)


def test_a_new_learning_rate_takes_no_more_room(tmp_path):
    sizes = {epoch(Configured(rate=rate), tmp_path) and stored(tmp_path) for rate in (0.1, 0.2, 0.3)}
    assert len(sizes) == 1


def test_damaged_pixels_are_not_taken_for_the_same(tmp_path):
    epoch(Configured(), tmp_path)
    with next(tmp_path.rglob("*.bin")).open("r+b") as file:
        file.write(b"damage")
    with pytest.warns(UserWarning, match="Sample 0 of Configured"):
        assert_same(epoch(Configured(), tmp_path), epoch(Configured()))


def rewritten(root, version):
    for number, path in enumerate(sorted(photos(root).rglob("*.png"))):
        Image.fromarray(noise(40, 40, seed=100 * version + number)).save(path)
    return root


@pytest.fixture(params=KINDS)
def half_dead(request, tmp_path):
    """A dataset, and a cache that holds it and an earlier version."""
    epoch(request.param(rewritten(tmp_path / "data", 1)), cache := tmp_path / "cache")
    with pytest.warns(UserWarning, match=r"5.% of the cache .* earlier versions .* cache\.compact=true"):
        epoch(dataset := request.param(rewritten(tmp_path / "data", 2)), cache)
    gc.collect()
    return dataset, cache


def test_compacting_drops_earlier_versions_and_keeps_other_data(half_dead, tmp_path, fills, capsys):
    dataset, cache = half_dead
    others = sources.ImageFolder(rewritten(tmp_path / "other", 3)), Configured(seed=1)
    for each in (dataset, *others):
        epoch(each, tmp_path / "alone"), epoch(each, cache)
    gc.collect()
    main(["cache", f"data.cache={cache}", "cache.compact=true"])
    assert "MB before" in capsys.readouterr().out
    fills.clear()
    for each in (dataset, *others):
        assert_same(epoch(each, cache), epoch(each))
    assert (fills, stored(cache)) == ([], stored(tmp_path / "alone"))


def test_a_variant_is_kept_until_it_has_been_unused_for_long(tmp_path, fills, monkeypatch):
    def kept(*options):
        main(["cache", f"data.cache={{folder:{tmp_path},key:1}}", "cache.compact=true", *options])
        return len(store.Store(tmp_path / "full-size").digests())

    epoch(Configured(seed=1), tmp_path)
    (use,) = tmp_path.rglob("uses/*")
    os.utime(use, (time.time() - 3 * 86_400,) * 2)
    with pytest.warns(UserWarning, match="cache.unused_days"):
        epoch(Configured(seed=2), tmp_path)
    assert [kept(), kept("cache.unused_days=4"), kept("cache.unused_days=2")] == [20, 20, 10]
    assert_same(epoch(Configured(seed=2), tmp_path), epoch(Configured(seed=2)))
    assert fills == [10, 10]


def test_the_version_that_was_opened_last_is_the_live_one(tmp_path, fills):
    for key in ("a", "b", "a"):
        epoch(Configured(), tvdata.Cache(tmp_path, key=key))
    compact(tmp_path / "full-size")
    epoch(Configured(), tvdata.Cache(tmp_path, key="a"))
    assert (fills, len(store.Store(tmp_path / "full-size").digests())) == ([10, 10], 10)


def test_a_run_goes_on_beside_a_compaction(half_dead):
    dataset, cache = half_dead
    data = tvdata.DataModule(val=dataset, cache=cache, batch_size=2, num_workers=0)
    expected, running, size = list(data.batches("val")), data.batches("val"), stored(cache)
    first = next(running)
    compact(cache / "full-size")
    assert_same([first, *running], expected)
    assert_same(list(pickle.loads(pickle.dumps(data)).batches("val")), expected)  # As a spawned process does.
    del data, running
    gc.collect()
    compact(cache / "full-size")
    assert stored(cache) <= size / 2


def compact_until_killed(folder, owner, name, calls):
    left, original = iter(range(calls, -1, -1)), getattr(owner, name)
    setattr(owner, name, lambda *a: original(*a) if next(left) else os.kill(os.getpid(), signal.SIGKILL))
    store._COMMIT_SECONDS = 0
    compact(folder)


@pytest.mark.parametrize(
    "moment", [(store.Writer, "add", 4), (Path, "replace", 0), (Path, "unlink", 0), (store.Store, "sweep", 1)]
)
def test_a_killed_compaction_loses_nothing(half_dead, fills, moment):
    (dataset, cache), size = half_dead, stored(half_dead[1])
    (process := FORK.Process(target=compact_until_killed, args=(cache / "full-size", *moment))).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    fills.clear()
    assert_same(epoch(dataset, cache), epoch(dataset))
    gc.collect()
    compact(cache / "full-size")
    assert not fills
    assert stored(cache) <= size / 2


def test_a_compaction_that_fills_the_disk_leaves_the_store_as_it_was(half_dead, monkeypatch, fills):
    def append(writer, values, append=store.Writer._append):
        if writer.size:
            raise OSError(errno.ENOSPC, "No space left")
        return append(writer, values)

    (dataset, cache), size = half_dead, stored(half_dead[1])
    monkeypatch.setattr(store.Writer, "_append", append)
    with pytest.raises(OSError, match="No space left"):
        compact(cache / "full-size")
    fills.clear()
    assert_same(epoch(dataset, cache), epoch(dataset))
    assert (fills, stored(cache)) == ([], size)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["cache.compact=true"], "There is no cache in"),
        (["cache.unused_days=3"], "Add cache.compact=true"),
        (["cache.compact=true", "cache.unused_days=-1"], "cache.unused_days must be"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        main(["cache", f"data.cache={tmp_path}", *options])


def test_waiting_for_the_lock_is_announced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(store, "_SILENT_SECONDS", 0)
    (tmp_path / "full-size").mkdir()
    with ThreadPoolExecutor(1) as pool:
        with FileLock(tmp_path / "full-size" / "lock"):
            waiting, said = pool.submit(epoch, Configured(), tmp_path), ""
            for _ in range(3000):
                if (said := said + capsys.readouterr().err).endswith("\n") or waiting.done():
                    break
                time.sleep(0.01)
        assert f"Waiting for another process to finish writing the cache '{tmp_path}" in said
        assert_same(waiting.result(), epoch(Configured()))


class Large(Dataset):
    """A chunk of its samples is more than the workers' pipe holds."""

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return noise(100, 100, seed=index), 0


def build_until_killed(folder, pipe):
    def wait(*_):
        pipe.send([child.pid for child in multiprocessing.active_children()])
        time.sleep(300)

    store.Writer.add = wait
    tvdata.DataModule(train=Large(), cache=folder, num_workers=2).train_dataloader()


def test_the_workers_of_a_killed_build_end_and_free_the_lock(tmp_path):
    ours, theirs = multiprocessing.Pipe()
    (parent := FORK.Process(target=build_until_killed, args=(tmp_path, theirs))).start()
    theirs.close()
    with killing([parent.pid]), killing(workers := ours.recv()):
        assert len(workers) == 2
        parent.kill()
        assert not survivors(workers)
    parent.join()
    with FileLock(tmp_path / "full-size" / "lock", timeout=10) as lock:
        assert lock.is_locked
