"""What a checkpoint holds of the way from a sample to the model's input, and how that way is rebuilt."""

import inspect
import os
import pickle
import pkgutil
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch

from tvdata import arguments
from tvdata import transforms as catalogue
from tvdata.engine import Engine
from tvdata.fields import Field, Normalization
from tvdata.io import storage
from tvdata.io.files import MODES
from tvdata.sources._base import Source
from tvdata.sources._files import existing_file
from tvdata.transforms import Plan, Rng, Transform

_TARGET = "_target_"
_OWN = "tvdata.transforms."
_REPEAT = "Give the settings of its training run yourself, as in Pipeline(transforms, normalize=...)."
_REMEDY = (
    "Give the evaluation transforms yourself: as transforms= to Pipeline.from_checkpoint, or as "
    "eval_transforms= to DataModule.load_from_checkpoint."
)


class MaxSide(Transform):
    """Shrinks larger images as a cache with this `max_side` did, before the transforms saw them."""

    def __init__(self, max_side: int) -> None:
        self.max_side = arguments.integer("max_side", max_side, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        zoom = np.minimum(self.max_side / np.maximum(plan.height, plan.width), 1)
        height, width = (np.maximum(np.rint(side * zoom), 1) for side in (plan.height, plan.width))
        plan.resize(height, width)


def shrinking(max_side: int | None) -> dict[str, Transform]:
    """Return the transform that stands for a cache's `max_side`, by name, or none."""
    return {} if max_side is None else {f"max_side={max_side}": MaxSide(max_side)}


def record(
    engine: Engine,
    classes: list[Any] | None,
    *,
    datasets: Iterable[Any] = (),
    max_side: int | None = None,
) -> dict[str, Any]:
    """Return an engine's settings as built-in values. What is not tvdata's own is recorded by name alone.

    Args:
        engine: The engine of an evaluation split.
        classes: The names that labels index.
        datasets: The innermost training datasets. If they read their files in one `mode`, it is recorded,
            and so are their `bands`.
        max_side: The cache's `max_side`, if it has one.
    """
    datasets = list(datasets)
    bands = [getattr(each, "bands", None) for each in datasets]
    modes = [getattr(each, "mode", "") if isinstance(each, Source) else "" for each in datasets]
    shared = modes and modes[0] in MODES and modes.count(modes[0]) == len(modes)
    return {
        "transforms": _plain(shrinking(max_side) | engine.transforms),
        "fields": {_scalar(key): _declaration(field) for key, field in engine.fields.items()},
        "normalize": _plain(engine.normalize),
        "memory_format": "contiguous" if engine.planar else "channels_last",
        "dtype": None if engine.dtype is None else str(engine.dtype).removeprefix("torch."),
        "classes": None if classes is None else [_scalar(name) for name in classes],
        **({"mode": modes[0]} if shared else {}),
        **(
            {"bands": _plain(bands[0])} if shared and bands[0] and bands.count(bands[0]) == len(bands) else {}
        ),
    }


def restore(recorded: Mapping[str, Any], remedy: str = _REMEDY, /, **given: Any) -> dict[str, Any]:
    """Return `transforms`, `fields`, `normalize`, `memory_format` and `dtype`, with `given` laid over them.

    Raises:
        ValueError: If a transform is not tvdata's own, unless `transforms` is given. Nothing is imported.
    """
    settings = {name: recorded[name] for name in ("fields", "normalize", "memory_format", "dtype")}
    if "transforms" not in given:
        try:
            settings["transforms"] = _built(recorded["transforms"], "")
        except ValueError as error:
            raise ValueError(f"{error} {remedy}") from None
    return settings | given


def load(argument: str, path: str | os.PathLike[str]) -> Any:
    """Return a checkpoint on the CPU. It is loaded weights-only, so that no code from the file runs."""
    file, named = existing_file(argument, path), f"{argument}='{storage.redact(os.fspath(path))}'"
    with storage.open_file(file) as stream:
        if not zipfile.is_zipfile(stream):
            raise ValueError(
                f"{named} is not a checkpoint, or is cut short. Name a .ckpt file of a past run."
            )
        stream.seek(0)
        try:
            return torch.load(stream, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError(
                f"{named} holds Python objects, and loading those can run code. If you trust the file, load "
                "it with torch.load(path, weights_only=False), and give the result to "
                "Pipeline.from_checkpoint."
            ) from error


def data_states(checkpoint: Any) -> list[Mapping[str, Any]]:
    """Return the data modules' states in a loaded checkpoint. Their keys are class names, so they vary."""
    values = [*checkpoint.values(), checkpoint] if isinstance(checkpoint, Mapping) else []
    return [each for each in values if isinstance(each, Mapping) and {"version", "seed"} <= each.keys()]


def data_state(checkpoint: Any, name: str, remedy: str = _REPEAT) -> Mapping[str, Any]:
    """Return the state that has the key `preprocessing`, or say what the checkpoint called `name` lacks."""
    states = data_states(checkpoint)
    found = [state for state in states if state.get("preprocessing")]
    if not found:
        cause = (
            "an earlier release of tvdata wrote it"
            if states
            else "it has no state of a tvdata.DataModule, as after save_weights_only"
        )
        raise ValueError(
            f"{name} does not hold the evaluation transforms, fields, normalisation and classes, because "
            f"{cause}. {remedy}"
        )
    if any(state["preprocessing"] != found[0]["preprocessing"] for state in found[1:]):
        raise ValueError(
            f"{name} holds several data modules whose preprocessing differs. Load it with torch.load, and "
            "pass the state of one of them."
        )
    return found[0]


@cache
def _own_transforms() -> dict[str, type[Transform]]:
    """Return the catalogue by name, with the private transforms that its converters return."""
    modules = [import_module(each.name) for each in pkgutil.walk_packages(catalogue.__path__, _OWN)]
    kinds: list[Any] = [
        value for module in modules for value in vars(module).values() if inspect.isclass(value)
    ]
    return {_OWN + kind.__name__: kind for kind in [*kinds, MaxSide] if issubclass(kind, Transform)}


def _scalar(value: Any) -> Any:
    """Return a number or a string as its built-in type, and anything else as text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def _declaration(field: Field) -> dict[str, Any]:
    return {"kind": field.kind} | {name: _plain(getattr(field, name)) for name in sorted(field.stated)}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return _scalar(value)
    if isinstance(value, Normalization):
        return _plain(asdict(value))
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value]
    kind = value if inspect.isroutine(value) else type(value)
    if _own_transforms().get(target := _OWN + kind.__name__) is kind:
        with suppress(Exception):  # An attribute may have been set to anything, and saving must not fail.
            names = [name for name in inspect.signature(kind).parameters if hasattr(value, name)]
            return {_TARGET: target} | {name: _plain(getattr(value, name)) for name in names}
    return {_TARGET: f"{getattr(kind, '__module__', None) or 'builtins'}.{kind.__name__}"}


def _built(value: Any, path: str) -> Any:
    if isinstance(value, list):
        return [_built(each, path) for each in value]
    if not isinstance(value, Mapping):
        return value
    target = value.get(_TARGET)
    if target is not None and target not in _own_transforms():
        raise ValueError(
            f"The checkpoint's transforms use {target} (at {path}), which is not one of tvdata's own, and "
            f"a checkpoint holds no code."
        )
    parts = {key: _built(each, f"{path}/{key}".lstrip("/")) for key, each in value.items() if key != _TARGET}
    if target is None:
        return parts
    try:
        return _own_transforms()[target](**parts)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The checkpoint's {target} (at {path}) cannot be built by this release: "
            f"{str(error).rstrip('.')}."
        ) from error
