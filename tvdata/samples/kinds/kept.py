"""The kind `keep`: values that tvdata only collates."""

from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from tvdata.plan.state import PlanState
from tvdata.samples import tv
from tvdata.samples.columns import first_value
from tvdata.samples.kinds.base import Column, Output
from tvdata.samples.values import plain

_USUAL_NAMES = {
    **dict.fromkeys(("boxes", "box", "bboxes", "bbox"), "boxes"),
    **dict.fromkeys(("keypoints", "landmarks"), "keypoints"),
}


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


def _looks_spatial(value: Any, size: tuple[int, ...]) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _looks_spatial(value[0], size)
    shape = value.size[::-1] if isinstance(value, Image.Image) else tuple(getattr(value, "shape", ()))
    return size in (shape[-2:], shape[:2]) or tv.kind_of(value) is not None


def _suggested(key: Any, kinds: Container[str]) -> str | None:
    """Return the kind that a key's name suggests, unless another key has it: this is then a raw copy."""
    if key == "iscrowd":  # `to_targets` hands it to detectors, beside the boxes that are left.
        return "per_instance" if "boxes" in kinds else None
    kind = _USUAL_NAMES.get(key)
    return None if kind is None or kind in kinds else kind


class KeptColumn(Column):
    """Values that are stacked where they can be, and otherwise listed."""

    spatial = False

    def read(self) -> None:
        self.values, self._packed = plain(self.values), None

    def pack(self, state: PlanState, output: Output) -> Any:
        if self._packed is None:  # All views share it.
            self._packed = _collate(self.values, output.add)
        return self._packed

    def warning(self, sizes: np.ndarray, kinds: Container[str]) -> str | None:
        """Return a warning if the values look as if they should move with images of (B, 2) `sizes`.

        Args:
            kinds: Those of the samples' other keys.
        """
        key, values, size = self.key, self.values, tuple(sizes[0].tolist())
        if isinstance(values, dict):
            value = {name: first_value(inner) for name, inner in values.items()}
        else:
            row = next((row for row in range(len(values)) if values[row] is not None), 0)
            value, size = values[row], tuple(sizes[row].tolist())
        to_keep = f"To leave it alone and end this warning, use fields={{{key!r}: 'keep'}}."
        for name, inner in value.items() if isinstance(value, Mapping) else ():
            if _looks_spatial(inner, size) or _suggested(name, kinds):
                return (
                    f"{key!r} holds {name!r}, which looks spatial, but nested values are not transformed. "
                    "To move it with the image, put it at the sample's top level and give its kind. "
                    + to_keep
                )
        if kind := _suggested(key, kinds):
            return (
                f"{key!r} is not declared, so it does not follow the transforms. To keep it in step, give "
                f"its kind, as in fields={{{key!r}: {kind!r}}}. {to_keep}"
            )
        if not _looks_spatial(value, size):
            return None
        return (
            f"{key!r} has the image's height and width but is not declared, so it is not transformed. To "
            f"move it with the image, give its kind, as in fields={{{key!r}: 'mask'}} ('image' and 'dense' "
            f"are the others). {to_keep}"
        )
