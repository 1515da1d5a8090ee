"""The command-line words that set the mean and std that `tvdata check` has measured."""

import re
from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf

from tvdata.fields import Field

Statistics = Mapping[Any, Mapping[str, list[float]]]
_PLAIN_KEY = re.compile(r"(?!(?:true|false|null|inf|nan)$)[a-z_][a-z0-9_.-]*", re.ASCII | re.IGNORECASE)


def normalizing(statistics: Statistics, fields: Mapping[str, Field], given: Any) -> list[str]:
    """Return the overrides for the image fields in `statistics`. `given` is the config's `data.fields`."""
    figures = {key: _rounded(each) for key, each in statistics.items()}
    if len(figures) == 1 and all(field.normalize is None for field in fields.values()):
        return [f"data.normalize={_for_hydra(each)}" for each in figures.values()]
    kinds = {key: fields[key].kind if key in fields else "image" for key in figures}
    declared = {key: {"kind": kinds[key], "normalize": each} for key, each in figures.items()}
    if all(isinstance(key, str) and _PLAIN_KEY.fullmatch(key) for key in declared):
        return [f"++data.fields={_for_hydra(declared)}"] if declared else []
    # Hydra's grammar cannot quote a key. YAML can, but its value replaces the fields that were there.
    whole: Any = OmegaConf.to_container(OmegaConf.create(given or {}), resolve=True)
    for key, options in declared.items():
        whole[key] = (whole[key] if isinstance(whole.get(key), dict) else {}) | options
    return [f"++data.fields=\"${{oc.create:'{_as_yaml(whole)}'}}\""]


def _rounded(figures: Mapping[str, list[float]]) -> dict[str, list[float]]:
    # A constant channel, such as opaque alpha, cannot be divided by its std.
    pairs = zip(figures["mean"], figures["std"], strict=True)
    usable = {"mean": figures["mean"], "std": [std if std > 1e-9 * abs(mean) else 1 for mean, std in pairs]}
    return {name: [float(f"{value:.5g}") for value in values] for name, values in usable.items()}


def _for_hydra(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_for_hydra(each)}' for key, each in value.items())}}}"
    return f"[{','.join(f'{each:.5g}' for each in value)}]" if isinstance(value, list) else str(value)


def _as_yaml(value: Any) -> str:
    """Return YAML to stand in Hydra's double quotes. Its text holds nothing that a parser would act on."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_as_yaml(key)}: {_as_yaml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, str):
        return (
            '\\"'
            + re.sub(r"[^\w .-]", lambda found: f"\\U{ord(found[0]):08x}", value, flags=re.ASCII)
            + '\\"'
        )
    return "null" if value is None else re.sub("inf|nan", r".\g<0>", repr(value))
