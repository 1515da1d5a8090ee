"""timm's RandAugment."""

import re
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import choices
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._operations import Policy
from tvdata.transforms._warp import Colour

_DEFAULTS = {"m": 10.0, "n": 2.0, "p": 0.5, "mstd": 0.0, "mmax": 10.0, "inc": 0.0}
_UNIFORM_ABOVE = 100


def _parse(config: Any) -> dict[str, float]:
    if not isinstance(config, str) or config.split("-")[0] != "rand":
        raise ValueError(f"config must be a string such as 'rand-m7-mstd0.5-inc1', not {config!r}.")
    settings = dict(_DEFAULTS)
    for part in config.split("-")[1:]:
        match = re.fullmatch(r"([a-z]+)(\d+\.?\d*)", part)
        if not match or match[1] not in settings:
            name = match[1] if match else part
            raise ValueError(
                f"config={config!r}: {part!r} is not a setting and a number. {choices(name, settings)}"
            )
        settings[match[1]] = float(match[2])
    arguments.number("config's p", settings["p"], 0, 1)
    return settings


class TimmRandAugment(Policy):
    """RandAugment as timm has it: fifteen operations, each applied by chance, at a noisy magnitude.

    Args:
        config: `rand`, then any of `-m` magnitude of 10, `-n` operations a sample, `-p` the chance of each,
            `-mstd` the magnitude's deviation (above 100: uniform from 0), `-mmax` its limit, and `-inc1` for
            operations that all grow stronger with it.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, or one a channel. timm's recipes use the mean.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        config: str = "rand-m9-mstd0.5-inc1",
        interpolation: Any = "bilinear",
        fill: Colour = 128 / 255,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self._settings = _parse(config)
        self.config = config

    def plan(self, plan: Plan, rng: Rng) -> None:
        settings = self._settings
        for _ in range(int(settings["n"])):
            uniform = settings["mstd"] > _UNIFORM_ABOVE
            magnitude = (
                rng.uniform(0, settings["m"]) if uniform else rng.normal(settings["m"], settings["mstd"])
            )
            amounts = self._amounts(
                plan, np.clip(magnitude, 0, settings["mmax"] or 10) / 10, 1 - 2 * rng.chance(0.5)
            )
            self._slot(plan, np.where(rng.chance(settings["p"]), rng.integers(0, len(amounts)), -1), amounts)

    def _amounts(self, plan: Plan, level: np.ndarray, sign: np.ndarray) -> dict[str, Any]:
        bits, threshold = np.floor(4 * level), np.minimum(np.floor(256 * level), 256)
        factor, signed = 0.1 + 1.8 * level, sign * level
        if self._settings["inc"]:
            bits, threshold, factor = 4 - bits, 256 - threshold, np.maximum(1 + 0.9 * signed, 0.1)
        return {
            **dict.fromkeys(("autocontrast", "equalize", "invert")),
            **dict.fromkeys(("colour", "contrast", "brightness", "sharpness"), factor),
            **dict.fromkeys(("shear_x", "shear_y"), 0.3 * signed),
            "translate_x": 0.45 * signed * plan.width,
            "translate_y": 0.45 * signed * plan.height,
            "rotate": 30 * signed,
            "posterize": bits,
            "solarize": (threshold - 0.5) / 255,
            "lift_shadows": np.minimum(np.floor(110 * level), 128) / 255,
        }
