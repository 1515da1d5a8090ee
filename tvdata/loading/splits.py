"""The datasets of a data module, with held-out parts drawn and one class list."""

import warnings
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Subset

from tvdata.loading.classes import Classes, with_classes
from tvdata.loading.groups import warn_of_shared_groups
from tvdata.loading.holding import Held, Holding
from tvdata.loading.identities import Identities
from tvdata.loading.labels import Ints, labels_of
from tvdata.loading.leaks import Members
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


class Trained(NamedTuple):
    """The classes of a checkpoint: those of its main label, and those of its further labels by key."""

    classes: list[Any] | None = None
    further: dict[str, list[str]] | None = None


class Splits:
    """Every part of a data module.

    Args:
        datasets: Datasets under `split` or `split/name`.
        holding: What to hold out of `train`.
        predict_on: The split whose samples are those of `predict` too.
        trained: The classes of a checkpoint, which stand in for those of `train`.

    Attributes:
        rule: In words, what decided the held-out samples, if there are any.
    """

    def __init__(
        self,
        datasets: Mapping[str, Any],
        holding: Holding | None = None,
        predict_on: str | None = None,
        trained: Trained | None = None,
    ) -> None:
        names, further = trained or Trained()
        # The sub-folders of images to predict on need not be classes, so they add none.
        labelled = [key for key in datasets if key != "predict"] or ([] if names else list(datasets))
        given, datasets = datasets, aligned(datasets, further or {})
        earlier = [SimpleNamespace(classes=names)] if names else []
        classes = Classes.of(earlier + [datasets[key] for key in labelled])
        self.classes = classes.names
        if classes.ids:
            _warn_of_untrained(classes, datasets.get("train"))
            datasets = {key: with_classes(dataset, classes, key) for key, dataset in datasets.items()}
        self.num_classes = len(self.classes) if self.classes else _count([datasets[key] for key in labelled])
        self.parts = {key: Part(dataset) for key, dataset in datasets.items()}
        known, held = Identities(given), Held({}, None)
        if holding and "train" in datasets and (holding.arguments() or holding.groups is not None):
            held = holding.divide(datasets["train"], given["train"], partial(known.of, "train"))
            if isinstance(holding.groups, str):
                warn_of_shared_groups(holding.groups, given)
        self.parts.update({split: Part(datasets["train"], rows) for split, rows in held.indices.items()})
        self.rule, self.members = held.rule, Members(given, held.indices)
        self.members.warn_of_overlap(known)
        if predict_on:
            keys = self.keys(predict_on)
            self.parts.update({f"predict{key.removeprefix(predict_on)}": self.parts[key] for key in keys})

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
