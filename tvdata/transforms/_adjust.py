"""Steps on pixel values, shared by single transforms and policies. Amounts are numbers or (B,) arrays."""

from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.steps import LUMA, Filter, Keys, Opcode
from tvdata.plan.transform import Transform

_GREY = np.array([LUMA] * 3)
_AWAY_FROM_GREY = np.eye(3) - _GREY


class OnValues(Transform):
    """A transform that moves no pixel, and so can be limited to some image fields."""

    def __init__(self, p: float = 1.0, *, keys: Any = None) -> None:
        super().__init__(p)
        self.keys = arguments.keys(keys)


def brightness(plan: Plan, factor: Any, keys: Keys = None) -> None:
    plan.scale_values(factor, keys=keys)


def contrast(plan: Plan, factor: Any, keys: Keys = None) -> None:
    plan._state.op(Opcode.CONTRAST, factor, keys=keys)


def saturation(plan: Plan, factor: Any, keys: Keys = None) -> None:
    factor = np.reshape(factor, (-1, 1, 1))
    plan.mix_channels(_GREY + factor * _AWAY_FROM_GREY, keys=keys)


def hue(plan: Plan, turns: Any, keys: Keys = None) -> None:
    plan._state.op(Opcode.HUE, turns, keys=keys)


def permute_channels(plan: Plan, order: np.ndarray, keys: Keys = None) -> None:
    plan.mix_channels(np.eye(3)[order], keys=keys)


def invert(plan: Plan, keys: Keys = None) -> None:
    plan.scale_values(-1, 1, keys=keys)


def posterize(plan: Plan, bits: Any, keys: Keys = None) -> None:
    plan._state.op(Opcode.POSTERIZE, 2.0 ** (8 - np.clip(bits, 0, 8)), keys=keys)


def solarize(plan: Plan, threshold: Any, keys: Keys = None) -> None:
    plan._state.op(Opcode.SOLARIZE, threshold, keys=keys)


def lift_shadows(plan: Plan, amount: Any) -> None:
    """Add `amount` to the values below the middle grey."""
    plan._state.op(Opcode.SOLARIZE, 0.5, amount, True)


def autocontrast(plan: Plan, keys: Keys = None) -> None:
    plan._state.op(Opcode.AUTOCONTRAST, keys=keys)


def equalize(plan: Plan, keys: Keys = None) -> None:
    plan._state.op(Opcode.EQUALIZE, keys=keys)


def sharpness(plan: Plan, factor: Any, keys: Keys = None) -> None:
    """Blend with a blur that is a 3x3 box plus four times the pixel, over 13. The outermost pixels stay."""
    box, blurred = np.ones((len(plan), 3)), np.broadcast_to(1 - factor, len(plan)) / 13
    plan._state.filter(Filter(plan.active, keys, box, box * blurred[:, None], factor + 4 * blurred, True))
    plan.scale_values(1, keys=keys)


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
