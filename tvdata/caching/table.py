"""The records of a user's dataset as columns, so that a batch of them takes no step per sample."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from tvdata.caching.store import ENTRY
from tvdata.samples.values import Ragged, as_array, numpy_knows

# By key, the name of a form and its arrays. It is stored as a pickle, so it holds nothing of tvdata's own.
Table = dict[str, tuple[Any, ...]]
_INSTANCE_AXES = {"boxes": (2,), "oriented_boxes": (2, 3), "keypoints": (3,), "per_instance": range(1, 65)}
_PLAIN = (int, float, bool, np.ndarray, torch.Tensor)


def _is_beyond_numpy(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not numpy_knows(value.dtype) or value.layout != torch.strided
    return type(value) is int and value.bit_length() > 63


def _arrays(values: list[Any], also: tuple[type, ...]) -> list[np.ndarray] | None:
    """Return the values as arrays of numbers, if that loses nothing."""
    if not all(kind in _PLAIN + also or issubclass(kind, np.number) for kind in set(map(type, values))):
        return None
    if any(map(_is_beyond_numpy, values)):
        return None
    try:
        arrays = list(map(as_array, values))
    except ValueError:  # Nested lists of unequal lengths.
        return None
    return arrays if all(array.dtype.kind in "buif" for array in arrays) else None


def _column(values: list[Any], kind: str) -> tuple[Any, ...] | None:
    if set(map(type, values)) == {str}:
        texts = [value.encode("utf-8", "surrogatepass") for value in values]
        return "text", np.frombuffer(b"".join(texts), np.uint8), np.array(list(map(len, texts)))
    if kind not in _INSTANCE_AXES:
        arrays = _arrays(values, ()) or []
        return (
            ("stack", np.stack(arrays)) if len({(each.shape, each.dtype) for each in arrays}) == 1 else None
        )
    arrays = _arrays(values, (list,)) or []
    filled = [each for each in arrays if each.size]
    if len({(each.shape[1:], each.dtype) for each in filled}) != 1:
        return None
    if any(each.ndim not in _INSTANCE_AXES[kind] for each in filled):
        return None
    return "ragged", np.concatenate(filled), np.array([len(each) if each.size else 0 for each in arrays])


def build(records: Iterable[tuple[dict[str, Any], dict[str, Any]]], kinds: Mapping[str, str]) -> Table:
    """Return the table of records, each a sample and its pixels' entries. It is empty if they differ."""
    layout: Any = None
    values: dict[str, list[Any]] = {}
    for sample, entries in records:
        if (layout := layout or (list(sample), list(entries))) != (list(sample), list(entries)):
            return {}
        for key, value in (sample | entries).items():
            values.setdefault(key, []).append(value)
    table: Table = {}
    for key, own in values.items():
        column = (
            ("pixels", np.array(own, ENTRY)) if key in layout[1] else _column(own, kinds.get(key, "keep"))
        )
        if column is None:
            return {}
        table[key] = column
    return table


class Column:
    """One column of a table, from which batches are taken."""

    def __init__(self, form: str, *arrays: np.ndarray) -> None:
        self.form = form
        self._values: Any = Ragged(*arrays) if len(arrays) == 2 else arrays[0]

    def take(self, indices: np.ndarray) -> Any:
        if not isinstance(self._values, Ragged):
            return self._values[indices]
        rows = self._values.take(indices)
        if self.form == "ragged":
            return rows
        text, ends = rows.values.tobytes(), np.cumsum(rows.counts).tolist()
        return [
            str(text[start:end], "utf-8", "surrogatepass")
            for start, end in zip([0, *ends], ends, strict=False)
        ]
