"""What the data module reads from a Lightning Trainer."""

import os

import torch
from lightning.pytorch import Trainer
from lightning_utilities.core.apply_func import apply_to_collection

from tvdata.loading.loader import Loader

_DTYPES = {"16": torch.float16, "bf16": torch.bfloat16, "64": torch.float64}


def position(trainer: Trainer, loader: Loader, first: bool) -> tuple[int, int]:
    """Return the epoch and the step at which a pass over a training loader begins.

    Lightning restores its own count of consumed batches. Starting from it keeps `batch_idx`, accumulation
    and validation in step with the data. Only the first pass over the Trainer's own loader can be the
    resumed one: any other is a later epoch, or a user's look at the data.
    """
    in_use: list[Loader] = []
    apply_to_collection(trainer.train_dataloader, Loader, in_use.append)
    return trainer.current_epoch, trainer.fit_loop.batch_idx + 1 if first and loader in in_use else 0


def mend_epoch_start(trainer: Trainer) -> None:
    """Clear the last epoch's batch count from a checkpoint written as an epoch began, before it is restored.

    Lightning would take that count for the new epoch's, and skip the whole epoch.
    """
    loop = trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")
    if loop and (epochs := loop["epoch_progress"]["total"])["ready"] > epochs["started"]:
        batches = loop["epoch_loop.batch_progress"]
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)


def ranks(trainer: Trainer | None) -> tuple[int, int]:
    """Return this process's place among those that share the data, and their number."""
    if trainer is not None:
        shared = trainer.distributed_sampler_kwargs or {}
        return shared.get("rank", 0), shared.get("num_replicas", 1)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def dtype(trainer: Trainer | None) -> torch.dtype:
    if trainer is None:
        return torch.float32
    bits = str(trainer.precision).partition("-")[0]
    own = trainer.lightning_module.dtype
    return _DTYPES.get(bits, own if bits == "32" and isinstance(own, torch.dtype) else torch.float32)


def global_seed() -> int:
    return int(os.environ.get("PL_GLOBAL_SEED", 0))
