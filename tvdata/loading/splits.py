"""The datasets of a data module, with held-out parts drawn and one class list."""

import warnings
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import Subset

from tvdata.loading.classes import Classes, Ints, labels_of, with_classes
from tvdata.loading.identities import Identities, Ids
from tvdata.loading.leaks import Members
from tvdata.loading.order import generator, occurrences
from tvdata.loading.vocabularies import aligned
from tvdata.sources._warnings import DataWarning


@dataclass(frozen=True)
class Part:
    """The samples of one loader.

    Attributes:
        whole: The dataset before any split.
        indices: The samples of `whole` that belong to this part, ascending; `None` for all.
    """

    whole: Any
    indices: Ints | None = None

    @property
    def dataset(self) -> Any:
        """A dataset of this part's samples alone."""
        # An `array` gives Python ints without holding an object for each.
        return (
            self.whole
            if self.indices is None
            else Subset(self.whole, array("q", self.indices.astype(np.int64).tobytes()))
        )

    def __len__(self) -> int:
        return len(self.whole if self.indices is None else self.indices)


class Splits:
    """Every part of a data module.

    Args:
        datasets: Datasets under `split` or `split/name`.
        fractions: The share of `train` to hold out as `val` and as `test`, where those are not given.
        seed: Decides which samples are held out.

    Attributes:
        regrouped: Whether the held-out parts had to change to keep the samples of one image together.
    """

    def __init__(self, datasets: Mapping[str, Any], fractions: Mapping[str, float], seed: int) -> None:
        # The sub-folders of images to predict on need not be classes, so they add none.
        labelled = [key for key in datasets if key != "predict"] or list(datasets)
        given, datasets = datasets, aligned(datasets)
        classes = Classes.of([datasets[key] for key in labelled])
        self.classes = classes.names
        if classes.ids:
            _warn_of_untrained(classes, datasets.get("train"))
            datasets = {key: with_classes(dataset, classes, key) for key, dataset in datasets.items()}
        self.num_classes = len(self.classes) if self.classes else _count([datasets[key] for key in labelled])
        self.parts = {key: Part(dataset) for key, dataset in datasets.items()}
        known, held, self.regrouped = Identities(given), {}, False
        if fractions:
            train, labels = datasets["train"], labels_of(datasets["train"])
            held = hold_out(len(train), labels, fractions, seed)
            if (ids := known.of("train")) is not None:
                by_group = partial(hold_out, len(train), labels, fractions, seed)
                if by_image := _regrouped(held, ids, by_group):
                    held, self.regrouped = by_image, True
            self.parts.update({split: Part(train, indices) for split, indices in held.items()})
        self.members = Members(given, held)
        self.members.warn_of_overlap(known)

    def keys(self, split: str) -> list[str]:
        """Return the keys of `parts` that `split`, or `split/name`, stands for."""
        return [key for key in self.parts if split in (key, key.partition("/")[0])]


def _warn_of_untrained(classes: Classes, train: Any) -> None:
    trained = {classes.ids[name] for name in Classes.of([train]).ids or classes.ids}
    if missing := [name for name, label in classes.ids.items() if label not in trained]:
        warnings.warn(
            f"train lacks {len(missing)} of the classes that other splits have ({missing[:5]}). They are in "
            "`classes`, but the model will never be taught them: check the spelling, or add samples.",
            DataWarning,
            stacklevel=2,
        )


def _count(datasets: list[Any]) -> int | None:
    """Return the number of classes that the labels imply, where the first dataset's are known."""
    labels = [labels_of(dataset) for dataset in datasets]
    if not labels or labels[0] is None or getattr(datasets[0], "target_transform", None) is not None:
        return None
    return max(int(known.max()) for known in labels if known is not None) + 1


def _repeats(ids: Ids) -> int:
    ascending = np.sort(ids)
    return int(np.count_nonzero(ascending[1:] == ascending[:-1]))


def _regrouped(
    held: dict[str, Ints], ids: Ids, by_group: Callable[[Ids], dict[str, Ints]]
) -> dict[str, Ints] | None:
    """Return `held` with each part drawn anew `by_group` that shares an id with the rest.

    It is `None` if no part does, or if the groups are too few to leave samples for every part.
    """
    if not (repeats := _repeats(ids)):
        return None
    parts = {split: indices for split, indices in held.items() if split != "train"}
    torn = [s for s, own in parts.items() if _repeats(ids[own]) + _repeats(np.delete(ids, own)) < repeats]
    if not torn:
        return None
    parts |= {split: indices for split, indices in by_group(ids).items() if split in torn}
    uses = np.bincount(np.concatenate(list(parts.values())), minlength=len(ids))
    return None if uses.all() or uses.max() > 1 else {"train": np.flatnonzero(uses == 0), **parts}


def _spread(line: Ints, labels: Ints | None) -> Ints:
    """Return `line` with each class spread evenly along it."""
    if labels is None:
        return line
    _, group, sizes = np.unique(labels[line], return_inverse=True, return_counts=True)
    return line[np.argsort((occurrences(group) + 0.5) / sizes[group], kind="stable")]


def _nearest_end(sizes: Ints, count: int) -> int:
    """Return the total of the first one or more `sizes` that comes nearest to `count`, or 0 for 0."""
    ends = np.cumsum(sizes)
    return count and int(ends[np.abs(ends - count).argmin()])


def hold_out(
    size: int, labels: Ints | None, fractions: Mapping[str, float], seed: int, groups: Ids | None = None
) -> dict[str, Ints]:
    """Return the ascending indices of `train` and of each split in `fractions`, stratified by `labels`.

    The samples are lined up with each class spread evenly along the line. `val` is taken from one end and
    `test` from the other, so neither depends on the other's size, and rare classes stay in `train` longest.
    Samples with the same value in `groups` stay together, in the place and class of the first of them. Large
    groups can leave a part empty, and it is then left out.
    """
    counts = {split: max(1, round(size * fraction)) for split, fraction in fractions.items()}
    if sum(counts.values()) >= size:
        asked = " and ".join(f"{split}_fraction={fraction}" for split, fraction in fractions.items())
        raise ValueError(f"{asked} would leave none of train's {size} samples to train on. Hold out less.")
    line, val, test = generator(seed).permutation(size), counts.get("val", 0), counts.get("test", 0)
    if groups is None:
        line = _spread(line, labels)
    else:
        _, firsts, group, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        order = group[_spread(line[firsts[group[line]] == line], labels)]
        line = np.argsort(np.argsort(order)[group])
        val, test = _nearest_end(sizes[order], val), _nearest_end(sizes[order][::-1], test)
    parts = {"train": line[val : size - test], "val": line[:val], "test": line[size - test :]}
    return {split: np.sort(indices) for split, indices in parts.items() if len(indices)}
