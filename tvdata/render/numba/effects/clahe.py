"""Adaptive equalisation, as `render/effects/clahe` defines it."""

import numpy as np

from tvdata.compiled.jit import inline, kernel, part
from tvdata.compiled.simd import (
    address_of,
    ahead,
    bytes_at,
    clamp,
    counting,
    floats_at,
    floor,
    ints_at,
    least,
    load,
    load_bytes_of,
    nearest,
    store,
)
from tvdata.render.effects import clahe as specification
from tvdata.render.numba import lines, statistics
from tvdata.render.numba.effects import lab
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.lines import reflect
from tvdata.render.numba.statistics import level

_ROWS, _COLUMNS, _TILE_HEIGHT, _TILE_WIDTH, _LIMIT, _SCALE = range(6)


def scratch(heights: np.ndarray, widths: np.ndarray, channels: int, numbers: np.ndarray) -> np.ndarray:
    rows, columns = numbers[:, _ROWS], numbers[:, _COLUMNS]
    return np.asarray(heights * widths + 256 * (rows + 4) * (columns + 1) + 12 * (widths + columns + 16))


@part
def _set_curve(curve: Pointer, counts: Pointer, numbers: Pointer) -> None:
    """Turn a tile's counts into levels, sharing out what exceeds the limit."""
    limit, total = int(numbers[_LIMIT]), 0
    for i in range(256):
        total += min(counts[i], limit)
        counts[i] = total
    excess = int(numbers[_TILE_HEIGHT]) * int(numbers[_TILE_WIDTH]) - total
    each, rest = excess // 256, excess % 256
    inverse, passed = 1 / (256 // max(rest, 1)), counting(1)
    for i in range(0, 256, 8):
        shared = passed * each + least(floor((passed - 0.5) * inverse) + 1, rest)
        store(curve, i, nearest((load(counts, i) + shared) * numbers[_SCALE]))
        passed += 8


@part
def _set_curves(
    curves: Pointer,
    plane: Pointer,
    height: int,
    width: int,
    numbers: Pointer,
    counts: Pointer,
    starts: Pointer,
) -> None:
    columns, tile_height = int(numbers[_COLUMNS]), int(numbers[_TILE_HEIGHT])
    tile_width = int(numbers[_TILE_WIDTH])
    for x in range(columns * tile_width):
        starts[x] = x // tile_width * 256
    for row in range(int(numbers[_ROWS])):
        for i in range(256 * columns):
            counts[i] = 0
        for y in range(row * tile_height, (row + 1) * tile_height):
            line = ahead(plane, reflect(y, height, 0) * width)
            for x in range(width):
                counts[starts[x] + line[x]] += 1
            for x in range(width, columns * tile_width):
                counts[starts[x] + line[reflect(x, width, 0)]] += 1
        for column in range(columns):
            _set_curve(ahead(curves, (row * columns + column) * 256), ahead(counts, column * 256), numbers)


@inline
def _between(index: Vector, side: float) -> tuple[Vector, Vector]:
    """Return the first tile whose centre lies beyond each pixel, and that tile's share."""
    place = index * (1 / (counting(0) * 0 + side)) - 0.5
    return floor(place) + 1, place - floor(place)


@part
def _set_cells(cells: Pointer, above: Pointer, below: Pointer, columns: int) -> None:
    """For the area between each four tiles' centres, put their four levels side by side in an integer."""
    for cell in range(columns + 1):
        left, right = max(cell - 1, 0) * 256, min(cell, columns - 1) * 256
        for i in range(256):
            upper, lower = above[left + i] | above[right + i] << 8, below[left + i] | below[right + i] << 8
            cells[cell * 256 + i] = upper | lower << 16


@part
def _equalise(plane: Pointer, height: int, width: int, numbers: Pointer, space: int) -> None:
    rows, columns = int(numbers[_ROWS]), int(numbers[_COLUMNS])
    cells, pitch = ints_at(space), (width + columns + 15) // 8 * 8
    starts = ahead(cells, 256 * (columns + 1))
    found, shares = ahead(starts, pitch), floats_at(address_of(ahead(starts, 2 * pitch)))
    curves = bytes_at(address_of(ahead(shares, pitch)))
    _set_curves(curves, plane, height, width, numbers, cells, starts)
    for x in range(0, width, 8):
        cell, across = _between(counting(x), numbers[_TILE_WIDTH])
        store(starts, x, clamp(cell, 0, columns) * 256)
        store(shares, x, across)
    band = -1
    for y in range(height):
        cell, down = _between(counting(0) * 0 + y, numbers[_TILE_HEIGHT])
        store(found, 0, cell)
        if found[0] != band:
            band = found[0]
            above, below = max(band - 1, 0) * columns * 256, min(band, rows - 1) * columns * 256
            _set_cells(cells, ahead(curves, above), ahead(curves, below), columns)
        line = ahead(plane, y * width)
        for x in range(width):
            found[x] = cells[starts[x] + line[x]]
        for block in range(0, width, 8):
            x = max(min(block, width - 8), 0)
            (a, b, c, d), across = load_bytes_of(found, x), load(shares, x)
            value = (a * (1 - across) + b * across) * (1 - down) + (c * (1 - across) + d * across) * down
            if width >= 8:
                store(line, x, nearest(value))
            else:
                store(found, 0, nearest(value))
                for i in range(width):
                    line[i] = found[i]


def _clahe(address: int, height: int, width: int, channels: int, row: int, table: int, space: int) -> None:
    image, plane, pixels = floats_at(address), bytes_at(space), height * width
    if channels == 1:
        for i in range(0, pixels, 8):
            store(plane, i, level(load(image, i)))
    else:
        lab.split(image, pixels, plane)
    _equalise(plane, height, width, floats_at(row), space + (pixels + 127) // 64 * 64)
    if channels == 1:
        for i in range(0, pixels, 8):
            store(image, i, load(plane, i) * (1 / 255))
    else:
        lab.join(image, pixels, plane)


clahe = kernel(_clahe, specification, lines, statistics, by_address=True)
