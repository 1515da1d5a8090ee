"""What a checkpoint says of the samples that were trained on, and how the present ones differ."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tvdata.loading import leaks, state
from tvdata.loading.factory import LoaderFactory, Run


@dataclass
class History:
    """The training that has led to a model's weights.

    Attributes:
        run: The settings of the latest training loader.
        earlier: The record of the splits in the checkpoint from which training was resumed.
    """

    run: Run | None = None
    earlier: dict[str, Any] | None = None

    def record(self, factory: LoaderFactory, run: Run, global_batch: int) -> dict[str, Any]:
        """Return, as plain values, what decides the training order, and the members of each split."""
        members = factory.build().members.record(factory.readers(self.run or run))
        return _training(factory, global_batch) | {"members": leaks.merged(self.earlier, members)}


def warn_of_changes(
    saved: Mapping[str, Any], factory: LoaderFactory, run: Run, global_batch: int, seed: int, resumes: bool
) -> None:
    """Warn if samples that were trained on are now held out, or if training `resumes` in another order."""
    if members := saved.get("members"):
        factory.build().members.compare(members, factory.readers(run))
    if "samples" in saved and "train" in factory.given and (resumes or not members):
        current = {"seed": seed, **_training(factory, global_batch)}
        if message := (state.changes if resumes else state.moved_split)(saved, current):
            warnings.warn(message, stacklevel=3)


def _training(factory: LoaderFactory, global_batch: int) -> dict[str, Any]:
    return {"global_batch": global_batch, **factory.describe_training()}
