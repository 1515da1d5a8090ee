"""The ops that map colours to colours. `numbers` points to an op's parameters."""

import triton.language as tl

from tvdata.plan import steps
from tvdata.render.triton.language import device_function, loop
from tvdata.render.triton.statistics import LEVELS, level, level_index
from tvdata.render.triton.tile import Tile, addresses, saturate


@device_function
def _mix(image: tl.tuple, entries: tl.tensor) -> tl.tensor:
    mixed = image[0] * tl.load(entries) + image[1] * tl.load(entries + 1) + image[2] * tl.load(entries + 2)
    return mixed + tl.load(entries + 3)


@device_function
def _hue_ramp(sixths: tl.tensor) -> tl.tensor:
    phase = sixths - 6 * tl.floor(sixths * (1 / 6))
    return saturate(tl.minimum(phase, 4 - phase))


@device_function
def _turn_hue(
    image: tl.tuple, turns: tl.tensor, more_saturation: tl.tensor, more_value: tl.tensor
) -> tl.tuple:
    red, green, blue = [saturate(plane) for plane in image]
    value = tl.maximum(tl.maximum(red, green), blue)
    chroma = value - tl.minimum(tl.minimum(red, green), blue)
    scale = 1 / tl.maximum(chroma, 1e-20)
    sixths = tl.where(value == green, (blue - red) * scale + 2, (red - green) * scale + 4)
    sixths = tl.where(value == red, (green - blue) * scale, sixths) + 6 * turns
    if (more_saturation != 0) | (more_value != 0):
        added = tl.where(chroma > steps.LEAST_CHROMA, more_saturation, 0.0)
        saturation = saturate(chroma / tl.maximum(value, 1e-20) + added)
        value = saturate(value + more_value)
        chroma = saturation * value
    return [value - chroma * _hue_ramp(sixths + offset) for offset in (5, 3, 1)]


@device_function
def _power(value: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    power = tl.exp2(exponent * tl.log2(tl.where(value == 0, 1.0, value)))
    return tl.where(value == 0, tl.where(exponent == 0, 1.0, 0.0), power)


@device_function
def _posterize(value: tl.tensor, distance: tl.tensor) -> tl.tensor:
    # The half keeps an approximate quotient away from whole numbers.
    return tl.floor((level(value) + 0.5) / distance) * distance * (1 / 255)


@device_function
def _mean_grey(records: tl.tensor, tile: Tile, PLANES: tl.tuple) -> tl.tensor:
    mean = 0.0
    if len(PLANES) == 3:
        for p in tl.static_range(3):
            mean += tl.load(records + p * LEVELS) * steps.LUMA[p]
    else:
        for channel in loop(tile.channels):
            mean += tl.load(records + channel * LEVELS) / tile.channels
    return mean


@device_function
def _stretch(value: tl.tensor, record: tl.tensor) -> tl.tensor:
    low, high = tl.load(record), tl.load(record + 1)
    return tl.where(high > low, (value - low) / tl.where(high > low, high - low, 1.0), value)


@device_function
def recolour(
    image: tl.tuple, code: tl.tensor, numbers: tl.tensor, records: tl.tensor, tile: Tile, PLANES: tl.tuple
) -> tl.tuple:
    """Return the planes after an op. `records` points to the statistics of the row's first channel."""
    first, second, record = tl.load(numbers), tl.load(numbers + 1), records + tile.channel * LEVELS
    if code == steps.Opcode.SCALE:
        image = [plane * first + second for plane in image]
    elif len(PLANES) == 3 and code == steps.Opcode.MATRIX:
        image = [_mix(image, numbers + 4 * p) for p in PLANES]
    elif len(PLANES) == 3 and code == steps.Opcode.HUE:
        image = _turn_hue(image, first, second, tl.load(numbers + 2))
    elif code == steps.Opcode.GAMMA:
        image = [_power(saturate(plane), first) * second for plane in image]
    elif code == steps.Opcode.SOLARIZE:
        stays = tl.load(numbers + 2) != 0
        image = [
            tl.where(plane >= first, tl.where(stays, plane, 1 - plane), plane + second) for plane in image
        ]
    elif code == steps.Opcode.POSTERIZE:
        image = [_posterize(plane, first) for plane in image]
    elif code == steps.Opcode.CONTRAST:
        grey = _mean_grey(records, tile, PLANES) * (1 - first)
        image = [plane * first + grey for plane in image]
    elif code == steps.Opcode.AUTOCONTRAST:
        image = [_stretch(image[p], record + p * LEVELS) for p in PLANES]
    elif code == steps.Opcode.EQUALIZE:
        image = [tl.load(addresses(record + p * LEVELS, level_index(image[p]))) for p in PLANES]
    return [saturate(plane) for plane in image]
