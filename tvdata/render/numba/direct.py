"""Reading rows that do not resample: a crop, a mirror or a turn, with constant padding."""

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import (
    ahead,
    bytes_at,
    floats_at,
    load,
    load_mirrored_planes,
    load_mirrored_rgb,
    load_planes,
    reverse,
    store,
    words_at,
)
from tvdata.plan import table as t
from tvdata.plan.steps import Border, Kernel
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Area, Pointer, Strides, Vector
from tvdata.render.numba.lines import prefetch_lines

_NEAREST, _CONSTANT = int(Kernel.NEAREST), int(Border.CONSTANT)


@inline
def applies(row: Pointer) -> bool:
    """Tell whether each pixel of a `COPY` or `RESIZE` row is fill or the next pixel of the input."""
    return bool(
        (row[t.KERNEL] == _NEAREST)
        & (row[t.BORDER] == _CONSTANT)
        & (row[t.AXIS_Y + t.SCALE] == 1)
        & (row[t.AXIS_X + t.SCALE] == 1)
        & (row[t.AXIS_Y + t.SHIFT] == 0)
        & (row[t.AXIS_X + t.SHIFT] == 0)
    )


@inline
def shown(axis: Pointer) -> tuple[int, int]:
    """Return the range of output pixels that show input."""
    low, high = (
        int((axis[t.LOW] - axis[t.START]) * axis[t.DIRECTION]),
        int((axis[t.HIGH] - axis[t.START]) * axis[t.DIRECTION]),
    )
    if axis[t.DIRECTION] < 0:
        low, high = high, low
    return max(low, int(axis[t.SHOWN_LOW])), min(high, int(axis[t.SHOWN_HIGH]))


@inline
def _store_three(out: Pointer, i: int, vectors: tuple[Vector, Vector, Vector], unit: float) -> None:
    store(out, i, vectors[0] * unit)
    store(out, i + 8, vectors[1] * unit)
    store(out, i + 16, vectors[2] * unit)


@part
def _convert(
    out: Pointer,
    pitch: int,
    source: Pointer,
    strides: Strides,
    lines: int,
    width: int,
    channels: int,
    unit: float,
) -> None:
    along_y, along_x, along_c = strides
    count, last, dense = width * channels, width - 8, (along_c == 1) | (channels == 1)
    # The last vector of a line overlaps the one before it, so nothing beyond the line is read or written.
    for _ in range(lines):
        if last >= 0 and dense and along_x == channels:
            for i in range(0, count - 8, 8):
                store(out, i, load(source, i) * unit)
            store(out, count - 8, load(source, count - 8) * unit)
        elif last >= 0 and channels == 3 and dense and along_x == -3:
            for block in range(0, width, 8):
                x = min(block, last)
                _store_three(out, 3 * x, load_mirrored_rgb(source, -3 * x - 21, 8), unit)
        elif last >= 0 and channels == 3 and along_x == 1:
            for block in range(0, width, 8):
                x = min(block, last)
                _store_three(out, 3 * x, load_planes(source, x, along_c), unit)
        elif last >= 0 and channels == 3 and along_x == -1:
            for block in range(0, width, 8):
                x = min(block, last)
                _store_three(out, 3 * x, load_mirrored_planes(source, -x - 7, along_c), unit)
        elif last >= 0 and channels == 1 and along_x == -1:
            for block in range(0, width, 8):
                x = min(block, last)
                store(out, x, reverse(load(source, -x - 7)) * unit)
        else:
            for c in range(channels):
                for x in range(width):
                    out[x * channels + c] = source[x * along_x + c * along_c] * unit
        out, source = ahead(out, pitch), ahead(source, along_y)


@part
def convert(
    out: Pointer,
    pitch: int,
    address: int,
    kind: int,
    strides: Strides,
    lines: int,
    width: int,
    channels: int,
    unit: float,
) -> None:
    """Write input pixels times `unit` as interleaved lines, `pitch` apart. `strides` are along y, x and c."""
    if kind == at.UINT8:
        _convert(out, pitch, bytes_at(address), strides, lines, width, channels, unit)
    elif kind == at.FLOAT32:
        _convert(out, pitch, floats_at(address), strides, lines, width, channels, unit)
    else:
        _convert(out, pitch, words_at(address), strides, lines, width, channels, unit)


@inline
def _pixel(axis: Pointer, output: int) -> int:
    return int(axis[t.START]) + output if axis[t.DIRECTION] > 0 else int(axis[t.START]) - 1 - output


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
) -> None:
    """Read the part of `lines` lines from `y` on that lies in `area`."""
    _, bottom, left, right = area
    down, across = ahead(row, t.AXIS_Y), ahead(row, t.AXIS_X)
    address += (_pixel(down, y) * ints[t.STRIDE_Y] + _pixel(across, left) * ints[t.STRIDE_X]) * kind
    strides = (
        ints[t.STRIDE_Y] * int(down[t.DIRECTION]),
        ints[t.STRIDE_X] * int(across[t.DIRECTION]),
        ints[t.STRIDE_C],
    )
    later = min(bottom - y - at.BLOCK, lines)
    prefetch_lines(address + at.BLOCK * strides[0] * kind, kind, strides, later, right - left, channels)
    convert(out, job[at.PITCH], address, kind, strides, lines, right - left, channels, row[t.UNIT])
