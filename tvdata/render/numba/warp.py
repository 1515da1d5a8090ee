"""The warp. Positions and weights are worked out for eight pixels at once, then each pixel reads its taps."""

import math

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    absolute,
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
    load_16,
    load_pixel,
    load_rgb,
    most,
    pixel_pair,
    sqrt,
    store,
    store_places,
    store_rgb,
)
from tvdata.plan import table as t
from tvdata.plan.steps import Border
from tvdata.render.numba import layout as at
from tvdata.render.numba.direct import convert
from tvdata.render.numba.layout import Pointer, Vector
from tvdata.render.numba.taps import LINEAR, NEAREST, weight

_REFLECT = int(Border.REFLECT)


@part
def stage(
    address: int, kind: int, row: Pointer, ints: Pointer, channels: int, job: Pointer
) -> tuple[int, int]:
    """Copy the input window to float32, which can be read by whole vectors. Return its origin and pitch."""
    top, left = int(row[t.AXIS_Y + t.LOW]), int(row[t.AXIS_X + t.LOW])
    width, image = int(row[t.AXIS_X + t.HIGH]) - left, job[at.IMAGES + 2]
    pitch, height = width * channels, int(row[t.AXIS_Y + t.HIGH]) - top
    strides = ints[t.STRIDE_Y], ints[t.STRIDE_X], ints[t.STRIDE_C]
    address += (top * strides[0] + left * strides[1]) * kind
    convert(floats_at(image), pitch, address, kind, strides, height, width, channels, row[t.UNIT])
    return image - 4 * (top * pitch + left * channels), pitch


@inline
def _project(matrix: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    depth = fma(x, matrix[6], fma(y, matrix[7], matrix[8]))
    inverse = 1 / most(depth, 1e-9)
    mapped_x = fma(x, matrix[0], fma(y, matrix[1], matrix[2])) * inverse
    return mapped_x, fma(x, matrix[3], fma(y, matrix[4], matrix[5])) * inverse, depth


@inline
def _mirrored(position: Vector, length: float, border: float) -> Vector:
    """Return the position in [0, length] that mirrored copies of an image show at `position`."""
    mirror = 0.5 if border == _REFLECT else 0.0
    period, distance = most(2 * length - 4 * mirror, 1), position - mirror
    return absolute(fma(floor(fma(distance, 1 / period, 0.5)), -period, distance)) + mirror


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
    across, down = counting(0) + 0.5, counting(0) * 0 + (y + 0.5)
    for x in range(0, width, 8):
        store(xs, x, across)
        store(ys, x, down)
        across += 8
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
    if (taps_x * channels <= 16) & (channels <= 4):  # One vector holds a line's taps.
        sums = floats_at(job[at.PLANES])
        for lane in range(8):
            corner = ahead(image, places[lane])
            column = load_16(corner, 0) * down[16 + lane]
            for i in range(1, taps_y):
                column = fma(load_16(corner, i * pitch), down[16 + 8 * i + lane], column)
            store(sums, 16 * lane, column)
        for lane in range(8):
            total = load_pixel(sums, 16 * lane) * across[16 + lane]
            for j in range(1, taps_x):
                total = fma(load_pixel(sums, 16 * lane + j * channels), across[16 + 8 * j + lane], total)
            store(out, lane * channels, total * (down[8 + lane] * across[8 + lane]))
        return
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
    out: Pointer, y: int, image: Pointer, pitch: int, row: Pointer, channels: int, job: Pointer
) -> None:
    """Read a line by the nearest pixel or bilinearly, with no widening."""
    width, places, nearest = int(row[t.WIDTH]), ints_at(job[at.PLANES]), row[t.KERNEL] == NEAREST
    xs, ys, matrix = (
        floats_at(job[at.COLUMNS]),
        floats_at(job[at.COLUMNS] + 4 * job[at.AXIS_PITCH]),
        ahead(row, t.MATRIX),
    )
    across, down = floats_at(job[at.ACROSS]), floats_at(job[at.DOWN])
    left, right = row[t.AXIS_X + t.LOW], row[t.AXIS_X + t.HIGH] - 1
    top, bottom = row[t.AXIS_Y + t.LOW], row[t.AXIS_Y + t.HIGH] - 1
    straight, half = not (matrix[6] or matrix[7] or row[t.GRID_HEIGHT]), 0.0 if nearest else 0.5
    slope_u, slope_v = matrix[0] / matrix[8], matrix[3] / matrix[8]
    start_u, start_v, _ = _project(matrix, counting(0) * 0, counting(0) * 0 + (y + 0.5))
    start_u, start_v = start_u - half, start_v - half
    last_column, last_line = most(right - 2 * half, left), most(bottom - 2 * half, top)
    border = row[t.BORDER]
    for x in range(0, width, 8):
        if straight:
            u, v = fma(load(xs, x), slope_u, start_u), fma(load(xs, x), slope_v, start_v)
        else:
            u, v, _ = _project(matrix, load(xs, x), load(ys, x))
            u, v = u - half, v - half
        if border >= _REFLECT:
            u = _mirrored(u + half, right + 1, border) - half
            v = _mirrored(v + half, bottom + 1, border) - half
        u, v = clamp(u, left, right), clamp(v, top, bottom)
        column, line = least(floor(u), last_column), least(floor(v), last_line)
        store_places(places, x, line, pitch, column, channels)
        store(across, x, u - column)
        store(down, x, v - line)
    beside, below = channels if right > left else 0, pitch if bottom > top else 0
    for c in range((channels - 1) // 4 * 4, -1, -4):
        first = ahead(image, c)
        if nearest:
            for x in range(width):
                store(out, x * channels + c, load_pixel(first, places[x]))
        elif beside == 3:  # One vector holds both neighbours.
            for x in range(width):
                upper = load(first, places[x])
                near, far = pixel_pair(fma(load(first, places[x] + below) - upper, down[x], upper))
                store(out, 3 * x, fma(far - near, across[x], near))
        else:
            for x in range(width):
                p = ahead(first, places[x])
                near, far = load_pixel(p, 0), load_pixel(p, beside)
                near = fma(load_pixel(p, below) - near, down[x], near)
                far = fma(load_pixel(p, below + beside) - far, down[x], far)
                store(out, x * channels + c, fma(far - near, across[x], near))


@part
def _read_wide(out: Pointer, image: Pointer, pitch: int, row: Pointer, launch: Pointer, job: Pointer) -> None:
    """Read a line through a filter of any kind and width."""
    width, channels, matrix = int(row[t.WIDTH]), launch[at.CHANNELS], ahead(row, t.MATRIX)
    xs, ys = floats_at(job[at.COLUMNS]), floats_at(job[at.COLUMNS] + 4 * job[at.AXIS_PITCH])
    down, across = floats_at(job[at.DOWN]), floats_at(job[at.ACROSS])
    for x in range(0, width, 8):
        seen = if_less(counting(x), width, 1, 0)
        for number in range(launch[at.CLIPS]):
            clip = ahead(row, launch[at.CLIPS_AT] + number * launch[at.CLIP_COLUMNS])
            if clip[t.CLIP_WIDTH]:
                seen = least(seen, _coverage(clip, load(xs, x), load(ys, x)))
        if any_less(0, seen):
            u, v, depth = _project(matrix, load(xs, x), load(ys, x))
            seen *= row[t.WIDEN]
            store(across, 8, _spread(matrix, u, ahead(matrix, 6), depth, seen))
            store(down, 8, _spread(ahead(matrix, 3), v, ahead(matrix, 6), depth, seen))
            right, bottom = row[t.AXIS_X + t.HIGH], row[t.AXIS_Y + t.HIGH]
            if row[t.BORDER] >= _REFLECT:
                u, v = _mirrored(u, right, row[t.BORDER]), _mirrored(v, bottom, row[t.BORDER])
            store(across, 0, clamp(u, row[t.AXIS_X + t.LOW] + 0.5, right - 0.5))
            store(down, 0, clamp(v, row[t.AXIS_Y + t.LOW] + 0.5, bottom - 0.5))
            _read_filtered(ahead(out, x * channels), image, pitch, row, channels, job)


@inline
def _over_fill(value: Vector, covered: Vector, rim: float, fill: float) -> Vector:
    kept = covered * fma(fma(covered, 1, -1), rim, 1)
    return if_less(0, covered, fma(value, kept, fma(covered, -fill, fill)), fill)


@inline
def _show_fill(
    out: Pointer, x: int, y: int, clip: Pointer, row: Pointer, channels: int, job: Pointer
) -> bool:
    """Show a clip's fill in eight pixels from `x` on, and tell whether any of them has some."""
    xs, lanes = floats_at(job[at.COLUMNS]), floats_at(job[at.WEIGHTS])
    across, down = counting(x) + 0.5, counting(0) * 0 + (y + 0.5)
    if row[t.GRID_HEIGHT]:
        across, down = load(xs, x), load(xs, job[at.AXIS_PITCH] + x)
    covered, rim = _coverage(clip, across, down), clip[t.CLIP_RIM]
    if not any_less(covered, 1):
        return False
    if channels == 3:
        red, green, blue = load_rgb(out, 3 * x)
        red, green = (
            _over_fill(red, covered, rim, clip[t.CLIP_FILL]),
            _over_fill(green, covered, rim, clip[t.CLIP_FILL + 1]),
        )
        store_rgb(out, 3 * x, red, green, _over_fill(blue, covered, rim, clip[t.CLIP_FILL + 2]))
        return True
    store(lanes, 0, covered)
    for lane in range(8):
        pixel = ahead(out, (x + lane) * channels)
        for c in range(channels):
            pixel[c] = _over_fill(pixel[c], lanes[lane], rim, clip[t.CLIP_FILL + c])
    return True


@part
def read_line(
    out: Pointer, y: int, address: int, pitch: int, row: Pointer, ints: Pointer, launch: Pointer, job: Pointer
) -> None:
    """Warp output line `y` from the float32 image whose pixel (0, 0) would lie at `address`."""
    channels, xs = launch[at.CHANNELS], floats_at(job[at.COLUMNS])
    _set_positions(xs, ahead(xs, job[at.AXIS_PITCH]), y, row, ints, job)
    if row[t.WIDEN] or row[t.KERNEL] > LINEAR:
        _read_wide(out, floats_at(address), pitch, row, launch, job)
    else:
        _read_plain(out, y, floats_at(address), pitch, row, channels, job)


@part
def show_clips(out: Pointer, y: int, row: Pointer, launch: Pointer, job: Pointer) -> None:
    """Show fill where line `y`, which has just been read, lies beyond a canvas that the warp passed."""
    channels, width, displaced = launch[at.CHANNELS], int(row[t.WIDTH]), row[t.GRID_HEIGHT] != 0
    for number in range(launch[at.CLIPS]):
        clip = ahead(row, launch[at.CLIPS_AT] + number * launch[at.CLIP_COLUMNS])
        # A canvas is convex, so a line that is not displaced shows fill at its ends only.
        left, right = 0, (width - 1) // 8 * 8 if clip[t.CLIP_WIDTH] else -1
        for step in (8, -8):
            x = left if step > 0 else right
            while left <= x <= right and (_show_fill(out, x, y, clip, row, channels, job) or displaced):
                x += step
            left = x + 8
