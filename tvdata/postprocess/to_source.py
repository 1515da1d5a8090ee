"""Mapping points and pixels from one sample of a batch back to its source image."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tvdata.fields import Field


def _project(points: Tensor, matrix: Tensor) -> Tensor:
    # Products and sums, as a matrix product might run at reduced precision.
    matrix = matrix.float().to(points.device)
    mapped = (points.float()[..., None, :] * matrix[:, :2]).sum(-1) + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


@dataclass(frozen=True)
class ToSource:
    """A `WayBack` by `matrix`, from a batch's `canvas`, if it has pixels, to a source image of `size`."""

    field: Field
    matrix: Tensor
    size: list[int]
    canvas: Sequence[int]

    def points(self, points: Tensor) -> Tensor:
        return _project(points, self.matrix)

    def places(self, device: torch.device) -> Tensor:
        y, x = torch.meshgrid(*(torch.arange(side, device=device) + 0.5 for side in self.size), indexing="ij")
        return _project(torch.stack([x, y], dim=2), self.matrix.inverse())

    def maps(self, maps: Tensor, outside: int) -> Tensor:
        if maps.ndim < 2 and maps.numel():
            raise ValueError(f"It must be (..., H, W), not shape {tuple(maps.shape)}.")
        size, canvas, places = self.size, self.canvas or maps.shape[-2:], self.places(maps.device)
        shares = places / places.new_tensor([canvas[1], canvas[0]])
        unseen = ~((shares >= 0) & (shares < 1)).all(2)
        if not maps.numel():
            return maps.new_zeros(*maps.shape[:-2], *size)
        if maps.is_floating_point() and self.field.interpolation not in ("nearest", "nearest-exact"):
            planes = maps.reshape(1, -1, *maps.shape[-2:]).float()
            planes = grid_sample(planes, 2 * shares[None] - 1, padding_mode="border", align_corners=False)
            return planes.view(*maps.shape[:-2], *size).masked_fill(unseen, 0).to(maps.dtype)
        column, row = (
            (shares[..., i] * maps.shape[-1 - i]).long().clamp(0, maps.shape[-1 - i] - 1) for i in (0, 1)
        )
        ids = maps[..., row, column]
        if ids.is_floating_point() or not outside:
            return ids.masked_fill(unseen, 0)
        if not torch.iinfo(ids.dtype).min <= outside <= torch.iinfo(ids.dtype).max:
            ids = ids.short() if abs(outside) < 2**15 else ids.int()
        return ids.masked_fill(unseen, outside)
