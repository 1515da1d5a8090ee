"""`tvdata fit`: trains the configured model on the configured data."""

import os
import warnings
import zipfile
from itertools import product

from hydra.utils import instantiate
from lightning.pytorch import Trainer
from omegaconf import DictConfig

from tvdata.cli import builders
from tvdata.cli.classifier import Classifier
from tvdata.cli.labels import can_score
from tvdata.cli.trainers import own_process_group, quiet

_PRINTED = {"accuracy": ".1%", "auroc": ".1%", "mae": ".4g", "rmse": ".4g", "r2": ".3f"}


@quiet()
def run(cfg: DictConfig) -> float | None:
    """Fit, and test if there is a test split. Return the validation accuracy or R², for Hydra's sweepers."""
    resume = None if cfg.ckpt_path is None else _checkpoint(str(cfg.ckpt_path))
    builders.seed(cfg.seed)
    data = instantiate(cfg.data)
    model = builders.model(cfg.model, data)
    trainer: Trainer = instantiate(cfg.trainer)

    with own_process_group():
        trainer.fit(model, datamodule=data, ckpt_path=resume)
        metrics = dict(trainer.callback_metrics)
        checkpoint = getattr(trainer.checkpoint_callback, "best_model_path", None)
        if checkpoint and getattr(trainer.checkpoint_callback, "monitor", None) and "val/loss" in metrics:
            # An earlier epoch may have been kept, and the figures are to describe it.
            trainer.validate(model, datamodule=data, ckpt_path=checkpoint, verbose=False)
            metrics |= trainer.callback_metrics
        if cfg.data.get("test_fraction") or instantiate(cfg.data.get("test")) is not None:
            if isinstance(model, Classifier) and not can_score(data, "test", model.regression or ["label"]):
                warnings.warn(
                    "data.test has no labels, so it is not scored. To write its predictions, run `tvdata "
                    "predict` with this run's `data` overrides and data.predict=test.",
                    stacklevel=1,
                )
            else:
                trainer.test(model, datamodule=data, verbose=False)
                metrics |= trainer.callback_metrics

    if trainer.is_global_zero:
        for stage, (name, form) in product(("val", "test"), _PRINTED.items()):
            if (key := f"{stage}/{name}") in metrics:
                print(f"{key}: {metrics[key]:{form}}")
        if getattr(model, "multi_label", False):
            print(
                "The data is multi-label, so accuracy is balanced per class. Guessing scores 50% in "
                "accuracy and in auroc."
            )
        if checkpoint:
            print(f"checkpoint: {checkpoint}")
    return next((float(metrics[key]) for key in ("val/accuracy", "val/r2") if key in metrics), None)


def _checkpoint(given: str) -> str:
    path, remedy = os.path.expanduser(given), "Name a .ckpt file of a past run."
    if "://" not in path and not os.path.exists(path):
        raise FileNotFoundError(f"ckpt_path={path} does not exist. {remedy}")
    if os.path.isfile(path) and not zipfile.is_zipfile(path):
        raise ValueError(f"ckpt_path={path} is not a checkpoint, or is cut short. {remedy}")
    return path
