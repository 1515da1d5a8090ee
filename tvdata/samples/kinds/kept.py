"""The kind `keep`: values that tvdata only collates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from tvdata.fields import BOX_KINDS
from tvdata.plan.state import PlanState
from tvdata.samples import tv, undeclared
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Column, Context, Output
from tvdata.samples.values import plain

_MANY_ROWS = 5  # A shorter value, such as a size, may be as long as the boxes by chance.


def _rounds(array: np.ndarray, numbers: Any) -> bool:
    """Tell whether `array` lost digits, as large integers do where numpy makes floats of a mixed list."""
    if array.dtype != np.float64:
        return False
    large = np.abs(array) >= 2**53
    return bool(large.any()) and array[large].tolist() != np.array(numbers, object)[large].tolist()


def _tensor(value: Any) -> torch.Tensor | None:
    """Return a tensor of the same values and dtype, if there is one."""
    if isinstance(value, torch.Tensor):
        return value.detach().as_subclass(torch.Tensor) if value.layout == torch.strided else None
    if not isinstance(value, np.ndarray | np.generic | int | float | list | tuple):
        return None
    try:
        array = np.array(value)
        if isinstance(value, list | tuple) and _rounds(array, value):
            return None
        return torch.from_numpy(array) if array.dtype.kind in "buifc" else None
    except (TypeError, ValueError, RuntimeError):
        return None


def _collate(values: Any, ship: Callable[[torch.Tensor], Any]) -> Any:
    """Stack `values` if their shapes and dtypes agree, else list them. Tensors go through `ship`."""
    if isinstance(values, dict):
        return {key: _collate(value, ship) for key, value in values.items()}
    if not isinstance(values, list):
        stacked = _tensor(values)
        return list(values) if stacked is None else ship(stacked)
    if set(map(type, values)) == {str}:
        return values.copy()
    if all(isinstance(value, Mapping) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _collate([value.get(key) for value in values], ship) for key in keys}
    if all(isinstance(value, int | float) for value in values) and (numbers := _tensor(values)) is not None:
        return ship(numbers)
    tensors = [tensor for tensor in map(_tensor, values) if tensor is not None]
    if len(tensors) == len(values) and len({(t.shape, t.dtype, t.device) for t in tensors}) == 1:
        return ship(torch.stack(tensors))
    kept = [_tensor(value) if isinstance(value, torch.Tensor | np.ndarray) else None for value in values]
    return [value if tensor is None else ship(tensor) for value, tensor in zip(values, kept, strict=True)]


class KeptColumn(Column):
    """Values that are stacked where they can be, and otherwise listed."""

    spatial = False

    def read(self) -> None:
        self.values, self._packed = plain(self.values), None

    def pack(self, state: PlanState, output: Output) -> Any:
        if self._packed is None:  # All views share it.
            self._packed = _collate(self.values, output.add)
        return self._packed

    def review(self, row: int, context: Context) -> bool:
        if context.declared:
            return True
        key, value, size, stays = self.key, _row(self.values, row), context.size, undeclared.is_meant_to_stay

        def count(problem: str, found: bool = True, share: float = 0) -> None:
            to_keep = f"To leave it alone and end this warning, use fields={{{key!r}: 'keep'}}."
            context.findings.count(
                Check(f"{key!r} {problem} {to_keep}", share), found, int(self.indices[row])
            )

        def remedy(kind: str) -> str:
            return f"To keep it in step, give its kind, as in fields={{{key!r}: {kind!r}}}."

        inside = [each for each in undeclared.nested(value) if not stays(each[0], context.kinds)]
        for name, inner in inside:
            if (
                tv.kind_of(inner)
                or undeclared.named_kind(name, inner)
                or undeclared.map_size(name, inner, size)
            ):
                count(
                    f"holds {name!r}, which looks spatial, but nested values are not transformed. To move it "
                    "with the image, put it at the sample's top level and give its kind."
                )
                return True
        # `to_targets` hands `iscrowd` to detectors, beside the boxes that are left.
        crowd = key == "iscrowd" and not context.kinds.isdisjoint(BOX_KINDS)
        kind = "per_instance" if crowd else undeclared.named_kind(key, value)
        if kind and not stays(key, context.kinds):
            count(f"is not declared, so it does not follow the transforms. {remedy(kind)}")
        elif undeclared.is_empty(value):
            return False
        elif (own := undeclared.map_size(key, value, size)) == size:
            count(
                "has the image's height and width but is not declared, so it is not transformed. To move it "
                f"with the image, give its kind, as in fields={{{key!r}: 'mask'}} ('image' and 'dense' are "
                "the others)."
            )
        elif not stays(key, context.kinds):
            count(
                "looks like an image or a map at another resolution, and is not declared, so it is not "
                "transformed. To move it with the image, resize it to the image's size, and declare it as "
                "'mask', 'image' or 'dense'.",
                own is not None,
                0.9,
            )
            shaped = {undeclared.shaped_kind(each, size) for each in (value, *(inner for _, inner in inside))}
            for kind in ("boxes", "keypoints"):
                how = (
                    "To move them, put them at the sample's top level and give their kind."
                    if inside
                    else remedy(kind)
                )
                count(f"seems to hold {kind}, which do not follow the transforms. {how}", kind in shaped, 0.9)
            if (
                not (own or any(shaped))
                and (per_object := self._has_row_per_object(value, context)) is not None
            ):
                problem = (
                    "has one row per object but is not declared, so it keeps the rows of objects that are "
                    "dropped."
                )
                count(f"{problem} {remedy('per_instance')}", per_object, 1)
        return True

    def _has_row_per_object(self, value: Any, context: Context) -> bool | None:
        """Tell whether the value is as long as the sample's instances, or `None` if that may be chance."""
        if context.kinds.isdisjoint(BOX_KINDS) or not (objects := len(context.objects[0])):
            return None
        if undeclared.rows(value) != objects:
            return False
        varies = context.findings.memory.setdefault((self.key, "rows"), objects) != objects
        return True if varies or objects >= _MANY_ROWS or undeclared.is_named_per_object(self.key) else None


def _row(values: Any, row: int) -> Any:
    """Return one sample's value. A stacked batch's nested dict holds a column under each of its keys."""
    return {key: _row(each, row) for key, each in values.items()} if isinstance(values, dict) else values[row]
