"""The private parts of a Lightning Trainer: its loop counters, live and in a checkpoint, and its loaders."""

from typing import Any

from lightning.pytorch import Trainer

_STAGES = ("ready", "started", "processed", "completed")


def has_started(trainer: Trainer) -> bool:
    """Tell whether any training batch has begun."""
    return trainer.fit_loop.total_batch_idx >= 0


def next_step(trainer: Trainer) -> int:
    """Return the number of training batches that this epoch has consumed."""
    return trainer.fit_loop.batch_idx + 1


def training_loaders(trainer: Trainer) -> tuple[list[Any], bool]:
    """Return the loaders that the Trainer trains on, and whether it cycles the shorter ones."""
    if (combined := trainer.fit_loop._combined_loader) is None:
        return [], False
    return combined.flattened, combined._mode == "max_size_cycle" and len(combined.flattened) > 1


def progress(trainer: Trainer) -> tuple[int, int]:
    """Return the epoch and its finished batches, even if the Trainer has yet to restore or tidy them."""
    if loop := _loop_being_loaded(trainer):
        epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    else:
        epochs = trainer.fit_loop.epoch_progress.state_dict()
        batches = trainer.fit_loop.epoch_loop.batch_progress.state_dict()
    epoch = epochs["current"]["processed"]
    return epoch, batches["current"]["processed"] if epochs["current"]["started"] > epoch else 0


def _loop_being_loaded(trainer: Trainer) -> Any:
    return trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")


def mend_progress(trainer: Trainer) -> None:
    """Put the counters of the checkpoint that is being loaded into a form that resumes at the right batch.

    Lightning infers where a checkpoint was written from differences between its counters. Some ways of
    resuming skip or repeat an epoch at once. Others leave the counters out of step for good, so that the
    *next* resume does. Three forms are safe: as an epoch starts, between two epochs, and after a batch
    within an epoch.
    """
    if not (loop := _loop_being_loaded(trainer)):
        return
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    epoch, batch = epochs["total"], batches["current"]
    done, total, last = batch["processed"], batches["total"]["ready"], batches["is_last_batch"]
    if batch["ready"] > done:  # A batch was under way, and comes again.
        total, last = total - 1, False
    in_batch_end = batch["started"] == done > batch["completed"]

    if epoch["ready"] > epoch["started"]:  # The batch counters are still the previous epoch's.
        done, last = 0, False
    elif epoch["processed"] == epoch["started"] and done and not last:
        # `max_steps`, `max_time` or a callback cut the epoch short, so its rest is still to come.
        epoch.update(processed=epoch["started"] - 1, completed=epoch["started"] - 1)
    elif epoch["processed"] == epoch["started"] or (in_batch_end and last):
        epoch.update(dict.fromkeys(_STAGES, epoch["started"]))
        loop["epoch_loop.state_dict"]["_batches_that_stepped"] += in_batch_end
        done, last, in_batch_end = 0, False, False

    epochs["current"] = dict(epoch)
    batches["is_last_batch"] = last
    for name, count in (("current", done), ("total", total)):
        batches[name] = {**dict.fromkeys(_STAGES, count), "completed": count - in_batch_end}
