"""Steps on pixel values, shared by single transforms and policies. Amounts are numbers or (B,) arrays."""

from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.steps import LUMA, Keys
from tvdata.plan.transform import Transform

_GREY = np.array([LUMA] * 3)
_AWAY_FROM_GREY = np.eye(3) - _GREY


class OnValues(Transform):
    """A transform that moves no pixel, and so can be limited to some image fields."""

    def __init__(self, p: float = 1.0, *, keys: Any = None) -> None:
        super().__init__(p)
        self.keys = arguments.keys(keys)


def saturation(plan: Plan, factor: Any, keys: Keys = None) -> None:
    factor = np.reshape(factor, (-1, 1, 1))
    plan.mix_channels(_GREY + factor * _AWAY_FROM_GREY, keys=keys)


def permute_channels(plan: Plan, order: np.ndarray, keys: Keys = None) -> None:
    plan.mix_channels(np.eye(3)[order], keys=keys)


def invert(plan: Plan, keys: Keys = None) -> None:
    plan.scale_values(-1, 1, keys=keys)


def lift_shadows(plan: Plan, amount: Any) -> None:
    """Add `amount` to the values below the middle grey."""
    plan.solarize(0.5, amount, invert=False)


def box_blur(plan: Plan, sigma: np.ndarray) -> None:
    """Blur by three boxes that have the deviation `sigma` together, as Pillow does. It is at most 2."""
    # A box has one or three whole taps, and on either side the part of another that makes up its variance.
    variance = sigma**2 / 3
    part = np.where(
        variance < 2 / 3, variance / (2 - 2 * variance), 1 + (3 * variance - 2) / (8 - 2 * variance)
    )
    box = np.clip(1 + part[:, None] - np.abs(np.arange(-2, 3)), 0, 1)
    taps = np.fft.irfft(np.fft.rfft(box / box.sum(1, keepdims=True), 13) ** 3, 13)
    plan.convolve(taps, taps)
