"""The separable resize: vertically over whole lines of the source, then horizontally, pixel by pixel."""

import math

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    absolute,
    ahead,
    bytes_at,
    clamp,
    counting,
    floats_at,
    floor,
    fma,
    if_equal,
    if_less,
    ints_at,
    load,
    load_pixel,
    longs_at,
    most,
    prefetch,
    store,
    store_interleaved,
)
from tvdata.plan import table as t
from tvdata.plan.steps import Border, Kernel
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.lines import gather, reflect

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


@part
def set_taps(row: Pointer, axis: Pointer, count: int, address: int, pitch: int) -> int:
    """Write an axis's first taps, counted from LOW, its shares of fill and its weights. Return the taps."""
    first, shares, weights = ints_at(address), floats_at(address + 4 * pitch), floats_at(address + 8 * pitch)
    kernel, low, high, length = int(row[t.KERNEL]), axis[t.LOW], axis[t.HIGH], axis[t.LENGTH]
    radius, slope = axis[t.SPREAD] * (1 if kernel == LINEAR else 2), 1 / axis[t.SPREAD]
    reach = 1 if kernel == NEAREST else math.ceil(2 * radius)
    taps = min(reach, int(high - low))
    for o in range(0, count if taps else 0, 8):
        centre = (axis[t.START] + axis[t.DIRECTION] * (counting(o) + 0.5)) * axis[t.SCALE] + axis[t.SHIFT]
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
            w = if_equal(index, clamp(index, 0, length - 1), w, 0)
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
    for o in range(count):
        if not (taps and axis[t.SHOWN_LOW] <= o < axis[t.SHOWN_HIGH]):
            shares[o] = 1
    return taps


@part
def _down(
    out: Pointer,
    y: int,
    taps: int,
    address: int,
    kind: int,
    row: Pointer,
    ints: Pointer,
    channels: int,
    job: Pointer,
) -> None:
    """Filter the input lines of output line `y` into one."""
    pitch, offsets, weights = job[at.AXIS_PITCH], longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    table, first, used = floats_at(job[at.DOWN]), ints_at(job[at.DOWN]), 0
    for tap in range(taps):
        w = table[(2 + tap) * pitch + y]
        offsets[used], weights[used] = (first[y] + tap) * ints[t.STRIDE_Y], w * row[t.UNIT]
        used += w != 0
    width = int(row[t.AXIS_X + t.HIGH] - row[t.AXIS_X + t.LOW])
    later, step = y + at.BLOCK, abs(ints[t.STRIDE_X])
    if later + 1 < row[t.HEIGHT] and step <= channels:
        # The lines of a crop are too short for the processor to learn where the next one is.
        for line in range(min(first[later], first[later + 1]), max(first[later], first[later + 1])):
            for c in range(channels // max(step, 1)):
                start = ((line + taps) * ints[t.STRIDE_Y] + c * ints[t.STRIDE_C]) * kind
                for i in range(0, width * step * kind + 63, 64):
                    prefetch(bytes_at(address), start + i)
    gather(out, address, kind, ints, width, channels, job, max(used, 1))


@inline
def _across(
    out: Pointer, columns: Pointer, step: int, taps: int, width: int, channels: int, job: Pointer
) -> None:
    """Filter BLOCK lines horizontally, up to four channels of them."""
    pitch, axis_pitch = job[at.PITCH], job[at.AXIS_PITCH]
    first, weights = ints_at(job[at.ACROSS]), floats_at(job[at.ACROSS] + 8 * axis_pitch)
    second, third, fourth = ahead(columns, pitch), ahead(columns, 2 * pitch), ahead(columns, 3 * pitch)
    for x in range(width):
        i, w = first[x] * step, weights[x]
        a, b = load_pixel(columns, i) * w, load_pixel(second, i) * w
        c, d = load_pixel(third, i) * w, load_pixel(fourth, i) * w
        for tap in range(1, taps):
            i, w = i + step, weights[tap * axis_pitch + x]
            a, b = fma(load_pixel(columns, i), w, a), fma(load_pixel(second, i), w, b)
            c, d = fma(load_pixel(third, i), w, c), fma(load_pixel(fourth, i), w, d)
        p = ahead(out, x * channels)
        store(p, 0, a)
        store(p, pitch, b)
        store(p, 2 * pitch, c)
        store(p, 3 * pitch, d)


@part
def _across_any(
    out: Pointer, columns: Pointer, step: int, taps: int, width: int, channels: int, job: Pointer
) -> None:
    # A constant number of taps unrolls, and constant steps between them cost no register.
    rgb = step == channels == 3
    if taps == 1:
        _across(out, columns, step, 1, width, channels, job)
    elif rgb and taps == 2:
        _across(out, columns, 3, 2, width, 3, job)
    elif rgb and taps == 3:
        _across(out, columns, 3, 3, width, 3, job)
    elif rgb and taps == 4:
        _across(out, columns, 3, 4, width, 3, job)
    else:
        _across(out, columns, step, taps, width, channels, job)


@part
def _across_one_channel(
    out: Pointer, columns: Pointer, count: int, step: int, taps: int, width: int, job: Pointer
) -> None:
    """Do as `_across` does for lines of `count` values. The lanes hold the BLOCK lines, not channels."""
    pitch, axis_pitch, lanes = job[at.PITCH], job[at.AXIS_PITCH], floats_at(job[at.PLANES])
    first, weights = ints_at(job[at.ACROSS]), floats_at(job[at.ACROSS] + 8 * axis_pitch)
    for i in range(0, count, 8):
        a, b = load(columns, i), load(columns, pitch + i)
        store_interleaved(lanes, 4 * i, a, b, load(columns, 2 * pitch + i), load(columns, 3 * pitch + i))
    start, step, last = ahead(lanes, 0 if step > 0 else 4 * (count - 1)), 4 * step, width - 1
    for x in range(0, width, 4):
        p, q = ahead(start, first[x] * step), ahead(start, first[min(x + 1, last)] * step)
        r, s = ahead(start, first[min(x + 2, last)] * step), ahead(start, first[min(x + 3, last)] * step)
        w = ahead(weights, x)
        a, b = load_pixel(p, 0) * w[0], load_pixel(q, 0) * w[1]
        c, d = load_pixel(r, 0) * w[2], load_pixel(s, 0) * w[3]
        for tap in range(1, taps):
            i, w = tap * step, ahead(w, axis_pitch)
            a, b = fma(load_pixel(p, i), w[0], a), fma(load_pixel(q, i), w[1], b)
            c, d = fma(load_pixel(r, i), w[2], c), fma(load_pixel(s, i), w[3], d)
        store_interleaved(columns, 0, a, b, c, d)
        for n in range(at.BLOCK):
            store(out, n * pitch + x, load_pixel(columns, 4 * n))


@part
def _add_fill(line: Pointer, down: float, row: Pointer, channels: int, job: Pointer) -> None:
    shares = floats_at(job[at.ACROSS] + 4 * job[at.AXIS_PITCH])
    for x in range(int(row[t.WIDTH])):
        if down == 1 or shares[x] == 1:
            for c in range(channels):
                line[x * channels + c] = row[t.FILL + c]
        elif down != 0 or shares[x] != 0:
            for c in range(channels):
                line[x * channels + c] += (down + shares[x] - down * shares[x]) * row[t.FILL + c]


@part
def prepare(row: Pointer, job: Pointer) -> tuple[int, int, bool]:
    """Set both axes' taps. Return how many each has, and whether any column shows fill."""
    pitch, width = job[at.AXIS_PITCH], int(row[t.WIDTH])
    taps_y = set_taps(row, ahead(row, t.AXIS_Y), int(row[t.HEIGHT]), job[at.DOWN], pitch)
    taps_x = set_taps(row, ahead(row, t.AXIS_X), width, job[at.ACROSS], pitch)
    padded = False
    for x in range(width):
        padded |= floats_at(job[at.ACROSS])[pitch + x] != 0
    return taps_y, taps_x, padded


@part
def read_block(
    top: int,
    lines: int,
    taps: tuple[int, int, bool],
    address: int,
    kind: int,
    row: Pointer,
    ints: Pointer,
    channels: int,
    job: Pointer,
) -> None:
    """Resize `lines` lines from `top` on, given what `prepare` returned."""
    out, columns, pitch = floats_at(job[at.LINES]), floats_at(job[at.COLUMNS]), job[at.PITCH]
    shares, (taps_y, taps_x, padded) = floats_at(job[at.DOWN] + 4 * job[at.AXIS_PITCH]), taps
    low, last = int(row[t.AXIS_X + t.LOW]), int(row[t.AXIS_X + t.HIGH]) - 1
    # Input lines are filtered in the order of memory, so a mirrored one is walked backwards afterwards.
    step, begin = (channels, 0) if ints[t.STRIDE_X] >= 0 else (-channels, (last - low) * channels)
    address += (
        int(row[t.AXIS_Y + t.LOW]) * ints[t.STRIDE_Y] + (last if step < 0 else low) * ints[t.STRIDE_X]
    ) * kind
    shown = False
    for n in range(lines):
        if taps_x and shares[top + n] != 1:
            _down(ahead(columns, n * pitch), top + n, taps_y, address, kind, row, ints, channels, job)
            shown = True
    width = int(row[t.WIDTH])
    if shown and channels == 1:
        _across_one_channel(out, columns, last + 1 - low, step, taps_x, width, job)
    elif shown:
        # A short group of channels spills into the next pixel, so it goes first.
        for c in range((channels - 1) // 4 * 4, -1, -4):
            _across_any(ahead(out, c), ahead(columns, begin + c), step, taps_x, width, channels, job)
    for n in range(lines):
        if padded or shares[top + n] != 0:
            _add_fill(ahead(out, n * pitch), shares[top + n], row, channels, job)
