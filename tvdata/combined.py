"""Several data modules as one, for training on labelled and unlabelled data or on several tasks."""

import warnings
import zlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from lightning.pytorch import Trainer

from tvdata.datamodule import DataModule, join, prepared
from tvdata.errors import one_of
from tvdata.loading import state
from tvdata.loading.factory import missing
from tvdata.loading.identities import Identities
from tvdata.loading.splits import Part
from tvdata.loading.stream_loader import StreamLoader
from tvdata.packing.batch import PackedBatch
from tvdata.sources._warnings import DataWarning
from tvdata.trainer.packages import BaseDataModule, package_of


class Combined(BaseDataModule):
    """Trains on several data modules at once. A training batch is a dict of their finished batches.

    ```python
    crop = [T.RandomResizedCrop(224)]
    labelled = tvdata.DataModule(train=sources.ImageFolder("photos"), train_transforms=crop)
    unlabelled = tvdata.DataModule(train=sources.ImageFolder("images"), train_transforms=crop)
    data = tvdata.Combined({"labelled": labelled, "unlabelled": unlabelled})
    # The model reads batch["labelled"]["image"] and batch["unlabelled"]["image"].
    ```

    Each member's seed is mixed with its name, so no two members make the same draws. Validation, testing and
    prediction go through the members that have that split, one after the other, with each member's own
    batches.

    Args:
        members: The data modules, by name.
        mode: When a training epoch ends. `"max_size_cycle"` ends it with the longest member, and restarts the
            shorter ones with new draws. `"max_size"` also ends it with the longest, but gives `None` for a
            member that has ended. `"min_size"` ends it with the shortest.
    """

    def __init__(
        self,
        members: Mapping[str, DataModule],
        mode: Literal["max_size_cycle", "min_size", "max_size"] = "max_size_cycle",
    ) -> None:
        if not isinstance(members, Mapping) or not members:
            raise TypeError(
                'Combined takes data modules by name, as in {"labelled": dm1, "unlabelled": dm2}.'
            )
        for name, member in members.items():
            if not isinstance(name, str) or not isinstance(member, DataModule):
                raise TypeError(
                    f"Combined's member {name!r} is a {type(member).__name__}. Each member must be a data "
                    "module, with a string as its name. Wrap a dataset as tvdata.DataModule(train=dataset)."
                )
        if len(set(map(id, members.values()))) < len(members):
            raise ValueError("Combined has one data module under two names. Make a data module for each.")
        self.members = dict(members)
        self.mode = one_of("mode", mode, ("max_size_cycle", "min_size", "max_size"))
        for name, member in self.members.items():
            join(member, zlib.crc32(name.encode()))
        super().__init__()

    @property
    def trainer(self) -> Trainer | None:
        """The Trainer, which the members share."""
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        self._trainer = trainer
        for member in self.members.values():
            member.trainer = trainer

    def prepare_data(self) -> None:
        """Let each member download."""
        for member in self.members.values():
            member.prepare_data()

    def setup(self, stage: str | None = None) -> None:
        """Set up each member, and warn if one trains on samples that another scores on."""
        for member in self.members.values():
            member.setup(stage)
        if stage in (None, "fit"):
            _warn_of_leaks({name: prepared(each)[0].build().parts for name, each in self.members.items()})

    def train_dataloader(self) -> Any:
        """Return Lightning's `CombinedLoader` of the members that have training data."""
        loaders = {name: member.train_dataloader() for name, member in self._having("train").items()}
        for name, loader in loaders.items():
            if isinstance(loader, StreamLoader):
                raise ValueError(
                    f"Combined's member {name!r} trains on an iterable dataset, which cannot cycle or "
                    "resume in step with others. Give it a dataset with `__getitem__` and `__len__`."
                )
        return package_of(self.trainer).utilities.CombinedLoader(loaders, self.mode)

    def val_dataloader(self) -> Any:
        """Return the members' validation loaders. Several come as a dict, under `member` or `member/set`."""
        if self.trainer and self.trainer.state.fn == "fit" and not self._having("val", needed=False):
            return next(iter(self.members.values())).val_dataloader()  # It says that validation is skipped.
        return self._eval_loaders("val")

    def test_dataloader(self) -> Any:
        """Return the members' test loaders."""
        return self._eval_loaders("test")

    def predict_dataloader(self) -> Any:
        """Return the members' loaders to predict on."""
        return self._eval_loaders("predict")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Have each packed batch finished by the member that made it."""
        if isinstance(batch, dict):
            return {name: self.on_after_batch_transfer(each, dataloader_idx) for name, each in batch.items()}
        if not isinstance(batch, PackedBatch):
            return batch
        members = list(self.members.values())
        maker = next((member for member in members if member._has_made(batch)), members[0])
        return maker.on_after_batch_transfer(batch, dataloader_idx)

    def state_dict(self) -> dict[str, Any]:
        """Return each member's state.

        The preprocessing that `Pipeline.from_checkpoint` restores is that of the first member with validation
        data, or else of the first member.
        """
        states = {name: member.state_dict() for name, member in self.members.items()}
        lead = next(iter(self._having("val", needed=False) or self.members))
        return {key: states[lead].get(key) for key in ("version", "seed", "preprocessing")} | {
            "modules": states
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Give each member its state."""
        state.check_version(state_dict)
        states = state_dict["modules"]
        if self.trainer and self.trainer.state.fn == "fit" and states.keys() != self.members.keys():
            raise ValueError(
                f"The checkpoint was trained on the members {list(states)}, not on {list(self.members)}. "
                "Resume with the same names, or load the model's weights alone."
            )
        for name, member in self.members.items():
            if name in states:
                member.load_state_dict(states[name])

    def teardown(self, stage: str | None = None) -> None:
        """End the members' threads and processes."""
        for member in self.members.values():
            member.teardown(stage)

    def on_exception(self, exception: BaseException) -> None:
        """Pass the exception on to each member."""
        for member in self.members.values():
            member.on_exception(exception)

    def _having(self, split: str, needed: bool = True) -> dict[str, DataModule]:
        found = {name: each for name, each in self.members.items() if prepared(each)[0].build().keys(split)}
        if needed and not found:
            raise ValueError(f"No member of Combined has that split. {missing(split)}")
        return found

    def _eval_loaders(self, split: str) -> Any:
        loaders: dict[str, Any] = {}
        for name, member in self._having(split).items():
            own = getattr(member, f"{split}_dataloader")()
            loaders |= {f"{name}/{key}": own[key] for key in own} if isinstance(own, dict) else {name: own}
        return loaders if len(loaders) > 1 else next(iter(loaders.values()))


def _warn_of_leaks(members: Mapping[str, Mapping[str, Part]]) -> None:
    for trainer in (name for name, parts in members.items() if "train" in parts):
        scored = {
            f"{key} of {name!r}": part.dataset
            for name, parts in members.items()
            for key, part in parts.items()
            if name != trainer and key.partition("/")[0] in ("val", "test")
        }
        known = Identities({"train": members[trainer]["train"].dataset, **scored})
        if not scored or (trained := known.of("train")) is None:
            continue
        for where in scored:
            if (ids := known.of(where)) is not None and (shared := np.isin(ids, trained)).any():
                path = known.path(ids[shared.argmax()])
                first = f", first {path!r}" if path else ""
                warnings.warn(
                    f"The member {trainer!r} trains on {shared.sum()} of the {len(ids)} samples in "
                    f"{where}{first}, which flatters the metrics. Remove them from one of the two.",
                    DataWarning,
                    stacklevel=3,
                )
