"""The warp. Positions and weights are worked out for eight pixels at once, then each pixel reads its taps."""

import math

from tvdata.plan import table as t
from tvdata.render.numba import layout as at
from tvdata.render.numba.jit import inline, part
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.lines import gather, set_single_tap
from tvdata.render.numba.resize import LINEAR, NEAREST, weight
from tvdata.render.numba.simd import (
    ahead,
    any_less,
    clamp,
    counting,
    floats_at,
    floor,
    fma,
    if_less,
    ints_at,
    least,
    load,
    load_pixel,
    most,
    sqrt,
    store,
    store_places,
)


@part
def stage(
    address: int, kind: int, row: Pointer, ints: Pointer, channels: int, job: Pointer
) -> tuple[int, int]:
    """Copy the input window to float32, which can be read by whole vectors. Return its origin and pitch."""
    top, left = int(row[t.AXIS_Y + t.LOW]), int(row[t.AXIS_X + t.LOW])
    width, image = int(row[t.AXIS_X + t.HIGH]) - left, job[at.IMAGES + 2]
    pitch, mirrored = width * channels, ints[t.STRIDE_X] < 0
    address += (left + width - 1 if mirrored else left) * ints[t.STRIDE_X] * kind
    for y in range(top, int(row[t.AXIS_Y + t.HIGH])):
        line = floats_at(image + 4 * (y - top) * pitch)
        set_single_tap(job, y * ints[t.STRIDE_Y], row[t.UNIT])
        gather(line, address, kind, ints, width, channels, job, 1)
        for x in range(width // 2 if mirrored else 0):
            for c in range(channels):
                i, j = x * channels + c, (width - 1 - x) * channels + c
                line[i], line[j] = line[j], line[i]
    return image - 4 * (top * pitch + left * channels), pitch


@inline
def _project(matrix: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    depth = fma(x, matrix[6], fma(y, matrix[7], matrix[8]))
    inverse = 1 / most(depth, 1e-9)
    mapped_x = fma(x, matrix[0], fma(y, matrix[1], matrix[2])) * inverse
    return mapped_x, fma(x, matrix[3], fma(y, matrix[4], matrix[5])) * inverse, depth


@inline
def _within(place: Vector, size: float, slope: float) -> Vector:
    if slope >= t.HARD_EDGE:
        return if_less(place, 0, 0, if_less(place, size, 1, 0))
    return most(clamp(fma(place, slope, 0.5), 0, 1) + clamp(fma(size - place, slope, 0.5), 0, 1) - 1, 0)


@inline
def _coverage(clip: Pointer, x: Vector, y: Vector) -> Vector:
    x, y, depth = _project(clip, x, y)
    across = _within(x, clip[t.CLIP_WIDTH], clip[t.CLIP_SLOPE_X])
    return if_less(0, depth, across * _within(y, clip[t.CLIP_HEIGHT], clip[t.CLIP_SLOPE_Y]), 0)


@part
def _set_positions(xs: Pointer, ys: Pointer, y: int, row: Pointer, ints: Pointer, job: Pointer) -> None:
    """Write the positions of a line's pixels, displaced if the row has a grid."""
    width, rows, columns = int(row[t.WIDTH]), int(row[t.GRID_HEIGHT]), int(row[t.GRID_WIDTH])
    for x in range(0, width, 8):
        store(xs, x, counting(x) + 0.5)
        store(ys, x, counting(0) * 0 + (y + 0.5))
    if not rows:
        return
    grid, spacing = floats_at(job[at.GRIDS] + 4 * ints[t.GRID]), int(row[t.GRID_SPACING])
    upper, lower = min(y // spacing, rows - 1) * columns * 2, min(y // spacing + 1, rows - 1) * columns * 2
    down = y % spacing / spacing
    for node in range((width + spacing - 1) // spacing):
        for axis in range(2):
            i, j = 2 * min(node, columns - 1) + axis, 2 * min(node + 1, columns - 1) + axis
            left = grid[upper + i] + (grid[lower + i] - grid[upper + i]) * down
            slope = (grid[upper + j] + (grid[lower + j] - grid[upper + j]) * down - left) / spacing
            for n in range(min(spacing, width - node * spacing)):
                (ys if axis else xs)[node * spacing + n] += left + slope * n


@inline
def _spread(matrix: Pointer, mapped: Vector, bottom: Pointer, depth: Vector, seen: Vector) -> Vector:
    a, b = matrix[0] - mapped * bottom[0], matrix[1] - mapped * bottom[1]
    stretch = sqrt(a * a + b * b) / depth
    return if_less(0, seen, if_less(t.WIDEN_ABOVE, stretch, stretch, 1), 1)


@part
def _set_weights(weights: Pointer, kernel: int, axis: Pointer) -> int:
    """Turn eight centres and eight spreads into eight first taps, and weights tap by tap. Return the taps."""
    widest = 1.0
    for lane in range(8, 16):
        widest = max(widest, weights[lane])
    radius, centre, spread = 1 if kernel == LINEAR else 2, load(weights, 0), load(weights, 8)
    taps = math.ceil(min(2 * radius * widest, axis[t.HIGH] - axis[t.LOW]))
    first = clamp(floor(centre - spread * radius + 0.5), axis[t.LOW], axis[t.HIGH] - taps)
    total, slope = centre * 0, 1 / spread
    for tap in range(taps):
        w = weight((first + (tap + 0.5) - centre) * slope, kernel)
        store(weights, 16 + 8 * tap, w)
        total += w
    store(weights, 0, first)
    store(weights, 8, 1 / total)
    return taps


@part
def _read_filtered(
    out: Pointer, image: Pointer, pitch: int, row: Pointer, channels: int, job: Pointer
) -> None:
    down, across, places = floats_at(job[at.DOWN]), floats_at(job[at.ACROSS]), ints_at(job[at.OFFSETS])
    taps_y = _set_weights(down, int(row[t.KERNEL]), ahead(row, t.AXIS_Y))
    taps_x = _set_weights(across, int(row[t.KERNEL]), ahead(row, t.AXIS_X))
    store_places(places, 0, load(down, 0), pitch, load(across, 0), channels)
    for lane in range(8):
        for c in range(0, channels, 4):
            corner = ahead(image, places[lane] + c)
            total = load_pixel(down, 0) * 0
            for i in range(taps_y):
                line = load_pixel(corner, i * pitch) * across[16 + lane]
                for j in range(1, taps_x):
                    line = fma(load_pixel(corner, i * pitch + j * channels), across[16 + 8 * j + lane], line)
                total = fma(line, down[16 + 8 * i + lane], total)
            store(out, lane * channels + c, total * (down[8 + lane] * across[8 + lane]))


@part
def _read_plain(
    out: Pointer,
    image: Pointer,
    pitch: int,
    xs: Pointer,
    ys: Pointer,
    row: Pointer,
    channels: int,
    job: Pointer,
) -> None:
    """Read a line of positions by the nearest pixel or bilinearly, with no widening."""
    width, places, nearest = int(row[t.WIDTH]), ints_at(job[at.PLANES]), row[t.KERNEL] == NEAREST
    left, right = row[t.AXIS_X + t.LOW], row[t.AXIS_X + t.HIGH] - 1
    top, bottom = row[t.AXIS_Y + t.LOW], row[t.AXIS_Y + t.HIGH] - 1
    for x in range(0, width, 8):
        u, v = load(xs, x), load(ys, x)
        if nearest:
            store_places(places, x, clamp(v, top, bottom), pitch, clamp(u, left, right), channels)
        else:
            u, v = clamp(u - 0.5, left, right), clamp(v - 0.5, top, bottom)
            column, line = most(least(floor(u), right - 1), left), most(least(floor(v), bottom - 1), top)
            store_places(places, x, line, pitch, column, channels)
            store(xs, x, u - column)
            store(ys, x, v - line)
    beside, below = channels if right > left else 0, pitch if bottom > top else 0
    for c in range((channels - 1) // 4 * 4, -1, -4):
        if nearest:
            for x in range(width):
                store(out, x * channels + c, load_pixel(image, places[x] + c))
            continue
        for x in range(width):
            p = ahead(image, places[x] + c)
            upper, lower = load_pixel(p, 0), load_pixel(p, below)
            upper = fma(load_pixel(p, beside) - upper, xs[x], upper)
            lower = fma(load_pixel(p, below + beside) - lower, xs[x], lower)
            store(out, x * channels + c, fma(lower - upper, ys[x], upper))


@part
def _show_fill(out: Pointer, coverage: Pointer, clip: Pointer, width: int, channels: int) -> None:
    for group in range(0, width, 8):
        if not any_less(load(coverage, group), 1):
            continue
        for x in range(group, group + 8):
            covered, pixel = coverage[x], ahead(out, x * channels)
            kept = covered * (1 - clip[t.CLIP_RIM] * (1 - covered))
            for c in range(channels):
                fill = clip[t.CLIP_FILL + c]
                pixel[c] = pixel[c] * kept + (1 - covered) * fill if covered > 0 else fill


@part
def read_line(
    out: Pointer, y: int, address: int, pitch: int, row: Pointer, ints: Pointer, launch: Pointer, job: Pointer
) -> None:
    """Warp output line `y` from the float32 image whose pixel (0, 0) would lie at `address`."""
    image, channels, width, stride = (
        floats_at(address),
        launch[at.CHANNELS],
        int(row[t.WIDTH]),
        job[at.AXIS_PITCH],
    )
    xs, matrix = floats_at(job[at.COLUMNS]), ahead(row, t.MATRIX)
    ys, coverages = ahead(xs, stride), ahead(xs, 2 * stride)
    _set_positions(xs, ys, y, row, ints, job)
    for number in range(launch[at.CLIPS]):
        clip = ahead(row, launch[at.CLIPS_AT] + number * launch[at.CLIP_COLUMNS])
        for x in range(0, width, 8):
            covered = _coverage(clip, load(xs, x), load(ys, x)) if clip[t.CLIP_WIDTH] else counting(0) * 0 + 1
            store(coverages, number * stride + x, covered)

    stretch = max(matrix[0] ** 2 + matrix[1] ** 2, matrix[3] ** 2 + matrix[4] ** 2)
    widens = row[t.WIDEN] and (matrix[6] or matrix[7] or stretch > (t.WIDEN_ABOVE * matrix[8]) ** 2)
    if widens or row[t.KERNEL] > LINEAR:
        down, across = floats_at(job[at.DOWN]), floats_at(job[at.ACROSS])
        for x in range(0, width, 8):
            u, v, depth = _project(matrix, load(xs, x), load(ys, x))
            seen = load(coverages, x)
            for number in range(1, launch[at.CLIPS]):
                seen = least(seen, load(coverages, number * stride + x))
            if any_less(0, seen):
                seen = if_less(counting(x), width, seen * row[t.WIDEN], 0)
                store(across, 0, clamp(u, row[t.AXIS_X + t.LOW] + 0.5, row[t.AXIS_X + t.HIGH] - 0.5))
                store(down, 0, clamp(v, row[t.AXIS_Y + t.LOW] + 0.5, row[t.AXIS_Y + t.HIGH] - 0.5))
                store(across, 8, _spread(matrix, u, ahead(matrix, 6), depth, seen))
                store(down, 8, _spread(ahead(matrix, 3), v, ahead(matrix, 6), depth, seen))
                _read_filtered(ahead(out, x * channels), image, pitch, row, channels, job)
    else:
        for x in range(0, width, 8):
            u, v, _ = _project(matrix, load(xs, x), load(ys, x))
            store(xs, x, u)
            store(ys, x, v)
        _read_plain(out, image, pitch, xs, ys, row, channels, job)

    for number in range(launch[at.CLIPS]):
        clip = ahead(row, launch[at.CLIPS_AT] + number * launch[at.CLIP_COLUMNS])
        _show_fill(out, ahead(coverages, number * stride), clip, width, channels)
