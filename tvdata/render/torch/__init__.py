"""The reference backend: one image at a time, in plain torch, on any device."""

from collections.abc import Sequence

import torch

from tvdata.plan import table as t
from tvdata.plan.table import Launch
from tvdata.render.backend import in_turn
from tvdata.render.torch import ops, reading
from tvdata.render.torch.row import Row


def check(device: torch.device) -> None:
    """Accept every device."""


def run(
    launches: Sequence[Launch],
    source: torch.Tensor,
    backdrop: torch.Tensor,
    grids: torch.Tensor,
    target: torch.Tensor,
) -> None:
    def run_one(launch: Launch, source: torch.Tensor, target: torch.Tensor) -> None:
        for number in range(len(launch.floats)):
            row = Row(launch, number)
            image = reading.read(row, source, grids)
            for slot in range(launch.slots):
                image = ops.apply(image, row, slot, backdrop)
            gain, bias = (row.tensor(at, launch.channels) for at in (launch.gain_at, launch.bias_at))
            image = (image * gain + bias)[..., : launch.kept]
            start = target.storage_offset() + row.ints[t.TARGET]
            target.as_strided(image.shape, row.ints[t.TARGET_Y : t.TARGET_C + 1], start).copy_(image)

    in_turn(launches, source, target, run_one)
