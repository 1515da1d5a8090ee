"""The separable resize, of BLOCK lines at a time.

They are filtered vertically in the order of memory, and then transposed. A vector then holds the same value
of all the lines, so the horizontal filter fills its lanes whatever the scale and the number of channels.
"""

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    ahead,
    clamp,
    floats_at,
    fma,
    ints_at,
    load,
    load_tile,
    longs_at,
    store_transposed,
    stream,
    tile_filter,
)
from tvdata.plan import table as t
from tvdata.plan.steps import Border
from tvdata.render.numba import layout as at
from tvdata.render.numba import pieces
from tvdata.render.numba.layout import SPAN, Area, Pointer
from tvdata.render.numba.lines import combine, prefetch_lines
from tvdata.render.numba.taps import set_taps, tables

_REFLECT = int(Border.REFLECT)
_filter_values = tile_filter(1, 0)
_filter_first, _filter_second, _filter_third = (tile_filter(3, number) for number in range(3))


@part
def prepare(row: Pointer, ints: Pointer, channels: int, job: Pointer) -> Area:
    """Work out both axes' taps. Return the output pixels that are not all fill."""
    axis = ahead(row, t.AXIS_X)
    job[at.TAPS_Y], top, bottom, blends_y = set_taps(row, ahead(row, t.AXIS_Y), job[at.DOWN])
    taps, left, right, blends_x = set_taps(row, axis, job[at.ACROSS])
    job[at.TAPS_X], job[at.BLENDS] = taps, blends_y | blends_x
    if left == right:
        return 0, 0, 0, 0
    first, _, weights, pitch = tables(axis, job[at.ACROSS])
    # Whole tiles reach up to seven pixels further.
    for x in range(right, right + 7):
        first[x] = 0
        for tap in range(taps):
            weights[tap * pitch + x] = 0
    places, spread, each = (
        ints_at(job[at.PLACES]),
        floats_at(job[at.SPREAD]),
        1 if channels == 3 else channels,
    )
    step = _step(ints, channels)
    start = 0 if step > 0 else int(axis[t.LOW] + 1 - axis[t.HIGH]) * step
    for c in range(each):
        for x in range(right + 7 - left):
            places[x * each + c] = start + first[left + x] * step + 8 * c
        for tap in range(0 if channels == 3 else taps):
            for x in range(right + 7 - left):
                spread[(tap * pitch + x) * each + c] = weights[tap * pitch + left + x]
    return top, bottom, left, right


@inline
def _step(ints: Pointer, channels: int) -> int:
    """Return the floats from one transposed pixel to the next. A mirrored line is walked backwards."""
    return -8 * channels if ints[t.STRIDE_X] < 0 else 8 * channels


@part
def _down(
    y: int,
    lines: int,
    bottom: int,
    needed: tuple[int, int],
    address: int,
    kind: int,
    row: Pointer,
    ints: Pointer,
    channels: int,
    job: Pointer,
) -> None:
    """Filter the window at `address` vertically into `lines` lines from `y` on, and transpose them.

    Of a window in pieces only the `needed` range of columns is filtered.
    """
    first, _, table, table_pitch = tables(ahead(row, t.AXIS_Y), job[at.DOWN])
    offsets, weights, pitch = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS]), job[at.PITCH]
    low, high = int(row[t.AXIS_X + t.LOW]), int(row[t.AXIS_X + t.HIGH])
    along_y, along_x, along_c = ints[t.STRIDE_Y], ints[t.STRIDE_X], ints[t.STRIDE_C]
    address += min(along_x, 0) * (high - 1 - low) * kind
    planes, step, count = channels, abs(along_x), high - low
    if (step == channels) & (along_c == 1):
        planes, step, count = 1, 1, count * channels
    columns, start = floats_at(job[at.COLUMNS]), 0
    if job[at.PIECE_COUNT]:
        start, count = needed[0] * channels, needed[1] * channels
    for o in range(y, y + lines):
        used, later = 0, first[min(o + at.BLOCK, bottom - 1)] - first[o]
        if job[at.PIECE_COUNT]:
            out, line = ahead(columns, (o - y) * pitch + start), first[o] + int(row[t.AXIS_Y + t.LOW])
            left, right = low + needed[0], low + needed[1]
            pieces.combine_lines(out, line, left, right, ahead(table, o), table_pitch, later, channels, job)
            continue
        for tap in range(job[at.TAPS_Y]):
            w = table[tap * table_pitch + o]
            offsets[used], weights[used] = (first[o] + tap) * along_y, w * row[t.UNIT]
            used += w != 0
        for c in range(planes):
            out = ahead(columns, (o - y) * pitch + c * count)
            combine(out, address + c * along_c * kind, kind, step, count, job, max(used, 1), later * along_y)
    for c in range(planes):
        out = floats_at(job[at.PLANES] + 32 * (c + start))
        for i in range(c * count + start, (c + 1) * count, 8):
            store_transposed(out, 0, 8 * planes, load_tile(columns, i, pitch))
            out = ahead(out, 64 * planes)


@part
def _not_blank(y: int, lines: int, area: Area, row: Pointer, job: Pointer) -> tuple[int, int, int, int]:
    """Return the range of a block's spans that meet a piece, and the range of the window that they read.

    The first taps of each axis must rise or fall throughout.
    """
    down, across = ahead(row, t.AXIS_Y), ahead(row, t.AXIS_X)
    first, low = tables(down, job[at.DOWN])[0], int(down[t.LOW])
    upper, lower = low + first[y], low + first[y + lines - 1]
    left, right = pieces.extent(min(upper, lower), max(upper, lower) + job[at.TAPS_Y], job)
    first, low, width = (
        ahead(tables(across, job[at.ACROSS])[0], area[2]),
        int(across[t.LOW]),
        area[3] - area[2],
    )
    begin, end, start, stop = width, 0, int(across[t.HIGH]) - low, 0
    for x in range(0, width, SPAN):
        a, b = first[x], first[min(x + SPAN, width) - 1]
        near, far = min(a, b), max(a, b) + job[at.TAPS_X]
        if (low + near < right) & (left < low + far):
            begin, end, start, stop = min(begin, x), x + SPAN, min(start, near), max(stop, far)
    return begin, end, start // 16 * 16 if stop else 0, stop


@inline
def _across_rgb(
    out: Pointer,
    pitch: int,
    width: int,
    places: Pointer,
    step: int,
    weights: Pointer,
    tap_pitch: int,
    job: Pointer,
) -> None:
    lanes, taps = floats_at(job[at.PLANES]), job[at.TAPS_X]
    for _ in range(0, width, 8):
        store_transposed(out, 0, pitch, _filter_first(lanes, places, step, weights, tap_pitch, taps))
        store_transposed(out, 8, pitch, _filter_second(lanes, places, step, weights, tap_pitch, taps))
        store_transposed(out, 16, pitch, _filter_third(lanes, places, step, weights, tap_pitch, taps))
        out, places, weights = ahead(out, 24), ahead(places, 8), ahead(weights, 8)


@part
def _blend_fill(
    out: Pointer, y: int, lines: int, left: int, right: int, row: Pointer, channels: int, job: Pointer
) -> None:
    down = tables(ahead(row, t.AXIS_Y), job[at.DOWN])[1]
    across = tables(ahead(row, t.AXIS_X), job[at.ACROSS])[1]
    for n in range(lines):
        for x in range(left, right):
            a, b = down[y + n], across[x]
            if (a != 0) | (b != 0):
                pixel = ahead(out, n * job[at.PITCH] + (x - left) * channels)
                for c in range(channels):
                    pixel[c] += (a + b - a * b) * row[t.FILL + c]


@inline
def can_stream(target: int, area: Area, row: Pointer, ints: Pointer, launch: Pointer, job: Pointer) -> bool:
    """Tell whether the lines of `area` take no fill and no op, and are whole cache lines of float32 RGB."""
    width = int(row[t.WIDTH])
    rgb = (launch[at.CHANNELS] == 3) & (ints[t.TARGET_X] == 3) & (job[at.TARGET_TYPE] == at.FLOAT32)
    final = (area[3] - area[2] == width) & (job[at.BLENDS] == 0) & (launch[at.SLOTS] == 0)
    final &= row[t.MODE] != t.WARP
    return bool(rgb & final & ((width | ints[t.TARGET_Y]) % SPAN == 0) & (target % 64 == 0))


@inline
def _stream(target: Pointer, pitch: int, pixels: Pointer, lines: int, clamps: bool, job: Pointer) -> None:
    gains, biases = floats_at(job[at.GAINS]), floats_at(job[at.GAINS] + 4 * job[at.PITCH])
    for n in range(lines):
        for i in range(0, 3 * SPAN, 8):
            values = load(pixels, 3 * SPAN * n + i)
            values = clamp(values, 0, 1) if clamps else values
            stream(target, n * pitch + i, fma(values, load(gains, i), load(biases, i)))


@part
def read_lines(
    out: Pointer,
    y: int,
    lines: int,
    area: Area,
    address: int,
    kind: int,
    row: Pointer,
    ints: Pointer,
    channels: int,
    job: Pointer,
    streams: bool,
) -> None:
    """Resize the part of `lines` lines from `y` on that lies in `area`, which `prepare` returned.

    With `streams`, which `can_stream` must allow, `out` is in the target, and the lines are clamped and
    normalised too. Their pixels then stay in the nearest cache, and are written while the filter runs.
    """
    (_, bottom, left, right), axis = area, ahead(row, t.AXIS_X)
    strides, window = (ints[t.STRIDE_Y], ints[t.STRIDE_X], ints[t.STRIDE_C]), int(axis[t.HIGH] - axis[t.LOW])
    address += (int(row[t.AXIS_Y + t.LOW]) * strides[0] + int(axis[t.LOW]) * strides[1]) * kind
    begin, stop, low, high = 0, right - left, 0, window
    if job[at.PIECE_COUNT] and not job[at.BLENDS] and row[t.BORDER] < _REFLECT:
        begin, stop, low, high = _not_blank(y, lines, area, row, job)
    _down(y, lines, bottom, (low, high), address, kind, row, ints, channels, job)
    # That has asked for the next block's input lines. Those of the block after it are asked for one by one.
    first = tables(ahead(row, t.AXIS_Y), job[at.DOWN])[0]
    line = first[min(y + 2 * at.BLOCK, bottom) - 1] + job[at.TAPS_Y]
    end = first[min(y + 3 * at.BLOCK, bottom) - 1] + job[at.TAPS_Y]

    _, _, weights, tap_pitch = tables(axis, job[at.ACROSS])
    places, step, pitch = ints_at(job[at.PLACES]), _step(ints, channels), job[at.PITCH]
    width, weights, pixels = right - left, ahead(weights, left), floats_at(job[at.LINES])
    for x in range(0, width, SPAN):
        if line < end:
            if job[at.PIECE_COUNT]:
                pieces.prefetch_line(line + int(row[t.AXIS_Y + t.LOW]), channels, job)
            else:
                prefetch_lines(address + line * strides[0] * kind, kind, strides, 1, window, channels)
            line += 1
        span, blank = min(SPAN, width - x), (x < begin) | (x >= stop)
        if streams:
            if blank:
                pieces.show_blank(pixels, 3 * SPAN, lines, 3 * SPAN, job)
            else:
                _across_rgb(pixels, 3 * SPAN, SPAN, ahead(places, x), step, ahead(weights, x), tap_pitch, job)
            _stream(ahead(out, 3 * x), ints[t.TARGET_Y], pixels, lines, row[t.CLAMP] != 0, job)
        elif blank:
            pieces.show_blank(ahead(out, x * channels), pitch, lines, span * channels, job)
        elif channels == 3:
            _across_rgb(
                ahead(out, 3 * x), pitch, span, ahead(places, x), step, ahead(weights, x), tap_pitch, job
            )
        else:
            lanes, spread, taps = floats_at(job[at.PLANES]), floats_at(job[at.SPREAD]), job[at.TAPS_X]
            for i in range(x * channels, (x + span) * channels, 8):
                tile = _filter_values(
                    lanes, ahead(places, i), step, ahead(spread, i), tap_pitch * channels, taps
                )
                store_transposed(out, i, pitch, tile)
    if job[at.BLENDS]:
        _blend_fill(out, y, lines, left, right, row, channels, job)
