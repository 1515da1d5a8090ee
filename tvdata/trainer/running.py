"""What the data module reads from a Lightning Trainer."""

import os
import tempfile
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from lightning.pytorch import Trainer

from tvdata.internals.lightning import next_step, progress, training_loaders
from tvdata.loading.cpus import auto_workers
from tvdata.loading.loader import Loader
from tvdata.loading.stream_loader import StreamLoader
from tvdata.trainer.packages import both

_DTYPES = {"16": torch.float16, "bf16": torch.bfloat16, "64": torch.float64}


def position(trainer: Trainer, loader: Loader, first: bool) -> tuple[int, int, int]:
    """Return the epoch and the step at which a pass over a training loader begins, and its cycle.

    Lightning restores its own count of consumed batches. Starting from it keeps `batch_idx`, accumulation
    and validation in step with the data. Only the first pass over the Trainer's own loader can be the
    resumed one: any other is a later epoch, a further cycle beside a longer loader, or a user's look at
    the data.
    """
    epoch, step = trainer.current_epoch, next_step(trainer)
    loaders, cycles = training_loaders(trainer)
    if loader not in loaders:
        return epoch, 0, 0
    if not cycles or step >= trainer.num_training_batches:
        return epoch, step if first else 0, 0
    if first:
        return epoch, step % len(loader), step // len(loader)
    return epoch, 0, -(-step // len(loader))  # Beside a stream, Lightning fetches one batch early.


def stream_position(trainer: Trainer, loader: StreamLoader, first: bool) -> tuple[int, int, int]:
    """Return the epoch and the step at which a pass over a fitting Trainer's stream begins, and its cycle.

    Lightning fetches an unsized loader's first batch at once: before it has tidied its restored counts, and
    if `estimated_stepping_batches` was read, even before it has restored them.
    """
    loaders, cycles = training_loaders(trainer)
    if loader not in loaders:
        return trainer.current_epoch, 0, 0
    epoch, step = progress(trainer) if first else (trainer.current_epoch, 0)
    if cycles and step:
        warnings.warn(
            "Resuming is not exact: Lightning cycles a stream beside other loaders, and does not record "
            "which of them had ended. The stream starts the interrupted epoch again; later epochs are whole. "
            "For an exact resume, use checkpoints from the end of an epoch, or "
            'CombinedLoader(loaders, "min_size").',
            stacklevel=2,
        )
    return (epoch, 0, loader.passes_in(epoch)) if cycles else (epoch, step, 0)


def ranks(trainer: Trainer | None) -> tuple[int, int]:
    """Return this process's place among those that share the data, and their number."""
    if trainer is not None:
        shared = trainer.distributed_sampler_kwargs or {}
        return shared.get("rank", 0), shared.get("num_replicas", 1)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def workers(trainer: Trainer | None) -> int:
    """Return this rank's share of its node's CPUs."""
    if trainer is None:
        return auto_workers(int(os.environ.get("LOCAL_WORLD_SIZE", ranks(None)[1])))
    # The ranks that Lightning starts itself inherit one set of CPUs.
    own_launch = isinstance(
        getattr(trainer.strategy, "cluster_environment", None),
        both("plugins.environments", "LightningEnvironment"),
    )
    return auto_workers(trainer.num_devices, may_be_bound=not own_launch or "LOCAL_WORLD_SIZE" in os.environ)


def in_turn() -> AbstractContextManager[Any]:
    """Return a lock that the ranks of a launched job take in turn on each node, with no process group."""
    if "LOCAL_RANK" not in os.environ and "SLURM_LOCALID" not in os.environ:
        return nullcontext()
    job = os.environ.get("SLURM_JOB_ID") or os.environ.get("MASTER_PORT", "")
    user = os.getuid() if hasattr(os, "getuid") else ""
    return FileLock(Path(tempfile.gettempdir(), f"tvdata-prepare-{user}-{job}.lock"), is_singleton=True)


def dtype(trainer: Trainer | None) -> torch.dtype:
    if trainer is None:
        return torch.float32
    bits = str(trainer.precision).partition("-")[0]
    own = trainer.lightning_module.dtype
    return _DTYPES.get(bits, own if bits == "32" and isinstance(own, torch.dtype) else torch.float32)


def global_seed() -> int:
    return int(os.environ.get("PL_GLOBAL_SEED", 0))
