"""Equal step counts on all ranks, for streams whose length nobody knows."""

import warnings
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import distributed

from tvdata.packing.batch import PackedBatch

_groups: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _host_group() -> Any:
    """Return a group of all ranks that talks on the host, so that it never waits for a device."""
    world = distributed.group.WORLD
    if world not in _groups:
        _groups[world] = distributed.new_group(backend="gloo")
    return _groups[world]


def gather(value: Any) -> list[Any]:
    """Return every rank's `value`."""
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value, _host_group())
    return values


def _as_filler(packed: PackedBatch) -> PackedBatch:
    other = PackedBatch(packed.manifest, packed.host_buffer.clone(), packed.origin)
    other.manifest.tree["tvdata"]["filler"].view(other.buffer).fill_(True)
    return other


def in_step(batches: Iterator[PackedBatch], drop_last: bool, origin: Any) -> Iterator[PackedBatch]:
    """Yield as many batches as every other rank does.

    A rank that runs out repeats its last batch as filler, or with `drop_last` ends the pass for all.
    `origin` is that of this rank's batches.
    """
    last, unequal, first = None, 0, True
    while True:
        packed = next(batches, None)
        finished = torch.tensor(int(packed is None))
        distributed.all_reduce(finished, group=_host_group())
        if finished == distributed.get_world_size() or (finished and drop_last):
            return
        if finished and first:  # A rank without any sample has nothing of its own to repeat.
            last = next(each for each in gather(packed) if each is not None)
            last.origin = origin
        first, unequal = False, unequal + bool(finished)
        if packed is None and unequal == 2:
            warnings.warn(
                "This rank's share of the stream has ended before the others', so it repeats a batch, "
                'marked in batch["tvdata"]["filler"], until they end. Use shards of equal size whose number '
                "is a multiple of the number of ranks, or drop_last=True to end a training epoch with the "
                "shortest share.",
                stacklevel=2,
            )
        if packed is not None:
            last = packed
            yield packed
        elif last is not None:
            yield _as_filler(last)
