"""Lists of names besides the classes that must agree between splits: joints, and Hugging Face's tags."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from tvdata.loading import huggingface
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import map_leaves
from tvdata.sources._base import some
from tvdata.sources._coco import Coco
from tvdata.sources._warnings import DataWarning

_JOINTS = "joints"


def _vocabularies(leaf: Any) -> dict[str, list[str]]:
    leaf = leaf.dataset if isinstance(leaf, Stream) else leaf
    found = {f"classes in {key!r}": names for key, names in huggingface.listed_classes(leaf).items()}
    joints = getattr(leaf, "keypoint_names", None)
    return found | ({_JOINTS: list(joints)} if isinstance(joints, list | tuple) and joints else {})


def aligned(datasets: Mapping[str, Any]) -> dict[str, Any]:
    """Return `datasets` with their joints in the first one's order, and warn of what still disagrees."""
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

    return {key: map_leaves(each, partial(align, key)) for key, each in datasets.items()}
