"""Which samples of `train` are held out: a share of them, or a fold."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tvdata.loading import groups
from tvdata.loading.identities import Ids
from tvdata.loading.labels import Ints, labels_of
from tvdata.loading.order import generator, occurrences


class Held(NamedTuple):
    """The ascending indices of `train` and of the splits held out of it, and in words what decided them."""

    indices: dict[str, Ints]
    rule: str | None


@dataclass(frozen=True)
class Holding:
    """The data module's arguments for holding out.

    Attributes:
        fractions: The shares of `train` to hold out, by split.
    """

    fractions: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    groups: Any = None
    folds: int | None = None
    fold: int = 0

    def arguments(self) -> list[str]:
        """Return the arguments that hold something out, as the user writes them."""
        shares = [f"{split}_fraction={fraction}" for split, fraction in self.fractions.items()]
        return shares + ([f"folds={self.folds}", f"fold={self.fold}"] if self.folds else [])

    def divide(self, train: Any, given: Any, identify: Callable[[], Ids | None]) -> Held:
        """Divide `train`, which the user gave as `given` and whose samples have the ids `identify()`."""
        size, held, grouping = len(train), {}, ""
        numbers = None if self.groups is None else groups.group_numbers(self.groups, given)
        if not self.arguments():
            return Held({}, None)
        ids = identify()
        if numbers is not None:
            grouping = f", groups <checksum {zlib.crc32(numbers.astype('<i8').tobytes()):08x}>"
        if self.fractions and numbers is not None:
            held = self._by_group(train, groups.joined(numbers, ids, size))
        elif self.fractions:
            divided = partial(hold_out, size, labels_of(train), self.fractions, self.seed)
            held = divided()
            if ids is not None and (by_image := _regrouped(held, ids, divided)):
                held, grouping = by_image, ", by image"
        if self.folds:
            rest, labels = held.get("train", np.arange(size)), groups.strata(train)
            own = groups.joined(numbers, ids, size)[rest]
            fold = groups.deal(own, None if labels is None else labels[rest], self.folds, self.seed)
            held = {"train": rest[fold != self.fold], "val": rest[fold == self.fold]} | {
                split: indices for split, indices in held.items() if split != "train"
            }
        return Held(held, f"{', '.join(self.arguments())} of {size}, split_seed={self.seed}{grouping}")

    def _by_group(self, train: Any, firsts: Ints) -> dict[str, Ints]:
        labels = groups.rarest_in_group(groups.strata(train), firsts)
        held = hold_out(len(train), labels, self.fractions, self.seed, firsts)
        if len(held) <= len(self.fractions):
            raise ValueError(
                f"train has {len(np.unique(firsts))} groups, and {' and '.join(self.arguments())} would "
                "leave none of them to train on. Hold out less, or use finer groups."
            )
        return held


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
    size: int,
    labels: Ints | None,
    fractions: Mapping[str, float],
    seed: int,
    together: Ids | Ints | None = None,
) -> dict[str, Ints]:
    """Return the ascending indices of `train` and of each split in `fractions`, stratified by `labels`.

    The samples are lined up with each class spread evenly along the line. `val` is taken from one end and
    `test` from the other, so neither depends on the other's size, and rare classes stay in `train` longest.
    Samples with the same value in `together` stay together, in the place and class of the first of them.
    Large groups can leave a part empty, and it is then left out.
    """
    counts = {split: max(1, round(size * fraction)) for split, fraction in fractions.items()}
    if sum(counts.values()) >= size:
        asked = " and ".join(f"{split}_fraction={fraction}" for split, fraction in fractions.items())
        raise ValueError(f"{asked} would leave none of train's {size} samples to train on. Hold out less.")
    line, val, test = generator(seed).permutation(size), counts.get("val", 0), counts.get("test", 0)
    if together is None:
        line = _spread(line, labels)
    else:
        _, firsts, group, sizes = np.unique(
            together, return_index=True, return_inverse=True, return_counts=True
        )
        order = group[_spread(line[firsts[group[line]] == line], labels)]
        line = np.argsort(np.argsort(order)[group])
        val, test = _nearest_end(sizes[order], val), _nearest_end(sizes[order][::-1], test)
    parts = {"train": line[val : size - test], "val": line[:val], "test": line[size - test :]}
    return {split: np.sort(indices) for split, indices in parts.items() if len(indices)}
