"""What the commands that run a Trainer share."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from hydra.utils import instantiate
from lightning.pytorch import Trainer
from omegaconf import DictConfig, OmegaConf

_CHATTER = (
    "does not have many workers",  # Batches are rendered outside the loader.
    "smaller than the logging interval",  # Each epoch's metrics are logged all the same.
    "`dict` across ranks is zero",  # The data module has already said that validation is skipped.
    "LeafSpec",
    "The dirpath has changed",  # Every run has its own folder.
    "Tip: For seamless",
    "TPU available: False",
    "HPU available: False",
    "to estimate number of stepping batches",
)


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back what Lightning says in every run, and no user of this command can act on."""

    def useful(record: logging.LogRecord) -> bool:
        return not any(text in record.getMessage() for text in _CHATTER)

    logging.getLogger("lightning").handlers.clear()  # Hydra's handler already prints these messages
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    logger.addFilter(useful)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f".*({'|'.join(_CHATTER)})")
            yield
    finally:
        logger.removeFilter(useful)


@contextmanager
def own_process_group() -> Iterator[None]:
    """Close the group of the ranks that this job starts, so that a sweep's next job can start its own."""
    started_by_another, threads = "LOCAL_RANK" in os.environ, torch.get_num_threads()
    try:
        yield
    finally:
        if not started_by_another and torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
            torch.set_num_threads(threads)


def bare_trainer(config: DictConfig, **options: Any) -> Trainer:
    """Return the configured Trainer with no logger, no checkpoints, and no callback but `channels_last`."""
    config = config.copy()
    OmegaConf.set_struct(config, False)
    config.callbacks = {"channels_last": (config.get("callbacks") or {}).get("channels_last")}
    trainer: Trainer = instantiate(config, logger=False, enable_checkpointing=False, **options)
    return trainer
