"""Turning a packed batch into a dict of tensors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from tvdata import memory
from tvdata.packing.batch import (
    BorrowedPixels,
    DevicePixels,
    EncodedPixels,
    PackedBatch,
    PixelSource,
    RenderJob,
    Slot,
)
from tvdata.plan.program import Stage
from tvdata.render import inputs, runs
from tvdata.render.backend import Backend
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.samples.kinds.label import SoftLabel
from tvdata.samples.values import sent


@dataclass
class Finisher:
    """Finishes one packed batch.

    Attributes:
        buffer: The batch's buffer on the device that renders, which is the batch's own or else the host.
        dtype: Of image fields.
        planar: Whether images come out contiguous, and not channels-last.
        functions: Users' tensor functions, by their transform's path.
        held: Keeps blocks of pixels on the device from one batch to the next.
        warn: Is told of files that the device could not decode.
    """

    packed: PackedBatch
    buffer: torch.Tensor
    backend: Backend
    dtype: torch.dtype
    planar: bool
    functions: Mapping[str, Callable[[torch.Tensor], torch.Tensor]]
    held: dict[Any, torch.Tensor]
    warn: Callable[[str], None]
    _sources: dict[int, Any] = field(default_factory=dict)

    def finish(self, node: Any) -> Any:
        """Return a node of the manifest's tree with tensors for leaves, none of which shares the buffer."""
        if isinstance(node, Slot):
            return sent(node.view(self.buffer).clone(), self.packed.device)
        if isinstance(node, RenderJob):
            return self._rendered(node)
        if isinstance(node, SoftLabel):
            return sent(node.finish(self._read), self.packed.device)
        if isinstance(node, torch.Tensor):
            return node.to(self.packed.device)
        if type(node) is dict:
            return {key: self.finish(value) for key, value in node.items()}
        if type(node) is list:
            return node.copy() if set(map(type, node)) == {str} else list(map(self.finish, node))
        return node

    def _read(self, leaf: Slot | torch.Tensor) -> torch.Tensor:
        return leaf.view(self.buffer) if isinstance(leaf, Slot) else leaf.to(self.buffer.device)

    def _source(self, pixels: PixelSource) -> Any:
        """Return what the kernels read. Views share it, so it is copied or decoded once."""
        if id(pixels) not in self._sources:
            source: Any
            if isinstance(pixels, DevicePixels):
                source = inputs.resident(pixels, self.buffer.device, self.held)
            elif isinstance(pixels, EncodedPixels):
                source = self._decoded(pixels)
            else:
                source = pixels if isinstance(pixels, BorrowedPixels) else self._read(pixels)
            self._sources[id(pixels)] = source
        return self._sources[id(pixels)]

    def _decoded(self, pixels: EncodedPixels) -> torch.Tensor:
        upload, ahead = self.packed.upload, self._read(pixels.slot)
        decoded, warning = upload.decoded(pixels.jpegs) if upload else pixels.jpegs.decode(ahead.device)
        if warning:
            self.warn(warning)
        decoded = decoded.to(ahead.device)
        return torch.cat([ahead, decoded]) if len(ahead) else decoded

    def _rendered(self, job: RenderJob) -> torch.Tensor:
        kind, shape, device = PIXEL_COLUMNS[job.field.kind], job.program.shape, self.packed.device
        size, dtype = math.prod(shape), kind.dtype or self.dtype
        if self.buffer.is_cpu and device.type == "cuda":
            target = torch.empty(size, dtype=dtype, pin_memory=True)
        else:
            target = memory.empty((size,), dtype, self.buffer.device)
        if kind.planes:  # Nothing is rendered into the padding.
            target.zero_()
        self._render(job, target)
        if job.runs is not None:
            runs.fill(target, self._read(job.runs), job.filled, self.backend)
        return kind.finish(sent(target, device), shape, job.field, self.planar)

    def _render(self, job: RenderJob, target: torch.Tensor) -> None:
        stages, grids = job.program.stages, self._read(job.program.grids)
        outputs = {-1: self._source(job.pixels)}
        for number, stage in enumerate(stages):
            last = number == len(stages) - 1
            output = (
                target if last else memory.empty((stage.launches[-1].elements,), torch.float32, target.device)
            )
            source = self._call(stage, outputs[stage.source]) if stage.call else outputs[stage.source]
            if copies := stage.copies:
                for images in source.view(-1, copies.elements):  # A batch of clips has one per frame.
                    runs.copy(images, self._read(copies.table), copies.total, self.backend)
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
        if len(source) > (size := math.prod(stage.call_shape)):  # Clips: each frame, under the same seed.
            return torch.cat([self._call(stage, frames) for frames in torch.split(source, size)])
        call, device = stage.call, self.packed.device  # A user's function runs there, whatever renders.
        images = sent(source, device).view(stage.call_shape).permute(0, 3, 1, 2)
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
        chosen = torch.where(
            sent(self._read(stage.called), device)[:, None, None, None], result.float(), images
        )
        return chosen.permute(0, 2, 3, 1).reshape(-1).to(source.device)
