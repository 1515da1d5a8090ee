"""Reading an input that lies in pieces: the images of a mosaic, whose canvas does not exist."""

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import address_of, ahead, floats_at, load, longs_at, store
from tvdata.plan import table as t
from tvdata.render.numba import layout as at
from tvdata.render.numba.direct import convert
from tvdata.render.numba.layout import Pointer
from tvdata.render.numba.lines import combine, prefetch_lines, repeat


@inline
def _piece(number: int, job: Pointer) -> Pointer:
    return ahead(longs_at(job[at.ROW_PIECES]), number * t.PIECE_COLUMNS)


@inline
def run_forwards(ints: Pointer, launch: Pointer) -> bool:
    """Tell whether the lines of all of a row's pieces follow the order of memory."""
    forwards = True
    for number in range(launch[at.PIECES]):
        piece = ahead(ints, launch[at.PIECES_AT] + number * t.PIECE_COLUMNS)
        forwards &= piece[t.PIECE_X] == launch[at.CHANNELS]
    return bool(forwards)


@part
def select(source: int, row: Pointer, ints: Pointer, launch: Pointer, job: Pointer) -> None:
    """Make a row's pieces, whose origins count from `source`, those that the other functions here read."""
    job[at.PIECE_SOURCE] = source
    job[at.ROW_PIECES], job[at.PIECE_COUNT] = address_of(ahead(ints, launch[at.PIECES_AT])), launch[at.PIECES]
    width = max(int(row[t.AXIS_X + t.HIGH] - row[t.AXIS_X + t.LOW]), at.SPAN)
    repeat(floats_at(job[at.BLANK]), ahead(row, launch[at.BLANK_AT]), launch[at.CHANNELS], width)


@part
def assemble(row: Pointer, ints: Pointer, channels: int, job: Pointer) -> int:
    """Put the input's window together, with the row's strides. Return the address of its pixel (0, 0)."""
    top, bottom = int(row[t.AXIS_Y + t.LOW]), int(row[t.AXIS_Y + t.HIGH])
    left, pitch, window = int(row[t.AXIS_X + t.LOW]), ints[t.STRIDE_Y], job[at.IMAGES + 2]
    origin = window - 4 * (top * pitch + left * channels)
    for band in range(top, bottom, at.BLOCK):  # The pieces are laid while the blank is in the cache.
        end, out = min(band + at.BLOCK, bottom), floats_at(window + 4 * (band - top) * pitch)
        convert(out, pitch, job[at.BLANK], at.FLOAT32, (0, 1, 1), end - band, pitch, 1, 1.0)
        for number in range(job[at.PIECE_COUNT]):
            piece = _piece(number, job)
            y, x = max(piece[t.PIECE_TOP], band), piece[t.PIECE_LEFT]
            out, strides = (
                floats_at(origin + 4 * (y * pitch + x * channels)),
                (piece[t.PIECE_Y], piece[t.PIECE_X], 1),
            )
            address = job[at.PIECE_SOURCE] + 4 * (piece[t.PIECE_ORIGIN] + y * strides[0] + x * strides[1])
            lines, width = min(piece[t.PIECE_BOTTOM], end) - y, piece[t.PIECE_RIGHT] - x
            convert(out, pitch, address, at.FLOAT32, strides, lines, width, channels, 1.0)
    job[at.PIECE_COUNT] = 0
    return origin  # type: ignore[no-any-return]


@inline
def extent(top: int, bottom: int, job: Pointer) -> tuple[int, int]:
    """Return the range of columns outside which the lines in [top, bottom) are blank."""
    left, right = 1 << 62, 0
    for number in range(job[at.PIECE_COUNT]):
        piece = _piece(number, job)
        if (piece[t.PIECE_TOP] < bottom) & (top < piece[t.PIECE_BOTTOM]):
            left, right = min(left, piece[t.PIECE_LEFT]), max(right, piece[t.PIECE_RIGHT])
    return left, right


@inline
def show_blank(out: Pointer, pitch: int, lines: int, count: int, job: Pointer) -> None:
    """Write `count` values of the blank colour, or up to seven more, to each of `lines` lines."""
    for i in range(0, count, 8):
        vector = load(floats_at(job[at.BLANK]), i)
        for n in range(lines):
            store(out, n * pitch + i, vector)


@part
def combine_lines(
    out: Pointer,
    y: int,
    x: int,
    high: int,
    taps: Pointer,
    pitch: int,
    later: int,
    channels: int,
    job: Pointer,
) -> None:
    """Sum columns [x, high) of the lines from `y` on, by weights that lie `pitch` apart.

    The pieces must run forwards. The sum goes in stretches within which no line passes from one piece to
    another. The lines that lie `later` further down are fetched into the cache meanwhile.
    """
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    while x < high:
        end, used, step = high, 0, 0
        for tap in range(job[at.TAPS_Y]):
            offsets[used], weights[used] = (job[at.BLANK] - job[at.PIECE_SOURCE]) // 4, taps[tap * pitch]
            for number in range(job[at.PIECE_COUNT]):
                piece = _piece(number, job)
                if piece[t.PIECE_TOP] <= y + tap < piece[t.PIECE_BOTTOM] and x < piece[t.PIECE_RIGHT]:
                    if x < piece[t.PIECE_LEFT]:
                        end = min(end, piece[t.PIECE_LEFT])
                    else:
                        end, step = min(end, piece[t.PIECE_RIGHT]), piece[t.PIECE_Y]
                        offsets[used] = piece[t.PIECE_ORIGIN] + (y + tap) * step + x * channels
            used += weights[used] != 0
        count = (end - x) * channels
        combine(out, job[at.PIECE_SOURCE], at.FLOAT32, 1, count, job, max(used, 1), later * step)
        out, x = ahead(out, count), end


@part
def prefetch_line(y: int, channels: int, job: Pointer) -> None:
    for number in range(job[at.PIECE_COUNT]):
        piece = _piece(number, job)
        if piece[t.PIECE_TOP] <= y < piece[t.PIECE_BOTTOM]:
            left = piece[t.PIECE_LEFT]
            address = job[at.PIECE_SOURCE] + 4 * (
                piece[t.PIECE_ORIGIN] + y * piece[t.PIECE_Y] + left * channels
            )
            prefetch_lines(address, at.FLOAT32, (0, channels, 1), 1, piece[t.PIECE_RIGHT] - left, channels)
