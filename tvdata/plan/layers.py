"""The layers of a mix, as a transform describes them and as the plan records them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tvdata.plan import steps
from tvdata.plan.state import PlanState


@dataclass(frozen=True)
class Layer:
    """One image that `Plan.mix` lays on the canvas.

    Each argument is one value for all samples, or has one row per sample.

    Args:
        partner: The row in the batch of the sample that the layer shows.
        share: That sample's weight in the mixed label. The shares of all layers must sum to 1.
        area: The `(top, left, bottom, right)` of the canvas to which the layer is limited. By default, it is
            the whole canvas.
        shift: The `(y, x)` position on the canvas of the partner's top left pixel.
        weight: The layer's opacity, in 0..1. Masks and dense fields cannot be blended, so they take the
            layer's values if it is above 0.5.
    """

    partner: ArrayLike
    share: ArrayLike
    area: ArrayLike | None = None
    shift: ArrayLike = (0, 0)
    weight: ArrayLike = 1.0


def placed(layers: Sequence[Layer], state: PlanState, size: np.ndarray) -> list[steps.Layer]:
    """Return the records of `layers`, each cut to where its partner lies on a canvas of `size`."""
    path, count = state.path, state.count

    def rows(name: str, value: ArrayLike, dtype: type, *each: int) -> np.ndarray:
        if np.shape(value) not in (each, (count, *each)):
            raise ValueError(
                f"{path} gave a Layer a {name} of shape {np.shape(value)}. Give shape {each} for all "
                f"samples, or {(count, *each)} for one per sample."
            )
        return np.full((count, *each), value, dtype)

    records = []
    for slot, layer in enumerate(layers):
        partner, shift = rows("partner", layer.partner, np.int64), rows("shift", layer.shift, np.int64, 2)
        weight, share = rows("weight", layer.weight, np.float64), rows("share", layer.share, np.float64)
        if not ((partner >= 0) & (partner < count) & (weight >= 0) & (weight <= 1)).all():
            raise ValueError(
                f"{path} must give a Layer a partner from 0 to {count - 1} and a weight in 0..1."
            )
        shift = state.snapped(shift)
        start, end = np.maximum(shift, 0), shift + state.size[partner]
        if layer.area is not None:
            area = state.snapped(rows("area", layer.area, np.int64, 4))
            start, end = np.maximum(start, area[:, :2]), np.minimum(end, area[:, 2:])
        start = np.minimum(start, size)
        area = np.concatenate([start, np.clip(end, start, size)], axis=1)
        records.append(steps.Layer(state.mask, slot, partner, area, shift, weight, share))
    if not records or (records[0].partner != np.arange(count)).any():
        raise ValueError(f"{path} must give mix() the sample itself first: partner=np.arange(len(plan)).")
    if not (np.abs(sum(record.share for record in records) - np.ones(count)) < 1e-4)[state.mask].all():
        raise ValueError(f"{path} must give mix() layers whose shares sum to 1 for each sample.")
    return records
