"""Two CPU ranks on loopback. Starting them is slow, so each launch runs all of `ranks.py`."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from tests.trainer.ranks import SAMPLINGS
from tests.trainer.runs import DATA, Model, SaveEverywhere, epochs, fit, module

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_together(commands, log):
    with log.open("w") as output:
        options = {"cwd": Path(__file__).parents[2], "stdout": output, "stderr": output}
        processes = [subprocess.Popen(command, start_new_session=True, **options) for command in commands]
    try:
        for process in processes:
            assert process.wait(400) == 0, log.read_text()[-6000:]
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@pytest.fixture(scope="module", params=[1, 2], ids=["ddp on one node", "torchrun on two nodes"])
def nodes(request):
    return request.param


@pytest.fixture(scope="module")
def folder(nodes, tmp_path_factory):
    return tmp_path_factory.mktemp(f"nodes{nodes}")


@pytest.fixture(scope="module")
def ranks(nodes, folder):
    """What each rank saw."""
    program = ["-m", "tests.trainer.ranks", str(folder), str(nodes), str(2 // nodes)]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--local-addr=127.0.0.1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    launchers = [[]] if nodes == 1 else [[*torchrun, f"--node-rank={node}"] for node in range(nodes)]
    with patch.dict(os.environ, LOOPBACK, OMP_NUM_THREADS="1"):
        fit(module(seed=7), callbacks=SaveEverywhere(folder / "alone"), max_epochs=1)
        run_together([[sys.executable, *launcher, *program] for launcher in launchers], folder / "log")
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


def joined(first, second):
    """The steps of two ranks as those of one. They must be equally many."""
    return [sorted(a + b) for a, b in zip(first, second, strict=True)]


def together(ranks, name):
    return joined(ranks[0][name], ranks[1][name])


@pytest.mark.slow
def test_ranks_together_see_what_one_process_sees(ranks):
    for name, sampling in SAMPLINGS.items():
        assert together(ranks, name) == epochs(module(**sampling), 2), name
    assert together(ranks, "fabric") == together(ranks, "plain loop") == epochs(module(), 2)
    assert [[index for index, _ in step] for step in together(ranks, "overfit")] == [[0, 1, 2, 3]] * 2
    assert together(ranks, "own seeds") == epochs(module(seed=5), 2)


@pytest.mark.slow
def test_metrics_and_predictions_count_each_sample_once(ranks):
    once = [(0, index) for index in range(11)] + [(1, 0)]
    assert sorted(ranks[0]["validated"] + ranks[1]["validated"]) == sorted(once * 2)
    predicted = []
    for rank in ranks:
        assert rank["tested"] == [{"mean index": 5}]
        assert rank["written"] == [indices for indices, _ in rank["predicted"]]
        predicted += [row for batch in rank["predicted"] for row in zip(*batch, strict=True)]
    assert sorted(predicted) == sorted([(index, False) for index in range(11)] + [(0, True)])


@pytest.mark.slow
def test_resume_from_every_step_on_two_ranks_or_one(ranks, folder):
    whole = epochs(module(), 2)[:5]
    assert {done for _, done, _ in ranks[0]["resumed"]} == {1, 2, 3, 4, 5}
    for (name, done, first), (_, _, second) in zip(*(rank["resumed"] for rank in ranks), strict=True):
        assert joined(first, second) == whole[done:], name
        assert fit(module(), Model(one_cycle=True), folder / name, max_steps=5).steps == whole[done:], name
    assert together(ranks, "from one rank") == epochs(module(seed=7), 2)[2:]
    assert "Resuming is not exact" not in (folder / "log").read_text()


@pytest.mark.slow
def test_data_is_prepared_once_a_node_and_set_up_on_every_rank(ranks, nodes):
    assert [rank["calls"] for rank in ranks] == [[True, False], [True, False] if nodes == 2 else [False]]


class Spawned(Model):
    def on_fit_end(self):
        torch.save((self.steps, self.validated), f"{self.trainer.default_root_dir}/{self.global_rank}.pt")


@pytest.mark.slow
def test_ddp_spawn_resumes_one_rank_s_run(tmp_path):
    os.environ.update(LOOPBACK)
    fit(module(seed=7), callbacks=SaveEverywhere(tmp_path), max_epochs=1)
    options = {"strategy": "ddp_spawn", "devices": 2, "default_root_dir": tmp_path, "max_epochs": 2}
    fit(module(batch_size=2, val=DATA), Spawned(), tmp_path / "1.ckpt", **options)
    (steps, validated), (other_steps, other_validated) = (torch.load(tmp_path / f"{r}.pt") for r in (0, 1))
    assert joined(steps, other_steps) == epochs(module(seed=7), 2)[2:]
    assert sorted(validated + other_validated) == sorted([(0, index) for index in range(11)] * 2)


def test_ranks_that_ask_for_classes_before_a_trainer_download_in_turn(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    downloads = []

    def download():
        if not downloads:
            time.sleep(0.2)
            downloads.append(1)
        return DATA

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda dm: dm.num_classes, [module(train=download) for _ in range(2)])) == [2, 2]
    assert downloads == [1]


def test_the_example_model_leaves_filler_out():
    model = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_model.py"))["Model"](2)
    model.log = lambda *_, **__: None
    image = torch.ones(2, 3, 16, 16)
    guess = model.network(image).argmax(1)[0]
    filler = torch.tensor([False, True])
    batch = {"image": image, "label": torch.stack([guess, 1 - guess]), "tvdata": {"filler": filler}}
    model.validation_step(batch)
    assert model.accuracy.compute() == 1
    alone = torch.nn.functional.cross_entropy(model.network(image[:1]), guess[None])
    torch.testing.assert_close(model.training_step(batch), alone)
