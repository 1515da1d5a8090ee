"""A batch on its way from the host to the device: one buffer, and a manifest of what lies in it."""

import math
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle
from typing import Any, NoReturn

import numpy as np
import torch

from tvdata.fields import Field
from tvdata.io.device import Jpegs
from tvdata.io.images import Block
from tvdata.plan.program import Program
from tvdata.samples.findings import Finding


@dataclass(frozen=True)
class Slot:
    """A tensor in the buffer, from byte `start`."""

    start: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    def view(self, buffer: torch.Tensor) -> torch.Tensor:
        """Return the tensor, which shares the buffer's memory."""
        end = self.start + math.prod(self.shape) * self.dtype.itemsize
        return buffer[self.start : end].view(self.dtype).view(self.shape)


@dataclass(frozen=True)
class BorrowedPixels:
    """Images that stay in their owner's memory. Tables address them from 0, which only `numba` can follow."""

    arrays: list[np.ndarray]
    dtype: torch.dtype

    def __deepcopy__(self, memo: Any) -> "BorrowedPixels":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "This packed batch points into the dataset's memory, so it cannot be pickled. Finish it first."
        )


@dataclass(frozen=True)
class DevicePixels:
    """Images in a block of memory that the device holds as a whole."""

    block: Block
    dtype: torch.dtype


@dataclass(frozen=True)
class EncodedPixels:
    """JPEG files for the device to decode, to follow the pixels in `slot`."""

    slot: Slot
    jpegs: Jpegs


PixelSource = Slot | BorrowedPixels | DevicePixels | EncodedPixels | torch.Tensor


@dataclass(frozen=True)
class RenderJob:
    """A pixel field that is yet to be rendered from `pixels`.

    Attributes:
        runs: The starts and lengths of the instance masks' runs that the host drew, `filled` pixels in all.
    """

    field: Field
    pixels: PixelSource
    program: Program
    runs: Slot | torch.Tensor | None = None
    filled: int = 0


@dataclass
class Manifest:
    """The batch as a tree of dicts and lists, whose leaves may be slots, render jobs and soft labels.

    Attributes:
        plain: Whether rendering it takes nothing but resizes.
        on_host: Whether it is rendered on the host for any device, so that its buffer stays there.
        borrows: Whether it holds `BorrowedPixels`.
        jpegs: What its `EncodedPixels` hold.
        warnings: Raised by the training process, since those of a loader's worker would go unseen.
    """

    tree: dict[str, Any]
    count: int
    plain: bool
    on_host: bool = False
    borrows: bool = False
    jpegs: list[Jpegs] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


@cache
def _copy_streams(device: torch.device) -> Iterator[torch.cuda.Stream]:
    """Batches take turns at two streams, so that waiting for one batch is not waiting for the next."""
    return cycle([torch.cuda.Stream(device) for _ in range(2)])  # type: ignore[no-untyped-call]


class Upload:
    """Copies a batch to a GPU and decodes its JPEG files there, while the model works."""

    def __init__(self, buffer: torch.Tensor, jpegs: list[Jpegs], device: torch.device) -> None:
        self.device, self._stream = device, next(_copy_streams(device))
        with torch.cuda.stream(self._stream):
            self._buffer = buffer.to(device, non_blocking=True)
        self._decoding: dict[Jpegs, Future[Any]] = {each: each.start(device, self._stream) for each in jpegs}

    def buffer(self) -> torch.Tensor:
        """Return the buffer, for the current stream. The host does not wait."""
        return self._handed_over(self._buffer)

    def decoded(self, jpegs: Jpegs) -> tuple[torch.Tensor, str | None]:
        """Return what `Jpegs.decode` does, for the current stream."""
        pixels, warning = self._decoding[jpegs].result()
        return self._handed_over(pixels), warning

    def _handed_over(self, tensor: torch.Tensor) -> torch.Tensor:
        consumer = torch.cuda.current_stream(self.device)
        consumer.wait_stream(self._stream)
        tensor.record_stream(consumer)
        return tensor


def indexed(device: torch.device | str | int) -> torch.device:
    """Return a device with its number, which for a bare `"cuda"` is the current one's."""
    device = torch.device(device)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


class PackedBatch:
    """A batch that is planned and read but not yet rendered, as a loader yields it.

    A `Trainer` that was given the data module renders it by itself. In a loop of your own, call
    `dm.finish(batch)` to get the dict of tensors.

    It is not a mapping, a sequence or a dataclass, so Lightning's precision cast leaves it alone.

    Attributes:
        device: The device on which the finished batch will be.
        buffer: The batch's bytes. They are on `device`, unless the batch is rendered on the host.
        host_buffer: The same bytes on the host.
        upload: The copy to a GPU, once it has begun.
        origin: The split and seed of the loader that made it.
    """

    def __init__(self, manifest: Manifest, buffer: torch.Tensor, origin: Any = None) -> None:
        self.manifest, self.origin = manifest, origin
        self.buffer = self.host_buffer = buffer
        self.device = buffer.device
        self.upload: Upload | None = None

    def __len__(self) -> int:
        return self.manifest.count

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            "This batch is unfinished: its images are not rendered yet. Pass the data module to the Trainer "
            "as datamodule=dm, not its loaders, or call batch = dm.finish(batch) first."
        )

    def __repr__(self) -> str:
        return f"PackedBatch({len(self)} samples, {self.buffer.numel()} bytes on {self.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedBatch, (self.manifest, self.host_buffer, self.origin)

    def prefetch(self, device: torch.device) -> None:
        """Start the copy to a GPU, so that a later `to(device)` finds it done."""
        if device.type == "cuda" and not self.manifest.on_host:
            self.upload = Upload(self.host_buffer, self.manifest.jpegs, indexed(device))

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> "PackedBatch":
        """Return the batch on `device`, by one copy. From pinned memory, the host does not wait for it."""
        if (device := indexed(device)) == self.device:
            return self
        other = PackedBatch(self.manifest, self.host_buffer, self.origin)
        other.device = device
        if self.upload is not None and self.upload.device == device:
            other.upload = self.upload
        elif non_blocking:
            other.prefetch(device)
        if other.upload is not None:
            other.buffer = other.upload.buffer()
        elif not self.manifest.on_host:
            other.buffer = self.host_buffer.to(device)
        return other

    def pin_memory(self) -> "PackedBatch":
        """Return the batch in page-locked memory."""
        return PackedBatch(self.manifest, self.host_buffer.pin_memory(), self.origin)
