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
    """Blends each sample with another one from its batch, by a weight that is drawn per sample.

        [T.RandomResizedCrop(224), T.MixUp(alpha=0.2)]

    Labels are blended by the same weight, and the objects of both samples are kept. Masks and dense fields
    come from the sample with the larger weight. The images must have the same size.

    Args:
        alpha: The weight is drawn from Beta(alpha, alpha).
        num_classes: The length of the soft labels. By default, it is the dataset's number of classes.
        labels_getter: Accepted for compatibility with torchvision. All fields of kind `label` are mixed.
        p: The probability that a sample is mixed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        self._lay(plan, rng, None, rng.dirichlet(self.alpha, 2)[:, 0])


class CutMix(Pairing):
    """Pastes a random rectangle from another sample of the batch into each sample, with its targets.

        [T.RandomResizedCrop(224), T.CutMix(alpha=1.0)]

    Labels are blended by the fraction of pixels that each sample contributes. Objects that the rectangle
    hides are cut or dropped. The images must have the same size.

    Args:
        alpha: The rectangle's fraction of the image's area is drawn from Beta(alpha, alpha).
        num_classes: The length of the soft labels. By default, it is the dataset's number of classes.
        labels_getter: Accepted for compatibility with torchvision. All fields of kind `label` are mixed.
        p: The probability that a sample is mixed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        size = plan.size
        half = (np.sqrt(rng.dirichlet(self.alpha, 2)[:, :1]) * size / 2).astype(np.int64)
        centre = rng.integers(0, size, 2)
        area = np.concatenate([np.maximum(centre - half, 0), np.minimum(centre + half, size)], axis=1)
        self._lay(plan, rng, area, np.ones(len(plan)))


class CopyPaste(Mixing):
    """Pastes objects from another sample of the batch into each sample, cut out by their instance masks.

    Pasted objects keep their position and all their fields. The pixels that they cover are removed from the
    other masks, whose boxes shrink to what is left. An object that is wholly covered is dropped. Labels are
    blended by the fraction of pixels that each sample contributes. The images must have the same size.

    Args:
        p: The probability that a sample receives objects.
        p_object: The probability that each of the other sample's objects is pasted. At least one always is.
        num_classes: The length of the soft labels. By default, it is the dataset's number of classes.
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
    """Places each sample and three others from its batch around a random point of a canvas.

        [T.Resize(None, max_size=640), T.Mosaic(1280), T.RandomAffine(0, scale=(0.5, 1.5)), T.CenterCrop(640)]

    Each image touches the point with one corner and keeps its scale, and what lies beyond the canvas is cut
    off. Labels are blended by the fraction of pixels that each sample contributes. The example is the form
    that YOLO models use: a resize, a canvas of twice that size, a warp and a crop.

    Args:
        size: The canvas's `(height, width)`, or one number for a square. By default, it is the sample's own
            size.
        center_range: The `(min, max)` position of the point, as a fraction of the canvas's height and width.
        fill: The colour where no image lies: a value in 0..1, one per channel, or `"mean"`.
        num_classes: The length of the soft labels. By default, it is the dataset's number of classes.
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
