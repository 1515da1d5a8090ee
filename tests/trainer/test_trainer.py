"""The data module under a Trainer on one device."""

import multiprocessing
import sys

import pytest
import torch
import yaml
from lightning.pytorch import seed_everything
from lightning.pytorch.callbacks import BasePredictionWriter, LearningRateFinder
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch.utils.data import Subset

import tvdata
from tests.trainer.runs import DATA, PIXELS, Model, epochs, fit, module, rows, trainer, write_photos
from tvdata import sources
from tvdata import transforms as T

pytestmark = pytest.mark.filterwarnings("error:.*(Resuming is not exact|not resumable|shuffling|ambiguous)")


@pytest.mark.parametrize("num_workers", [0, 1])
def test_fit_sees_the_epochs_of_batches(num_workers):
    dm = module(num_workers=num_workers, val={"one": Subset(DATA, [5]), "two": Subset(DATA, [6, 7])})
    model = fit(dm, max_epochs=2)
    assert not multiprocessing.active_children()
    assert model.steps == epochs(module(), 2) == epochs(dm, 2)
    assert model.validated == [(0, 0), (1, 0), (1, 1)] * 2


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


@pytest.mark.parametrize("as_callback", [False, True])
def test_the_learning_rate_finder_uses_up_no_batch(tmp_path, monkeypatch, as_callback):
    class Tunable(Model):
        lr = 0.1

    monkeypatch.setattr("gc.collect", lambda: 0)
    finder = LearningRateFinder(num_training_steps=4, update_attr=False)
    dm, model = module(), Tunable()
    tuned = trainer(max_epochs=2, default_root_dir=tmp_path, callbacks=[finder] * as_callback)
    if not as_callback:
        Tuner(tuned).lr_find(model, datamodule=dm, num_training=4, update_attr=False)
    tuned.fit(model, datamodule=dm)
    assert model.steps[4:] == epochs(module(), 2)


class Keeper(Model):
    """Keeps the batches of every stage."""

    def __init__(self):
        super().__init__()
        self.batches = []

    def training_step(self, batch, batch_idx):
        self.batches.append(batch)
        return super().training_step(batch, batch_idx)

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.batches.append(batch)

    test_step = validation_step


@pytest.mark.parametrize("precision", ["bf16-true", "16-true", "bf16-mixed", "64-true"])
def test_precision_rounds_no_target(precision):
    sample = {
        "image": torch.zeros((3, 2, 4200), dtype=torch.uint8),
        "boxes": torch.tensor([[1001.0, 0, 4099, 2]]),
        "weight": torch.tensor(257.125),
    }
    dm = module(train=[sample], val=None, train_transforms=None)
    (batch,) = fit(dm, Keeper(), fast_dev_run=True, precision=precision).batches
    torch.testing.assert_close(batch["boxes"][0], sample["boxes"], atol=0, rtol=0)
    torch.testing.assert_close(batch["weight"][0], sample["weight"], atol=0, rtol=0)


def test_the_model_keeps_its_other_batch_hooks():
    class Hooked(Model):
        calls = ()

        def on_before_batch_transfer(self, batch, dataloader_idx):
            self.calls += ("before",)
            return batch

        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            self.calls += ("transfer",)
            return super().transfer_batch_to_device(batch, device, dataloader_idx)

    model = fit(module(val=None), Hooked(), max_steps=1)
    assert model.calls == ("before", "transfer")
    assert model.steps == epochs(module(), 1)[:1]


def test_a_packed_batch_is_moved_by_its_own_method(monkeypatch):
    moves = []
    move = tvdata.packing.batch.PackedBatch.to
    monkeypatch.setattr(
        tvdata.packing.batch.PackedBatch, "to", lambda *a, **k: moves.append(a[1]) or move(*a, **k)
    )
    fit(module(val=None), max_steps=2)
    assert moves == [torch.device("cpu")] * 2


@pytest.mark.parametrize("example", [PIXELS.float(), {"image": PIXELS.float()}])
def test_example_input_array_passes_untouched(example):
    class Summarised(Model):
        def forward(self, image):
            self.given = image
            return image

    model = Summarised()
    model.example_input_array = example
    fit(module(), model, max_steps=1, enable_model_summary=True)
    assert torch.equal(model.given, PIXELS.float())


def test_each_stage_gets_its_own_transforms_also_in_the_sanity_check():
    dm = module(eval_transforms=[T.CenterCrop(6)], test=Subset(DATA, [1]))
    model, runner = Keeper(), trainer(max_epochs=1, num_sanity_val_steps=1)
    runner.fit(model, datamodule=dm)
    runner.validate(model, datamodule=dm)
    runner.test(model, datamodule=dm)
    assert [batch["image"].shape[-1] for batch in model.batches] == [6, 4, 4, 4, 6, 6, 6]


def test_loaders_passed_alone_say_what_to_do():
    with pytest.raises(TypeError, match="datamodule=dm"):
        trainer().validate(Model(), dataloaders=module().val_dataloader())


def test_fast_dev_run_takes_so_many_batches_of_each_set():
    model = fit(module(val={"a": DATA, "b": Subset(DATA, [0])}, eval_batch_size=1), fast_dev_run=2)
    assert model.steps == epochs(module(), 1)[:2]
    assert model.validated == [(0, 0), (0, 1), (1, 0)]


def test_held_out_samples_stay_held_out_in_a_later_process():
    seed_everything(1)
    used = fit(module(val=None, val_fraction=0.2, test_fraction=0.3), Keeper(), max_epochs=1)
    seed_everything(2)
    tested = Keeper()
    trainer().test(tested, datamodule=module(val=None, val_fraction=0.2, test_fraction=0.3))
    assert sorted(index for batch in used.batches + tested.batches for index, _ in rows(batch)) == [
        *range(11)
    ]


def test_logging_weighs_batches_by_their_size_and_named_sets_apart(tmp_path):
    class Logging(Model):
        def __init__(self, batch_size):
            super().__init__()
            self.save_hyperparameters()

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            self.log("index", batch["tvdata"]["index"].float().mean())

    named = [{"image": image, "name": "x"} for image in PIXELS[:6]]
    dm = module(val={"files": sources.ImageFolder(write_photos(tmp_path / "photos")), "named": named})
    results = trainer(logger=CSVLogger(tmp_path)).validate(Logging(batch_size=99), datamodule=dm)
    assert results == [{"index/dataloader_idx_0": 5}, {"index/dataloader_idx_1": 2.5}]


@pytest.mark.parametrize("backend", ["torch", "numba"])
def test_fit_after_validate_meets_no_inference_tensor(backend):
    crop = [T.RandomResizedCrop(4)]
    dm = module(backend=backend, train_transforms=crop, eval_transforms=crop, normalize="imagenet", val=DATA)
    trainer().validate(Model(), datamodule=dm)
    model = fit(dm, Keeper(), max_epochs=2)
    assert model.steps == epochs(dm, 2)
    for batch in model.batches[:3] + model.batches[6:9]:
        assert not any(t.is_inference() for t in (batch["image"], batch["label"], *batch["tvdata"].values()))


def test_a_compiled_model_is_traced_once():
    class Plain(Model):
        def training_step(self, batch, batch_idx):
            return (self.weight * batch["image"].mean((1, 2, 3)) * ~batch["tvdata"]["filler"]).sum()

    graphs = []
    compiled = torch.compile(Plain(), backend=lambda graph, inputs: graphs.append(graph) or graph.forward)
    try:
        fit(module(drop_last=True), compiled, max_epochs=2, limit_val_batches=0)
    finally:
        torch.compiler.reset()
    assert len(graphs) == 1
    assert compiled.weight == fit(module(drop_last=True), Plain(), max_epochs=2).weight != 1


class Configured(Model):
    def __init__(self, num_classes: int):
        super().__init__()
        self.num_classes = num_classes


def test_lightning_cli_builds_it_and_can_rerun_its_saved_config(tmp_path, monkeypatch):
    pytest.importorskip("jsonargparse")
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.chdir(tmp_path)

    class Cli(LightningCLI):
        def add_arguments_to_parser(self, parser):
            parser.link_arguments("data.num_classes", "model.num_classes", apply_on="instantiate")

    data = {
        "train": {"class_path": "tvdata.sources.ImageFolder", "init_args": {"root": "photos"}},
        "train_transforms": [{"class_path": "tvdata.transforms.RandomCrop", "init_args": {"size": 4}}],
        "batch_size": 4,
        "backend": "torch",
    }
    write_photos(tmp_path / "photos")
    options = {"max_epochs": 1, "accelerator": "cpu", "enable_progress_bar": False}
    (tmp_path / "run.yaml").write_text(
        yaml.safe_dump({"data": data, "trainer": options, "seed_everything": 3})
    )
    first = Cli(Configured, tvdata.DataModule, args=["fit", "-c", "run.yaml"])
    assert first.model.num_classes == 1
    assert first.model.steps == epochs(module(seed=3), 1)

    (saved,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    again = [
        "fit",
        "-c",
        str(saved.parents[1] / "config.yaml"),
        "--trainer.max_epochs=2",
        f"--ckpt_path={saved}",
    ]
    assert Cli(Configured, tvdata.DataModule, args=again).model.steps == epochs(module(seed=3), 2)[3:]
