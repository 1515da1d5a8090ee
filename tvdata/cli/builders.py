"""Targets for the configs, for what YAML cannot express, such as a condition or a division."""

import inspect
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.utils import instantiate
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint

from tvdata import transforms
from tvdata.arguments import height_width, integer, number, positive
from tvdata.callbacks import has_clips
from tvdata.cli.classifier import Classifier
from tvdata.cli.labels import is_multi_label, target_scales
from tvdata.errors import choices, one_of
from tvdata.loading.datasets import SPLITS

# Lightning compares these with numbers unchecked, some only once training has begun.
_NUMERIC = re.compile(r"(max|min)_(epochs|steps)|.*_batches|num_sanity_val_steps|log_every_n_steps")


def seed(value: Any) -> None:
    """Seed everything with a config's `seed`, or with a new one that is logged."""
    if not isinstance(value, int | None):
        raise ValueError(f"seed must be an integer or null, not {value!r}.")
    # Ranks that Lightning starts inherit the first one's seed.
    new = int(os.environ.get("PL_GLOBAL_SEED", secrets.randbits(32)))
    seed_everything(new if value is None else value, workers=True, verbose=value is None)


def data_arguments(config: Any) -> dict[str, Any]:
    """Return the configured arguments of the data module, without opening any dataset."""
    return dict(instantiate(config, _partial_=True, **dict.fromkeys(SPLITS)).keywords)


def model(config: Any, data: Any) -> Any:
    """Return the configured model, with a head and a loss for the data module's classes or targets."""
    if has_clips(data):
        raise ValueError("The shipped models take images, not clips. Start from examples/video.py instead.")
    if scales := target_scales(data):
        widths = {key: len(each["mean"]) for key, each in scales.items()}
        names = [key if n == 1 else f"{key}_{place}" for key, n in widths.items() for place in range(n)]
        return instantiate(config, classes=names, regression=scales)
    if not data.num_classes:
        raise ValueError(
            "The training data has no classes. Give an image folder one subfolder per class, or a dataset a "
            "`classes` attribute. For a regression, name a target, as in 'data.train.columns={age:target}'."
        )
    made = instantiate(config, classes=[str(name) for name in data.classes or range(data.num_classes)])
    if isinstance(made, Classifier) and made.multi_label is None and is_multi_label(data):
        made.use_multi_label()
    return made


def resize_for_crop(
    size: int | Sequence[int], crop_fraction: float, interpolation: str, crop_mode: str = "center"
) -> transforms.Transform:
    """Return the resize after which a centre crop of `size` keeps `crop_fraction` of the shorter side.

    As in timm, `"squash"` makes that true of both sides, and `"border"` of the longer one.
    """
    fraction = number("crop_fraction", positive("crop_fraction", crop_fraction), 0, 2)  # Above 1 it pads.
    sides = [int(side / fraction) for side in height_width("size", size)]
    if one_of("crop_mode", crop_mode, ("center", "squash", "border")) == "border":
        return transforms.Letterbox(sides, interpolation, fill="mean")
    return transforms.Resize(sides if crop_mode == "squash" else max(sides), interpolation=interpolation)


def checkpoint(monitor: str | None = None, mode: str | None = None, **options: Any) -> ModelCheckpoint:
    """Return a `ModelCheckpoint`. Without a `mode`, a loss or error is best low, and all else high."""
    usual = "min" if re.search("loss|mae|rmse", str(monitor)) else "max"
    return ModelCheckpoint(monitor=monitor, mode=mode or usual, **options)


def trainer(callbacks: Mapping[str, Callback | None] | None = None, **options: Any) -> Trainer:
    """Return a `Trainer` whose callbacks are named, so that an override can change, drop or add one."""
    arguments = inspect.signature(Trainer).parameters
    for name in options.keys() - arguments.keys():
        raise TypeError(f"{name!r} is not an argument. {choices(name, arguments)}")
    for name, value in options.items():
        if value is not None and _NUMERIC.fullmatch(name):
            (number if name.startswith("limit_") else integer)(name, value)
    chosen = [callback for callback in (callbacks or {}).values() if callback is not None]
    if options.get("enable_checkpointing") is False:
        chosen = [callback for callback in chosen if not isinstance(callback, Checkpoint)]
    return Trainer(callbacks=chosen, **options)
