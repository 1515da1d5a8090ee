"""JPEG's loss, as `render/effects/jpeg` defines it. Whole numbers are held in floats."""

import numpy as np

from tvdata.compiled.jit import inline, kernel, part
from tvdata.compiled.simd import (
    ahead,
    clamp,
    counting,
    floats_at,
    floor,
    fma,
    load,
    load_rgb,
    load_tile,
    shuffler,
    store,
    store_rgb,
    store_transposed,
)
from tvdata.render.effects import jpeg as specification
from tvdata.render.effects.jpeg import DCT, SHIFTS, TO_RGB, TO_YCC
from tvdata.render.numba import statistics
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.statistics import level

Tile = tuple[Vector, ...]

_Y, _CB, _CR = (tuple(entry / 2**16 for entry in row) for row in TO_YCC)
_RED, _GREEN, _BLUE = (tuple(entry / 2**16 for entry in row) for row in TO_RGB)
_UNITS = tuple(2.0**-shift for shift in SHIFTS)
_EVEN, _ODD = shuffler(range(0, 16, 2)), shuffler(range(1, 16, 2))
_FRONT, _BACK = (shuffler([start + n // 2 + 8 * (n % 2) for n in range(8)]) for start in (0, 4))


def scratch(heights: np.ndarray, widths: np.ndarray, channels: int, numbers: np.ndarray) -> np.ndarray:
    return np.asarray((6 * (heights + 16) + 32) * (widths + 48))


@inline
def _odd(row: int, unit: float, start: float, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Multiply by an odd row of the DCT. These form a symmetric matrix, so they serve the inverse too."""
    entries = DCT[row]
    total = fma(b, entries[1] * unit, fma(a, entries[0] * unit, start))
    return fma(d, entries[3] * unit, fma(c, entries[2] * unit, total))


@inline
def _forward(v: Tile, unit: float) -> Tile:
    a, b, c, d = v[0] - v[7], v[1] - v[6], v[2] - v[5], v[3] - v[4]
    e, f, g, h = v[0] + v[7], v[1] + v[6], v[2] + v[5], v[3] + v[4]
    return (
        floor(fma((e + h) + (f + g), DCT[0][0] * unit, 0.5)),
        floor(_odd(1, unit, 0.5, a, b, c, d)),
        floor(fma(e - h, DCT[2][0] * unit, fma(f - g, DCT[2][1] * unit, 0.5))),
        floor(_odd(3, unit, 0.5, a, b, c, d)),
        floor(fma((e + h) - (f + g), DCT[4][0] * unit, 0.5)),
        floor(_odd(5, unit, 0.5, a, b, c, d)),
        floor(fma(e - h, DCT[6][0] * unit, fma(f - g, DCT[6][1] * unit, 0.5))),
        floor(_odd(7, unit, 0.5, a, b, c, d)),
    )


@inline
def _inverse(v: Tile, unit: float) -> Tile:
    a, b = _odd(1, unit, -0.0, v[1], v[3], v[5], v[7]), _odd(3, unit, -0.0, v[1], v[3], v[5], v[7])
    c, d = _odd(5, unit, -0.0, v[1], v[3], v[5], v[7]), _odd(7, unit, -0.0, v[1], v[3], v[5], v[7])
    outer, inner = fma(v[0] + v[4], DCT[0][0] * unit, 0.5), fma(v[0] - v[4], DCT[0][0] * unit, 0.5)
    wide = fma(v[2], DCT[2][0] * unit, v[6] * (DCT[6][0] * unit))
    narrow = fma(v[2], DCT[2][1] * unit, v[6] * (DCT[6][1] * unit))
    e, f, g, h = outer + wide, inner + narrow, inner - narrow, outer - wide
    top = floor(e + a), floor(f + b), floor(g + c), floor(h + d)
    return top[0], top[1], top[2], top[3], floor(h - d), floor(g - c), floor(f - b), floor(e - a)


@inline
def _rounded(value: Vector, steps: Pointer, inverses: Pointer, i: int) -> Vector:
    return floor(fma(value, load(inverses, i), 0.5)) * load(steps, i)


@part
def _quantise(plane: Pointer, pitch: int, height: int, width: int, steps: Pointer, inverses: Pointer) -> None:
    """Take each block through the DCT and back. The values still have to be clamped."""
    for i in range(0, 64, 8):
        # The excess rounds halves away from 0, and is too small to tip anything else.
        store(inverses, i, (1.00002 / 8) / load(steps, i))
    for top in range(0, height, 8):
        # Short loops overlap their iterations, where one long one would wait for each result.
        strip = ahead(plane, top * pitch)
        for x in range(0, width, 8):
            store_transposed(strip, x, pitch, load_tile(strip, x, pitch))
        for x in range(0, width, 8):
            store_transposed(strip, x, pitch, _forward(load_tile(strip, x, pitch), _UNITS[0]))
        for x in range(0, width, 8):
            v = _forward(load_tile(strip, x, pitch), _UNITS[1])
            rounded = (
                _rounded(v[0], steps, inverses, 0),
                _rounded(v[1], steps, inverses, 8),
                _rounded(v[2], steps, inverses, 16),
                _rounded(v[3], steps, inverses, 24),
                _rounded(v[4], steps, inverses, 32),
                _rounded(v[5], steps, inverses, 40),
                _rounded(v[6], steps, inverses, 48),
                _rounded(v[7], steps, inverses, 56),
            )
            store_transposed(strip, x, pitch, _inverse(rounded, _UNITS[2]))
        for x in range(0, width, 8):
            store_transposed(strip, x, pitch, _inverse(load_tile(strip, x, pitch), _UNITS[3]))


@inline
def _mixed(row: tuple[float, ...], red: Vector, green: Vector, blue: Vector) -> Vector:
    return floor(fma(red, row[0], fma(green, row[1], fma(blue, row[2], row[3]))))


@inline
def _extend(line: Pointer, width: int) -> None:
    """Repeat a line's last value sixteen times."""
    edge = counting(0) * 0 + line[width - 1]
    store(line, width, edge)
    store(line, width + 8, edge)


@part
def _read(pixels: Pointer, width: int, channels: int, luma: Pointer, blues: Pointer, reds: Pointer) -> None:
    """Write a line as luma and chroma, centred on 0."""
    if channels == 1:
        for x in range(0, width, 8):
            store(luma, x, level(load(pixels, x)) - 128)
    else:
        for x in range(0, width, 8):
            red, green, blue = load_rgb(pixels, 3 * x)
            red, green, blue = level(red), level(green), level(blue)
            store(luma, x, _mixed(_Y, red, green, blue) - 128)
            store(blues, x, _mixed(_CB, red, green, blue))
            store(reds, x, _mixed(_CR, red, green, blue))
        _extend(blues, width)
        _extend(reds, width)
    _extend(luma, width)


@inline
def _halve(out: Pointer, upper: Pointer, lower: Pointer, width: int) -> None:
    bias = _FRONT(counting(0) * 0 + 0.25, counting(0) * 0 + 0.5)
    for x in range(0, width, 16):
        front, back = load(upper, x) + load(lower, x), load(upper, x + 8) + load(lower, x + 8)
        store(out, x // 2, floor(fma(_EVEN(front, back) + _ODD(front, back), 0.25, bias)))


@part
def _double(out: Pointer, near: Pointer, far: Pointer, width: int, mixed: Pointer) -> None:
    """Interpolate a line of chroma from two of half the `width`."""
    half, step = (width + 1) // 2, int(width > 4)
    for x in range(0, half, 8):
        store(mixed, x, fma(clamp(load(near, x), -128, 127), 3, clamp(load(far, x), -128, 127)))
    mixed[-1], mixed[half] = mixed[0], mixed[half - 1]
    for x in range(0, half, 8):
        own = load(mixed, x)
        left = floor(fma(own, 3 / 16, fma(load(mixed, x - step), 1 / 16, 8 / 16)))
        right = floor(fma(own, 3 / 16, fma(load(mixed, x + step), 1 / 16, 7 / 16)))
        store(out, 2 * x, _FRONT(left, right))
        store(out, 2 * x + 8, _BACK(left, right))


@inline
def _value(centred: Vector) -> Vector:
    return (clamp(centred, -128, 127) + 128) * (1 / 255)


@part
def _write(pixels: Pointer, width: int, luma: Pointer, blues: Pointer, reds: Pointer) -> None:
    for x in range(0, width, 8):
        grey, cb, cr = clamp(load(luma, x), -128, 127), load(blues, x), load(reds, x)
        red, blue = floor(fma(cr, _RED[1], _RED[2])), floor(fma(cb, _BLUE[0], _BLUE[2]))
        green = floor(fma(cb, _GREEN[0], fma(cr, _GREEN[1], _GREEN[2])))
        store_rgb(pixels, 3 * x, _value(grey + red), _value(grey + green), _value(grey + blue))


def _jpeg(address: int, height: int, width: int, channels: int, row: int, table: int, space: int) -> None:
    image, count, inverses = floats_at(address), width * channels, floats_at(space)
    lines, padded, half = (height + 15) // 16 * 16, (width + 15) // 16 * 16, (height + 1) // 2
    # A line of chroma holds the blue plane's and then the red one's.
    pitch = padded // 32 * 32 + 48
    blues, reds, mixed = ahead(inverses, 64), ahead(inverses, 64 + 2 * pitch), ahead(inverses, 80 + 4 * pitch)
    luma = ahead(mixed, pitch)
    chroma = ahead(luma, lines * pitch)
    for y in range(lines):
        pixels, lower = ahead(image, min(y, height - 1) * count), y % 2 * pitch
        _read(pixels, width, channels, ahead(luma, y * pitch), ahead(blues, lower), ahead(reds, lower))
        if lower and channels == 3:
            out = ahead(chroma, y // 2 * pitch)
            if y // 2 < half:
                _halve(out, blues, ahead(blues, pitch), padded)
                _halve(ahead(out, padded // 2), reds, ahead(reds, pitch), padded)
            else:
                for x in range(0, padded, 8):
                    store(out, x, load(out, x - pitch))
    _quantise(luma, pitch, height, width, floats_at(row), inverses)
    if channels == 1:
        for y in range(height):
            for x in range(0, width, 8):
                store(image, y * width + x, _value(load(luma, y * pitch + x)))
        return
    _quantise(chroma, pitch, half, padded, floats_at(row + 4 * 64), inverses)
    for y in range(height):
        other = min(max(y // 2 + (y % 2 * 2 - 1) * (width > 4), 0), half - 1)
        near, far = ahead(chroma, y // 2 * pitch), ahead(chroma, other * pitch)
        _double(blues, near, far, width, mixed)
        _double(reds, ahead(near, padded // 2), ahead(far, padded // 2), width, mixed)
        _write(ahead(image, y * count), width, ahead(luma, y * pitch), blues, reds)


jpeg = kernel(_jpeg, specification, statistics, by_address=True)
