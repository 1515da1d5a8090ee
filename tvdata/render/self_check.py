"""A tiny batch on which a compiled backend must agree with the reference before it is trusted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform

Render = Callable[[Transform, Any], torch.Tensor]
_TOLERANCE = 1e-3


class _Probe(Transform):
    def __init__(self, plain: bool) -> None:
        self.plain = plain

    def plan(self, plan: Plan, rng: Rng) -> None:
        plan.crop(-1, 1, plan.height - 2, plan.width - 3, fill=0.5)
        plan.resize(9, 11)
        with plan.only([True, False]):
            plan.flip()
        if not self.plain:
            plan.rotate([20, -50], fill=0.25)
            plan.adjust_hue(0.1)
            plan.adjust_contrast(0.8)
            plan.convolve([0.25, 0.5, 0.25], [0.25, 0.5, 0.25])


def compare(render: Render, reference: Render, plain: bool) -> None:
    """Raise unless both give the same images: for resizes alone if `plain`, else for every kind of pass."""
    pixels = np.random.default_rng(0).integers(0, 256, (24, 31, 3), np.uint8)
    samples = [{"image": pixels}, {"image": pixels[:8, :10]}]
    difference = float((render(_Probe(plain), samples) - reference(_Probe(plain), samples)).abs().max())
    if not difference <= _TOLERANCE:
        raise RuntimeError(f"it disagrees with the reference by {difference:.3g} on a test image.")
