import re
from pathlib import Path

import pytest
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


def test_a_run_resumes_from_its_checkpoint(capsys):
    fit(*TINY, "hydra.run.dir=first")
    fit(*TINY, "hydra.run.dir=second", "trainer.max_epochs=2", f"ckpt_path='{checkpoints()[0]}'")
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 8]
    assert "Restored all states" in capsys.readouterr().out


def test_checkpoints_and_validation_can_be_switched_off(capsys):
    fit(*TINY, "trainer.enable_checkpointing=false", "data.val=null", "trainer.enable_progress_bar=false")
    assert not checkpoints()
    assert "accuracy" not in capsys.readouterr().out


def test_a_sweep_runs_each_value():
    main(["fit", "-m", *TINY, "data.batch_size=4,8"])
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 2]


def test_a_sweep_runs_each_job_on_two_ranks(python):
    ranks = ["trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "hydra.job.chdir=true"]
    output = python("-m", "tvdata", "fit", "-m", *TINY, *ranks, *QUICK_START, "data.batch_size=2,4")
    assert [torch.load(path)["global_step"] for path in checkpoints()] == [4, 2]
    assert [path.name for path in Path().iterdir()] == ["multirun"]
    sevenths = [float(figure) * 0.07 for figure in re.findall(r"^val/accuracy: (.+)%", output, re.MULTILINE)]
    assert len(sevenths) == 2
    assert sevenths == pytest.approx([round(count) for count in sevenths], abs=0.01)
