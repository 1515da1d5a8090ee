"""timm's preprocessing, and its RandAugment."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import choices, install, one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.transforms._operations import Policy
from tvdata.transforms._torchvision import Normalization, from_torchvision
from tvdata.transforms._warp import Colour

_DEFAULTS = {"m": 10.0, "n": 2.0, "p": 0.5, "mstd": 0.0, "mmax": 10.0, "inc": 0.0}
_UNIFORM_ABOVE = 100
_ENHANCEMENTS = ("colour", "contrast", "brightness", "sharpness")
_USUAL = (
    *("autocontrast", "equalize", "invert", *_ENHANCEMENTS, "shear_x", "shear_y", "translate_x"),
    *("translate_y", "rotate", "posterize", "solarize", "lift_shadows"),
)
_THREE = ("solarize", "desaturate", "blur")
_RARE = ("contrast", "brightness", "equalize", "posterize", "invert")
# A set with weights is drawn from without replacement.
_SETS: dict[str, tuple[str, ...] | dict[str, float]] = {
    "3a": _THREE,
    "3aw": {"rotate": 3, "shear_x": 2, "shear_y": 2}
    | dict.fromkeys(_THREE, 6)
    | dict.fromkeys(("colour", "sharpness", "autocontrast", *_RARE), 1),
    "weights": {"rotate": 3, "shear_x": 2, "shear_y": 2, "translate_x": 1, "translate_y": 1}
    | dict.fromkeys(("colour", "sharpness", "autocontrast"), 0.25)
    | dict.fromkeys(("solarize", "lift_shadows", *_RARE), 0.05),
}


def from_timm(model_or_name: Any, *, training: bool = False) -> tuple[list[Transform], Normalization]:
    """Return the transforms and the `normalize` setting that a timm model's weights expect.

        transforms, normalize = T.from_timm("resnet18.a1_in1k")
        pipeline = tvdata.Pipeline(transforms, normalize=normalize)

    The transforms are those of timm's `create_transform`, with the size, crop, interpolation, mean and std of
    the model's `pretrained_cfg`. No weights are loaded.

    Args:
        model_or_name: A timm model, a name such as `"resnet18.a1_in1k"`, or a mapping such as
            `timm.data.resolve_data_config` returns.
        training: Whether to return timm's default augmentation, which is a random resized crop, a flip and
            colour jitter, instead of its resize and centre crop.

    Raises:
        ValueError: If timm does not know the name.
    """
    try:
        data = import_module("timm.data")
    except ModuleNotFoundError as error:
        raise ImportError(f"from_timm cannot run: {error}. {install('timm')}") from error
    config = data.resolve_data_config(pretrained_cfg=_pretrained_cfg(model_or_name))
    steps, _ = from_torchvision(
        data.create_transform(**config, is_training=arguments.flag("training", training))
    )
    return steps, {key: list(arguments.numbers(key, config[key])) for key in ("mean", "std")}


def _pretrained_cfg(model: Any) -> Mapping[str, Any]:
    models = import_module("timm.models")
    if isinstance(model, str):
        source, name = models.parse_model_name(model)
        if source == "hf-hub":
            return dict(models.load_model_config_from_hf(name)[0])
        if source == "local-dir":
            return dict(import_module("timm.models._hub").load_model_config_from_path(name)[0])
        known = models.get_arch_pretrained_cfgs(models.split_model_name_tag(name)[0])
        if not models.is_model(name) or ("." in name and name not in known):
            near = get_close_matches(name, known or models.list_models(), n=3)
            hint = f"The nearest are {', '.join(near)}. " if near else ""
            raise ValueError(f"timm has no model {model!r}. {hint}timm.list_pretrained() lists the names.")
        return dict(models.get_pretrained_cfg(name).to_dict())
    config = model if isinstance(model, Mapping) else getattr(model, "pretrained_cfg", None)
    if not config or "input_size" not in config:
        raise TypeError(
            "from_timm takes a timm model, its name or a data config with an input_size, not this "
            f"{type(model).__name__}. If your module wraps a timm model, pass the inner one."
        )
    return dict(config)


def _parse(config: Any) -> tuple[dict[str, float], tuple[str, ...] | dict[str, float]]:
    """Return a config's settings and its set of operations."""
    if not isinstance(config, str) or config.split("-")[0] != "rand":
        raise ValueError(f"config must be a string such as 'rand-m7-mstd0.5-inc1', not {config!r}.")
    settings, named = dict(_DEFAULTS), None
    for part in config.split("-")[1:]:
        match = re.fullmatch(r"([a-z]+)(\d+\.?\d*)", part)
        if part.startswith("t"):
            named = _SETS[one_of("config's t", part[1:], _SETS)]
        elif match and match[1] in settings:
            settings[match[1]] = float(match[2])
        else:
            remedy = choices(match[1] if match else part, [*settings, "t"])
            raise ValueError(f"config={config!r}: {part!r} is not a setting and a number. {remedy}")
    arguments.number("config's p", settings["p"], 0, 1)
    if isinstance(named, dict):
        arguments.number("config's n", settings["n"], 0, len(named))
    return settings | ({"inc": 1.0} if named else {}), named or _USUAL


class TimmRandAugment(Policy):
    """Applies timm's variant of RandAugment, which skips each operation at random and varies the magnitude.

        T.TimmRandAugment("rand-m7-mstd0.5-inc1", interpolation="bicubic")

    Args:
        config: timm's string, which is `rand` followed by any of these settings. `-m` is the magnitude on a
            scale of 10, and `-mmax` its limit. `-mstd` is its standard deviation, where more than 100 draws
            uniformly from 0 to `m` instead. `-n` is the number of operations per sample, and `-p` the
            probability of each. `-inc1` makes every operation grow stronger with the magnitude. `-t3a`,
            `-t3aw` and `-tweights` replace the usual fifteen operations by timm's other sets.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`, as in timm's
            recipes.
        p: The probability that a sample is transformed.
    """

    _dark_rim = False

    def __init__(
        self,
        config: str = "rand-m9-mstd0.5-inc1",
        interpolation: Any = "bilinear",
        fill: Colour = 128 / 255,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self._settings, self._operations = _parse(config)
        self.config = config

    def plan(self, plan: Plan, rng: Rng) -> None:
        settings, operations, ranked = self._settings, self._operations, None
        if isinstance(operations, dict):
            waits = -np.log1p(-rng.random(len(operations))) / list(operations.values())
            ranked = np.argsort(waits, axis=1)
        for slot in range(int(settings["n"])):
            uniform = settings["mstd"] > _UNIFORM_ABOVE
            magnitude = (
                rng.uniform(0, settings["m"]) if uniform else rng.normal(settings["m"], settings["mstd"])
            )
            amounts = self._amounts(
                plan, np.clip(magnitude, 0, settings["mmax"] or 10) / 10, 1 - 2 * rng.chance(0.5)
            )
            applies = rng.chance(settings["p"])
            choice = rng.integers(0, len(operations)) if ranked is None else ranked[:, slot]
            self._slot(plan, np.where(applies, choice, -1), {name: amounts.get(name) for name in operations})

    def _amounts(self, plan: Plan, level: np.ndarray, sign: np.ndarray) -> dict[str, Any]:
        bits, threshold = np.floor(4 * level), np.minimum(np.floor(256 * level), 256)
        factor, signed = 0.1 + 1.8 * level, sign * level
        if self._settings["inc"]:
            bits, threshold, factor = 4 - bits, 256 - threshold, np.maximum(1 + 0.9 * signed, 0.1)
        return {
            **dict.fromkeys(_ENHANCEMENTS, factor),
            **dict.fromkeys(("shear_x", "shear_y"), 0.3 * signed),
            "translate_x": 0.45 * signed * plan.width,
            "translate_y": 0.45 * signed * plan.height,
            "rotate": 30 * signed,
            "posterize": bits,
            "solarize": (threshold - 0.5) / 255,
            "lift_shadows": np.minimum(np.floor(110 * level), 128) / 255,
            "desaturate": np.maximum(0.5 - 0.5 * level, 0),
            "blur": np.minimum(0.1 + 1.9 * level, 2),
        }
