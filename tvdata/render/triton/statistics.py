"""The kernel that measures whole input images for the ops that need it.

One program measures one channel of one image, so that sums have a fixed order and nothing needs zeroing.
It writes a record of `LEVELS` floats: the mean, or the least and greatest value, or an equalising curve.
"""

import triton.language as tl

from tvdata.plan import steps
from tvdata.plan import table as t
from tvdata.render.triton.language import CONSTANTS, device_function, kernel, loop
from tvdata.render.triton.tile import Row, first_pixel, saturate, whole

LEVELS = tl.constexpr(256)


@device_function
def level(value: tl.tensor) -> tl.tensor:
    """Return the nearest 8-bit level, as a float."""
    return tl.floor(saturate(value) * 255 + 0.5)


@device_function
def level_index(value: tl.tensor) -> tl.tensor:
    """Return the nearest 8-bit level, as an index that is in range even for a NaN."""
    return level(value).to(tl.int32) & 255


@device_function
def _block(plane: tl.tuple, start: tl.tensor, BLOCK: tl.constexpr) -> tl.tuple:
    """Return a block of a plane's values, in which the last one repeats, and which of them are its own."""
    pixels, count, stride, unit = plane
    places = start + tl.arange(0, BLOCK)
    return tl.load(pixels + tl.minimum(places, count - 1).to(tl.int64) * stride) * unit, places < count


@device_function
def _write_mean(record: tl.tensor, plane: tl.tuple, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    total = tl.full((BLOCK,), 0.0, tl.float32)
    for start in loop(0, count, BLOCK):
        values, own = _block(plane, start, BLOCK)
        total += tl.where(own, values, 0.0)
    tl.store(record, tl.sum(total) / count)


@device_function
def _write_range(record: tl.tensor, plane: tl.tuple, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    low = _block(plane, 0, BLOCK)[0]
    high = low
    for start in loop(BLOCK, count, BLOCK):
        values = _block(plane, start, BLOCK)[0]
        low = tl.minimum(low, values, propagate_nan=tl.PropagateNan.ALL)
        high = tl.maximum(high, values)
    # Triton's reductions skip a NaN. Torch's do not, and then the image stays as it is.
    has_nan = tl.max((low != low).to(tl.int32)) != 0
    tl.store(record, tl.where(has_nan, float("inf"), tl.min(low)))
    tl.store(record + 1, tl.max(high))


@device_function
def _write_curve(record: tl.tensor, plane: tl.tuple, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    levels, counts = tl.arange(0, LEVELS), tl.full((LEVELS,), 0, tl.int32)
    for start in loop(0, count, BLOCK):
        values, own = _block(plane, start, BLOCK)
        counts += tl.histogram(tl.where(own, level_index(values), 0), LEVELS)
    counts -= tl.where(levels == 0, (BLOCK - count % BLOCK) % BLOCK, 0)
    below = tl.cumsum(counts) - counts
    step = tl.max(tl.where(counts > 0, below, 0)) // 255
    curve = tl.minimum((below + step // 2) // tl.maximum(step, 1), 255)
    tl.store(record + levels, tl.where(step > 0, curve, levels) * (1 / 255))


@kernel
def measure(
    source: tl.tensor,
    records: tl.tensor,
    floats: tl.tensor,
    ints: tl.tensor,
    float_columns: tl.tensor,
    int_columns: tl.tensor,
    channels: tl.tensor,
    ops_at: tl.tensor,
    slots: tl.tensor,
    op_columns: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    tl.static_assert(CONSTANTS >= 0)
    program = tl.program_id(0)
    number, record = (program // channels).to(tl.int64), records + program.to(tl.int64) * LEVELS
    row = Row(floats + number * float_columns, ints + number * int_columns)
    count = whole(row.floats + t.HEIGHT) * whole(row.floats + t.WIDTH)
    plane = first_pixel(source, row) + program % channels, count, channels, tl.load(row.floats + t.UNIT)
    for slot in loop(slots):
        code = whole(row.floats + ops_at + slot * op_columns)
        if code == steps.Opcode.CONTRAST:
            _write_mean(record, plane, count, BLOCK)
        elif code == steps.Opcode.AUTOCONTRAST:
            _write_range(record, plane, count, BLOCK)
        elif code == steps.Opcode.EQUALIZE:
            _write_curve(record, plane, count, BLOCK)
