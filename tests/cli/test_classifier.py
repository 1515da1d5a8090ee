import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader

from tvdata.cli.classifier import Classifier

LOGITS = torch.tensor([[3.0, 0, 1], [0, 2, 1], [1, 0, 4], [9, 0, 0]])
FILLER = torch.tensor([False, False, False, True])
HARD = torch.tensor([0, 2, 2, 1])
SOFT = torch.tensor([[0.75, 0.25, 0], [0, 0.25, 0.75], [0.5, 0, 0.5], [0, 1, 0]])


def batch(label, rows=slice(None)):
    return {"image": LOGITS[rows, :, None, None], "label": label[rows], "tvdata": {"filler": FILLER[rows]}}


def reference_loss(label):
    weights = nn.functional.one_hot(label, 3) if label.ndim == 1 else label
    return -(LOGITS.double().log_softmax(1) * weights)[~FILLER].sum(1).mean().item()


def quiet_trainer(**options):
    return Trainer(
        accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False, **options
    )


@pytest.mark.parametrize("label, precision", [(HARD, "32-true"), (SOFT, "32-true"), (SOFT, "bf16-true")])
def test_metrics_are_means_over_the_real_rows(label, precision):
    loader = DataLoader([batch(label, slice(2)), batch(label, slice(2, 4))], batch_size=None)
    (metrics,) = quiet_trainer(precision=precision).validate(Classifier(nn.Flatten()), loader, verbose=False)
    assert metrics == pytest.approx({"val/accuracy": 2 / 3, "val/loss": reference_loss(label)}, rel=1e-5)


@pytest.mark.parametrize("label", [HARD, SOFT])
def test_the_training_loss_leaves_out_filler_rows(label):
    identity = nn.Linear(3, 3, bias=False)
    nn.init.eye_(identity.weight)
    trainer = quiet_trainer(max_epochs=1, limit_val_batches=0)
    trainer.fit(
        Classifier(nn.Sequential(nn.Flatten(), identity)), DataLoader([batch(label)], batch_size=None)
    )
    assert trainer.callback_metrics["loss"].item() == pytest.approx(reference_loss(label))
