import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch

from tvdata.cli import main
from tvdata.cli.models import SmallClassifier, TimmClassifier
from tvdata.render import backend

TINY = ["data.train.count=16", "data.val.count=7", "data.batch_size=4", "trainer.max_epochs=1"]
QUICK_START = ["data.backend=torch", "trainer.enable_progress_bar=false"]


def fit(*overrides):
    main(["fit", "trainer.accelerator=cpu", *overrides])


def checkpoints():
    return sorted(Path().rglob("*.ckpt"))


def logged(run):
    return list(csv.DictReader(Path(run, "logs/version_0/metrics.csv").read_text().splitlines()))


def accuracy(output, stage="val"):
    return float(re.search(rf"^{stage}/accuracy: ([\d.]+)%", output, re.MULTILINE)[1])


def test_the_demo_learns_shows_progress_and_leaves_a_checkpoint(capsys):
    fit("trainer.max_epochs=5")
    output = capsys.readouterr().out
    assert accuracy(output) > 90
    assert "Epoch 4" in output
    (checkpoint,) = checkpoints()
    assert f"checkpoint: {checkpoint.resolve()}" in output
    model = SmallClassifier.load_from_checkpoint(checkpoint)
    assert model.hparams.classes == ["circle", "square", "star", "triangle"]


def test_a_relative_folder_trains_on_numba_channels_last_under_chdir(photos, capsys, monkeypatch):
    strides = set()
    forward = SmallClassifier.forward

    def spy(self, image):
        strides.add((image.stride(), self.network[0].weight.stride()))
        return forward(self, image)

    monkeypatch.setattr(SmallClassifier, "forward", spy)
    loaded, load = [], backend.load
    monkeypatch.setattr(backend, "load", lambda name, device: loaded.append(name) or load(name, device))
    folders = [f"data.train.root={photos}", f"data.test.root={photos}"]
    fit("data=folder", *folders, "augment.size=8", "data.batch_size=12", "hydra.job.chdir=true")
    assert accuracy(capsys.readouterr().out, "test") == 100
    assert loaded[-1] == "numba"
    assert strides == {((192, 1, 24, 3), (27, 1, 9, 3))}


@pytest.mark.parametrize("choice", [["model=timm"], ["recipe=finetune", "model.pretrained=false"]])
def test_timm_models_get_a_head_for_the_classes(photos, choice):
    data = ["data=folder", f"data.train.root={photos}", "augment.size=32"]
    fit(*choice, *data, "model.name=test_resnet", "trainer.max_epochs=1")
    model = TimmClassifier.load_from_checkpoint(*checkpoints())
    assert model(torch.zeros(2, 3, 32, 32)).shape == (2, 2)


def test_a_run_resumes_from_its_checkpoint():
    fit(*TINY, "hydra.run.dir=first")
    fit(*TINY, "hydra.run.dir=second", "trainer.max_epochs=2", f"ckpt_path={checkpoints()[0]}")
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 8]
    assert {row["epoch"] for row in logged("second")} == {"1"}


@pytest.mark.parametrize(
    "change", [["model.width=8"], ["data=folder", "data.train.root=other", "augment.size=8"]]
)
def test_a_checkpoint_of_another_model_or_other_classes_is_refused(photos, change):
    shutil.copytree(photos, "other")
    Path("other/red").rename("other/rose")
    run = ["data=folder", "data.train.root=photos", "augment.size=8", "trainer.max_epochs=1", *QUICK_START]
    fit(*run)
    with pytest.raises(SystemExit, match="another model, or has other classes"):
        fit(*run, *change, f"ckpt_path={checkpoints()[0]}")


@pytest.mark.parametrize("metric, best", [("val/loss", min), ("val/accuracy", max)])
def test_the_figures_describe_the_checkpoint_that_is_kept(capsys, metric, best):
    unsteady = ["model.lr=0.3", "trainer.max_epochs=4", "data.val.count=64", "hydra.run.dir=run"]
    fit(*TINY, *QUICK_START, *unsteady, f"trainer.callbacks.checkpoint.monitor={metric}")
    epochs = [row for row in logged("run") if row[metric]][:4]
    kept = best(epochs, key=lambda row: float(row[metric]))
    assert [path.name.split("-")[0] for path in checkpoints()] == [f"epoch={kept['epoch']}"]
    assert accuracy(capsys.readouterr().out) == pytest.approx(100 * float(kept["val/accuracy"]), abs=0.06)


def test_a_short_run_prints_no_advertisement_and_no_needless_warning():
    command = [sys.executable, "-m", "tvdata", "fit", *TINY, *QUICK_START, "trainer.accelerator=cpu"]
    done = subprocess.run([*command, "trainer.enable_checkpointing=false"], capture_output=True, text=True)
    said = [line for line in (done.stdout + done.stderr).splitlines() if "GPU" not in line]
    assert [line.split(":")[0] for line in said] == ["`Trainer.fit` stopped", "val/accuracy"]


@pytest.mark.parametrize("name", ["fotos ü (1)", "a=b", "it's"])
def test_a_path_needs_no_second_quotes(photos, name, monkeypatch):
    Path(photos).rename(name)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    main(
        ["preview", "data=folder", f"data.train.root=~/{name}", "data.backend=torch", "preview.path=~/x.png"]
    )
    assert Path("x.png").exists()


def test_a_transformer_is_built_for_the_size_and_loads_without_a_download(monkeypatch):
    asked, create = [], timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, pretrained, **rest: asked.append(pretrained) or create(name, **rest),
    )
    fit(*TINY, "model=timm", "model.name=test_vit", "model.pretrained=true", "augment.size=[32,48]")
    model = TimmClassifier.load_from_checkpoint(*checkpoints())
    assert model(torch.zeros(2, 3, 32, 48)).shape == (2, 4)
    assert asked == [True, False]


def test_checkpoints_and_validation_can_be_switched_off(capsys):
    fit(*TINY, "trainer.enable_checkpointing=false", "data.val=null", "trainer.enable_progress_bar=false")
    assert not checkpoints()
    assert "accuracy" not in capsys.readouterr().out


def test_without_a_seed_each_run_draws_its_own(monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)
    for run, seed in enumerate(["null", "null", 3, 3]):
        fit(*TINY, *QUICK_START, f"seed={seed}", f"hydra.run.dir=run{run}")
    assert logged("run0") != logged("run1")
    assert logged("run2") == logged("run3")


def test_a_sweep_runs_each_value():
    main(["fit", "-m", *TINY, "data.batch_size=4,8"])
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 2]


@pytest.mark.slow
def test_a_sweep_runs_each_job_on_two_ranks(python):
    ranks = ["trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "hydra.job.chdir=true"]
    output = python("-m", "tvdata", "fit", "-m", *TINY, *ranks, *QUICK_START, "data.batch_size=2,4")
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 2]
    assert [path.name for path in Path().iterdir()] == ["multirun"]
    sevenths = [float(figure) * 0.07 for figure in re.findall(r"^val/accuracy: (.+)%", output, re.MULTILINE)]
    assert len(sevenths) == 2
    assert sevenths == pytest.approx([round(count) for count in sevenths], abs=0.01)
