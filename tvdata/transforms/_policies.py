"""The augmentation policies that torchvision has. Their geometric operations move all targets too."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.transforms._learned import LEARNED
from tvdata.transforms._operations import GEOMETRIC, Policy
from tvdata.transforms._warp import Colour

_FACTORS = ("brightness", "colour", "contrast", "sharpness")
_CURVES = ("posterize", "solarize", "autocontrast", "equalize")
_USUAL = ("identity", *GEOMETRIC, *_FACTORS, *_CURVES)


@dataclass(frozen=True)
class _Space:
    """How far each operation goes at the greatest magnitude. A translation is a share plus pixels."""

    shear: float = 0.3
    translate_share: float = 150 / 331
    translate_pixels: float = 0
    rotate: float = 30
    factor: float = 0.9
    bits: tuple[int, int] = (8, 4)

    def amounts(self, names: Iterable[str], level: Any, plan: Plan, rng: Rng) -> dict[str, Any]:
        """Return these operations' amounts at a `level` in 0..1, with a random sign where they have one."""
        signed = level * (1 - 2 * rng.chance(0.5))
        shift_x, shift_y = (
            np.trunc(np.float32(signed * (self.translate_share * side + self.translate_pixels)))
            for side in (plan.width, plan.height)
        )
        every = {
            "shear_x": signed * self.shear,
            "shear_y": signed * self.shear,
            "translate_x": shift_x,
            "translate_y": shift_y,
            "rotate": signed * self.rotate,
            "posterize": np.rint(np.float32(self.bits[0] + level * (self.bits[1] - self.bits[0]))),
            "solarize": 1 - level,
        } | dict.fromkeys(_FACTORS, 1 + signed * self.factor)
        return {name: every.get(name) for name in names}


class RandAugment(Policy):
    """Applies `num_ops` operations at a fixed magnitude, each drawn from torchvision's set of fourteen.

    The geometric operations move masks, boxes and keypoints too.

    Args:
        num_ops: The number of operations per sample.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of strengths on the scale.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "bilinear",
        fill: Colour | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self.num_ops = arguments.integer("num_ops", num_ops, 0)
        self.num_magnitude_bins = arguments.integer("num_magnitude_bins", num_magnitude_bins, 2)
        self.magnitude = arguments.integer("magnitude", magnitude, 0, num_magnitude_bins - 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        level = self.magnitude / (self.num_magnitude_bins - 1)
        for _ in range(self.num_ops):
            self._slot(plan, rng.integers(0, len(_USUAL)), _Space().amounts(_USUAL, level, plan, rng))


class TrivialAugmentWide(Policy):
    """Applies one of fourteen operations, at a random magnitude from a wide range.

    Args:
        num_magnitude_bins: The number of strengths on the scale.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        p: The probability that a sample is transformed.
    """

    _SPACE = _Space(shear=0.99, translate_share=0, translate_pixels=32, rotate=135, factor=0.99, bits=(8, 2))

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Any = "bilinear",
        fill: Colour | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self.num_magnitude_bins = arguments.integer("num_magnitude_bins", num_magnitude_bins, 2)

    def plan(self, plan: Plan, rng: Rng) -> None:
        level = rng.integers(0, self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        self._slot(plan, rng.integers(0, len(_USUAL)), self._SPACE.amounts(_USUAL, level, plan, rng))


class AutoAugment(Policy):
    """Applies one of the 25 pairs of operations that the AutoAugment paper learned for a dataset.

    Args:
        policy: The dataset that the pairs were learned on: `"imagenet"`, `"cifar10"` or `"svhn"`.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        p: The probability that a sample is transformed.
    """

    def __init__(
        self,
        policy: Any = "imagenet",
        interpolation: Any = "bilinear",
        fill: Colour | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self.policy: str = one_of("policy", str(getattr(policy, "value", policy)).lower(), LEARNED)

    def plan(self, plan: Plan, rng: Rng) -> None:
        pair = rng.integers(0, len(LEARNED[self.policy]))
        for slot in zip(*LEARNED[self.policy], strict=True):
            operations, chances, magnitudes = zip(*slot, strict=True)
            names, numbers = np.unique(operations, return_inverse=True)
            choice = np.where(rng.chance(np.take(chances, pair)), numbers[pair], -1)
            self._slot(
                plan, choice, _Space().amounts(names.tolist(), np.take(magnitudes, pair) / 9, plan, rng)
            )


class AugMix(Policy):
    """Blends the image with several randomly augmented copies of itself.

    A blend of copies that were moved differently has no single mask or box. So if the samples have masks,
    boxes or keypoints, the geometric operations of the first copy move the whole sample, and the copies
    differ only in their other operations.

    Args:
        severity: The highest strength of an operation, from 1 to 10.
        mixture_width: The number of copies.
        chain_depth: The number of operations per copy. With -1, it is drawn from one to three.
        alpha: The parameter of the Dirichlet distributions from which the blend's weights are drawn.
        all_ops: Whether the operations include brightness, colour, contrast and sharpness.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of uncovered pixels: a value in 0..1, one per channel, or `"mean"`.
        p: The probability that a sample is transformed.
    """

    _SPACE = _Space(translate_share=1 / 3, bits=(4, 0))

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Any = "bilinear",
        fill: Colour | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, fill, p)
        self.severity = arguments.integer("severity", severity, 1, 10)
        self.mixture_width = arguments.integer("mixture_width", mixture_width, 1)
        self.chain_depth = arguments.integer("chain_depth", chain_depth, -1)
        self.alpha = arguments.positive("alpha", alpha)
        self.all_ops = arguments.flag("all_ops", all_ops)

    def plan(self, plan: Plan, rng: Rng) -> None:
        names = (*GEOMETRIC, *_CURVES, *_FACTORS * self.all_ops)
        shared = GEOMETRIC if plan.has_targets else ()

        def chain(number: int, moving: bool = False) -> None:
            own = rng.child(str(number))
            depth = self.chain_depth if self.chain_depth > 0 else own.integers(1, 4)
            for step in range(self.chain_depth if self.chain_depth > 0 else 3):
                choice = np.where(step < depth, own.integers(0, len(names)), -1)
                amounts = self._SPACE.amounts(names, own.integers(0, self.severity) / 9, plan, own)
                # An operation that is left out keeps its number, under a name that means nothing.
                self._slot(
                    plan, choice, {n if (n in shared) == moving else f"no {n}": a for n, a in amounts.items()}
                )

        if shared:
            chain(0, moving=True)
        plain, mixed = rng.dirichlet(self.alpha, 2).T
        weights = np.column_stack([plain, mixed[:, None] * rng.dirichlet(self.alpha, self.mixture_width)])
        plan.blend([partial(chain, number) for number in range(self.mixture_width)], weights)
