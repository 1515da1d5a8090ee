"""The data module under a real Trainer."""

import multiprocessing

import pytest
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from lightning.pytorch.tuner import Tuner
from torch.utils.data import Subset, TensorDataset

import tvdata
from tvdata import transforms as T

pytestmark = pytest.mark.filterwarnings("error:.*(Resuming is not exact|not resumable|shuffling)")

PIXELS = torch.randint(0, 256, (11, 3, 8, 8), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(PIXELS, torch.arange(11) % 2)


def module(**options):
    defaults = {
        "train": DATA,
        "val": Subset(DATA, [0]),
        "train_transforms": [T.RandomCrop(4)],
        "batch_size": 4,
    }
    return tvdata.DataModule(**{**defaults, "num_workers": 0, "backend": "torch", **options})


def trainer(**options):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return Trainer(**{"accelerator": "cpu", "num_sanity_val_steps": 0, **quiet, **options})


def rows(batch):
    about = batch["tvdata"]
    real = ~about["filler"]
    return sorted(zip(about["index"][real].tolist(), batch["image"][real].flatten(1).tolist(), strict=True))


class Model(LightningModule):
    def __init__(self, one_cycle=False, fail_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.one_cycle, self.fail_at = one_cycle, fail_at
        self.steps, self.validated = [], []

    def configure_optimizers(self):
        if self.one_cycle:
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        if len(self.steps) == self.fail_at:
            raise RuntimeError("planned failure")
        self.steps.append(rows(batch))
        self.image_dtype = batch["image"].dtype
        return self.weight * batch["image"].mean()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.validated += [(dataloader_idx, index) for index, _ in rows(batch)]

    def predict_step(self, batch):
        return batch["tvdata"]["index"].tolist()


class SaveEverywhere(Callback):
    """Writes a checkpoint at each hook where people do, and notes how many steps had run."""

    def __init__(self, folder):
        self.folder, self.saved = folder, []

    def save(self, trainer, model, *_):
        path = self.folder / f"{len(self.saved)}.ckpt"
        trainer.save_checkpoint(path)
        self.saved.append((path, len(model.steps)))

    on_train_batch_end = on_validation_end = on_train_epoch_end = on_exception = save


def fit(dm, model=None, ckpt_path=None, **options):
    model = model or Model()
    trainer(**options).fit(model, datamodule=dm, ckpt_path=ckpt_path, weights_only=True)
    return model


def epochs(dm, count):
    return [rows(batch) for epoch in range(count) for batch in dm.batches("train", epoch=epoch)]


@pytest.fixture(autouse=True)
def no_global_seed(monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_fit_sees_the_epochs_of_batches(num_workers):
    dm = module(num_workers=num_workers, val={"one": Subset(DATA, [5]), "two": Subset(DATA, [6, 7])})
    model = fit(dm, max_epochs=2)
    assert not multiprocessing.active_children()
    assert model.steps == epochs(module(), 2) == epochs(dm, 2)
    assert model.validated == [(0, 0), (1, 0), (1, 1)] * 2


class SaveAtStartsToo(SaveEverywhere):
    on_train_epoch_start = on_train_batch_start = on_validation_start = SaveEverywhere.save


@pytest.mark.parametrize(
    ("data", "options", "one_cycle"),
    [
        ({}, {"max_epochs": 3}, False),
        ({}, {"max_steps": 8}, False),
        ({"sample_weights": "balanced", "repeats": 2}, {"max_epochs": 2, "val_check_interval": 2}, True),
        ({"batch_size": 2}, {"max_steps": 4, "limit_train_batches": 4, "accumulate_grad_batches": 2}, True),
        ({"val": None}, {"max_steps": 7, "reload_dataloaders_every_n_epochs": 1}, True),
    ],
)
def test_resume_is_exact_from_every_checkpoint(tmp_path, data, options, one_cycle):
    saver = SaveAtStartsToo(tmp_path)
    whole = fit(module(**data), Model(one_cycle), callbacks=saver, **options).steps
    assert len(saver.saved) > len(whole) > 5
    for path, done in saver.saved:
        assert fit(module(**data), Model(one_cycle), path, **options).steps == whole[done:], path.name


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


@pytest.mark.parametrize(
    ("precision", "dtype", "expected"),
    [
        ("32-true", None, torch.float32),
        ("64-true", None, torch.float64),
        ("bf16-true", None, torch.bfloat16),
        ("16-true", None, torch.float16),
        ("bf16-mixed", None, torch.bfloat16),
        ("bf16-mixed", torch.float32, torch.float32),
    ],
)
def test_dtype_follows_the_trainer_while_it_runs(precision, dtype, expected):
    dm = module(dtype=dtype)
    assert fit(dm, fast_dev_run=True, precision=precision).image_dtype == expected
    assert next(dm.batches("train"))["image"].dtype == torch.float32


def test_predict_keeps_the_order_and_tells_writers_the_indices():
    class Writer(BasePredictionWriter):
        def write_on_epoch_end(self, trainer, model, predictions, batch_indices):
            self.indices = batch_indices

    writer, dm = Writer("epoch"), module(predict=DATA, num_workers=1)
    predictions = trainer(callbacks=writer).predict(Model(), datamodule=dm)
    assert [predictions] == writer.indices == [[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]]
    assert not multiprocessing.active_children()


def test_overfit_batches_repeats_the_same_samples():
    steps = fit(module(), overfit_batches=1, max_epochs=2).steps
    assert [[index for index, _ in step] for step in steps] == [[0, 1, 2, 3]] * 2


def test_without_validation_data():
    with pytest.warns(UserWarning, match="Validation is skipped.*val_fraction"):
        assert len(fit(module(val=None), max_epochs=1, num_sanity_val_steps=2).steps) == 3
    with pytest.raises(ValueError, match="no val data"):
        trainer().validate(Model(), datamodule=module(val=None))


def test_the_tuner_changes_the_batch_size(tmp_path, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # The Tuner's collections take seconds.
    dm, model, tuned = module(), Model(), trainer(max_epochs=1, default_root_dir=tmp_path)
    size = Tuner(tuned).scale_batch_size(model, datamodule=dm, init_val=3, max_trials=2, steps_per_trial=1)
    model.steps.clear()
    tuned.fit(model, datamodule=dm)
    assert dm.batch_size == size != 4
    assert model.steps == epochs(module(batch_size=size), 1)


class Rank(Model):
    def on_fit_end(self):
        torch.save((self.steps, self.validated), f"{self.trainer.default_root_dir}/{self.global_rank}.pt")


def test_two_ranks_see_what_one_sees_and_resume_as_one(tmp_path):
    options = {"strategy": "ddp_spawn", "devices": 2, "default_root_dir": tmp_path, "max_epochs": 2}
    fit(module(batch_size=2, val=DATA), Rank(), callbacks=SaveEverywhere(tmp_path), **options)
    (steps, validated), (other_steps, other_validated) = (torch.load(tmp_path / f"{r}.pt") for r in (0, 1))
    alone = epochs(module(), 2)
    assert [sorted(a + b) for a, b in zip(steps, other_steps, strict=True)] == alone
    assert sorted(validated + other_validated) == sorted([(0, index) for index in range(11)] * 2)
    assert fit(module(), ckpt_path=tmp_path / "1.ckpt", max_epochs=2).steps == alone[2:]
