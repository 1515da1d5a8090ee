"""Which input pixels each output pixel of a resize reads, and with what weights."""

import math

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    absolute,
    clamp,
    counting,
    floats_at,
    floor,
    fma,
    if_equal,
    if_less,
    ints_at,
    load,
    most,
    store,
)
from tvdata.plan import table as t
from tvdata.plan.steps import Border, Kernel
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.lines import reflect

NEAREST, LINEAR, CUBIC, SHARP_CUBIC = map(int, Kernel)
_CONSTANT, _EDGE, _REFLECT, _SYMMETRIC = map(int, Border)


@inline
def weight(distance: Vector, kernel: int) -> Vector:
    d = absolute(distance)
    if kernel == LINEAR:
        return most(1 - d, 0)
    a = -0.5 if kernel == CUBIC else -0.75
    far = if_less(d, 2, (((d - 5) * d + 8) * d - 4) * a, 0)
    return if_less(d, 1, (d * (a + 2) - (a + 3)) * d * d + 1, far)


@inline
def _nearest(row: Pointer, axis: Pointer, centre: Vector, o: int, first: Pointer, shares: Pointer) -> None:
    low, high, border = int(axis[t.LOW]), int(axis[t.HIGH]), int(row[t.BORDER])
    store(first, o, clamp(floor(centre), 0, axis[t.LENGTH] - 1) - low)
    for i in range(o, o + 8):
        if border >= _REFLECT:
            first[i] = reflect(first[i], high - low, border - _REFLECT)
        inside = min(max(first[i], 0), high - low - 1)
        first[i], shares[i] = inside, border == _CONSTANT and inside != first[i]


@inline
def tables(axis: Pointer, address: int) -> tuple[Pointer, Pointer, Pointer, int]:
    """Return an axis's first taps, shares of fill and weights, and the pitch from one tap to the next.

    They are indexed by output pixel, and have room for those that are shown only.
    """
    pitch, start = int(axis[t.SHOWN_HIGH] - axis[t.SHOWN_LOW]) + 8, address - 4 * int(axis[t.SHOWN_LOW])
    return ints_at(start), floats_at(start + 4 * pitch), floats_at(start + 8 * pitch), pitch


@part
def set_taps(row: Pointer, axis: Pointer, address: int) -> tuple[int, int, int, bool]:
    """Write an axis's tables, with taps counted from LOW.

    Return the number of taps, the range of output pixels that show some input, and whether any of those also
    shows fill.
    """
    first, shares, weights, pitch = tables(axis, address)
    begin, end = int(axis[t.SHOWN_LOW]), int(axis[t.SHOWN_HIGH])
    kernel, low, high, length = int(row[t.KERNEL]), axis[t.LOW], axis[t.HIGH], axis[t.LENGTH]
    # A warp repeats the edge of its window, and has no taps beyond it.
    warps = row[t.MODE] == t.WARP
    edge, length = (low, high) if warps else (low - low, length)
    radius, slope = axis[t.SPREAD] * (1 if kernel == LINEAR else 2), 1 / axis[t.SPREAD]
    reach = 1 if kernel == NEAREST else math.ceil(2 * radius)
    taps = min(reach, int(high - low))
    if (taps <= 0) | (begin >= end):
        return 0, 0, 0, False
    for o in range(begin, end, 8):
        centre = (axis[t.START] + axis[t.DIRECTION] * (counting(o) + 0.5)) * axis[t.SCALE] + axis[t.SHIFT]
        if warps:
            centre = clamp(fma(counting(o) + 0.5, axis[t.SCALE], axis[t.SHIFT]), low + 0.5, high - 0.5)
        if kernel == NEAREST:
            _nearest(row, axis, centre, o, first, shares)
            store(weights, o, 1 - load(shares, o))
            continue
        start = floor(centre - radius + 0.5)
        before = after = padding = total = centre * 0
        for tap in range(reach):
            index = start + tap
            w = weight((index + 0.5 - centre) * slope, kernel)
            before, after = before + if_less(index, 0, w, 0), after + if_less(index, length, 0, w)
            w = if_equal(index, clamp(index, edge, length - 1), w, 0)
            total, padding = total + w, padding + if_equal(index, clamp(index, low, high - 1), 0, w)
        if kernel == SHARP_CUBIC:
            total += before + after
            padding += if_less(0, low, before, 0) + if_less(high, length, after, 0)
        start = clamp(start, low, high - taps)
        store(first, o, start - low)
        store(shares, o, padding / total)
        for tap in range(taps):
            index = start + tap
            w = weight((index + 0.5 - centre) * slope, kernel)
            if kernel == SHARP_CUBIC:
                w += if_equal(index, 0, before, 0) + if_equal(index, length - 1, after, 0)
            store(weights, tap * pitch + o, w / total)
    while begin < end and shares[begin] == 1:
        begin += 1
    while begin < end and shares[end - 1] == 1:
        end -= 1
    blends = False
    for o in range(begin, end):
        blends |= shares[o] != 0
    return taps, begin, end, blends
