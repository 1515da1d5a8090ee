"""Pasting objects from one sample of a batch into another, by their masks."""

from dataclasses import replace

import numpy as np

from tvdata.io.runs import Runs
from tvdata.plan.instances import Instances
from tvdata.plan.masks import current
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Paste


def paste(state: PlanState, partner: np.ndarray, chosen: np.ndarray) -> None:
    """Lay over each sample the `chosen` instances of its partner. The first masks field cuts them."""
    masks = {key: current(state, key) for key in state.outlines} or {"": current(state)}
    instances = state.instances
    outline, samples = next(iter(masks.values())), np.arange(state.count)
    areas, takes = outline.areas(), partner != samples
    owner, rows = np.nonzero(takes[:, None] & (partner[:, None] == instances.owner) & chosen & (areas > 0))
    cover = outline[rows].united(owner, state.count)
    left = {key: each.without(cover, instances.owner) for key, each in masks.items()}
    seen = next(iter(left.values()))
    own = replace(instances, origin=np.arange(len(instances)))
    own = own.under(cover, seen.boxes(), np.where(areas > 0, seen.areas() / np.maximum(areas, 1), 1))
    both = Instances.joined([own, replace(instances[rows], owner=owner, origin=len(instances) + rows)])
    after = {key: Runs.joined([left[key], masks[key]])[both.origin] for key in masks}
    state.paste(Paste(partner, cover, after), both)
