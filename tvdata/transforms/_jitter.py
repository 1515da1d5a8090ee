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

        T.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.2, hue=0.1, p=0.8)

    Args:
        brightness: The `(min, max)` factor. One number `x` stands for `(max(0, 1 - x), 1 + x)`.
        contrast: The range of the factor, given as for `brightness`.
        saturation: The range of the factor, given as for `brightness`.
        hue: The `(min, max)` shift as a fraction of the colour wheel, within ±0.5. One number `x` stands for
            `(-x, x)`.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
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
    """Changes brightness, contrast, saturation, hue and channel order, each with probability `p`, as in SSD.

    Args:
        brightness: The `(min, max)` factor.
        contrast: The `(min, max)` factor. It is applied at random either before the saturation or after the
            hue.
        saturation: The `(min, max)` factor.
        hue: The `(min, max)` shift as a fraction of the colour wheel, within ±0.5.
        p: The probability of each of the five steps.
        keys: The keys of the image fields to change. By default, all are changed.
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


class RandomBrightnessContrast(OnValues):
    """Multiplies all values by a random gain and adds a random bias, as Albumentations does.

    Args:
        brightness_limit: The `(min, max)` bias. One number `x` stands for `(-x, x)`.
        contrast_limit: The `(min, max)` amount that is added to a gain of 1. One number `x` stands for
            `(-x, x)`.
        brightness_by_max: If true, the bias is a fraction of white. If false, it is a fraction of the image's
            mean grey.
        ensure_safe_range: Whether gain and bias are limited so that no value leaves 0..1.
        p: The probability that a sample is transformed.
        keys: The keys of the image fields to change. By default, all are changed.
    """

    def __init__(
        self,
        brightness_limit: float | Sequence[float] = (-0.2, 0.2),
        contrast_limit: float | Sequence[float] = (-0.2, 0.2),
        brightness_by_max: bool = True,
        ensure_safe_range: bool = False,
        p: float = 0.5,
        *,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p, keys=keys)
        self.brightness_limit = arguments.symmetric("brightness_limit", brightness_limit)
        self.contrast_limit = arguments.symmetric("contrast_limit", contrast_limit)
        self.brightness_by_max = arguments.flag("brightness_by_max", brightness_by_max)
        self.ensure_safe_range = arguments.flag("ensure_safe_range", ensure_safe_range)
        if not brightness_by_max and ensure_safe_range:
            raise ValueError("ensure_safe_range needs brightness_by_max=True. Change one of the two.")
        if not brightness_by_max and self.brightness_limit[0] + self.contrast_limit[0] <= -1:
            raise ValueError(
                "With brightness_by_max=False, the minima of brightness_limit and contrast_limit must sum to "
                "more than -1, or the mean grey could turn negative. Narrow one of them."
            )

    def plan(self, plan: Plan, rng: Rng) -> None:
        gain, bias = 1 + rng.uniform(*self.contrast_limit), rng.uniform(*self.brightness_limit)
        if self.ensure_safe_range:
            bias = np.clip(bias, np.where(gain > 0, 0, -np.inf), 1)
            gain = np.where(gain > 0, np.minimum(gain, 1 - bias), np.maximum(gain, -bias))
        if self.brightness_by_max:
            plan.scale_values(gain, bias, keys=self.keys)
            return
        # This is a change of contrast times a factor. Darkening first and brightening last clamps no
        # value that would have come back into range.
        factor = gain + bias
        plan.scale_values(np.minimum(factor, 1), keys=self.keys)
        plan.adjust_contrast(gain / factor, keys=self.keys)
        plan.scale_values(np.maximum(factor, 1), keys=self.keys)
