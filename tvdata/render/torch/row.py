"""One image's row of the tables."""

import torch

from tvdata.plan import table as t
from tvdata.plan.table import Launch


class Row:
    """Gives a row's values as Python numbers, which decide what runs, and as tensors on the device."""

    def __init__(self, launch: Launch, number: int) -> None:
        self.launch = launch
        self.floats: list[float] = launch.floats[number].tolist()
        self.ints: list[int] = launch.ints[number].tolist()
        self._on_device: torch.Tensor = launch.uploaded[0][number]
        self.device = self._on_device.device
        self.height, self.width = self.whole(t.HEIGHT), self.whole(t.WIDTH)

    def whole(self, column: int) -> int:
        return int(self.floats[column])

    def tensor(self, column: int, count: int) -> torch.Tensor:
        return self._on_device[column : column + count]

    def count(self, stop: int) -> torch.Tensor:
        return torch.arange(stop, device=self.device)
