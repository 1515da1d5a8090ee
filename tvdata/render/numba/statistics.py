"""What contrast, autocontrast and equalisation need to know about a whole image."""

import math

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    ahead,
    clamp,
    counting,
    floats_at,
    floor,
    fma,
    ints_at,
    least,
    load,
    most,
    store,
)
from tvdata.plan.steps import LUMA, Opcode
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer, Vector

CONTRAST, AUTOCONTRAST, EQUALIZE = int(Opcode.CONTRAST), int(Opcode.AUTOCONTRAST), int(Opcode.EQUALIZE)


@inline
def level(value: Vector) -> Vector:
    """Round to 8 bits, on a scale of 0 to 255."""
    return floor(fma(clamp(value, 0, 1), 255, 0.5))


@part
def _summarise(image: Pointer, count: int, channels: int, out: Pointer, lanes: Pointer) -> None:
    """Write each channel's sum, least and most value.

    `channels` vectors in a row hold eight whole pixels, so each of their lanes stays with one channel.
    """
    period, whole = 8 * channels, count - count % (8 * channels)
    for c in range(channels):
        out[3 * c], out[3 * c + 1], out[3 * c + 2] = 0, math.inf, -math.inf
    for block in range(0, whole, 256 * period):
        for offset in range(0, period, 8):
            total = low = high = load(image, block + offset)
            for i in range(block + offset + period, min(block + 256 * period, whole), period):
                values = load(image, i)
                total, low, high = total + values, least(values, low), most(values, high)
            store(lanes, 0, total)
            store(lanes, 8, low)
            store(lanes, 16, high)
            for n in range(8):
                own = ahead(out, (offset + n) % channels * 3)
                own[0], own[1], own[2] = (
                    own[0] + lanes[n],
                    least(lanes[8 + n], own[1]),
                    most(lanes[16 + n], own[2]),
                )
    for i in range(whole, count):
        own = ahead(out, i % channels * 3)
        own[0], own[1], own[2] = own[0] + image[i], least(image[i], own[1]), most(image[i], own[2])


@part
def bins(line: Pointer, count: int, channels: int, job: Pointer) -> Pointer:
    """Return each value's place among 256 levels per channel. It reads no more than `count` values."""
    places, whole = ints_at(job[at.PLANES]), count - count % 8
    for j in range(0, 8 * channels, 8):
        first = (counting(j) - floor((counting(j) + 0.5) / channels) * channels) * 256
        for i in range(j, whole, 8 * channels):
            store(places, i, level(load(line, i)) + first)
    for i in range(whole, count):
        places[i] = level(line[i]) + i % channels * 256
    return places


@part
def _set_curves(image: Pointer, height: int, width: int, channels: int, job: Pointer) -> None:
    curves, counts = floats_at(job[at.STATISTICS]), ints_at(job[at.STATISTICS])
    for i in range(256 * channels):
        counts[i] = 0
    for y in range(height):
        places = bins(ahead(image, y * width * channels), width * channels, channels, job)
        for i in range(width * channels):
            counts[places[i]] += 1
    for c in range(0, 256 * channels, 256):
        top = 255
        while not counts[c + top]:
            top -= 1
        step, below = (height * width - counts[c + top]) // 255, 0
        for n in range(256):
            value = min((below + step // 2) // step, 255) if step else n
            below += counts[c + n]
            curves[c + n] = value / 255


@part
def measure(code: int, image: Pointer, height: int, width: int, channels: int, job: Pointer) -> None:
    """Fill the job's statistics for one op.

    They are the mean grey for contrast; eight pixels of lows, then of gains, for autocontrast; and 256
    values per channel for equalisation.
    """
    if code == EQUALIZE:
        _set_curves(image, height, width, channels, job)
        return
    out, summary = floats_at(job[at.STATISTICS]), floats_at(job[at.PLANES])
    _summarise(image, height * width * channels, channels, summary, out)
    if code == CONTRAST:
        total = 0.0
        for c in range(channels):
            total += summary[3 * c] * (LUMA[c] if channels == 3 else 1 / channels)
        out[0] = total / (height * width)
        return
    for i in range(8 * channels):
        low, high = summary[i % channels * 3 + 1], summary[i % channels * 3 + 2]
        out[i], out[8 * channels + i] = (low * 1.0, 1 / (high - low)) if high > low else (0.0, 1.0)
