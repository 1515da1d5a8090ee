"""Giving a data module the preprocessing that a checkpoint recorded."""

import inspect
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from tvdata import preprocessing
from tvdata.loading import state
from tvdata.loading.arguments import Arguments
from tvdata.loading.factory import LoaderFactory
from tvdata.loading.splits import Trained
from tvdata.sources._warnings import DataWarning

# Each argument that a checkpoint records, and its default.
_RECORDED = {
    "eval_transforms": None,
    "fields": None,
    "normalize": None,
    "dtype": None,
    "memory_format": "channels_last",
}
_LIGHTNINGS = {"map_location", "hparams_file", "weights_only"}  # What `load_from_checkpoint` itself takes.


def taken(kind: type, names: Collection[str]) -> set[str]:
    """Return the `names` that the constructor of `kind` takes. Warn of the others, which Lightning drops."""
    own, given = inspect.signature(kind).parameters, set(names) - _LIGHTNINGS
    if any(each.kind is each.VAR_KEYWORD for each in own.values()):
        return given
    if dropped := sorted(given - own.keys()):
        warnings.warn(
            f"{kind.__qualname__}.__init__ does not take {', '.join(dropped)}, which load_from_checkpoint "
            "therefore ignores. Check the spelling, or assign a split or its transforms afterwards.",
            stacklevel=3,
        )
    return given & own.keys()


def of_another_class(path: Any) -> Mapping[str, Any] | None:
    """Return the preprocessing that a subclass or `Combined` has recorded under its own name, if any."""
    with suppress(OSError, TypeError, ValueError):  # `warn_of_raw_images` then says what is lacking.
        return dict(preprocessing.data_state(preprocessing.load("path", path), "")["preprocessing"])
    return None


def restore(arguments: Arguments, recorded: Mapping[str, Any], passed: Collection[str]) -> None:
    """Take over what is `recorded`, except the arguments that were `passed` or that a subclass has set."""
    values = arguments.values
    own = {
        name.removeprefix("eval_"): values[name]
        for name, default in _RECORDED.items()
        if name in passed or values[name] != default
    }
    settings = preprocessing.restore(recorded, **own)
    settings["eval_transforms"] = settings.pop("transforms")
    arguments.restore(settings, Trained(recorded["classes"], _further_classes(recorded)))
    if (
        values["train"] is not None
        and values["train_transforms"] is None
        and "train_transforms" not in passed
    ):
        warnings.warn(
            "A checkpoint holds no training transforms, so train is not transformed. Pass train_transforms=.",
            stacklevel=3,
        )


def _further_classes(recorded: Mapping[str, Any]) -> dict[str, list[str]]:
    return {key: field["classes"] for key, field in recorded["fields"].items() if field.get("classes")}


def warn_of_other_classes(factory: LoaderFactory, recorded: Mapping[str, Any]) -> None:
    """Warn of each label field whose numbers stand for other classes than they did in training."""
    if not factory.build().parts.keys() - {"predict"}:
        return
    current = factory.describe_preprocessing()
    before, now = ({None: each["classes"], **_further_classes(each)} for each in (recorded, current))
    for key, classes in before.items():
        if message := state.other_classes(classes, now.get(key), key):
            warnings.warn(message, DataWarning, stacklevel=3)


def warn_of_raw_images(arguments: Arguments, path: object, kind: type) -> None:
    """Say what a checkpoint without preprocessing lacks, unless the user has made up for it."""
    if arguments.values["eval_transforms"] is None and arguments.values["normalize"] is None:
        warnings.warn(
            f"'{path}' holds no evaluation transforms, fields, normalisation or classes, so batches are raw "
            "images. It was written by an earlier release, with save_weights_only, or by another class than "
            f"{kind.__qualname__}. Pass eval_transforms= and normalize= as in training.",
            stacklevel=3,
        )
