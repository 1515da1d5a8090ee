"""Lists of names besides the classes that must agree between splits: joints, tags and further labels."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from tvdata.fields import parse_fields
from tvdata.loading import huggingface
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import leaves, map_leaves
from tvdata.sources._base import Source, some
from tvdata.sources._coco import Coco
from tvdata.sources._labels import sorted_classes
from tvdata.sources._table import Table
from tvdata.sources._warnings import DataWarning

_JOINTS = "joints"


def _field_classes(leaf: Any) -> dict[str, list[str]]:
    """Return the classes of each of a dataset's label fields that has its own."""
    declared = getattr(leaf, "fields", None) if isinstance(leaf, Source) else huggingface.fields(leaf)
    return {key: list(field.classes) for key, field in parse_fields(declared).items() if field.classes}


def _with_shared_columns(datasets: Mapping[str, Any], trained: Mapping[str, list[str]]) -> dict[str, Any]:
    """Return `datasets` with one class list for each further label of their tables.

    The classes that a checkpoint was `trained` on come first, and then the first split's, so that its labels
    do not depend on the other splits.
    """
    shared = dict(trained)

    def extend(split: str) -> None:
        found: dict[str, set[str]] = {}
        for table in (leaf for leaf in leaves(datasets[split]) if isinstance(leaf, Table)):
            for key, names in _field_classes(table).items():
                found.setdefault(key, set()).update(names)
        for key, own in found.items():
            new = sorted_classes(own.difference(shared.get(key, ())))
            if new and key in shared:
                first = "the checkpoint" if key in trained else next(iter(datasets))
                warnings.warn(
                    f"{split} has classes in {key!r} that {first} lacks: {some(new)}. They "
                    "are numbered last, and the model is never taught them: check the spelling.",
                    DataWarning,
                    stacklevel=2,
                )
            shared[key] = shared.get(key, []) + new

    def renumber(leaf: Any) -> Any:
        return leaf._with_column_classes(shared) if isinstance(leaf, Table) else leaf

    result = dict(datasets)
    # The rows to predict on add no classes to the other splits.
    for splits in ([key for key in datasets if key != "predict"], datasets.keys() & {"predict"}):
        for split in splits:
            extend(split)
        result |= {split: map_leaves(datasets[split], renumber) for split in splits}
    return result


def _vocabularies(leaf: Any) -> dict[str, list[str]]:
    leaf = leaf.dataset if isinstance(leaf, Stream) else leaf
    found = {f"classes in {key!r}": names for key, names in huggingface.listed_classes(leaf).items()}
    found |= {f"classes in {key!r}": names for key, names in _field_classes(leaf).items()}
    joints = getattr(leaf, "keypoint_names", None)
    return found | ({_JOINTS: list(joints)} if isinstance(joints, list | tuple) and joints else {})


def aligned(datasets: Mapping[str, Any], trained: Mapping[str, list[str]]) -> dict[str, Any]:
    """Return `datasets` with such lists in the first one's order, and warn of what still disagrees."""
    first: dict[str, tuple[str, list[str]]] = {}

    def align(key: str, leaf: Any) -> Any:
        for what, own in _vocabularies(leaf).items():
            other, names = first.setdefault(what, (key, own))
            if all(mine == theirs for mine, theirs in zip(own, names, strict=False)):
                continue
            if isinstance(leaf, Coco) and set(own) == set(names):
                return leaf._with_joints(names)
            pairs = [pair for pair in zip(own, names, strict=False) if pair[0] != pair[1]]
            warnings.warn(
                f"{key} lists other {what} than {other}, or in another order: it has "
                f"{some([mine for mine, _ in pairs], 3)} in place of {some([each for _, each in pairs], 3)}. "
                "A model's outputs then mean something else there. Give every split the same list.",
                DataWarning,
                stacklevel=2,
            )
        return leaf

    return {
        key: map_leaves(each, partial(align, key))
        for key, each in _with_shared_columns(datasets, trained).items()
    }
