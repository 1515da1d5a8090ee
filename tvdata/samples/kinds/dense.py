"""The kind `dense`: measurements per pixel, which may be vectors or have gaps."""

from typing import Any

import numpy as np
import torch

from tvdata.fields import Field, Normalization
from tvdata.plan import matrices
from tvdata.plan.lowering import FieldFormat, per_channel
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Border, Warp
from tvdata.samples.kinds.base import WayBack
from tvdata.samples.kinds.pixels import PixelColumn, laid_out


def _check_vectors(key: str, state: PlanState) -> None:
    """Raise if the plan moves a sample's pixels by more than one matrix."""
    mixed = False
    for segment, step in ((s, step) for s in state.segments if not s.images_only for step in s.passes):
        mixed = mixed or segment.paste is not None
        bends = any(
            isinstance(move, Warp) and (move.grids or move.border > Border.EDGE) for move in step.moves
        )
        turns = any((move.matrix[:, :, :2] != np.eye(3, 2)).any() for move in step.moves)
        if bends or (mixed and turns):
            raise ValueError(
                f"The vectors of {key!r} cannot follow an elastic step, a distortion or a warp's mirrored "
                "border, nor a flip, resize or warp after mixing. Leave such a step out, and mix last."
            )
        mixed = mixed or bool(step.layers)


def _turned(values: np.ndarray, vectors: str, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Return each vector as the difference of its mapped ends."""
    height, width, channels = values.shape
    if channels != len(vectors):
        raise ValueError(f"vectors={vectors!r} needs {len(vectors)} channel(s), but it has {channels}.")
    if not forward[2, :2].any():
        return np.asarray(values @ forward[:channels, :channels].T)
    tails = (np.indices((height, width)).reshape(2, -1).T + corner + 0.5)[:, ::-1]
    heads = tails.copy()
    heads[:, :channels] += values.reshape(-1, channels)
    ends = matrices.project(np.stack([forward] * 2), np.stack([tails, heads]))
    return np.asarray((ends[1] - ends[0])[:, :channels].reshape(values.shape))


def _as_stored(value: float, dtype: np.dtype[Any]) -> np.ndarray:
    """Return `value` rounded as a float array of `dtype` rounds it."""
    with np.errstate(over="ignore"):
        return np.array(value).astype(dtype if dtype.kind == "f" else np.float64)


class DenseColumn(PixelColumn):
    """Values that are resampled like an image's, and that no colour step changes."""

    dtype = torch.float32

    @property
    def follows_each_view(self) -> bool:
        return bool(self.field.vectors)

    @property
    def needs_host(self) -> bool:
        return bool(self.field.vectors) or self.field.invalid is not None

    def check_plans(self, states: list[PlanState]) -> None:
        if self.field.vectors:
            _check_vectors(self.key, states[0])

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        """Turn the vectors, and put weights beside values that can be invalid.

        Invalid values become 0 with weight 0, so that after any resampling the ratio of the two halves is a
        blend of valid values alone.
        """
        field, values = self.field, region
        if not self.needs_host:
            return super().prepare(region, corner, forward)
        if field.invalid is not None:
            marker = _as_stored(field.invalid, values.dtype)
            valid = np.isfinite(values) & (values != marker)
            if field.vectors:  # A vector is one value: (0, 3) is valid where 0 marks the invalid ones.
                whole = valid.any(2, keepdims=True) & np.isfinite(values).all(2, keepdims=True)
                valid = np.broadcast_to(whole, values.shape)
            values = np.where(valid, values, 0)
        if field.vectors:
            values = _turned(values, field.vectors, corner, forward)
        if field.invalid is not None:
            values = np.concatenate([values, valid], axis=2)
        return np.require(values, np.float32, "A")

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        fill, invalid = self.field.fill, self.field.invalid
        if fill is not None and invalid is not None:
            values = per_channel("fill", fill, self.key, channels // 2)
            valid = tuple(float(value != invalid) for value in values)
            fill = tuple(value * weight for value, weight in zip(values, valid, strict=True)) + valid
        return FieldFormat(self.key, channels, bounded, self.kernel, fill or (0.0,))

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        image = laid_out(flat, shape, planar)
        if field.invalid is None:
            return image
        values, weights = image.chunk(2, dim=1)
        blend = laid_out(flat.new_empty(values.numel()), values.shape, planar)
        marker = torch.tensor(field.invalid, dtype=torch.float64, device="cpu").float().item()
        return torch.div(values, weights, out=blend).masked_fill_(weights <= 0.5, marker)

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        field, maps = way.field, value.float() if value.ndim > 2 else value.float()[None]
        fill = maps.new_tensor(field.fill or (field.invalid or 0.0,))[:, None, None]
        for channels in {len(fill), len(field.vectors or "")} - {0, maps.shape[-3]}:
            if channels > 1 or len(field.vectors or "") == 1:
                raise ValueError(
                    f"Its declaration is for {channels} channel(s), as in (..., {channels}, H, W), but it "
                    f"has shape {tuple(value.shape)}."
                )
        if field.invalid is None:
            result = way.maps(maps, 0)
        else:
            valid = maps.isfinite() & (maps != field.invalid)
            if field.vectors:
                valid = valid.any(-3, keepdim=True) & maps.isfinite().all(-3, keepdim=True)
            weights = way.maps(valid.float(), 0)
            result = way.maps(maps.where(valid, 0), 0) / weights
        if field.vectors:
            # They count in the field's own pixels, and the way back starts from the image's.
            tails, ends = way.places(maps.device), result.movedim(-3, -1) * field.stride
            heads = tails + torch.nn.functional.pad(ends, (0, 2 - len(field.vectors)))
            result = (way.points(heads) - way.points(tails))[..., : len(field.vectors)].movedim(-1, -3)
        if field.invalid is not None:
            result = result.masked_fill(weights <= 0.5, field.invalid)
        result = result.where(way.maps(maps.new_ones(maps.shape[-2:], dtype=torch.bool), 0), fill)
        result = result if value.ndim > 2 else result[0]
        return result.to(value.dtype) if value.is_floating_point() else result
