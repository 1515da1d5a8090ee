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
    plan._draft.op(Opcode.CONTRAST, factor, keys=keys)


def saturation(plan: Plan, factor: Any, keys: Keys = None) -> None:
    factor = np.reshape(factor, (-1, 1, 1))
    plan.mix_channels(_GREY + factor * _AWAY_FROM_GREY, keys=keys)


def hue(plan: Plan, turns: Any, keys: Keys = None) -> None:
    plan._draft.op(Opcode.HUE, turns, keys=keys)


def permute_channels(plan: Plan, order: np.ndarray, keys: Keys = None) -> None:
    plan.mix_channels(np.eye(3)[order], keys=keys)


def invert(plan: Plan, keys: Keys = None) -> None:
    plan.scale_values(-1, 1, keys=keys)


def posterize(plan: Plan, bits: Any, keys: Keys = None) -> None:
    plan._draft.op(Opcode.POSTERIZE, 2.0 ** (8 - np.clip(bits, 0, 8)), keys=keys)


def solarize(plan: Plan, threshold: Any, keys: Keys = None) -> None:
    plan._draft.op(Opcode.SOLARIZE, threshold, keys=keys)


def lift_shadows(plan: Plan, amount: Any) -> None:
    """Add `amount` to the values below the middle grey."""
    plan._draft.op(Opcode.SOLARIZE, 0.5, amount, True)


def autocontrast(plan: Plan, keys: Keys = None) -> None:
    plan._draft.op(Opcode.AUTOCONTRAST, keys=keys)


def equalize(plan: Plan, keys: Keys = None) -> None:
    plan._draft.op(Opcode.EQUALIZE, keys=keys)


def sharpness(plan: Plan, factor: Any, keys: Keys = None) -> None:
    """Blend with a blur that is a 3x3 box plus four times the pixel, over 13. The outermost pixels stay."""
    box, blurred = np.ones((len(plan), 3)), np.broadcast_to(1 - factor, len(plan)) / 13
    plan._draft.filter(Filter(plan.active, keys, box, box * blurred[:, None], factor + 4 * blurred, True))
    plan.scale_values(1, keys=keys)
