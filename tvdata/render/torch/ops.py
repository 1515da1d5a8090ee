"""The steps on pixel values. Images are float32 HWC."""

import torch
from torch import Tensor

from tvdata.plan import table as t
from tvdata.plan.random import NOISE_BITS
from tvdata.plan.steps import LEAST_CHROMA, LUMA, Opcode
from tvdata.render.backend import quantiles_on
from tvdata.render.effects.images import levels
from tvdata.render.torch.row import Row


def apply(image: Tensor, row: Row, slot: int, backdrop: Tensor) -> Tensor:
    """Return `image` after the op in one of the row's slots."""
    at = row.launch.ops_at + slot * row.launch.op_columns + 1
    code, numbers = Opcode(row.whole(at - 1)), row.floats[at:]
    match code:
        case Opcode.NONE:
            return image
        case Opcode.SCALE:
            image = image * numbers[0] + numbers[1]
        case Opcode.MATRIX:
            rows = row.tensor(at, 12).view(3, 4)
            image = (image[..., None, :] * rows[:, :3]).sum(-1) + rows[:, 3]
        case Opcode.HUE:
            image = _turn_hue(image.clamp(0, 1), *numbers[:3])
        case Opcode.GAMMA:
            image = image.clamp(0, 1) ** numbers[0] * numbers[1]
        case Opcode.SOLARIZE:
            image = torch.where(image >= numbers[0], image if numbers[2] else 1 - image, image + numbers[1])
        case Opcode.POSTERIZE:
            image = (levels(image) / numbers[0]).floor() * numbers[0] * (1 / 255)
        case Opcode.CONTRAST:
            grey = sum(image[..., c] * LUMA[c] for c in range(3)) if image.shape[2] == 3 else image
            image = image * numbers[0] + torch.as_tensor(grey).mean() * (1 - numbers[0])
        case Opcode.AUTOCONTRAST:
            low, high = image.amin((0, 1)), image.amax((0, 1))
            image = torch.where(high > low, (image - low) / (high - low), image)
        case Opcode.EQUALIZE:
            image = torch.stack([_equalize(plane) for plane in levels(image).long().unbind(2)], dim=2)
        case Opcode.NOISE:
            image = image + (numbers[2] + numbers[3] * _noise(image, *numbers[:2]))
            if not numbers[4]:
                return image
        case Opcode.ERASE:
            value, sigma = row.tensor(at + 6, 2 * image.shape[2]).view(-1, 2).unbind(1)
            area, image = _area(*numbers[:4]), image.clone()
            image[area] = (value + sigma * _noise(image, *numbers[4:6]))[area]
            return image
        case Opcode.PASTE:
            return _paste(image, row, numbers, backdrop[row.ints[t.PASTED + slot] :])
    return image.clamp(0, 1)


def _turn_hue(image: Tensor, turns: float, more_saturation: float, more_value: float) -> Tensor:
    red, green, blue = image.unbind(2)
    value = image.amax(2)
    chroma = value - image.amin(2)
    scale = 1 / chroma.clamp(min=1e-20)
    sixths = torch.where(value == green, (blue - red) * scale + 2, (red - green) * scale + 4)
    sixths = torch.where(value == red, (green - blue) * scale, sixths) + 6 * turns
    if more_saturation or more_value:
        saturation = chroma / value.clamp(min=1e-20) + more_saturation * (chroma > LEAST_CHROMA)
        value = (value + more_value).clamp(0, 1)
        chroma = saturation.clamp(0, 1) * value
    phases = [(sixths + offset) % 6 for offset in (5, 3, 1)]
    return torch.stack([value - chroma * torch.minimum(k, 4 - k).clamp(0, 1) for k in phases], dim=2)


def _equalize(plane: Tensor) -> Tensor:
    flat = plane.flatten()
    counts = flat.new_zeros(256).index_add_(0, flat, torch.ones_like(flat))
    step = (flat < flat.max()).sum() // 255
    curve = ((counts.cumsum(0) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    return torch.where(step > 0, curve[plane], plane) * (1 / 255)


def _mix(h: Tensor) -> Tensor:
    h = (h ^ (h >> 16)) * t.MIX_FIRST & 0xFFFFFFFF
    h = (h ^ (h >> 15)) * t.MIX_SECOND & 0xFFFFFFFF
    return h ^ (h >> 16)


def _noise(image: Tensor, first_seed: float, second_seed: float) -> Tensor:
    places = torch.arange(image.numel(), device=image.device).view(image.shape)
    bits = _mix(_mix((places + int(first_seed)) & 0xFFFFFFFF) ^ int(second_seed))
    return quantiles_on(image.device)[bits >> (32 - NOISE_BITS)]


def _area(top: float, left: float, bottom: float, right: float) -> tuple[slice, slice]:
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def _paste(image: Tensor, row: Row, numbers: list[float], pasted: Tensor) -> Tensor:
    top, left, bottom, right, shift_y, shift_x, weight, width = numbers[:8]
    if bottom <= top or right <= left:
        return image
    over, area, image = row.tensor(t.FILL, image.shape[2]), _area(top, left, bottom, right), image.clone()
    if width:
        rows = pasted[: int((bottom - shift_y) * width) * image.shape[2]].view(-1, int(width), image.shape[2])
        over = rows[_area(top - shift_y, left - shift_x, bottom - shift_y, right - shift_x)]
    if weight:
        image[area] = over if weight == 1 else image[area] * (1 - weight) + over * weight
    return image
