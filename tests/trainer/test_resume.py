"""A resumed run sees the samples and pixels of an uninterrupted one."""

import json
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from omegaconf import OmegaConf
from torch.utils._pytree import tree_leaves
from torch.utils.data import Subset, TensorDataset

from tests.trainer.runs import (
    DATA,
    Model,
    SaveAtStartsToo,
    SaveEverywhere,
    epochs,
    fit,
    module,
    rows,
    trainer,
    write_photos,
)
from tvdata import sources

pytestmark = pytest.mark.filterwarnings("error:.*(Resuming is not exact|not resumable|shuffling|ambiguous)")


def backwards(dataset, epoch):
    return [(epoch - index) % len(dataset) for index in range(9)]


def shrinking(dataset, epoch):
    return range(epoch, len(dataset) - 3 * (epoch % 2))


def assert_goes_on(resumed, whole, done, path):
    """The same pixels, at the same epoch, batch index, global step and learning rate."""
    assert resumed.clock == whole.clock[done:], path
    assert resumed.steps == whole.steps[done:], path


@pytest.mark.parametrize(
    ("data", "options", "one_cycle"),
    [
        ({}, {"max_epochs": 3}, False),
        ({}, {"max_steps": 8}, False),
        ({"sample_weights": "balanced", "repeats": 2}, {"max_epochs": 2, "val_check_interval": 2}, True),
        ({"batch_size": 2}, {"max_steps": 4, "limit_train_batches": 4, "accumulate_grad_batches": 2}, True),
        ({"val": None}, {"max_steps": 7, "reload_dataloaders_every_n_epochs": 1}, True),
        (
            {"sampler": backwards},
            {"max_steps": 7, "val_check_interval": 2, "check_val_every_n_epoch": None},
            True,
        ),
        ({"sampler": shrinking}, {"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1}, False),
        (
            {"sample_weights": range(11), "drop_last": True},
            {"max_epochs": 3, "check_val_every_n_epoch": 2},
            True,
        ),
        ({"shuffle": False, "repeats": 3}, {"max_epochs": 3, "limit_train_batches": 0.7}, True),
        (
            {"val": None, "val_fraction": 0.1},
            {"max_epochs": 2, "accumulate_grad_batches": 2, "num_sanity_val_steps": 1},
            True,
        ),
    ],
)
def test_resume_is_exact_from_every_checkpoint(tmp_path, data, options, one_cycle):
    saver = SaveAtStartsToo(tmp_path)
    whole = fit(module(**data), Model(one_cycle), callbacks=saver, **options)
    assert len(saver.saved) > len(whole.steps) > 5
    for path, done in saver.saved:
        assert_goes_on(fit(module(**data), Model(one_cycle), path, **options), whole, done, path)


@pytest.mark.parametrize("options", [{"max_epochs": 3}, {"max_steps": 5}])
def test_a_resumed_run_resumes_exactly_too(tmp_path, options):
    first = SaveAtStartsToo(tmp_path)
    whole = fit(module(batch_size=6), callbacks=first, **options)
    for path, done in [(path, done) for path, done in first.saved if done in (1, 2)]:
        second = SaveEverywhere(tmp_path / path.stem)
        fit(module(batch_size=6), None, path, callbacks=second, **options)
        for again, more in [(again, more) for again, more in second.saved if done + more <= 4]:
            assert_goes_on(fit(module(batch_size=6), None, again, **options), whole, done + more, again)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ({"max_epochs": 1}, {"max_epochs": 3}),
        ({"max_steps": 3}, {"max_steps": 8}),
        ({"max_steps": 4}, {"max_steps": 8}),
        ({"max_epochs": 2, "max_time": {"seconds": 0}}, {"max_epochs": 2}),
    ],
)
def test_a_run_that_stopped_can_be_extended(tmp_path, short, long):
    saver, model = SaveEverywhere(tmp_path), Model()
    stopped = trainer(callbacks=saver, **short)
    if "max_time" in short:  # The timer then stops the run after the first step, and not before it.
        stopped.callbacks[-1].on_fit_start = lambda *_: None
    stopped.fit(model, datamodule=module())
    saver.save(stopped, model)
    whole = fit(module(), **long)
    assert 0 < len(model.steps) < len(whole.steps)
    for path, done in saver.saved[-3:]:
        assert_goes_on(fit(module(), None, path, **long), whole, done, path)


def photo_run(folder, model, workers):
    saver = ModelCheckpoint(folder / "saved", every_n_train_steps=1, save_last=True)
    dm = module(train=sources.ImageFolder(folder / "photos"), val=None, num_workers=workers)
    return fit(dm, model, "last", callbacks=saver, enable_checkpointing=True, max_epochs=2)


class Killed(Model):
    def on_train_batch_start(self, *_):
        if self.global_step == 4:
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_after_sigkill_the_files_already_seen_are_not_opened(tmp_path):
    photos = write_photos(tmp_path / "photos")
    whole = epochs(module(), 2)
    process = multiprocessing.get_context("spawn").Process(target=photo_run, args=(tmp_path, Killed(), 2))
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == -signal.SIGKILL
    for index, _ in whole[3]:
        (photos / "a" / f"{index:02}.png").write_bytes(b"would fail to decode")
    assert photo_run(tmp_path, Model(), 1).steps == whole[4:]


def test_an_exception_ends_the_workers_and_resumes_at_the_failed_step(tmp_path):
    saver = SaveEverywhere(tmp_path)
    with pytest.raises(RuntimeError, match="planned failure"):
        fit(module(num_workers=1), Model(fail_at=4), callbacks=saver, max_epochs=2)
    assert not multiprocessing.active_children()
    assert fit(module(), ckpt_path=saver.saved[-1][0], max_epochs=2).steps == epochs(module(), 2)[4:]


@pytest.fixture
def after_one_step(tmp_path):
    fit(module(seed=5), callbacks=SaveEverywhere(tmp_path), max_epochs=1)
    return tmp_path / "0.ckpt"


def test_resume_restores_the_seed_and_reads_no_skipped_sample(after_one_step):
    read = []

    class Watched(TensorDataset):
        def __getitem__(self, index):
            read.append(index)
            return super().__getitem__(index)

    steps = fit(module(train=Watched(*DATA.tensors)), ckpt_path=after_one_step, max_epochs=1).steps
    assert steps == epochs(module(seed=5), 1)[1:]
    assert len(read) == 7


def test_a_look_at_the_loader_disturbs_no_resume(after_one_step):
    class Look(Callback):
        def on_train_start(self, trainer, *_):
            assert (
                len(list(trainer.train_dataloader)) == len(list(trainer.datamodule.train_dataloader())) == 3
            )

        on_train_batch_end = on_train_start

    steps = fit(module(), ckpt_path=after_one_step, callbacks=Look(), max_epochs=2).steps
    assert steps == epochs(module(seed=5), 2)[1:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch_size": 3}, "batch size x world size was 4 and is now 3.*cut short"),
        ({"train": Subset(DATA, range(9))}, "training samples was 11 and is now 9"),
        ({"test_fraction": 0.2}, "trained on may now be held out"),
        ({"seed": 6}, "seed was 5 and is now 6"),
        ({"repeats": 2}, "the sampling was"),
    ],
)
def test_a_changed_run_warns_and_later_epochs_are_whole(after_one_step, change, message):
    dm = module(**change)
    with pytest.warns(UserWarning, match=message):
        steps = fit(dm, ckpt_path=after_one_step, max_epochs=2).steps
    last = [rows(batch) for batch in dm.batches("train", epoch=1)]
    assert steps[-len(last) :] == last


def test_state_of_another_version_is_refused():
    with pytest.raises(ValueError, match="format version 99"):
        module().load_state_dict({"version": 99})


def test_the_checkpoint_holds_plain_values_whatever_was_passed(tmp_path):
    config = OmegaConf.create({"sample_weights": [1] * 11, "fields": {"image": "image", "label": "label"}})
    fit(module(**config, seed=torch.tensor([3]).numpy()[0]), callbacks=SaveEverywhere(tmp_path), max_steps=1)
    checkpoint = torch.load(tmp_path / "0.ckpt", weights_only=True)
    assert "datamodule_hyper_parameters" not in checkpoint
    assert {type(value) for value in tree_leaves(checkpoint["DataModule"])} <= {int, float, str, type(None)}


def test_format_version_1_keeps_loading_and_keeps_its_order(tmp_path):
    """The file is never regenerated: it stands for the checkpoints that users already have."""
    stored = json.loads(Path(__file__).with_name("state_v1.json").read_text())
    options = {"val": None, "val_fraction": 0.1, "sample_weights": range(1, 12), "repeats": 2}
    fit(module(), callbacks=SaveEverywhere(tmp_path), max_steps=1)
    checkpoint = torch.load(tmp_path / "0.ckpt") | {"DataModule": stored["module"]}
    checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [stored["loader"]]
    torch.save(checkpoint, tmp_path / "0.ckpt")
    steps = fit(module(**options), ckpt_path=tmp_path / "0.ckpt", max_epochs=2).steps
    assert [[index for index, _ in step] for step in steps] == stored["indices_to_come"]

    dm = module(**options)
    dm.load_state_dict(stored["module"])
    loader = dm.train_dataloader()
    loader.load_state_dict(stored["loader"])
    assert [rows(dm.finish(packed)) for packed in loader] == steps[:2]
