"""Random changes of brightness, contrast, saturation and hue."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms import _adjust
from tvdata.transforms._adjust import OnValues

Amount = float | Sequence[float] | None
_STEPS: dict[str, Callable[..., None]] = {
    "brightness": Plan.scale_values,
    "contrast": Plan.adjust_contrast,
    "saturation": _adjust.saturation,
    "hue": Plan.adjust_hue,
}


def _range(name: str, value: Amount) -> tuple[float, float] | None:
    """Return the range to draw from, or `None` if the step would change nothing."""
    neutral, low, high = (0, -0.5, 0.5) if name == "hue" else (1, 0, np.inf)
    if arguments.is_sequence(value):
        bounds = arguments.interval(name, value, low, high)
    else:
        reach = arguments.number(name, value or 0, 0, high)
        bounds = max(neutral - reach, low), neutral + reach
    return None if bounds == (neutral, neutral) else bounds


class Jittering(OnValues):
    """A transform with ranges of brightness, contrast, saturation and hue."""

    def __init__(self, amounts: Sequence[Amount], p: float, keys: Any) -> None:
        super().__init__(p, keys=keys)
        self.brightness, self.contrast, self.saturation, self.hue = map(_range, _STEPS, amounts)

    def _draw(self, plan: Plan, rng: Rng) -> dict[str, Any]:
        """Return, for each step that has a range, a function that adds it with its drawn amounts."""
        return {
            name: partial(step, plan, rng.child(name).uniform(*getattr(self, name)), keys=self.keys)
            for name, step in _STEPS.items()
            if getattr(self, name)
        }


class ColorJitter(Jittering):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: `(min, max)` factor, or how far it may lie from 1.
        contrast: As `brightness`.
        saturation: As `brightness`.
        hue: `(min, max)` turn of the colour wheel within ±0.5, or the largest either way.
        p: The probability that a sample is transformed.
        keys: The image fields to change; by default all.
    """

    def __init__(
        self,
        brightness: Amount = None,
        contrast: Amount = None,
        saturation: Amount = None,
        hue: Amount = None,
        *,
        p: float = 1.0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__((brightness, contrast, saturation, hue), p, keys)

    def plan(self, plan: Plan, rng: Rng) -> None:
        steps = self._draw(plan, rng)
        contrast = steps.pop("contrast", None)
        order, before = rng.permutation(len(steps)), rng.integers(0, len(steps) + 1)

        def add(takes_part: Any) -> None:
            for place in range(len(steps)):
                plan.choose(np.where(takes_part(place), order[:, place], -1), list(steps.values()))

        # Contrast needs finished pixels, so all samples take it at once, each between its own other steps.
        if contrast:
            add(lambda place: place < before)
            contrast()
        add(lambda place: place >= before * bool(contrast))


class RandomPhotometricDistort(Jittering):
    """Changes brightness, contrast, saturation, hue and channel order, each by chance, as SSD does.

    Args:
        brightness: `(min, max)` factor.
        contrast: `(min, max)` factor, applied before the saturation or after the hue.
        saturation: `(min, max)` factor.
        hue: `(min, max)` turn of the colour wheel, within ±0.5.
        p: The probability of each of the five steps.
        keys: The image fields to change; by default all.
    """

    def __init__(
        self,
        brightness: Amount = (0.875, 1.125),
        contrast: Amount = (0.5, 1.5),
        saturation: Amount = (0.5, 1.5),
        hue: Amount = (-0.05, 0.05),
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__((brightness, contrast, saturation, hue), p, keys)

    @property
    def _chance(self) -> float:
        return float(self.p > 0)

    def plan(self, plan: Plan, rng: Rng) -> None:
        steps, early = self._draw(plan, rng), rng.chance(0.5)
        steps["channels"] = partial(_adjust.permute_channels, plan, rng.permutation(3), self.keys)
        names = ("brightness", "contrast", "saturation", "hue", "contrast", "channels")
        for name, due in zip(names, (True, early, True, True, ~early, True), strict=True):
            if name in steps:
                with plan.only(rng.child(f"{name}?").chance(self.p) & due):
                    steps[name]()
