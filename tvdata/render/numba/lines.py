"""Weighted sums of input lines, and writing finished lines."""

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    ahead,
    bytes_at,
    floats_at,
    fma,
    load,
    load_rgb,
    longs_at,
    store,
    store_rgb,
    stream,
    words_at,
)
from tvdata.plan import table as t
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer


@inline
def reflect(index: int, count: int, repeats_edge: int) -> int:
    """Return the pixel in [0, count) that mirrored copies of an image show at `index`."""
    period = max(2 * (count - 1 + repeats_edge), 1)
    phase = index % period
    return min(phase, period - repeats_edge - phase)


@inline
def _combine_few(out: Pointer, source: Pointer, count: int, job: Pointer, taps: int) -> None:
    """Do as `combine` does for a constant number of up to four taps, which then stay in registers."""
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    a, b, c, d = (
        ahead(source, offsets[0]),
        ahead(source, offsets[1]),
        ahead(source, offsets[2]),
        ahead(source, offsets[3]),
    )
    wa, wb, wc, wd = weights[0], weights[1], weights[2], weights[3]
    for block in range(0, count, 32):
        start = min(block, count - 32)
        for part_of_block in range(4):
            i = start + 8 * part_of_block
            total = load(a, i) * wa
            if taps > 1:
                total = fma(load(b, i), wb, total)
            if taps > 2:
                total = fma(load(c, i), wc, total)
            if taps > 3:
                total = fma(load(d, i), wd, total)
            store(out, i, total)


@part
def combine(out: Pointer, source: Pointer, step: int, count: int, job: Pointer, taps: int) -> None:
    """Set `out[i]` to the sum of `source[offset + i * step] * weight` over the job's taps."""
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    if step != 1 or count < 32:
        for i in range(count):
            total = fma(source[offsets[0] + i * step], weights[0], -0.0)
            for tap in range(1, taps):
                total = fma(source[offsets[tap] + i * step], weights[tap], total)
            out[i] = total
    elif taps == 1:
        _combine_few(out, source, count, job, 1)
    elif taps == 2:
        _combine_few(out, source, count, job, 2)
    elif taps == 3:
        _combine_few(out, source, count, job, 3)
    elif taps == 4:
        _combine_few(out, source, count, job, 4)
    else:
        for block in range(0, count, 32):
            i = min(block, count - 32)
            line, w = ahead(source, offsets[0] + i), weights[0]
            a, b, c, d = load(line, 0) * w, load(line, 8) * w, load(line, 16) * w, load(line, 24) * w
            for tap in range(1, taps):
                line, w = ahead(source, offsets[tap] + i), weights[tap]
                a, b = fma(load(line, 0), w, a), fma(load(line, 8), w, b)
                c, d = fma(load(line, 16), w, c), fma(load(line, 24), w, d)
            store(out, i, a)
            store(out, i + 8, b)
            store(out, i + 16, c)
            store(out, i + 24, d)


@part
def _combine_any(
    out: Pointer, address: int, kind: int, step: int, count: int, job: Pointer, taps: int
) -> None:
    if kind == at.UINT8:
        combine(out, bytes_at(address), step, count, job, taps)
    elif kind == at.FLOAT32:
        combine(out, floats_at(address), step, count, job, taps)
    else:
        combine(out, words_at(address), step, count, job, taps)


@part
def gather(
    out: Pointer, address: int, kind: int, ints: Pointer, width: int, channels: int, job: Pointer, taps: int
) -> None:
    """Sum the job's taps of `width` pixels from `address` upwards in memory, into an interleaved line."""
    step, stride_c = abs(ints[t.STRIDE_X]), ints[t.STRIDE_C]
    if channels == 1 or (step == channels and stride_c == 1):
        _combine_any(out, address, kind, step // channels, width * channels, job, taps)
        return
    planes = floats_at(job[at.PLANES])
    for c in range(channels):
        _combine_any(ahead(planes, c * width), address + c * stride_c * kind, kind, step, width, job, taps)
    if channels == 3:
        for x in range(0, width, 8):
            store_rgb(out, 3 * x, load(planes, x), load(planes, width + x), load(planes, 2 * width + x))
    else:
        for c in range(channels):
            for x in range(width):
                out[x * channels + c] = planes[c * width + x]


@part
def set_single_tap(job: Pointer, offset: int, weight: float) -> None:
    longs_at(job[at.OFFSETS])[0], floats_at(job[at.WEIGHTS])[0] = offset, weight


@part
def set_gains(row: Pointer, ints: Pointer, launch: Pointer, job: Pointer) -> None:
    """Lay out each element's gain and bias as `emit` writes a line."""
    gains, channels, kept, width = (
        floats_at(job[at.GAINS]),
        launch[at.CHANNELS],
        launch[at.KEPT],
        int(row[t.WIDTH]),
    )
    along_x, along_c = (kept, 1) if ints[t.TARGET_X] == kept else (1, width)
    for c in range(kept):
        gain, bias = row[t.FILL + channels + c], row[t.FILL + 2 * channels + c]
        for x in range(width):
            i = x * along_x + c * along_c
            gains[i], gains[job[at.PITCH] + i] = gain, bias


@inline
def _put(out: Pointer, values: Pointer, gains: Pointer, pitch: int, count: int) -> None:
    for block in range(0, count, 8):
        i = max(min(block, count - 8), 0)
        store(out, i, fma(load(values, i), load(gains, i), load(gains, pitch + i)))


@part
def _write(
    address: int, kind: int, values: Pointer, gains: Pointer, count: int, job: Pointer, streams: bool
) -> None:
    pitch, place = job[at.PITCH], address if count >= 8 else job[at.OFFSETS]
    if streams and kind == at.FLOAT32 and (address | 4 * count) % 32 == 0:
        for i in range(0, count, 8):
            stream(floats_at(place), i, fma(load(values, i), load(gains, i), load(gains, pitch + i)))
    elif kind == at.FLOAT32:
        _put(floats_at(place), values, gains, pitch, count)
    elif kind == at.HALF_WIDTH:
        _put(words_at(place), values, gains, pitch, count)
    elif kind == at.INT64:
        _put(longs_at(place), values, gains, pitch, count)
    else:
        _put(bytes_at(place), values, gains, pitch, count)
    if count < 8:
        for i in range(count * kind):
            bytes_at(address)[i] = bytes_at(place)[i]


@part
def emit(
    address: int,
    kind: int,
    line: Pointer,
    width: int,
    ints: Pointer,
    launch: Pointer,
    job: Pointer,
    streams: bool,
) -> None:
    """Write one interleaved line to `address`, normalised and in the target's layout."""
    gains, channels, kept = floats_at(job[at.GAINS]), launch[at.CHANNELS], launch[at.KEPT]
    if ints[t.TARGET_X] == channels:
        _write(address, kind, line, gains, width * channels, job, streams)
        return
    planes, pitch = floats_at(job[at.PLANES]), width + 8
    if channels == 3:
        for x in range(0, width, 8):
            red, green, blue = load_rgb(line, 3 * x)
            store(planes, x, red)
            store(planes, pitch + x, green)
            store(planes, 2 * pitch + x, blue)
    else:
        for c in range(kept):
            for x in range(width):
                planes[c * pitch + x] = line[x * channels + c]
    for c in range(kept):
        place = address + c * ints[t.TARGET_C] * kind
        _write(place, kind, ahead(planes, c * pitch), ahead(gains, c * width), width, job, streams)
