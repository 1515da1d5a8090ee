"""The operations that augmentation policies choose from, and one slot of a policy."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.plan import Plan
from tvdata.transforms import _adjust
from tvdata.transforms._warp import Warping

GEOMETRIC = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_ON_VALUES: dict[str, Callable[[Plan, np.ndarray], None]] = {
    "brightness": _adjust.brightness,
    "colour": _adjust.saturation,
    "desaturate": _adjust.saturation,
    "blur": _adjust.box_blur,
    "contrast": _adjust.contrast,
    "sharpness": _adjust.sharpness,
    "posterize": _adjust.posterize,
    "solarize": _adjust.solarize,
    "lift_shadows": _adjust.lift_shadows,
    "autocontrast": lambda plan, _: _adjust.autocontrast(plan),
    "equalize": lambda plan, _: _adjust.equalize(plan),
    "invert": lambda plan, _: _adjust.invert(plan),
}


class Policy(Warping):
    """A policy with slots, in each of which every sample takes one operation or none."""

    def _slot(self, plan: Plan, choice: np.ndarray, amounts: Mapping[str, Any]) -> None:
        """Give each sample the operation that `choice` numbers among `amounts`, if there is such a one.

        Amounts are slopes for shears, pixels for translations, anticlockwise degrees, bits to keep,
        thresholds in 0..1, a blur's deviation in pixels, and factors otherwise.
        """
        chosen = {name: choice == number for number, name in enumerate(amounts)}
        branches: list[tuple[np.ndarray, Callable[[], object]]] = [
            (chosen[name], partial(_ON_VALUES[name], plan, amount))
            for name, amount in amounts.items()
            if name in _ON_VALUES
        ]
        if moving := [name for name in GEOMETRIC if name in amounts]:
            own = {name: amounts.get(name, 0) * chosen.get(name, 0) for name in GEOMETRIC}
            branches.append(
                (np.logical_or.reduce([chosen[name] for name in moving]), partial(self._move, plan, **own))
            )
        plan._state.branches(branches)

    def _move(
        self, plan: Plan, shear_x: Any, shear_y: Any, translate_x: Any, translate_y: Any, rotate: Any
    ) -> None:
        matrix = matrices.affine(plan._state.size[:, ::-1] / 2, -rotate)
        matrix[:, 0, 1] -= shear_x
        matrix[:, 1, 0] -= shear_y
        matrix[:, 0, 2] += translate_x
        matrix[:, 1, 2] += translate_y
        # No operation changes the area, and the policies were tuned on shears that are not blurred.
        self._warp(plan, matrix, antialias=False)
