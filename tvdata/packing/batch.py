"""A batch on its way from the host to the device: one buffer, and a manifest of what lies in it."""

import copy
import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import numpy as np
import torch

from tvdata.fields import Field
from tvdata.io.lazy import LazyPixels
from tvdata.plan.program import Program


@dataclass(frozen=True)
class Slot:
    """A tensor in the buffer, from byte `start`."""

    start: int
    dtype: torch.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class BorrowedPixels:
    """Images that stay in their owner's memory. Tables address them from 0, which only `numba` can follow."""

    arrays: list[np.ndarray]
    dtype: torch.dtype


@dataclass(frozen=True)
class DevicePixels:
    """Images in a cache's pixel file, which the device holds as a whole."""

    store: Any
    dtype: torch.dtype


@dataclass(frozen=True)
class Encoded:
    """JPEG `data` for the device to decode, to follow the pixels in `slot`. `files` decode on the host."""

    slot: Slot
    data: list[bytes]
    files: list[LazyPixels]


@dataclass(frozen=True)
class RenderJob:
    """A pixel field that is yet to be rendered from `pixels`."""

    field: Field
    pixels: Slot | BorrowedPixels | DevicePixels | Encoded | torch.Tensor
    program: Program


@dataclass(frozen=True)
class SoftLabel:
    """A label that is yet to be made of its partners' labels, in their shares."""

    labels: Any
    partners: Slot
    shares: Slot
    classes: int


@dataclass
class Manifest:
    """The batch as a tree of dicts and lists, whose leaves may be slots, pictures and soft labels.

    Attributes:
        plain: Whether rendering it takes nothing but resizes.
        warnings: What to tell the user, who does not hear loader workers.
    """

    tree: dict[str, Any]
    count: int
    plain: bool
    warnings: list[str] = field(default_factory=list)


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class PackedBatch:
    """A planned batch of undone work, as a loader yields it. `DataModule.finish` makes a dict of it.

    It is neither a mapping, a sequence nor a dataclass, so Lightning's precision cast leaves it alone.

    Attributes:
        origin: Says where it came from, to whoever made it.
    """

    def __init__(self, manifest: Manifest, buffer: torch.Tensor) -> None:
        self.manifest = manifest
        self.buffer = buffer
        self.origin: Any = None

    @property
    def device(self) -> torch.device:
        return self.buffer.device

    def __len__(self) -> int:
        return self.manifest.count

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            "This batch is unfinished: its images are not rendered yet. Pass the data module to the Trainer "
            "as datamodule=dm, not its loaders, or call batch = dm.finish(batch) first."
        )

    def __repr__(self) -> str:
        return f"PackedBatch({len(self)} samples, {self.buffer.numel()} bytes on {self.device})"

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> "PackedBatch":
        """Return the batch on `device`, by one copy. From pinned memory, the host does not wait for it.

        A copy to a GPU runs on a stream of its own, beside whatever the previous step has left to do.
        """
        device = torch.device(device)
        if device.type != "cuda" or self.device.type != "cpu" or not non_blocking:
            return self._with(self.buffer.to(device))
        consumer = torch.cuda.current_stream(device)
        side = _copy_stream(consumer.device)
        with torch.cuda.stream(side):
            buffer = self.buffer.to(consumer.device, non_blocking=True)
        consumer.wait_stream(side)
        buffer.record_stream(consumer)
        return self._with(buffer)

    def pin_memory(self) -> "PackedBatch":
        """Return the batch in page-locked memory."""
        return self._with(self.buffer.pin_memory())

    def view(self, slot: Slot) -> torch.Tensor:
        """Return a tensor that shares the buffer's memory."""
        end = slot.start + math.prod(slot.shape) * slot.dtype.itemsize
        return self.buffer[slot.start : end].view(slot.dtype).view(slot.shape)

    def _with(self, buffer: torch.Tensor) -> "PackedBatch":
        other = copy.copy(self)
        other.buffer = buffer
        return other
