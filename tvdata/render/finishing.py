"""Turning a packed batch into a dict of tensors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from tvdata import memory
from tvdata.packing.batch import (
    BorrowedPixels,
    DevicePixels,
    Encoded,
    PackedBatch,
    RenderJob,
    Slot,
    SoftLabel,
)
from tvdata.plan.program import Stage
from tvdata.render import inputs
from tvdata.render.backend import Backend

_DTYPES = {"dense": torch.float32, "mask": torch.int64, "instance_masks": torch.uint8}


@dataclass(frozen=True)
class Finisher:
    """Finishes one packed batch on the device where it lies.

    Attributes:
        dtype: Of image fields.
        planar: Whether images come out contiguous, and not channels-last.
        functions: Users' tensor functions, by their transform's path.
        held: Keeps caches on the device from one batch to the next.
    """

    packed: PackedBatch
    backend: Backend
    dtype: torch.dtype
    planar: bool
    functions: Mapping[str, Callable[[torch.Tensor], torch.Tensor]]
    held: dict[Any, torch.Tensor]

    def finish(self, node: Any) -> Any:
        """Return a node of the manifest's tree with tensors for leaves, none of which shares the buffer."""
        if isinstance(node, Slot):
            return self.packed.view(node).clone()
        if isinstance(node, RenderJob):
            return self._picture(node)
        if isinstance(node, SoftLabel):
            return self._soft_label(node)
        if isinstance(node, torch.Tensor):
            return node.to(self.packed.device)
        if type(node) is dict:
            return {key: self.finish(value) for key, value in node.items()}
        return [self.finish(value) for value in node] if type(node) is list else node

    def _read(self, leaf: Slot | torch.Tensor) -> torch.Tensor:
        return self.packed.view(leaf) if isinstance(leaf, Slot) else leaf.to(self.packed.device)

    def _pixels(self, pixels: Slot | BorrowedPixels | DevicePixels | Encoded | torch.Tensor) -> Any:
        if isinstance(pixels, DevicePixels):
            return inputs.resident(pixels, self.packed.device, self.held)
        if isinstance(pixels, Encoded):
            return inputs.decoded(pixels, self._read(pixels.slot))
        return pixels if isinstance(pixels, BorrowedPixels) else self._read(pixels)

    def _soft_label(self, label: SoftLabel) -> torch.Tensor:
        parts, shares = self._read(label.labels)[self._read(label.partners)], self._read(label.shares)
        if parts.ndim == 2:
            parts = parts[..., None] == torch.arange(label.classes, device=parts.device)
        return (parts * shares[..., None]).sum(1)

    def _picture(self, picture: RenderJob) -> torch.Tensor:
        field, device = picture.field, self.packed.device
        count, depth, height, width = shape = picture.program.shape
        target = memory.empty((math.prod(shape),), _DTYPES.get(field.kind, self.dtype), device)
        if field.kind == "instance_masks":
            target.zero_()
        self._render(picture, target)
        if field.kind == "mask":
            return target.view(count, height, width)
        if field.kind == "instance_masks":
            return target.view(torch.bool).view(shape)
        image = self._laid_out(target, shape)
        if field.invalid is None:
            return image
        values, weights = image.chunk(2, dim=1)
        blend = self._laid_out(target.new_empty(values.numel()), (count, depth // 2, height, width))
        marker = torch.tensor(field.invalid, dtype=torch.float64, device="cpu").float().item()
        return torch.div(values, weights, out=blend).masked_fill_(weights <= 0.5, marker)

    def _laid_out(self, flat: torch.Tensor, shape: tuple[int, int, int, int]) -> torch.Tensor:
        _, depth, height, width = shape
        inner = (height * width, width, 1) if self.planar else (1, width * depth, depth)
        return flat.as_strided(shape, (depth * height * width, *inner))

    def _render(self, picture: RenderJob, target: torch.Tensor) -> None:
        stages, grids = picture.program.stages, self._read(picture.program.grids)
        outputs = {-1: self._pixels(picture.pixels)}
        for number, stage in enumerate(stages):
            last = number == len(stages) - 1
            output = (
                target if last else memory.empty((stage.launches[-1].elements,), torch.float32, target.device)
            )
            source = self._call(stage, outputs[stage.source]) if stage.call else outputs[stage.source]
            launches = [
                replace(each, uploaded=tuple(map(self._read, each.uploaded))) for each in stage.launches
            ]
            if len(launches[0].floats):
                self.backend.run(
                    launches, source, outputs[stage.backdrop] if number else grids, grids, output
                )
            outputs[number] = output

    def _call(self, stage: Stage, source: torch.Tensor) -> torch.Tensor:
        assert stage.call is not None
        call, device = stage.call, source.device
        images = source.view(stage.call_shape).permute(0, 3, 1, 2)
        function = self.functions[call.path]
        if isinstance(function, torch.nn.Module):
            function.to(device)
        on_host = device.type == "cpu"
        with torch.random.fork_rng(
            [] if on_host else [device], device_type="cuda" if on_host else device.type
        ):
            torch.default_generator.manual_seed(call.seed)
            if not on_host:
                with torch.accelerator.device_index(device.index):
                    torch.get_device_module(device).manual_seed(call.seed)
            with torch.no_grad():
                result = function(images if call.mask.all() else images.clone())
        if not isinstance(result, torch.Tensor) or result.shape != images.shape:
            got = (
                f"shape {tuple(result.shape)}" if isinstance(result, torch.Tensor) else type(result).__name__
            )
            raise ValueError(
                f"{call.path} was given images of shape {tuple(images.shape)} and returned {got}. It must "
                "return a tensor of the same shape; change sizes with tvdata's own transforms."
            )
        chosen = torch.where(self._read(stage.called)[:, None, None, None], result.float(), images)
        return chosen.permute(0, 2, 3, 1).reshape(-1)
