"""The forms in which one key's values for a whole batch come.

Beside the classes here, those are a list with `None` where a sample lacks the key, a stacked array or tensor,
and `io.images.Images`. All have a length, and give one sample's value for a row.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch

from tvdata.io.images import Images
from tvdata.io.runs import ranges


class Columns(dict[str, Any]):
    """A batch of samples, by key."""


def as_array(value: Any) -> np.ndarray:
    """Return a tensor, array or nested list as an array on the host, without copying where possible."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value if type(value) is torch.Tensor else value.as_subclass(torch.Tensor)
    return (tensor if numpy_knows(tensor.dtype) else tensor.float()).numpy(force=True)


def numpy_knows(dtype: torch.dtype) -> bool:
    return not dtype.is_floating_point or dtype in (torch.float16, torch.float32, torch.float64)


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return `tensor` on `device`. The host does not wait for a copy to a GPU."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_cpu


def has_device_values(values: Any) -> bool:
    if isinstance(values, list):
        return any(map(is_on_device, values))
    return is_on_device(values.array if isinstance(values, Rows) else values)


def to_host(values: Any) -> Any:
    """Return a key's values with their tensors on the host. That takes one copy per device and dtype."""
    if isinstance(values, Rows) and is_on_device(values.array):
        values = values.stacked()
    if not isinstance(values, list):
        return values.detach().cpu() if is_on_device(values) else values
    groups: dict[Hashable, list[int]] = {}
    for row, value in enumerate(values):
        if is_on_device(value):
            groups.setdefault((value.device, value.dtype), []).append(row)
    moved = values.copy()
    for rows in groups.values():
        flat = [values[row].detach().reshape(-1) for row in rows]
        for row, part in zip(rows, torch.split(torch.cat(flat).cpu(), list(map(len, flat))), strict=True):
            moved[row] = part.view(values[row].shape)
    return moved


@dataclass
class Rows:
    """Some rows of an array or tensor that holds a whole dataset. Nothing is copied until it is needed.

    Attributes:
        resident: If the training device is to keep a copy of the array, the key under which it does.
    """

    array: Any
    indices: np.ndarray
    resident: Hashable = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: int) -> Any:
        return self.array[self.indices[row]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def stacked(self) -> Any:
        """Return the rows as an array or tensor of their own, or as a list if they are objects or text."""
        if isinstance(self.array, torch.Tensor):
            return self.array[sent(torch.from_numpy(self.indices), self.array.device)]
        rows = np.asarray(self.array[self.indices])
        return rows.tolist() if rows.dtype.kind in "OUS" else rows

    @classmethod
    def joined(cls, parts: list[Self], order: np.ndarray) -> Any:
        if all(part.array is parts[0].array for part in parts):
            return replace(parts[0], indices=np.concatenate([part.indices for part in parts])[order])
        return _join([part.stacked() for part in parts], order)


@dataclass
class Ragged:
    """The instances of all samples in one array, and how many each sample has."""

    values: np.ndarray
    counts: np.ndarray

    def __post_init__(self) -> None:
        self._ends = np.cumsum(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self._ends[row] - self.counts[row] : self._ends[row]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def take(self, rows: np.ndarray) -> "Ragged":
        counts = self.counts[rows]
        return Ragged(self.values[ranges(self._ends[rows] - counts, counts)], counts)

    @classmethod
    def joined(cls, parts: list[Self], order: np.ndarray) -> "Ragged | None":
        if not _alike([part.values for part in parts]):
            return None
        values, counts = (np.concatenate([getattr(p, name) for p in parts]) for name in ("values", "counts"))
        return Ragged(values, counts).take(order)


def plain(values: Any) -> Any:
    """Return values as a list, or as a stacked array or tensor."""
    if isinstance(values, Rows):
        return values.stacked()
    return list(values) if isinstance(values, Ragged | Images) else values


def _alike(stacks: list[Any]) -> bool:
    return len({(each.shape[1:], each.dtype, getattr(each, "device", None)) for each in stacks}) == 1


def _join(parts: list[Any], order: np.ndarray) -> Any:
    kinds, joined = set(map(type, parts)), None
    if len(kinds) == 1 and hasattr(parts[0], "joined"):
        joined = parts[0].joined(parts, order)
    elif kinds == {np.ndarray} and _alike(parts):
        joined = np.concatenate(parts)[order]
    elif kinds == {torch.Tensor} and _alike(parts):
        joined = torch.cat(parts)[torch.from_numpy(order)]
    if joined is None:
        values = list(chain.from_iterable(map(plain, parts)))
        joined = [values[row] for row in order.tolist()]
    return joined


def join(parts: list[Columns], rows: list[np.ndarray]) -> Columns:
    """Return one batch in which each of `parts` fills its `rows`."""
    order = np.argsort(np.concatenate(rows))
    return Columns(
        (key, _join([part.get(key, [None] * len(own)) for part, own in zip(parts, rows, strict=True)], order))
        for key in dict.fromkeys(chain.from_iterable(parts))
    )
