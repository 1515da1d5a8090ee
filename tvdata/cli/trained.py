"""The model and the preprocessing of a checkpoint, for the commands that follow training."""

import warnings
from collections.abc import Mapping
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from tvdata import preprocessing
from tvdata.caching.settings import parse_cache
from tvdata.cli.builders import data_arguments
from tvdata.cli.classifier import Classifier
from tvdata.cli.models import SmallClassifier, TimmClassifier
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.plan.transform import named

_SHIPPED = {"width": SmallClassifier, "name": TimmClassifier}  # By a hyperparameter that only each has.
_SAVED_KEYS = ("augment", "data.eval_transforms", "data.normalize", "data.fields")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Trained:
    """What the checkpoint `cfg.ckpt_path` holds.

    Attributes:
        model: The model with its weights, in evaluation mode.
        classes: The names of the model's outputs.
        state: The data module's saved state, or `None` if there is none.
        settings: The `transforms`, `fields`, `normalize` and `memory_format` of evaluation.
        mode, bands: How image files are to be read.
    """

    def __init__(self, cfg: DictConfig) -> None:
        if cfg.ckpt_path is None:
            raise ValueError("A value is missing. Add ckpt_path=FILE, which `tvdata fit` prints at its end.")
        name = f"ckpt_path='{storage.redact(str(cfg.ckpt_path))}'"
        checkpoint = preprocessing.load("ckpt_path", str(cfg.ckpt_path))
        self.model = _model(checkpoint, cfg.model, name)
        self.classes = [str(each) for each in checkpoint["hyper_parameters"]["classes"]]
        self.state = next(iter(preprocessing.data_states(checkpoint)), None)
        self.mode = _MODES.get(self.model.channels)
        if one_of("preprocessing", cfg.preprocessing, ("checkpoint", "config")) == "config":
            given = data_arguments(cfg.data)
            self.settings = {key: given[key] for key in ("fields", "normalize", "memory_format")}
            cache, transforms = parse_cache(given["cache"]), named(given["eval_transforms"])
            self.settings["transforms"] = (
                preprocessing.shrinking(cache.max_side if cache else None) | transforms
            )
            self.mode = OmegaConf.select(cfg, "data.train.mode", default=self.mode)
            self.bands = OmegaConf.select(cfg, "data.train.bands", default=None)
            return
        remedy = (
            "Add preprocessing=config, and repeat the overrides of the training run, which its "
            ".hydra/overrides.yaml lists."
        )
        recorded = preprocessing.data_state(checkpoint, name, remedy)["preprocessing"]
        self.settings = preprocessing.restore(recorded, remedy)
        del self.settings["dtype"]  # It has to be the model's, which trainer.precision decides anew.
        self.mode, self.bands = recorded.get("mode", self.mode), recorded.get("bands")
        overrides = HydraConfig.get().overrides.task
        if idle := [word for word in overrides if word.lstrip("+~").startswith(_SAVED_KEYS)]:
            warnings.warn(
                f"The preprocessing comes from the checkpoint, whatever {' '.join(idle)} says. To change "
                "it, add preprocessing=config.",
                stacklevel=1,
            )


def _model(checkpoint: Any, config: DictConfig, name: str) -> Classifier:
    """Rebuild a shipped model from its hyperparameters, or else the configured one. No name is imported."""
    saved = checkpoint.get("hyper_parameters", {}) if isinstance(checkpoint, Mapping) else {}
    remedy = (
        "If it was trained with a `model` option of your own, repeat that option. For any other model, "
        "tvdata.Pipeline.from_checkpoint restores the preprocessing."
    )
    if "classes" not in saved or "state_dict" not in checkpoint:
        raise ValueError(
            f"{name} does not hold a model of `tvdata fit` with its class names. For any other model, "
            "tvdata.Pipeline.from_checkpoint restores the preprocessing."
        )
    shipped = str(config._target_).startswith(SmallClassifier.__module__)
    try:
        if shipped:
            (kind,) = (kind for key, kind in _SHIPPED.items() if key in saved)
            model = kind(**{**saved, **({"pretrained": False} if kind is TimmClassifier else {})})
        else:
            task = {key: saved[key] for key in ("classes", "multi_label", "regression") if saved.get(key)}
            model = instantiate(config, **task)
        model.load_state_dict(checkpoint["state_dict"])
    except (TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0].rstrip(".:")
        raise ValueError(f"The model of {name} cannot be rebuilt ({cause}). {remedy}") from error
    if not isinstance(model, Classifier):
        raise ValueError(f"model._target_ must be a subclass of tvdata.cli.classifier.Classifier. {remedy}")
    return model.eval()
