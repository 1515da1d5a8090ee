"""The entry points. An image goes through all its passes, a few lines at a time, while it is in the cache."""

from collections.abc import Callable

from tvdata.compiled.jit import kernel
from tvdata.compiled.simd import ahead, fence, floats_at, longs_at
from tvdata.plan import random, steps
from tvdata.plan import table as t
from tvdata.render.numba import convolve, ops, resize, statistics, warp
from tvdata.render.numba import layout as at
from tvdata.render.numba.lines import emit, gather, set_gains, set_single_tap
from tvdata.render.numba.statistics import CONTRAST, EQUALIZE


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
                if everything:
                    for slot in range(launch[at.SLOTS]):
                        code = int(row[launch[at.OPS_AT] + slot * launch[at.OP_COLUMNS]])
                        idle &= code == 0
                        if CONTRAST <= code <= EQUALIZE:
                            statistics.measure(code, floats_at(source), height, width, channels, job)
                    if mode == t.WARP and number == 0:
                        origin, origin_pitch = warp.stage(origin, kind, row, ints, channels, job)
                if idle and number and not last:
                    continue
                if mode == t.COPY and ints[t.STRIDE_X] < 0:
                    mode = t.RESIZE
                taps = resize.prepare(row, job) if mode == t.RESIZE else (0, 0, False)
                target_kind = job[at.TARGET_TYPE] if last else at.FLOAT32
                target = job[at.TARGET] + ints[t.TARGET] * target_kind if last else job[at.IMAGES + side]
                set_gains(row, ints, launch, job)

                for top in range(0, height, at.BLOCK):
                    count = min(at.BLOCK, height - top)
                    if mode == t.RESIZE:
                        resize.read_block(top, count, taps, origin, kind, row, ints, channels, job)
                    for y in range(top, top + count):
                        line = ahead(lines, (y - top) * pitch)
                        if mode == t.COPY:
                            set_single_tap(job, y * ints[t.STRIDE_Y], row[t.UNIT])
                            gather(line, origin, kind, ints, width, channels, job, 1)
                        if everything:
                            if mode == t.WARP:
                                warp.read_line(line, y, origin, origin_pitch, row, ints, launch, job)
                            elif mode == t.FILTER:
                                convolve.read_line(line, y, floats_at(source), row, launch, job)
                        if row[t.CLAMP]:
                            ops.scale(line, width * channels, 1, 0)
                        if everything:
                            for slot in range(launch[at.SLOTS]):
                                ops.apply(line, y, slot, row, ints, launch, job)
                        place = target + y * ints[t.TARGET_Y] * target_kind
                        emit(
                            place, target_kind, line, width, ints, launch, job, last and job[at.STREAMS] != 0
                        )
                source, kind, side = target, at.FLOAT32, 1 - side
        fence(0)

    render.__name__ = "render_everything" if everything else "render_resizes"
    return kernel(render, random, steps, t)


# Most pipelines need only the first, which compiles in a fraction of the time.
render_resizes, render_everything = _entry(False), _entry(True)
