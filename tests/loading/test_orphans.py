"""Worker processes end with the process that started them, and not before."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch
from lightning.pytorch import seed_everything
from torch.utils.data import Dataset, IterableDataset

from tests.loading.runs import Model, fit, module, sample

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def survivors(pids):
    deadline = time.monotonic() + 30
    while any(map(alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(alive, pids))


@contextmanager
def killing(pids):
    try:
        yield
    finally:
        for pid in filter(alive, pids):
            os.kill(pid, signal.SIGKILL)


PARENT = """
import multiprocessing, sys, threading, time
from tvdata.workers import end_with_parent

def work(pipe):
    end_with_parent(0, then=pipe.send)
    pipe.send(pipe.recv())
    time.sleep(300)

if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(theirs,))
    starter = threading.Thread(target=lambda: (worker.start(), ours.recv()))
    starter.start(), starter.join(), theirs.close()
    # Such a process holds the pipe by which multiprocessing would tell that the parent has ended.
    later = multiprocessing.get_context(sys.argv[1]).Process(target=time.sleep, args=(300,))
    later.start()
    ours.send(worker.pid)
    print(ours.recv(), later.pid, flush=True)
    time.sleep(300)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_outlives_the_thread_that_started_it_but_not_the_process(tmp_path, method):
    (script := tmp_path / "parent.py").write_text(PARENT)
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, script, method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent, killing([parent.pid]):
        worker, later = map(int, parent.stdout.readline().split())
        with killing([worker, later]):
            assert alive(worker)
            parent.kill()
            assert not survivors([worker])


class Wordy(Dataset):
    """Its text travels through the workers' pipe, and is more than that holds."""

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return sample(index) | {"text": f"{index:0100000}"}


class WordyStream(IterableDataset):
    def __iter__(self):
        return map(Wordy().__getitem__, range(400))


def train_until_killed(dataset, pipe):
    def wait(_):
        pipe.send([child.pid for child in multiprocessing.active_children()])
        time.sleep(300)

    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    fit(module(dataset, num_workers=2), Model(wait))


@pytest.mark.parametrize("kind", [Wordy, WordyStream])
def test_workers_with_a_full_pipe_end_when_training_is_killed(kind):
    ours, theirs = multiprocessing.Pipe()
    parent = multiprocessing.get_context("fork").Process(target=train_until_killed, args=(kind(), theirs))
    parent.start()
    theirs.close()
    with killing([parent.pid]), killing(workers := ours.recv()):
        assert len(workers) == 2
        parent.kill()
        assert not survivors(workers)
    parent.join()


HALF_READ = """
import pathlib, sys
from tests.loading.runs import Naive, Numbered, module, photos
from tvdata import sources

photos(pathlib.Path(sys.argv[1]), 40)
held = []
for dataset in (sources.ImageFolder(sys.argv[1]), Numbered(400), Naive(400)):
    for workers in (0, 2):
        data = module(dataset, num_workers=workers)
        held += data.batches("train"), iter(data.train_dataloader())
print(len(list(map(next, held))))
"""


@pytest.mark.slow
def test_half_read_passes_end_quietly_at_exit(tmp_path):
    command = [sys.executable, "-c", HALF_READ, tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=240)
    assert (run.returncode, run.stdout) == (0, "12\n")
    assert "Traceback" not in run.stderr


class Seeded(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return sample(0) | {"label": torch.initial_seed() % 1000}


def test_a_user_s_worker_init_fn_runs():
    loader = (data := module(Seeded(), num_workers=1)).train_dataloader()
    loader.worker_init_fn = lambda worker: torch.manual_seed(70 + worker)
    assert [data.finish(packed)["label"].tolist() for packed in loader] == [[70] * 4]
    loader.close()


def test_lightning_s_worker_init_fn_runs(monkeypatch):
    def seeds(workers):
        seed_everything(3, workers=workers, verbose=False)
        return fit(module(Seeded(), num_workers=1))[0]["label"]

    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert seeds(False) == seeds(False) != seeds(True)
