import re
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader

from tvdata import DataModule
from tvdata.cli import main
from tvdata.cli.classifier import Classifier
from tvdata.cli.labels import is_multi_label
from tvdata.cli.models import SmallClassifier
from tvdata.sources import Arrays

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


def test_multi_label_metrics_agree_with_their_definitions():
    generator = torch.Generator().manual_seed(0)
    label = (torch.rand(40, 4, generator=generator) < torch.tensor([0.1, 0.5, 0.8, 0])).float()
    logits, filler = torch.randn(40, 4, generator=generator) + label, torch.arange(40) % 7 == 0
    batches = [
        {"image": logits[rows, :, None, None], "label": label[rows], "tvdata": {"filler": filler[rows]}}
        for rows in torch.arange(40).split(16)
    ]
    model = Classifier(nn.Flatten(), channels=4, multi_label=True)
    (metrics,) = quiet_trainer().validate(model, DataLoader(batches, batch_size=None), verbose=False)
    logits, label = logits[~filler], label[~filler]
    sides = [(logits[label[:, n] == 1, n].numpy(), logits[label[:, n] == 0, n].numpy()) for n in range(3)]
    assert metrics == pytest.approx(
        {
            "val/loss": -torch.where(label == 1, logits, -logits).sigmoid().log().mean().item(),
            "val/accuracy": sum((yes > 0).mean() + (no <= 0).mean() for yes, no in sides) / 6,
            "val/auroc": sum((yes[:, None] > no).mean() for yes, no in sides) / 3,
        },
        rel=1e-5,
    )


@pytest.mark.parametrize("density", [0.03, 0.9])
def test_random_multi_label_data_scores_as_guessing_does(capsys, density):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.integers(0, 256, (1500, 8, 8, 3), np.uint8))
    np.save("y.npy", rng.random((1500, 4)) < density)
    data = [
        "data=arrays",
        "data.train.images=x.npy",
        "data.train.labels=y.npy",
        "data.train.classes=[a,b,c,d]",
    ]
    main(["fit", *data, "data.val_fraction=0.7", "augment.size=8", "model.width=2", "trainer.max_epochs=1"])
    printed = capsys.readouterr().out
    figures = re.findall(r"^val/(?:accuracy|auroc): ([\d.]+)%", printed, re.MULTILINE)
    assert len(figures) == 2 and all(40 < float(figure) < 60 for figure in figures)
    assert SmallClassifier.load_from_checkpoint(next(Path().rglob("*.ckpt"))).multi_label


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 2], False),
        ([[0], [2]], False),
        (np.eye(3)[:2], False),
        ([[1, 0, 0], [1, 0, 1]], True),
        ([[1, 0, 0], [1, 0, np.nan]], True),
    ],
)
def test_only_vectors_that_do_not_add_up_to_one_are_multi_label(labels, expected):
    source = Arrays(
        {"image": np.zeros((2, 4, 4), np.uint8), "label": np.array(labels)}, classes=["a", "b", "c"]
    )
    assert is_multi_label(DataModule(train=source)) == expected


def test_one_sample_with_a_second_class_makes_data_multi_label():
    labels = np.eye(2)[np.arange(20_000) % 2]
    labels[7] = 1
    source = Arrays({"image": np.zeros((20_000, 1, 1), np.uint8), "label": labels}, classes=["a", "b"])
    assert is_multi_label(DataModule(train=source))


@pytest.mark.parametrize(("label", "accuracy"), [(HARD[:, None].float(), 2 / 3), (0 * SOFT, 0)])
def test_ids_in_vectors_count_and_empty_rows_are_no_hits(label, accuracy):
    loader = DataLoader([batch(label)], batch_size=None)
    (metrics,) = quiet_trainer().validate(Classifier(nn.Flatten()), loader, verbose=False)
    assert metrics["val/accuracy"] == pytest.approx(accuracy)


def test_regression_metrics_agree_with_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    generator = torch.Generator().manual_seed(0)
    mean, std = torch.tensor([1e5, 0, -3]), torch.tensor([100, 1, 0.1])
    standard = torch.randn(40, 3, generator=generator)
    target = (standard + torch.randn(40, 3, generator=generator) / 2) * std + mean
    target[::5, 1], filler = torch.nan, torch.arange(40) % 7 == 0
    batches = [
        {"image": standard[rows, :, None, None], "a": target[rows, 0], "b": target[rows, 1:]}
        | {"tvdata": {"filler": filler[rows]}}
        for rows in torch.arange(40).split(16)
    ]
    scales = {"a": {"mean": [1e5], "std": [100]}, "b": {"mean": [0, -3], "std": [1, 0.1]}}
    model = Classifier(nn.Flatten(), regression=scales)
    (logged,) = quiet_trainer().validate(model, DataLoader(batches, batch_size=None), verbose=False)
    values, known = (standard * std + mean).double(), ~target.isnan() & ~filler[:, None]
    pairs = [(target[known[:, n], n].double(), values[known[:, n], n]) for n in range(3)]
    assert logged == pytest.approx(
        {
            "val/loss": ((values - target) / std)[known].square().mean().item(),
            "val/mae": np.mean([metrics.mean_absolute_error(*pair) for pair in pairs]),
            "val/rmse": np.mean([metrics.root_mean_squared_error(*pair) for pair in pairs]),
            "val/r2": np.mean([metrics.r2_score(*pair) for pair in pairs]),
        },
        rel=1e-4,
    )


def test_unknown_classes_and_targets_count_nowhere():
    label = torch.tensor([[1, 0, torch.nan], [0, torch.nan, 0], [torch.nan, 1, 1], [0, 1, 0]])
    loader = DataLoader([batch(label)], batch_size=None)
    (logged,) = quiet_trainer().validate(Classifier(nn.Flatten(), multi_label=True), loader, verbose=False)
    loss = -torch.tensor([3.0, 0, 0, -1, 0, 4]).sigmoid().log().mean().item()
    assert logged == pytest.approx({"val/loss": loss, "val/accuracy": 4 / 6, "val/auroc": 2.5 / 3})
    for task in ({"multi_label": True}, {"regression": {"label": {"mean": [0] * 3, "std": [1] * 3}}}):
        model = Classifier(nn.Sequential(nn.Flatten(), nn.Linear(3, 3)), **task)
        quiet_trainer(max_epochs=1, limit_val_batches=0).fit(model, loader)
        assert model.network[1].weight.isfinite().all()
