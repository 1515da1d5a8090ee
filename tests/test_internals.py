"""Names each private part of another library that tvdata relies on, so that an upgrade says what changed.

Mend a failure here in the module of `tvdata/internals` that has the library's name.
"""

import ast
import inspect
from operator import attrgetter
from pathlib import Path

import lightning as L
import pytest
import torch
from lightning.pytorch.demos.boring_classes import BoringModel
from torch.utils.data import DataLoader

import tvdata

LIBRARIES = ("torch", "lightning", "pytorch_lightning", "datasets")


def lacking(value, names):
    def has(name):
        try:
            attrgetter(name)(value)
        except AttributeError:
            return False
        return True

    return [name for name in names.split() if not has(name)]


def test_torch():
    names = "_check _C._remove_worker_pids UntypedStorage._new_shared utils.data._utils.worker._worker_info"
    assert lacking(torch, names) == []


def test_torchs_loader():
    loader = DataLoader(range(9), num_workers=1, persistent_workers=True)
    running = iter(loader)
    try:
        assert lacking(loader, "_get_iterator _iterator check_worker_number_rationality") == []
        names = """_dataset _num_workers _prefetch_factor _process_data _send_idx _shutdown_workers _task_info
            _tasks_outstanding _try_put_index _worker_pids_set _workers _workers_status"""
        assert lacking(running, names) == []
        assert type(running).__name__ == "_MultiProcessingDataLoaderIter"
        assert running._task_info == {0: (0,), 1: (0,)}, "_task_info maps each pending task to its worker"
        assert list(inspect.signature(running._process_data).parameters)[0:1] == ["data"]
    finally:
        running._shutdown_workers()


def test_lightning(tmp_path):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = L.Trainer(accelerator="cpu", max_steps=2, limit_val_batches=0, **quiet)
    trainer.fit(BoringModel())
    names = """_checkpoint_connector._loaded_checkpoint fit_loop.batch_idx fit_loop.total_batch_idx
        fit_loop._combined_loader._mode fit_loop._combined_loader.flattened fit_loop.epoch_progress
        fit_loop.epoch_loop.batch_progress"""
    assert lacking(trainer, names) == []

    trainer.save_checkpoint(tmp_path / "last.ckpt")
    loop = torch.load(tmp_path / "last.ckpt")["loops"]["fit_loop"]
    stages = dict.fromkeys(["ready", "started", "processed", "completed"], 2)
    assert loop["epoch_loop.batch_progress"] == {"total": stages, "current": stages, "is_last_batch": False}
    assert {key: set(each) for key, each in loop["epoch_progress"].items()} == {
        "total": set(stages),
        "current": set(stages),
    }
    assert loop["epoch_loop.state_dict"]["_batches_that_stepped"] == 2


def test_datasets():
    datasets = pytest.importorskip("datasets", "4.6")
    table = datasets.Dataset.from_dict({"n": list(range(8))})
    assert table.select([3, 1])._indices.column(0).to_pylist() == [3, 1]
    stream = table.to_iterable_dataset(2)
    assert lacking(stream, "_distributed _ex_iterable _shuffling") == ["_shuffling"]
    for made, kind, names in [
        (stream.take(2), "Take", "n num_shards ex_iterable"),
        (stream.skip(2), "Skip", "n num_shards ex_iterable"),
        (stream.filter(max, with_indices=True), "Filtered", "ex_iterable"),
        (stream.shuffle(0), "", "shift_rngs generator.bit_generator ex_iterable"),
        (datasets.concatenate_datasets([stream, stream]), "VerticallyConcatenated", "ex_iterables"),
    ]:
        assert type(made._ex_iterable).__name__.startswith(kind)
        assert lacking(made._ex_iterable, names) == []


def private_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_no_other_module_reaches_private_parts():
    root, found = Path(tvdata.__file__).parent, []
    for path in root.rglob("*.py"):
        if path.parent != root / "internals":
            for name in private_names(ast.parse(path.read_text())):
                first, *rest = name.split(".")
                private = any(part.startswith("_") and not part.startswith("__") for part in rest)
                if (private and first in (*LIBRARIES, "trainer")) or {"fit_loop", "_ex_iterable"} & set(rest):
                    found.append(f"{path.relative_to(root)}: {name}")
    assert found == []
