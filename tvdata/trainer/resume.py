"""Puts a checkpoint's loop counters into a form from which Lightning resumes at the right batch.

Lightning infers where a checkpoint was written from differences between its counters. Some ways of resuming
skip or repeat an epoch at once. Others leave the counters out of step for good, so that the *next* resume
does. Three forms are safe: as an epoch starts, between two epochs, and after a batch within an epoch.
"""

from typing import Any

_STAGES = ("ready", "started", "processed", "completed")


def mend(loop: dict[str, Any]) -> None:
    """Rewrite `loop`, the saved state of a fit loop, in place."""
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
