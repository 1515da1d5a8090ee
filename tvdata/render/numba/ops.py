"""The steps on pixel values, in place on one interleaved line that has room for whole vectors."""

import math

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    LANES,
    absolute,
    ahead,
    clamp,
    exponent,
    floats_at,
    floor,
    fma,
    if_equal,
    if_less,
    least,
    load,
    load_colours,
    load_lanes,
    most,
    store,
    store_colours,
    two_to,
)
from tvdata.plan import table as t
from tvdata.plan.random import NOISE_BITS
from tvdata.plan.steps import LEAST_CHROMA, Opcode
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.statistics import AUTOCONTRAST, CONTRAST, EQUALIZE, bins, level

_SCALE, _MATRIX, _HUE, _GAMMA = map(int, (Opcode.SCALE, Opcode.MATRIX, Opcode.HUE, Opcode.GAMMA))
_SOLARIZE, _POSTERIZE = int(Opcode.SOLARIZE), int(Opcode.POSTERIZE)
_NOISE, _ERASE, _PASTE = int(Opcode.NOISE), int(Opcode.ERASE), int(Opcode.PASTE)
_LN2 = math.log(2)


@inline
def scale(line: Pointer, count: int, gain: float, bias: float) -> None:
    for i in range(0, count, LANES):
        store(line, i, clamp(fma(load_lanes(line, i), gain, bias), 0, 1))


@inline
def _dot(row: Pointer, red: Vector, green: Vector, blue: Vector) -> Vector:
    return clamp(fma(red, row[0], fma(green, row[1], fma(blue, row[2], row[3]))), 0, 1)


@part
def _turn_hue(line: Pointer, count: int, numbers: Pointer, job: Pointer) -> None:
    # Short loops overlap their iterations, where one long one would wait for each result.
    planes, turns, more_saturation, more_value = floats_at(job[at.PLANES]), numbers[0], numbers[1], numbers[2]
    for i in range(0, count, 3 * LANES):
        red, green, blue = load_colours(line, i)
        red, green, blue = clamp(red, 0, 1), clamp(green, 0, 1), clamp(blue, 0, 1)
        value, low = most(most(red, green), blue), least(least(red, green), blue)
        chroma = value - low
        side = if_equal(value, green, fma(chroma, 2, blue - red), fma(chroma, 4, red - green))
        store(planes, i, if_equal(value, red, green - blue, side))
        store(planes, i + LANES, chroma)
        store(planes, i + 2 * LANES, low)
    for i in range(0, count, 3 * LANES):
        turn = load_lanes(planes, i) / most(load_lanes(planes, i + LANES) * 6, 1e-20) + turns
        store(planes, i, turn - floor(turn))
    for i in range(0, count if more_saturation or more_value else 0, 3 * LANES):
        chroma = load_lanes(planes, i + LANES)
        value = chroma + load_lanes(planes, i + 2 * LANES)
        saturation = chroma / most(value, 1e-20) + if_less(LEAST_CHROMA, chroma, more_saturation, 0)
        value = clamp(value + more_value, 0, 1)
        chroma = clamp(saturation, 0, 1) * value
        store(planes, i + LANES, chroma)
        store(planes, i + 2 * LANES, value - chroma)
    for i in range(0, count, 3 * LANES):
        turn, chroma, low = (
            load_lanes(planes, i),
            load_lanes(planes, i + LANES),
            load_lanes(planes, i + 2 * LANES),
        )
        red = fma(clamp(absolute(fma(turn, 6, -3)) - 1, 0, 1), chroma, low)
        green = fma(clamp(2 - absolute(fma(turn, 6, -2)), 0, 1), chroma, low)
        store_colours(line, i, red, green, fma(clamp(2 - absolute(fma(turn, 6, -4)), 0, 1), chroma, low))


@inline
def _power(x: Vector, gamma: float) -> Vector:
    """Raise x in 0..1 to `gamma`, through series for the logarithm and the exponential."""
    whole = exponent(most(x, 1e-30) * math.sqrt(2))
    mantissa = most(x, 1e-30) * two_to(0 - whole)
    z = (mantissa - 1) / (mantissa + 1)
    series = fma(fma(fma(z * z, 1 / 7, 1 / 5), z * z, 1 / 3), z * z, 1)
    log = most(fma(z * series, 2 / _LN2, whole) * gamma, -126)
    whole = floor(log + 0.5)
    r = (log - whole) * _LN2
    series = fma(fma(fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2), r, 1), r, 1)
    return if_less(0, x, series * two_to(whole), gamma == 0)


@inline
def _mix(h: int) -> int:
    h = (h ^ (h >> 16)) * t.MIX_FIRST & 0xFFFFFFFF
    h = (h ^ (h >> 15)) * t.MIX_SECOND & 0xFFFFFFFF
    return h ^ (h >> 16)


@inline
def _noise(place: int, first_seed: int, second_seed: int, quantiles: Pointer) -> float:
    return quantiles[_mix(_mix((place + first_seed) & 0xFFFFFFFF) ^ second_seed) >> (32 - NOISE_BITS)]  # type: ignore[no-any-return]


@part
def _erase(line: Pointer, start: int, numbers: Pointer, channels: int, quantiles: Pointer) -> None:
    first_seed, second_seed = int(numbers[4]), int(numbers[5])
    for c in range(channels):
        value, sigma = numbers[6 + 2 * c], numbers[7 + 2 * c]
        for i in range(int(numbers[1]) * channels + c, int(numbers[3]) * channels, channels):
            line[i] = (
                value + sigma * _noise(start + i, first_seed, second_seed, quantiles) if sigma else value
            )


@part
def _paste(line: Pointer, y: int, numbers: Pointer, pasted: Pointer, fill: Pointer, channels: int) -> None:
    left, right, weight, width = int(numbers[1]), int(numbers[3]), numbers[6], int(numbers[7])
    over = ahead(pasted, ((y - int(numbers[4])) * width - int(numbers[5])) * channels)
    if not width:
        for i in range(left * channels, right * channels):
            line[i] = fill[i % channels]
    elif weight == 1:
        for i in range(left * channels, right * channels):
            line[i] = over[i]
    elif weight:
        for i in range(left * channels, right * channels):
            line[i] = fma(over[i], weight, fma(line[i], 1 - weight, 0))


@part
def apply(
    line: Pointer, y: int, slot: int, row: Pointer, ints: Pointer, launch: Pointer, job: Pointer
) -> None:
    """Run the op in one of the row's slots on line `y`."""
    numbers = ahead(row, launch[at.OPS_AT] + slot * launch[at.OP_COLUMNS] + 1)
    code, channels, statistics = int(numbers[-1]), launch[at.CHANNELS], floats_at(job[at.STATISTICS])
    count, first, second = int(row[t.WIDTH]) * channels, numbers[0], numbers[1]
    if code == _SCALE:
        scale(line, count, first, second)
    elif code == CONTRAST:
        scale(line, count, first, statistics[0] * (1 - first))
    elif code == _MATRIX:
        for i in range(0, count, 3 * LANES):
            r, g, b = load_colours(line, i)
            store_colours(
                line,
                i,
                _dot(numbers, r, g, b),
                _dot(ahead(numbers, 4), r, g, b),
                _dot(ahead(numbers, 8), r, g, b),
            )
    elif code == _HUE:
        _turn_hue(line, count, numbers, job)
    elif code == _GAMMA:
        for i in range(0, count, 8):
            store(line, i, clamp(_power(least(load(line, i), 1), first) * second, 0, 1))
    elif code == _SOLARIZE:
        for i in range(0, count, 8):
            values = load(line, i)
            store(
                line,
                i,
                clamp(if_less(values, first, values + second, values if numbers[2] else 1 - values), 0, 1),
            )
    elif code == _POSTERIZE:
        for i in range(0, count, 8):
            store(line, i, floor(level(load(line, i)) / first) * first * (1 / 255))
    elif code == AUTOCONTRAST:
        for j in range(0, 8 * channels, 8):
            low, gain = load(statistics, j), load(statistics, 8 * channels + j)
            for i in range(j, count, 8 * channels):
                store(line, i, clamp((load(line, i) - low) * gain, 0, 1))
    elif code == EQUALIZE:
        levels = bins(line, count, channels, job)
        for i in range(count):
            line[i] = statistics[levels[i]]
    elif code == _NOISE:
        quantiles, mean, sigma = floats_at(job[at.QUANTILES]), numbers[2], numbers[3]
        for i in range(count):
            line[i] += mean + sigma * _noise(y * count + i, int(first), int(second), quantiles)
        if numbers[4]:
            scale(line, count, 1, 0)
    elif code == _ERASE and first <= y < numbers[2]:
        _erase(line, y * count, numbers, channels, floats_at(job[at.QUANTILES]))
    elif code == _PASTE and first <= y < numbers[2]:
        _paste(
            line,
            y,
            numbers,
            floats_at(job[at.BACKDROP] + 4 * ints[t.PASTED + slot]),
            ahead(row, t.FILL),
            channels,
        )
