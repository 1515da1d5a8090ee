"""The sparse convolution. A ring of padded lines holds the input that the output has overwritten."""

import numpy as np

from tvdata.compiled.jit import inline, kernel
from tvdata.compiled.simd import ahead, floats_at, fma, load_16, longs_at, store, zeros_16
from tvdata.render.numba import lines
from tvdata.render.numba.layout import Pointer
from tvdata.render.numba.lines import reflect


def scratch(heights: np.ndarray, widths: np.ndarray, channels: int, numbers: np.ndarray) -> np.ndarray:
    radius_y, radius_x = (np.abs(numbers[:, column::3]).max(1) for column in (1, 2))
    pitch = (widths + 2 * radius_x) * channels + 48
    return np.asarray(4 * (2 * radius_y + 2) * pitch + 8 * numbers.shape[1])


@inline
def _copy(out: Pointer, values: Pointer, count: int) -> None:
    for i in range(0, count - 15, 16):
        store(out, i, load_16(values, i))
    for i in range(count - count % 16, count):
        out[i] = values[i]


def _convolve(address: int, height: int, width: int, channels: int, row: int, table: int, space: int) -> None:
    image, numbers, count = floats_at(address), floats_at(row + 4), width * channels
    taps, radius_y, radius_x = int(numbers[-1]), 0, 0
    for tap in range(taps):
        radius_y = max(radius_y, abs(int(numbers[3 * tap])))
        radius_x = max(radius_x, abs(int(numbers[3 * tap + 1])))
    held, pitch = 2 * radius_y + 1, (count + 2 * radius_x * channels + 47) // 16 * 16
    ring, spare = floats_at(space + 4 * radius_x * channels), floats_at(space + 4 * held * pitch)
    offsets = longs_at(space + 4 * (held + 1) * pitch)
    weights = floats_at(space + 4 * (held + 1) * pitch + 8 * taps)
    for y in range(-radius_y, height):
        if y + radius_y < height:
            line = ahead(ring, (y + radius_y) % held * pitch)
            _copy(line, ahead(image, (y + radius_y) * count), count)
            for n in range(2 * radius_x):
                x = n - radius_x + width * (n >= radius_x)
                _copy(ahead(line, x * channels), ahead(line, reflect(x, width, 0) * channels), channels)
        if y < 0:
            continue
        used = 0
        for tap in range(taps):
            if numbers[3 * tap + 2]:
                source = reflect(y + int(numbers[3 * tap]), height, 0) % held
                offsets[used] = source * pitch + int(numbers[3 * tap + 1]) * channels
                weights[used], used = numbers[3 * tap + 2], used + 1
        out = ahead(image, y * count) if count >= 32 else spare
        for block in range(0, count, 32):
            i = max(min(block, count - 32), 0)
            front = back = zeros_16(0)
            for tap in range(used):
                front = fma(load_16(ring, offsets[tap] + i), weights[tap], front)
                back = fma(load_16(ring, offsets[tap] + i + 16), weights[tap], back)
            store(out, i, front)
            store(out, i + 16, back)
        if count < 32:
            _copy(ahead(image, y * count), spare, count)


convolve = kernel(_convolve, lines, by_address=True)
