"""Containers that choose steps and filter boxes as Albumentations does."""

from typing import Any

import numpy as np

from tvdata.plan import matrices
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Container
from tvdata.transforms._containers import Compose

_SLACK = 1e-4


class SomeOf(Container):
    """Gives each sample `count` transforms, each of which then has its own chance.

    Args:
        replace: Whether one can be picked again.
        shuffle: Whether they run in the order in which they were picked, and not in the list's.
    """

    def __init__(self, transforms: Any, count: int, replace: bool, shuffle: bool, p: float = 1.0) -> None:
        super().__init__(transforms, p)
        self.count, self.replace, self.shuffle = count, replace, shuffle

    def plan(self, plan: Plan, rng: Rng) -> None:
        total = len(self.transforms)
        picks = (
            rng.integers(0, total, self.count) if self.replace else rng.permutation(total)[:, : self.count]
        )
        for slot, choice in enumerate((picks if self.shuffle else np.sort(picks, axis=1)).T):
            self.choose(plan, rng.child(str(slot)), choice)


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(boxes[:, 2:] - boxes[:, :2], 0))


class FilterBoxes(Compose):
    """Applies transforms, and then drops the objects whose boxes they left too small or cut too much.

    Args:
        min_visibility: The least share of its area that a box keeps in view through these transforms.
        max_ratio: The greatest ratio of its longer side to its shorter one.
    """

    def __init__(
        self,
        transforms: Any,
        min_area: float,
        min_width: float,
        min_height: float,
        min_visibility: float,
        max_ratio: float | None,
    ) -> None:
        super().__init__(transforms)
        self.min_area, self.min_width, self.min_height = min_area, min_width, min_height
        self.min_visibility, self.max_ratio = min_visibility, max_ratio

    def plan(self, plan: Plan, rng: Rng) -> None:
        before, start, known = plan.boxes, plan.matrix, self._identities(plan)
        self.chain(plan, rng)
        if not len(plan.owners):
            return
        order = np.argsort(known)
        before = before[order[np.searchsorted(known, self._identities(plan), sorter=order)]]
        step = (plan.matrix @ np.linalg.inv(start))[plan.owners]
        corners = matrices.project(step, matrices.corners(before))
        whole = np.hstack([corners.min(1), corners.max(1)])
        shown = whole.clip(0, np.tile(plan.size[plan.owners, ::-1], 2))
        sides = _sides(plan.boxes)
        kept = (sides + _SLACK >= (self.min_width, self.min_height)).all(1)
        kept &= sides.prod(1) + _SLACK >= self.min_area
        kept &= _sides(shown).prod(1) + _SLACK >= self.min_visibility * _sides(whole).prod(1)
        if self.max_ratio is not None:
            kept &= sides.max(1) <= self.max_ratio * sides.min(1) + _SLACK
        plan.keep_instances(kept)

    @staticmethod
    def _identities(plan: Plan) -> np.ndarray:
        """Return a number per object. After mixing, several samples may hold the same one."""
        return np.asarray(plan.instance_ids * len(plan) + plan.owners)
