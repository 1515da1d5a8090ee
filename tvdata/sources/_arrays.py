"""A dataset that lies in arrays."""

import os
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from torch.utils.data import get_worker_info

from tvdata.arguments import flag, is_sequence
from tvdata.io.images import Images
from tvdata.samples import tv
from tvdata.samples.values import Rows, as_array
from tvdata.sources._base import class_names
from tvdata.sources._columnar import ColumnSource


class Arrays(ColumnSource):
    """A dataset in arrays, tensors or memory maps that have one row per sample. They are not copied.

    ```python
    images, labels = np.zeros((100, 32, 32, 3), np.uint8), np.arange(100) % 2
    train = sources.Arrays({"image": images, "label": labels}, classes=["cat", "dog"])
    ```

    A row has the layout of a single sample, so images are `(N, H, W, C)` in an array and `(N, C, H, W)` in a
    tensor.

    Args:
        arrays: The values of all samples, by key. Labels and text may also be lists.
        classes: The names of class ids 0, 1, 2 and so on.
        on_device: Whether to copy all pixels to the training device once, so that no batch has to transfer
            any.

    Raises:
        ValueError: If the arrays differ in length, or a label has no name in `classes`.
    """

    def __init__(
        self, arrays: Mapping[str, Any], *, classes: Iterable[str] | None = None, on_device: bool = False
    ) -> None:
        if not isinstance(arrays, Mapping) or not arrays:
            raise TypeError(
                f"Arrays takes a mapping of keys to arrays, as in {{'image': x, 'label': y}}, not "
                f"{'an empty one' if isinstance(arrays, Mapping) else type(arrays).__name__}."
            )
        self._arrays = {key: _checked(key, values) for key, values in arrays.items()}
        lengths = {key: len(values) for key, values in self._arrays.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The arrays differ in length: {lengths}. Give each one row per sample.")
        self._resident = uuid4() if flag("on_device", on_device) else None
        kinds = {key: tv.kind_of(values) for key, values in arrays.items()}
        self.fields = {key: kind for key, kind in kinds.items() if kind in ("image", "mask")}
        self.classes = None if classes is None else class_names(classes)
        if "label" in self._arrays and self._arrays["label"].ndim == 1:
            self._arrays["label"] = label = as_array(self._arrays["label"])
            self.labels = label.astype(np.int64, copy=False) if label.dtype.kind in "iu" else None
        if (
            self.labels is not None
            and self.classes is not None
            and self.labels.max(initial=0) >= len(self.classes)
        ):
            raise ValueError(
                f"'label' holds {self.labels.max()}, but classes= names only {len(self.classes)} classes. "
                "Name every id, counting from 0."
            )

    def __len__(self) -> int:
        return len(next(iter(self._arrays.values())))

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]] | None:
        images = self._arrays.get("image", ())
        if len(images) and isinstance(images[0], str | os.PathLike):
            return "", list(map(str, images[indices]))
        return None

    def _label_sets(self) -> Any:
        return self._arrays.get("label")

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        resident = None if get_worker_info() else self._resident  # Or it would send all with every batch.
        return {key: Rows(each, indices, resident and (resident, key)) for key, each in self._arrays.items()}

    def _relabel(self, new_ids: np.ndarray) -> None:
        if (new_ids == np.arange(len(new_ids))).all():
            return
        if self.labels is None or {"labels", "mask"} & self._arrays.keys():
            raise ValueError(
                f"Only class indices under 'label' can be renumbered in {self!r}. Give every split the "
                "same classes=."
            )
        self.labels = np.where(self.labels < 0, self.labels, new_ids[self.labels.clip(0)])
        self._arrays = self._arrays | {"label": self.labels}


def _checked(key: str, values: Any) -> Any:
    if isinstance(values, torch.Tensor) and values.ndim:
        values = values.detach().as_subclass(torch.Tensor)
        return values if values.ndim > 2 else values.cpu()  # Only pixels can be used where a device has them.
    if not is_sequence(values):
        raise TypeError(
            f"{key!r} must be an array, a tensor, a memory map or a list with a row per sample, not "
            f"{type(values).__name__}. Convert it with numpy.asarray, or write a Source that reads it."
        )
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    numbers = all(isinstance(value, int | float | np.number) for value in values)
    return np.array(values) if numbers else np.fromiter(values, object, len(values))
