"""The options that say what becomes of a frame's pixels: their normalisation, layout and place."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tvdata import arguments, memory
from tvdata.errors import one_of
from tvdata.fields import Normalization
from tvdata.frames import _launches
from tvdata.frames._job import WRITTEN
from tvdata.plan.lowering import per_channel

_FORMATS = {torch.channels_last: "channels_last", torch.contiguous_format: "contiguous"}


def _normalization(mean: Any, std: Any, channels: int) -> Normalization:
    means = (0.0,) if mean is None else arguments.numbers("mean", mean)
    stds = (1.0,) if std is None else arguments.numbers("std", std)
    if min(stds) <= 0:
        raise ValueError(f"std must be above 0 in every channel, not {std!r}. Leave it out to divide by 1.")
    return Normalization(
        per_channel("mean", means, "frame", channels), per_channel("std", stds, "frame", channels)
    )


_remembered = lru_cache(maxsize=32)(_normalization)


def _is_floats(value: Any) -> bool:
    return type(value) in (tuple, list) and set(map(type, value)) == {float}


def _slot(out: Any, offset: int, shape: tuple[int, int, int]) -> torch.Tensor:
    if not isinstance(out, torch.Tensor) or not out.is_floating_point():
        given = out.dtype if isinstance(out, torch.Tensor) else type(out).__name__
        raise TypeError(f"out must be a floating-point tensor, not {given}.")
    if out.shape[1:] != shape:
        needed = ", ".join(map(str, shape))
        raise ValueError(f"out has shape {tuple(out.shape)}, but this frame needs (N, {needed}).")
    if not 0 <= offset < len(out):
        raise ValueError(f"offset={offset} is outside out, which holds {len(out)} frame(s), counted from 0.")
    if out.requires_grad:
        raise ValueError("out requires grad, so it cannot be written in place. Pass out.detach().")
    return out[offset : offset + 1]


class Output:
    """Where one frame of (C, H, W) `shape` goes. All options are checked before anything is written.

    `scaled` says that the pixels are integers, and so come out in 0..1.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        mean: Any,
        std: Any,
        memory_format: Any,
        out: Any,
        offset: Any,
        scaled: bool = True,
    ) -> None:
        self.shape = shape
        if _is_floats(mean) and _is_floats(std):  # The usual form, which need not be checked every frame.
            self.normalize = _remembered(tuple(mean), tuple(std), shape[0])
        else:
            self.normalize = _normalization(mean, std, shape[0])
        if scaled and max(self.normalize.mean) > 1:
            raise ValueError(
                f"mean is {mean!r}, but the pixels are scaled to 0..1 first. "
                "Divide the mean and std by the largest pixel value, such as 255."
            )
        layout = one_of("memory_format", _FORMATS.get(memory_format, memory_format), _FORMATS.values())
        self.planar, offset = layout == "contiguous", arguments.integer("offset", offset)
        if out is None and offset:
            raise ValueError(
                f"offset={offset} is an index into out, but there is no out. Pass out=, or leave offset out."
            )
        self.slot = None if out is None else _slot(out, offset, shape)

    def write(self, image: np.ndarray, unit: float = 1.0, matrix: tuple[float, ...] = ()) -> torch.Tensor:
        """Return the (1, C, H, W) tensor of an HWC `image`, scaled by `unit`, converted and normalised."""
        job, slot = _launches.normalising(image.shape, unit, self.normalize, matrix), self.slot
        if slot is not None and slot.is_cpu and slot.dtype in WRITTEN:
            planar = slot.is_contiguous()
            if planar or slot.is_contiguous(memory_format=torch.channels_last):
                job.run(image, slot.data_ptr(), slot.itemsize, planar)
                torch.autograd.graph.increment_version(slot)
                return slot
        channels, height, width = self.shape
        fresh = memory.empty((1, *self.shape) if self.planar else (1, height, width, channels), torch.float32)
        job.run(image, fresh.data_ptr(), planar=self.planar)
        fresh = fresh if self.planar else fresh.permute(0, 3, 1, 2)
        return fresh if slot is None else slot.copy_(fresh)
