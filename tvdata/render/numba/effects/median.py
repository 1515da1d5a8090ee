"""The median. The padded image is one long line, on pieces of which a network of comparisons runs."""

from collections.abc import Callable

import numpy as np

from tvdata.compiled.jit import inline, kernel, part
from tvdata.compiled.simd import (
    ahead,
    bytes_at,
    clamp,
    comparisons,
    copy_whole,
    floats_at,
    fma,
    itemsize,
    load,
    longs_at,
    store,
    store_greater,
    store_in_order,
    store_lesser,
)
from tvdata.render.numba.effects import network as net
from tvdata.render.numba.layout import Pointer

_PIECE = 512  # Bytes of a line that the network works on, unless a window is a large part of that.
_LINES = 64  # More than an unrolled network uses.


def table(numbers: np.ndarray) -> np.ndarray:
    return net.program(int(numbers[0]))


def scratch(heights: np.ndarray, widths: np.ndarray, channels: int, numbers: np.ndarray) -> np.ndarray:
    size, item = numbers[:, 0], np.where(numbers[:, 1], 1, 4)
    piece, padded = _PIECE + 4 * size * channels * item, (heights + size) * (widths + size) * channels * item
    return np.asarray(padded + (max(table(numbers[0])[net.LINES], _LINES) + 2) * piece)


@inline
def _compare(lines: Pointer, length: int, step: Pointer, channels: int) -> None:
    first = ahead(lines, step[net.FIRST] * length + step[net.FIRST_SHIFT] * channels)
    second = ahead(lines, step[net.SECOND] * length + step[net.SECOND_SHIFT] * channels)
    low, high = ahead(lines, step[net.LOW] * length), ahead(lines, step[net.HIGH] * length)
    lanes = 64 // itemsize(lines)
    if step[net.HIGH] == net.UNUSED:
        for i in range(0, length, lanes):
            store_lesser(i, first, second, low)
    elif step[net.LOW] == net.UNUSED:
        for i in range(0, length, lanes):
            store_greater(i, first, second, high)
    else:
        for i in range(0, length, lanes):
            store_in_order(i, first, second, low, high)


@inline
def _interpret(
    piece: Pointer,
    pitch: int,
    channels: int,
    count: int,
    lines: Pointer,
    length: int,
    size: int,
    program: Pointer,
) -> None:
    """Replace `count` values by the medians of the windows that start at them."""
    lanes = 64 // itemsize(lines)
    for y in range(size):
        for i in range(0, length, lanes):
            copy_whole(ahead(lines, y * length), ahead(piece, y * pitch), i)
    for number in range(program[net.STEPS]):
        _compare(lines, length, ahead(program, net.HEADER + number * net.STEP), channels)
    for i in range(0, count, lanes):
        copy_whole(piece, ahead(lines, program[net.RESULT] * length), i)


def _unrolled(size: int) -> Callable[[Pointer, int, int, int, Pointer], None]:
    """Return what `_interpret` does for one size, as code that keeps most values in registers."""
    first, second, third = (comparisons(*phase) for phase in net.phases(size))

    def run(piece: Pointer, pitch: int, channels: int, count: int, lines: Pointer) -> None:
        length, lanes = _PIECE // itemsize(lines), 64 // itemsize(lines)
        for i in range(0, length, lanes):
            first(ahead(piece, i), pitch, channels, ahead(lines, i), length)
        for i in range(0, length, lanes):
            second(ahead(lines, i), length, channels, ahead(lines, i), length)
        for i in range(0, count, lanes):
            third(ahead(lines, i), length, channels, ahead(piece, i), length)

    return part(run)


_of_3, _of_5, _of_7 = map(_unrolled, (3, 5, 7))


@part
def _filter(
    image: Pointer, height: int, width: int, channels: int, size: int, program: Pointer, lines: Pointer
) -> None:
    """Filter in the type of `lines`, which is where the scratch memory starts."""
    count, margin, lanes = width * channels, size // 2 * channels, 64 // itemsize(lines)
    pitch, overlap = count + 2 * margin, (2 * margin + lanes - 1) // lanes * lanes
    length = max(_PIECE // itemsize(lines), 4 * overlap)
    padded, rounds = ahead(lines, (max(program[net.LINES], _LINES) + 1) * length), itemsize(lines) == 1
    for y in range(height + size - 1):
        line, values = (
            ahead(padded, y * pitch + margin),
            ahead(image, min(max(y - size // 2, 0), height - 1) * count),
        )
        for i in range(0, count, 8):
            store(line, i, fma(clamp(load(values, i), 0, 1), 255, 0.5) if rounds else load(values, i))
        for i in range(margin):
            line[-1 - i], line[count + i] = line[channels - 1 - i], line[count - channels + i]

    for start in range(0, height * pitch, length - overlap):
        piece = ahead(padded, start)  # No later piece reads what this one overwrites.
        if size > 7 or length * itemsize(lines) > _PIECE:
            _interpret(piece, pitch, channels, length - overlap, lines, length, size, program)
        elif size == 3:
            _of_3(piece, pitch, channels, length - overlap, lines)
        elif size == 5:
            _of_5(piece, pitch, channels, length - overlap, lines)
        else:
            _of_7(piece, pitch, channels, length - overlap, lines)

    for y in range(height):
        for i in range(0, count, 8):
            store(image, y * count + i, load(padded, y * pitch + i) * (1 / 255 if rounds else 1.0))


def _median(address: int, height: int, width: int, channels: int, row: int, table: int, space: int) -> None:
    image, size = floats_at(address), int(floats_at(row)[0])
    if floats_at(row)[1]:
        _filter(image, height, width, channels, size, longs_at(table), bytes_at(space))
    else:
        _filter(image, height, width, channels, size, longs_at(table), floats_at(space))


median = kernel(_median, by_address=True)
