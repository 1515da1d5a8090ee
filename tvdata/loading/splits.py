"""The datasets of a data module, with held-out parts drawn and one class list."""

import warnings
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import Subset

from tvdata.loading.classes import Ints, class_list, labels_of, with_classes
from tvdata.loading.order import generator, occurrences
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
    """

    def __init__(self, datasets: Mapping[str, Any], fractions: Mapping[str, float], seed: int) -> None:
        # The sub-folders of images to predict on need not be classes, so they add none.
        labelled = [key for key in datasets if key != "predict"] or list(datasets)
        self.classes = class_list([datasets[key] for key in labelled])
        if self.classes is not None:
            _warn_of_untrained(self.classes, datasets.get("train"))
            datasets = {key: with_classes(dataset, self.classes, key) for key, dataset in datasets.items()}
        self.num_classes = len(self.classes) if self.classes else _count([datasets[key] for key in labelled])
        self.parts = {key: Part(dataset) for key, dataset in datasets.items()}
        if fractions:
            train = datasets["train"]
            held = hold_out(len(train), labels_of(train), fractions, seed)
            self.parts.update({split: Part(train, indices) for split, indices in held.items()})

    def keys(self, split: str) -> list[str]:
        """Return the keys of `parts` that `split`, or `split/name`, stands for."""
        return [key for key in self.parts if split in (key, key.partition("/")[0])]


def _warn_of_untrained(classes: list[Any], train: Any) -> None:
    trained = set(class_list([train]) or classes)
    if missing := [name for name in classes if name not in trained]:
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


def hold_out(size: int, labels: Ints | None, fractions: Mapping[str, float], seed: int) -> dict[str, Ints]:
    """Return the ascending indices of `train` and of each split in `fractions`, stratified by `labels`.

    The samples are lined up with each class spread evenly along the line. `val` is taken from one end and
    `test` from the other, so neither depends on the other's size, and rare classes stay in `train` longest.
    """
    counts = {split: max(1, round(size * fraction)) for split, fraction in fractions.items()}
    if sum(counts.values()) >= size:
        asked = " and ".join(f"{split}_fraction={fraction}" for split, fraction in fractions.items())
        raise ValueError(f"{asked} would leave none of train's {size} samples to train on. Hold out less.")
    line = generator(seed).permutation(size)
    if labels is not None:
        _, group, sizes = np.unique(labels[line], return_inverse=True, return_counts=True)
        line = line[np.argsort((occurrences(group) + 0.5) / sizes[group], kind="stable")]
    start, stop = counts.get("val", 0), size - counts.get("test", 0)
    parts = {"train": line[start:stop], "val": line[:start], "test": line[stop:]}
    return {split: np.sort(indices) for split, indices in parts.items() if len(indices)}
