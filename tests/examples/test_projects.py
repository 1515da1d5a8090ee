"""The recipes for cross-validation and for semi-supervised training."""

import runpy

import lightning as L
import pandas as pd
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from tests.examples.conftest import EXAMPLES
from tvdata.cli.shapes import Shapes


def test_from_a_table_to_out_of_fold_predictions_and_a_submission(example):
    run = example("folds")
    table, submission = pd.read_csv("out_of_fold.csv"), pd.read_csv("submission.csv")
    assert table["image"].tolist() == [f"{number}.png" for number in range(600)]
    assert table["fold"].value_counts().to_dict() == {0: 200, 1: 200, 2: 200}
    assert (table.groupby("patient")["fold"].nunique() == 1).all()
    assert (table["label"] == table["prediction"]).mean() > 0.6  # chance: 1/4
    assert run.scores["val/accuracy"] > 0.6
    truth = [Shapes(1).classes[int(name.removesuffix(".png")) % 4] for name in submission["image"]]
    assert len(truth) == 60
    assert (submission["label"] == truth).mean() > 0.6


def test_fixmatch_learns(example):
    assert example("fixmatch").scores["val/accuracy"] > 0.6  # chance: 1/4


def test_fixmatch_resumes_from_any_step_to_the_same_weights():
    recipe = runpy.run_path(str(EXAMPLES / "fixmatch.py"))

    def weights(path=None):
        L.seed_everything(0)
        saving = [ModelCheckpoint("saved", "{step}", every_n_train_steps=1, save_top_k=-1)] * (path is None)
        quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
        trainer = L.Trainer(
            max_epochs=2, callbacks=saving, enable_checkpointing=bool(saving), limit_val_batches=0, **quiet
        )
        trainer.fit(model := recipe["FixMatch"](4, threshold=0), recipe["data"](24, 96), ckpt_path=path)
        return torch.cat([each.flatten() for each in model.parameters()])

    whole = weights()
    for step in range(1, 6):
        assert torch.equal(weights(f"saved/step={step}.ckpt"), whole), step
