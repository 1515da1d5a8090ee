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
    "brightness": Plan.scale_values,
    "colour": _adjust.saturation,
    "desaturate": _adjust.saturation,
    "blur": _adjust.box_blur,
    "contrast": Plan.adjust_contrast,
    "sharpness": Plan.adjust_sharpness,
    "posterize": Plan.posterize,
    "solarize": Plan.solarize,
    "lift_shadows": _adjust.lift_shadows,
    "autocontrast": lambda plan, _: plan.autocontrast(),
    "equalize": lambda plan, _: plan.equalize(),
    "invert": lambda plan, _: _adjust.invert(plan),
}


class Policy(Warping):
    """A policy with slots, in each of which every sample takes one operation or none."""

    def _slot(self, plan: Plan, choice: np.ndarray, amounts: Mapping[str, Any]) -> None:
        """Give each sample the operation that `choice` numbers among `amounts`, or none for -1.

        Amounts are slopes for shears, pixels for translations, anticlockwise degrees, bits to keep,
        thresholds in 0..1, a blur's deviation in pixels, and factors otherwise.
        """
        names = list(amounts)
        on_values = [name for name in names if name in _ON_VALUES]
        alternatives = [partial(_ON_VALUES[name], plan, amounts[name]) for name in on_values]
        # All geometric operations are one alternative, the last, since each is only another matrix.
        places = dict.fromkeys(GEOMETRIC, len(on_values)) | {name: n for n, name in enumerate(on_values)}
        if any(name in amounts for name in GEOMETRIC):
            moves = {n: amounts[n] * (choice == names.index(n)) if n in amounts else 0 for n in GEOMETRIC}
            alternatives.append(partial(self._move, plan, **moves))
        plan.choose(np.take([*(places.get(name, -1) for name in names), -1], choice), alternatives)

    def _move(
        self, plan: Plan, shear_x: Any, shear_y: Any, translate_x: Any, translate_y: Any, rotate: Any
    ) -> None:
        matrix = matrices.affine(plan.size[:, ::-1] / 2, -rotate)
        matrix[:, 0, 1] -= shear_x
        matrix[:, 1, 0] -= shear_y
        matrix[:, 0, 2] += translate_x
        matrix[:, 1, 2] += translate_y
        # No operation changes the area, and the policies were tuned on shears that are not blurred.
        self._warp(plan, matrix, antialias=False)
