"""Weighted sums of input lines, and writing finished lines."""

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    ahead,
    bytes_at,
    floats_at,
    fma,
    itemsize,
    load,
    load_16,
    load_rgb,
    longs_at,
    prefetch,
    store,
    stream,
    words_at,
)
from tvdata.plan import table as t
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer, Strides, Vector


@inline
def reflect(index: int, count: int, repeats_edge: int) -> int:
    """Return the pixel in [0, count) that mirrored copies of an image show at `index`."""
    period = max(2 * (count - 1 + repeats_edge), 1)
    phase = index % period
    return min(phase, period - repeats_edge - phase)


@inline
def _read(line: Pointer, later: int) -> tuple[Vector, Vector]:
    """Read 32 values, and ask for those that lie `later` elements further on."""
    if later:
        prefetch(line, later)
        if itemsize(line) > 2:
            prefetch(line, later + 16)
    return load_16(line, 0), load_16(line, 16)


@inline
def _combine_few(out: Pointer, source: Pointer, count: int, job: Pointer, taps: int, later: int) -> None:
    """Sum a constant two or three taps, which then stay in registers."""
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    a, b, c = ahead(source, offsets[0]), ahead(source, offsets[1]), ahead(source, offsets[2])
    wa, wb, wc = weights[0], weights[1], weights[2]
    for block in range(0, count, 32):
        i = min(block, count - 32)
        (p, q), (r, s) = _read(ahead(a, i), later), _read(ahead(b, i), later)
        front, back = fma(r, wb, p * wa), fma(s, wb, q * wa)
        if taps > 2:
            p, q = _read(ahead(c, i), later)
            front, back = fma(p, wc, front), fma(q, wc, back)
        store(out, i, front)
        store(out, i + 16, back)


@part
def _combine(
    out: Pointer, source: Pointer, step: int, count: int, job: Pointer, taps: int, later: int
) -> None:
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    if (step != 1) | (count < 32):
        for i in range(count):
            total = fma(source[offsets[0] + i * step], weights[0], -0.0)
            for tap in range(1, taps):
                total = fma(source[offsets[tap] + i * step], weights[tap], total)
            out[i] = total
    elif taps == 2:
        _combine_few(out, source, count, job, 2, later)
    elif taps == 3:
        _combine_few(out, source, count, job, 3, later)
    else:
        for block in range(0, count, 32):
            i = min(block, count - 32)
            p, q = _read(ahead(source, offsets[0] + i), later)
            front, back = p * weights[0], q * weights[0]
            for tap in range(1, taps):
                p, q = _read(ahead(source, offsets[tap] + i), later)
                front, back = fma(p, weights[tap], front), fma(q, weights[tap], back)
            store(out, i, front)
            store(out, i + 16, back)


@part
def combine(
    out: Pointer, address: int, kind: int, step: int, count: int, job: Pointer, taps: int, later: int
) -> None:
    """Set `out[i]` to the sum of `source[offset + i * step] * weight` over the job's taps.

    What lies `later` elements after each value is fetched into the cache meanwhile.
    """
    if kind == at.UINT8:
        _combine(out, bytes_at(address), step, count, job, taps, later)
    elif kind == at.FLOAT32:
        _combine(out, floats_at(address), step, count, job, taps, later)
    else:
        _combine(out, words_at(address), step, count, job, taps, later)


@part
def prefetch_lines(address: int, kind: int, strides: Strides, lines: int, width: int, channels: int) -> None:
    """Ask for input lines early. Those of a crop are too short for the processor to learn where they are."""
    along_y, along_x, along_c = strides
    step = abs(along_x)
    if step <= channels:
        address += min(along_x, 0) * (width - 1) * kind
        for line in range(lines):
            for c in range(1 if step > 1 else channels):
                for i in range(0, width * step * kind + 63, 64):
                    prefetch(bytes_at(address), (line * along_y + c * along_c) * kind + i)


@part
def repeat(out: Pointer, values: Pointer, channels: int, width: int) -> None:
    """Write a line of `width` pixels that all have these values."""
    for x in range(8):
        for c in range(channels):
            out[x * channels + c] = values[c]
    for first in range(0, 8 * channels, 8):
        vector = load(out, first)
        for i in range(first, width * channels + 8, 8 * channels):
            store(out, i, vector)


@part
def set_patterns(row: Pointer, ints: Pointer, launch: Pointer, job: Pointer) -> None:
    """Write the line of fill, and each element's gain and bias in the order in which `emit` writes a line."""
    channels, kept, width = launch[at.CHANNELS], launch[at.KEPT], int(row[t.WIDTH])
    repeat(floats_at(job[at.FILL]), ahead(row, t.FILL), channels, width)
    for number in range(2):
        out = floats_at(job[at.GAINS] + 4 * number * job[at.PITCH])
        values = ahead(row, t.FILL + (1 + number) * channels)
        if ints[t.TARGET_X] == channels:
            repeat(out, values, channels, width)
        else:
            for c in range(kept):
                repeat(ahead(out, c * width), ahead(values, c), 1, width)


@part
def fill(out: Pointer, lines: int, count: int, job: Pointer) -> None:
    """Write `count` values of fill, or up to seven more, to each of `lines` lines."""
    pitch, values = job[at.PITCH], floats_at(job[at.FILL])
    for i in range(0, count if lines else 0, 8):
        vector = load(values, i)
        for n in range(lines):
            store(out, n * pitch + i, vector)


@inline
def _put(out: Pointer, values: Pointer, gains: Pointer, pitch: int, count: int) -> None:
    last = max(count - 8, 0)
    for i in range(0, last, 8):
        store(out, i, fma(load(values, i), load(gains, i), load(gains, pitch + i)))
    store(out, last, fma(load(values, last), load(gains, last), load(gains, pitch + last)))


@part
def _write(
    address: int,
    stride: int,
    kind: int,
    values: Pointer,
    gains: Pointer,
    lines: int,
    count: int,
    job: Pointer,
    streams: bool,
) -> None:
    pitch = job[at.PITCH]
    if streams and kind == at.FLOAT32 and (address | stride | 4 * count) % 32 == 0:
        for n in range(lines):
            out, line = floats_at(address + n * stride), ahead(values, n * pitch)
            for i in range(0, count, 8):
                stream(out, i, fma(load(line, i), load(gains, i), load(gains, pitch + i)))
        return
    for n in range(lines):
        place, line = address + n * stride if count >= 8 else job[at.OFFSETS], ahead(values, n * pitch)
        if kind == at.FLOAT32:
            _put(floats_at(place), line, gains, pitch, count)
        elif kind == at.HALF_WIDTH:
            _put(words_at(place), line, gains, pitch, count)
        elif kind == at.INT64:
            _put(longs_at(place), line, gains, pitch, count)
        else:
            _put(bytes_at(place), line, gains, pitch, count)
        if count < 8:
            for i in range(count * kind):
                bytes_at(address)[n * stride + i] = bytes_at(place)[i]


@part
def emit(
    address: int,
    kind: int,
    block: Pointer,
    lines: int,
    width: int,
    ints: Pointer,
    launch: Pointer,
    job: Pointer,
    streams: bool,
) -> None:
    """Write `lines` lines of `block` from `address` on, normalised and in the target's layout."""
    gains, channels, kept = floats_at(job[at.GAINS]), launch[at.CHANNELS], launch[at.KEPT]
    stride = ints[t.TARGET_Y] * kind
    if ints[t.TARGET_X] == channels:
        _write(address, stride, kind, block, gains, lines, width * channels, job, streams)
        return
    apart = width + 8
    for n in range(lines):
        line, planes = ahead(block, n * job[at.PITCH]), floats_at(job[at.PLANES] + 4 * n * job[at.PITCH])
        if channels == 3:
            for x in range(0, width, 8):
                red, green, blue = load_rgb(line, 3 * x)
                store(planes, x, red)
                store(planes, apart + x, green)
                store(planes, 2 * apart + x, blue)
        else:
            for c in range(kept):
                for x in range(width):
                    planes[c * apart + x] = line[x * channels + c]
    for c in range(kept):
        place, plane = address + c * ints[t.TARGET_C] * kind, floats_at(job[at.PLANES] + 4 * c * apart)
        _write(place, stride, kind, plane, ahead(gains, c * width), lines, width, job, streams)
