"""The entry points. An image goes through all its passes, a few lines at a time, while it is in the cache."""

from collections.abc import Callable

from tvdata.compiled.jit import inline, kernel, part
from tvdata.compiled.simd import address_of, ahead, call, fence, floats_at, longs_at
from tvdata.plan import random, steps
from tvdata.plan import table as t
from tvdata.render.numba import convolve, direct, ops, pieces, resize, statistics, warp
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Area, Pointer
from tvdata.render.numba.lines import emit, fill, set_patterns
from tvdata.render.numba.statistics import CONTRAST, EQUALIZE

# Short lines go together, to share the cost of the calls. Long ones go alone, to stay in the nearest cache.
_BLOCK_VALUES = 1024


@inline
def _is_direct(row: Pointer, job: Pointer) -> bool:
    return bool(direct.applies(row) & (row[t.MODE] <= t.RESIZE) & (job[at.PIECE_COUNT] == 0))


@part
def _read_block(
    y: int,
    count: int,
    area: Area,
    address: int,
    kind: int,
    row: Pointer,
    ints: Pointer,
    channels: int,
    job: Pointer,
) -> None:
    """Read `count` lines from `y` on, of a row that does not turn: input within `area`, else fill."""
    top, bottom, left, right = area
    lines, pitch, width = floats_at(job[at.LINES]), job[at.PITCH], int(row[t.WIDTH])
    above, end = max(top - y, 0), min(bottom - y, count)
    if (above >= end) | (left >= right):
        fill(lines, count, width * channels, job)
        return
    # Each of these may write a little into the next one's part.
    fill(lines, above, width * channels, job)
    first, shown = ahead(lines, above * pitch), end - above
    fill(first, shown, left * channels, job)
    out = ahead(first, left * channels)
    if _is_direct(row, job):
        direct.read_lines(out, y + above, shown, area, address, kind, row, ints, channels, job)
    else:
        resize.read_lines(out, y + above, shown, area, address, kind, row, ints, channels, job, False)
    fill(ahead(first, right * channels), shown, (width - right) * channels, job)
    fill(ahead(lines, end * pitch), count - end, width * channels, job)


@part
def _run_effects(image: int, row: Pointer, launch: Pointer, job: Pointer) -> None:
    height, width, space = int(row[t.SOURCE_HEIGHT]), int(row[t.SOURCE_WIDTH]), job[at.EFFECT_SPACE]
    for number in range(launch[at.EFFECT_COUNT]):
        effect = ahead(longs_at(launch[at.EFFECTS]), number * at.EFFECT_RECORD)
        if row[effect[at.COLUMN]]:
            numbers = address_of(ahead(row, effect[at.COLUMN] + 1))
            call(
                effect[at.ENTRY], image, height, width, launch[at.CHANNELS], numbers, effect[at.TABLE], space
            )


def _entry(everything: bool) -> Callable[[int, int, int], None]:
    def render(address: int, first_row: int, end_row: int) -> None:
        job = longs_at(address)
        lines, pitch = floats_at(job[at.LINES]), job[at.PITCH]
        for image in range(first_row, end_row):
            source, kind, side = 0, 0, 0
            for number in range(job[at.LAUNCHES]):
                launch, last = ahead(job, at.JOB + number * at.RECORD), number == job[at.LAUNCHES] - 1
                row = floats_at(launch[at.FLOATS] + 4 * image * launch[at.FLOAT_COLUMNS])
                ints = longs_at(launch[at.INTS] + 8 * image * launch[at.INT_COLUMNS])
                mode, height, width, channels = (
                    int(row[t.MODE]),
                    int(row[t.HEIGHT]),
                    int(row[t.WIDTH]),
                    launch[at.CHANNELS],
                )
                if number == 0:
                    kind = job[at.SOURCE_TYPE]
                    source = job[at.SOURCE] + ints[t.SOURCE] * kind
                origin, origin_pitch, idle = source + ints[t.OFFSET] * kind, ints[t.STRIDE_Y], mode == t.COPY
                separable = (mode <= t.RESIZE) | (row[t.UPRIGHT] != 0)
                if everything:
                    _run_effects(source, row, launch, job)
                    for slot in range(launch[at.SLOTS]):
                        code = int(row[launch[at.OPS_AT] + slot * launch[at.OP_COLUMNS]])
                        idle &= code == 0
                        if CONTRAST <= code <= EQUALIZE:
                            statistics.measure(code, floats_at(source), height, width, channels, job)
                    job[at.PIECE_COUNT] = 0
                    if launch[at.PIECES]:
                        pieces.select(source, row, ints, launch, job)
                        if not (separable and pieces.run_forwards(ints, launch)):
                            origin = pieces.assemble(row, ints, channels, job)
                    elif mode == t.WARP and number == 0 and not separable:
                        origin, origin_pitch = warp.stage(origin, kind, row, ints, channels, job)
                if idle and number and not last:
                    continue
                target_kind = job[at.TARGET_TYPE] if last else at.FLOAT32
                target = job[at.TARGET] + ints[t.TARGET] * target_kind if last else job[at.IMAGES + side]
                set_patterns(row, ints, launch, job)
                streams, fused, area = last & (job[at.STREAMS] != 0), False, (0, 0, 0, 0)
                block = max(min(_BLOCK_VALUES // (width * channels), at.BLOCK), 1)
                one_by_one = (block == 1) & (launch[at.SLOTS] > 0)
                if _is_direct(row, job):
                    area = direct.shown(ahead(row, t.AXIS_Y)) + direct.shown(ahead(row, t.AXIS_X))
                elif separable:
                    area, block = resize.prepare(row, ints, channels, job), at.BLOCK
                    fused = streams & resize.can_stream(target, area, row, ints, launch, job)

                for top in range(0, height, block):
                    count = min(block, height - top)
                    place = target + top * ints[t.TARGET_Y] * target_kind
                    if fused & (area[0] <= top) & (top + count <= area[1]):
                        out = floats_at(place)
                        resize.read_lines(out, top, count, area, origin, kind, row, ints, 3, job, True)
                        continue
                    if separable:
                        _read_block(top, count, area, origin, kind, row, ints, channels, job)
                    for y in range(top, top + count):
                        line = ahead(lines, (y - top) * pitch)
                        if everything:
                            if mode == t.WARP:
                                if not separable:
                                    warp.read_line(line, y, origin, origin_pitch, row, ints, launch, job)
                                warp.show_clips(line, y, row, launch, job)
                            elif mode == t.FILTER:
                                convolve.read_line(line, y, floats_at(source), row, launch, job)
                        if row[t.CLAMP]:
                            ops.scale(line, width * channels, 1, 0)
                        if everything:
                            for slot in range(launch[at.SLOTS]):
                                ops.apply(line, y, slot, row, ints, launch, job)
                            if one_by_one:
                                own = place + (y - top) * ints[t.TARGET_Y] * target_kind
                                emit(own, target_kind, line, 1, width, ints, launch, job, streams)
                    if not one_by_one:
                        emit(place, target_kind, lines, count, width, ints, launch, job, streams)
                source, kind, side = target, at.FLOAT32, 1 - side
        fence(0)

    render.__name__ = "render_everything" if everything else "render_resizes"
    return kernel(render, random, steps, t)


# Most pipelines need only the first, which compiles in half the time.
render_resizes, render_everything = _entry(False), _entry(True)
