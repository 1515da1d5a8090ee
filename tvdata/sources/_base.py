"""What all sources share."""

import copy
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Set
from difflib import get_close_matches
from functools import partial
from typing import Any, Self, SupportsIndex

import numpy as np
from torch.utils.data import Dataset

from tvdata.fields import DEFAULT_KINDS, Field, main_label, parse_fields
from tvdata.io.lazy import LazyPixels
from tvdata.samples.values import Columns, as_array


class Source(Dataset[dict[str, Any]], ABC):
    """A dataset of dict samples that can describe a sample without decoding it.

    ```python
    class Photos(sources.Source):
        paths = ["photos/cat/0.jpg", "photos/dog/1.jpg"]
        classes, labels = ["cat", "dog"], np.array([0, 1])

        def __len__(self):
            return len(self.paths)

        def record(self, index):
            return {"image": sources.ImageFile(self.paths[index]), "label": self.labels[index]}
    ```

    A subclass implements `__len__` and `record`, and sets the attributes that apply to it. The data module
    then loads it on threads, decodes only the part of each image that the transforms use, and can cache its
    files.

    Attributes:
        fields: The kind of each key, in the same form as the data module's `fields`.
        classes: The class names that labels index, or `None` if there are no labels.
        labels: An int64 array with one class id per sample, or `None` unless each sample has exactly one
            class.
    """

    fields: dict[str, Any]
    classes: list[str] | None = None
    labels: np.ndarray | None = None

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of samples."""

    def record(self, index: SupportsIndex) -> dict[str, Any]:
        """Return a sample whose pixels are not decoded yet. Several threads may call it at once."""
        return self._record(self._position(index))

    def _record(self, index: int) -> dict[str, Any]:
        """Return a new dict for the sample at `index`, which is in `range(len(self))`."""
        raise NotImplementedError(f"{type(self).__name__} must implement record(self, index).")

    def _position(self, index: SupportsIndex) -> int:
        position, count = operator.index(index), len(self)
        if not -count <= position < count:
            raise IndexError(f"Index {position} is out of range for {count} samples.")
        return position % count

    def _gives_columns(self) -> bool:
        """Tell whether `_batch` gives the same samples as `record`."""
        return False

    def _batch(self, indices: np.ndarray) -> Columns:
        """Return the samples at `indices`, which are in `range(len(self))`, all at once."""
        raise NotImplementedError

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]] | None:
        """Return a folder and the paths of the samples' images from it, if they are known without reading."""
        return None

    def _label_sets(self) -> Any:
        """Return all samples' label vectors as (N, K), if those are known without reading a sample."""
        return None

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """Return a sample with its pixels as contiguous, writable arrays."""
        return self._decoded(self._position(index))

    def _decoded(self, index: int) -> dict[str, Any]:
        return {
            key: np.require(value.load(), requirements=["C", "W"]) if isinstance(value, LazyPixels) else value
            for key, value in self.record(index).items()
        }

    def with_classes(self, classes: Iterable[str]) -> Self:
        """Return a shallow copy whose labels index `classes`. An unlabelled source stays unlabelled.

        Raises:
            ValueError: If `classes` repeats a name, or lacks one of this source's classes.
        """
        other = copy.copy(self)
        other._adopt(classes)
        own, names = self.classes or [], other.classes or []
        # A `record` of the user's may take its labels from anywhere.
        if type(self)._relabel is Source._relabel and not self._gives_columns() and names[: len(own)] != own:
            ids = {name: label for label, name in enumerate(names)}
            new_ids = np.array([ids[name] for name in own], np.int64)
            vars(other)["record"] = partial(self._renumbered, new_ids, len(names))
        return other

    def _renumbered(self, new_ids: np.ndarray, count: int, index: SupportsIndex) -> dict[str, Any]:
        """Return a record in which class `i` is `new_ids[i]` of `count`. Negative ids stay."""
        sample, fields = dict(self.record(index)), parse_fields(getattr(self, "fields", None))
        fields = {key: Field(kind) for key, kind in DEFAULT_KINDS.items()} | fields
        kinds = {key: fields[key].kind for key in fields if key in sample}
        keys = [key for key in kinds if key in (main_label({key: fields[key] for key in kinds}), "labels")]
        if not keys and {"mask", "per_instance"} & set(kinds.values()):
            raise ValueError(
                f"{self!r} numbers its classes differently from the other splits, and only 'label' and "
                "'labels' can be renumbered. Give every split the same classes."
            )
        for key in (key for key in keys if sample[key] is not None):
            old = as_array(sample[key])
            if kinds[key] == "label" and old.ndim:
                sample[key] = np.zeros(count, old.dtype)
                sample[key][new_ids] = old
            else:
                new = np.where(old < 0, old, new_ids[old.astype(np.int64).clip(0)]).astype(np.int64)
                sample[key] = new if new.ndim else int(new)
        return sample

    def _adopt(self, classes: Iterable[str]) -> None:
        """Make this source's labels index `classes`."""
        names = class_names(classes)
        if self.classes is None:
            return
        ids = {name: label for label, name in enumerate(names)}
        if unknown := [name for name in self.classes if name not in ids]:
            raise ValueError(
                f"{self!r} has classes that are not in the class list: {some(unknown)}. The list holds "
                f"{some(names)}. Correct the names, or give every split the full list with classes=."
            )
        self._relabel(np.array([ids[name] for name in self.classes], np.int64))
        self.classes = names

    def _relabel(self, new_ids: np.ndarray) -> None:
        """Change each class id `i` to `new_ids[i]`, in new arrays: copies share the old ones."""
        if self.labels is not None:
            self.labels = new_ids[self.labels]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} samples)"


def class_names(classes: Iterable[str], argument: str = "classes") -> list[str]:
    """Return a list of classes as distinct strings."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise TypeError(f"{argument}={classes!r} must be a list of class names.")
    names = [str(name) for name in classes]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{argument} lists {some(repeated)} more than once. Name each class once.")
    return names


def only_names(only: Iterable[str] | None) -> list[str] | None:
    """Return an `only` argument as a list of distinct strings."""
    if isinstance(only, Set):
        raise TypeError(f"only={only!r} must be a list, since its order numbers the classes.")
    names = None if only is None else class_names(only, "only")
    if names == []:
        raise ValueError("only= is empty. List the classes to keep, or pass None to keep all.")
    return names


def require_known(
    source: object, only: list[str], found: Iterable[str], classes: Iterable[str] | None
) -> None:
    """Raise if `only` names a class that is neither `found` in the source nor listed in its `classes`."""
    known = dict.fromkeys([*found, *(() if classes is None else class_names(classes))])
    if unknown := [name for name in only if name not in known]:
        near = get_close_matches(unknown[0], known, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {some(list(known))}."
        raise ValueError(
            f"only= names {some(unknown)}, which {source!r} lacks. {hint} If only other splits have a class, "
            "list it in classes= too."
        )


def some(names: list[str], limit: int = 5) -> str:
    """Return the first few names for a message, and how many follow."""
    shown = ", ".join(map(repr, names[:limit])) or "nothing"
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown
