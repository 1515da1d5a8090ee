"""The kind `target`: a number or a vector that belongs to the whole sample, and is blended with it."""

from typing import Any

import numpy as np
import torch

from tvdata.plan.state import PlanState
from tvdata.samples.kinds.base import Column, Output
from tvdata.samples.kinds.label import SoftLabel, stacked_on_device
from tvdata.samples.values import as_array, is_on_device, plain, to_host


def _target(value: Any) -> np.ndarray:
    if value is None:
        raise ValueError(
            "the target is missing, but other samples of the batch have one. Give NaN where it is not known."
        )
    array = as_array(value)
    if array.dtype.kind not in "buif":
        raise TypeError(
            f"a target is a number or a vector of numbers, not {repr(value)[:80]}. Convert it, or declare "
            "the key as 'keep' in fields to leave it alone."
        )
    if array.ndim > 1:
        raise TypeError(
            f"a target is a number or a vector, not shape {array.shape}. Flatten it, or declare the key as "
            "'dense' in fields if it is a map of the image."
        )
    return array


class TargetColumn(Column):
    """Its `values` become (B,) or (B, K) float32."""

    spatial = False

    def read(self) -> None:
        values = stacked_on_device(plain(self.values))
        if is_on_device(values) and values.ndim <= 2:
            self.values = values.detach().to(torch.float32)
            return
        values = to_host(values)
        if isinstance(values, list) and set(map(type, values)) <= {int, float}:
            values = np.array(values, np.float64)
        if isinstance(values, list) or (stack := as_array(values)).dtype.kind not in "buif" or stack.ndim > 2:
            stack = self._stacked(self.map(_target, values))
        self.values = stack.astype(np.float32, copy=False)

    def _stacked(self, targets: list[np.ndarray]) -> np.ndarray:
        first = targets[0].shape
        self.refuse(
            np.array([target.shape != first for target in targets]),
            lambda row: (
                f"the target has shape {targets[row].shape}, but {first} in sample {self.indices[0]}. Give "
                "all samples a number, or all a vector of one length."
            ),
        )
        return np.stack(targets)

    def pack(self, state: PlanState, output: Output) -> Any:
        if state.partners.shape[1] == 1:
            return output.add(self.values)
        return SoftLabel.of(self.values, state, output)
