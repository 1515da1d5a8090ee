"""How many workers a rank gets, how they share batches, and how far they run ahead."""

import os
import threading
import time

import numpy as np
import pytest
import torch

import tvdata
from tvdata import parallel, sources
from tvdata.loading import cpus


@pytest.mark.parametrize(
    ("own", "machine", "files", "environment", "ranks", "expected"),
    [
        (16, 16, {"cpu.max": "max 100000"}, {}, 4, 4),
        (16, 16, {"cpu.max": "250000 100000"}, {}, 1, 3),
        (2, 2, {}, {}, 8, 1),
        (200, 200, {}, {}, 1, 32),
        (12, 96, {}, {}, 8, 12),
        (48, 96, {}, {}, 8, 12),
        (12, 96, {"cpu.max": "1600000 100000"}, {}, 8, 2),
        (16, 128, {"cpuset.cpus.effective": "0-7,64-70,90\n"}, {}, 4, 4),
        (32, 128, {}, {"SLURM_CPUS_ON_NODE": "32"}, 4, 8),
        (8, 128, {}, {"SLURM_CPUS_ON_NODE": "32"}, 4, 8),
        (16, 128, {}, {"TORCHELASTIC_RUN_ID": "none"}, 4, 4),
    ],
)
def test_auto_workers(monkeypatch, tmp_path, own, machine, files, environment, ranks, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cpus, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(os, "cpu_count", lambda: machine)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(own), raising=False)
    assert cpus.auto_workers(ranks) == expected
    assert cpus.auto_workers(ranks, may_be_bound=False) <= max(own // ranks, 1)


IMAGE = np.zeros((100, 100, 3), np.uint8)
BATCH_BYTES = 2 * 100 * 320 + 3000  # Two images whose lines are padded, and their tables.


class Noting:
    """Notes in a folder which samples were read, from any process."""

    def __init__(self, folder):
        self.folder = folder

    def __len__(self):
        return 60

    def record(self, index):
        (self.folder / str(index)).touch()
        return {"image": IMAGE, "worker": getattr(torch.utils.data.get_worker_info(), "id", -1)}


class OnThreads(Noting, sources.Source):
    pass


class InProcesses(Noting):
    __getitem__ = Noting.record


class Streamed(Noting, torch.utils.data.IterableDataset):
    __len__, share = None, (0, 1)

    def shard(self, num_shards, index):
        self.share = index, num_shards
        return self

    def __iter__(self):
        return map(self.record, range(self.share[0], 60 - 9 * self.share[0], self.share[1]))


def module(dataset, **options):
    return tvdata.DataModule(train=dataset, shuffle=False, batch_size=2, num_workers=3, **options)


def settled(folder, expected):
    """Return how many samples were read, once that is `expected` and has had time to grow."""
    deadline = time.monotonic() + 60
    while len(os.listdir(folder)) < expected and time.monotonic() < deadline:
        time.sleep(0.02)
    time.sleep(0.3)
    return len(os.listdir(folder))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("kind", "unbounded"), [(OnThreads, 4), (InProcesses, 6), (Streamed, 6)])
@pytest.mark.parametrize("fitting", [0, 1, 2, None])
def test_workers_run_no_further_ahead_than_the_budget(tmp_path, kind, unbounded, fitting):
    data = module(kind(tmp_path), prefetch_bytes=fitting and fitting * BATCH_BYTES)
    batches = data.batches("train")
    first = next(batches)
    expected = 2 * (1 + (unbounded if fitting is None else max(fitting, 1)))
    assert settled(tmp_path, expected) == expected
    seen, usual = (
        [(each["tvdata"]["index"].tolist(), each["worker"].tolist()) for each in run]
        for run in ([first, *batches], module(kind(tmp_path)).batches("train"))
    )
    assert seen == usual
    assert sum(len(indices) for indices, _ in seen) == (51 if kind is Streamed else 60)


def test_a_loader_that_is_left_halfway_keeps_no_more_than_its_share(tmp_path):
    train, day, night = (OnThreads(tmp_path / name) for name in ("train", "day", "night"))
    train.folder.mkdir(), day.folder.mkdir(), night.folder.mkdir()
    val = {"day": day, "night": night}
    data = tvdata.DataModule(
        train=train, val=val, batch_size=2, num_workers=8, prefetch_bytes=8 * BATCH_BYTES
    )
    passes = [data.batches(key) for key in ("val/day", "val/night", "train")]
    list(map(next, passes))
    assert (settled(day.folder, 6), settled(night.folder, 6), settled(train.folder, 10)) == (6, 6, 10)


class Gathering(Noting):
    """Gives a sample only once three workers have asked for one."""

    def __getitem__(self, index):
        (self.folder / str(os.getpid())).touch()
        assert settled(self.folder, 3) == 3
        return {"image": IMAGE}


class GatheringStream(torch.utils.data.IterableDataset):
    def __init__(self, folder):
        self.samples = Gathering(folder)

    def __iter__(self):
        return iter([self.samples[0]] * 6)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("kind", "prefetch_bytes"), [(Gathering, None), (GatheringStream, 0)])
def test_worker_processes_start_together(tmp_path, kind, prefetch_bytes):
    assert len(next(module(kind(tmp_path), prefetch_bytes=prefetch_bytes).batches("train"))["image"]) == 2


def test_all_threads_work_on_the_first_batch_and_on_no_other():
    class Meeting(sources.Source):
        def __len__(self):
            return 64

        def record(self, index):
            assert index < 16 or len(first) == 16
            if index < 16:
                barrier.wait(30)
                first.append(index)
            return {"image": IMAGE}

    barrier, first = threading.Barrier(4), []
    data = tvdata.DataModule(val=Meeting(), batch_size=16, num_workers=4)
    assert torch.cat([batch["tvdata"]["index"] for batch in data.batches("val")]).tolist() == list(range(64))


def test_spread_covers_each_row_once_and_raises_the_first_error():
    from concurrent.futures import ThreadPoolExecutor

    def failing(start, stop):
        time.sleep(0.05 * (start == 0))
        raise IndexError(start)

    rows = []
    with ThreadPoolExecutor(3, initializer=lambda: parallel.join(pool, 3)) as pool:
        jobs = [pool.submit(parallel.spread, lambda a, b: rows.extend(range(a, b)), 50) for _ in range(3)]
        assert [job.result(30) for job in jobs] == [None] * 3
        assert pool.submit(parallel.spread, failing, 50).exception(30).args == (0,)
    assert sorted(rows) == sorted([*range(50)] * 3)


def test_spread_waits_for_a_thread_that_it_was_told_had_not_started(monkeypatch):
    class Pool:
        def submit(self, work):
            threading.Thread(target=work).start()
            begun.wait(30)
            raise RuntimeError("can't start new thread")

    def work(start, stop):
        if start == 0:
            begun.set()
            time.sleep(0.2)
        rows.extend(range(start, stop))

    begun, rows = threading.Event(), []
    monkeypatch.setattr(parallel, "_team", threading.local())
    parallel.join(Pool(), 2)
    parallel.spread(work, 8)
    assert sorted(rows) == list(range(8))


def test_a_wrong_budget_is_refused():
    with pytest.raises(TypeError, match="prefetch_bytes must be an integer"):
        tvdata.DataModule(prefetch_bytes="1GB")
