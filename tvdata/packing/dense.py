"""Preparing dense fields whose values a plain resampling would get wrong."""

from typing import Any

import numpy as np

from tvdata.fields import Field
from tvdata.plan import matrices
from tvdata.plan.lowering import per_channel
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Warp


def check_vectors(key: str, state: PlanState) -> None:
    """Raise if the plan moves a sample's pixels by more than one matrix."""
    mixed = False
    for step in (step for s in state.segments if not s.images_only for step in s.passes):
        bends = any(isinstance(move, Warp) and move.grids for move in step.moves)
        turns = any((move.matrix[:, :, :2] != np.eye(3, 2)).any() for move in step.moves)
        if bends or (mixed and turns):
            raise ValueError(
                f"The vectors of {key!r} cannot follow an elastic step, nor a flip, resize or warp after "
                "mixing. Leave the elastic step out, and mix last."
            )
        mixed = mixed or bool(step.layers)


def _turned(values: np.ndarray, vectors: str, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Return each vector as the difference of its mapped ends."""
    height, width, channels = values.shape
    if channels != len(vectors):
        raise ValueError(f"vectors={vectors!r} needs {len(vectors)} channel(s), but it has {channels}.")
    if not forward[2, :2].any():
        return np.asarray(values @ forward[:channels, :channels].T)
    tails = (np.indices((height, width)).reshape(2, -1).T + corner + 0.5)[:, ::-1]
    heads = tails.copy()
    heads[:, :channels] += values.reshape(-1, channels)
    ends = matrices.project(np.stack([forward] * 2), np.stack([tails, heads]))
    return np.asarray((ends[1] - ends[0])[:, :channels].reshape(values.shape))


def _as_stored(value: float, dtype: np.dtype[Any]) -> np.ndarray:
    """Return `value` rounded as a float array of `dtype` rounds it."""
    with np.errstate(over="ignore"):
        return np.array(value).astype(dtype if dtype.kind == "f" else np.float64)


def prepare(values: np.ndarray, field: Field, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Return an HWC region with its vectors turned, and with weights beside it if values can be invalid.

    Invalid values become 0 with weight 0, so that after any resampling the ratio of the two halves is a
    blend of valid values alone.
    """
    if field.invalid is not None:
        marker = _as_stored(field.invalid, values.dtype)
        valid = np.isfinite(values) & (values != marker)
        if field.vectors:  # A vector is one value: (0, 3) is valid where 0 marks the invalid ones.
            whole = valid.any(2, keepdims=True) & np.isfinite(values).all(2, keepdims=True)
            valid = np.broadcast_to(whole, values.shape)
        values = np.where(valid, values, 0)
    if field.vectors:
        values = _turned(values, field.vectors, corner, forward)
    if field.invalid is not None:
        values = np.concatenate([values, valid], axis=2)
    return values.astype(np.float32, copy=False)


def fill(key: str, field: Field, channels: int) -> tuple[float, ...]:
    """Return what uncovered pixels get, for a field that has `channels` once it is prepared."""
    if field.invalid is None:
        return field.fill or (0.0,)
    if field.fill is None:
        return (0.0,)
    values = per_channel("fill", field.fill, key, channels // 2)
    valid = tuple(float(value != field.invalid) for value in values)
    return tuple(value * weight for value, weight in zip(values, valid, strict=True)) + valid
