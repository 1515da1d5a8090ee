"""Transforms that build each sample from several of its batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.plan.layers import Layer
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Mixing


def _partners(rng: Rng) -> np.ndarray:
    """Return each sample's successor on a random round trip through the batch."""
    order = np.argsort(rng.random())
    return np.roll(order, 1)[np.argsort(order)]


def _pixels(area: np.ndarray) -> np.ndarray:
    return np.asarray((area[..., 2:] - area[..., :2]).prod(-1))


class Pairing(Mixing):
    """A transform that lays part of one partner over each sample."""

    def __init__(
        self,
        alpha: float = 1.0,
        num_classes: int | None = None,
        *,
        labels_getter: Any = "default",
        p: float = 1.0,
    ) -> None:
        super().__init__(num_classes, p)
        arguments.no_labels_getter(labels_getter, "label")
        self.alpha = arguments.positive("alpha", alpha)

    def _lay(self, plan: Plan, rng: Rng, area: np.ndarray | None, weight: np.ndarray) -> None:
        plan.require_one_size()
        weight = weight * (len(plan) > 1)  # Mixing a lone sample with itself would double its instances.
        whole = plan.height * plan.width
        share = weight * (whole if area is None else _pixels(area)) / whole
        plan.mix([Layer(np.arange(len(plan)), 1 - share), Layer(_partners(rng), share, area, weight=weight)])


class MixUp(Pairing):
    """Blends each sample with another of its batch, by a weight of its own.

    Labels blend too, and the instances of both are kept. Masks and dense fields are the heavier image's.

    Args:
        alpha: Of the Beta distribution of the weight.
        num_classes: The length of the soft labels; by default the dataset's.
        labels_getter: Has no effect: the fields of kind `label` are mixed.
        p: The probability that a sample is mixed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        self._lay(plan, rng, None, rng.dirichlet(self.alpha, 2)[:, 0])


class CutMix(Pairing):
    """Pastes a rectangle of another sample of the batch into each, with its targets.

    Labels blend by the share of pixels. Instances that the rectangle hides are cut or dropped.

    Args:
        alpha: Of the Beta distribution of the rectangle's area.
        num_classes: The length of the soft labels; by default the dataset's.
        labels_getter: Has no effect: the fields of kind `label` are mixed.
        p: The probability that a sample is mixed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        size = plan.size
        half = (np.sqrt(rng.dirichlet(self.alpha, 2)[:, :1]) * size / 2).astype(np.int64)
        centre = rng.integers(0, size, 2)
        area = np.concatenate([np.maximum(centre - half, 0), np.minimum(centre + half, size)], axis=1)
        self._lay(plan, rng, area, np.ones(len(plan)))


class CopyPaste(Mixing):
    """Pastes some objects of another sample of the batch into each, cut out by their instance masks.

    They keep their place and all their fields. What they cover is taken out of the other masks, whose boxes
    shrink to what is left, and an object that is wholly covered is dropped. Labels blend by the share of
    pixels. The images must have one size.

    Args:
        p: The probability that a sample receives objects.
        p_object: The probability that each of the other sample's objects is pasted. At least one is.
        num_classes: The length of the soft labels; by default the dataset's.
    """

    def __init__(self, p: float = 0.5, *, p_object: float = 0.5, num_classes: int | None = None) -> None:
        super().__init__(num_classes, p)
        self.p_object = arguments.number("p_object", p_object, 0, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        partners, owner = _partners(rng), plan.owners
        counts = np.bincount(owner, minlength=len(plan))
        place, certain = np.arange(len(owner)) - np.searchsorted(owner, owner), rng.integers(0, counts)
        drawn = rng.chance(self.p_object, int(counts.max()))
        plan.paste(partners, drawn[owner, place] | (place == certain[owner]))


class Mosaic(Mixing):
    """Sets each sample and three others of its batch corner to corner, around a random point of a canvas.

    Images keep their scale, and what lies beyond the canvas is cut off. Labels blend by the share of pixels.
    For YOLO's form, resize first, use a canvas twice that size, and follow with a warp and a crop.

    Args:
        size: Of the canvas: one side or `(height, width)`; by default the sample's own.
        center_range: Bounds of the point's place, as shares of the canvas's sides.
        fill: The colour where no image lies: a value in 0..1, one per channel, or `"mean"`.
        num_classes: The length of the soft labels; by default the dataset's.
        p: The probability that a sample is mixed.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        center_range: Sequence[float] = (0.25, 0.75),
        fill: float | Sequence[float] | str = 0,
        num_classes: int | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(num_classes, p)
        self.size = None if size is None else arguments.height_width("size", size)
        self.center_range = arguments.interval("center_range", center_range, 0, 1)
        self.fill = arguments.fill(fill)

    def plan(self, plan: Plan, rng: Rng) -> None:
        own = plan.size
        size = own if self.size is None else np.tile(self.size, (len(plan), 1))
        centre = (size * rng.uniform(*self.center_range, 2)).astype(np.int64)
        successor, partner, tiles = _partners(rng), np.arange(len(plan)), []
        for quadrant in rng.permutation(4).T:
            ends_at_centre = np.stack([quadrant < 2, quadrant % 2 == 0], axis=1)
            shift = centre - own[partner] * ends_at_centre
            area = np.concatenate([np.maximum(shift, 0), np.minimum(shift + own[partner], size)], axis=1)
            tiles.append((partner, area, shift))
            partner = successor[partner]
        shown = sum(_pixels(area) for _, area, _ in tiles)
        layers = [Layer(partner, _pixels(area) / shown, shift=shift) for partner, area, shift in tiles]
        plan.mix(layers, size[:, 0], size[:, 1], self.fill)
