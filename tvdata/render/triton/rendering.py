"""The kernel that renders a pass: one program reads a tile, runs its row's ops and writes it."""

import triton.language as tl

from tvdata.plan import steps
from tvdata.plan import table as t
from tvdata.render.triton.colour import recolour
from tvdata.render.triton.filtering import convolve
from tvdata.render.triton.language import CONSTANTS, device_function, kernel, loop
from tvdata.render.triton.painting import add_noise, erase, paste
from tvdata.render.triton.resizing import copy, resize
from tvdata.render.triton.statistics import LEVELS
from tvdata.render.triton.tile import (
    Pieces,
    Row,
    Section,
    Source,
    Tile,
    per_channel,
    saturate,
    source_of,
    store,
    tile_at,
    whole,
)
from tvdata.render.triton.warping import warp


@device_function
def _read(
    source: Source,
    pieces: Pieces | None,
    grids: tl.tensor,
    row: Row,
    clips: Section,
    taps: Section,
    tile: Tile,
    PLANES: tl.tuple,
    WARPS: tl.constexpr,
    FILTERS: tl.constexpr,
) -> tl.tuple:
    mode = whole(row.floats + t.MODE)
    if FILTERS and mode == t.FILTER:
        image = convolve(source, row, taps, tile, PLANES)
    elif WARPS and mode == t.WARP:
        image = warp(source, pieces, grids, row, clips, tile, PLANES)
    elif pieces is None and mode == t.COPY:
        image = copy(source, row, tile, PLANES)
    else:
        image = resize(source, pieces, row, tile, PLANES)
    if tl.load(row.floats + t.CLAMP) != 0:
        image = [saturate(plane) for plane in image]
    return image


@device_function
def _run_ops(
    image: tl.tuple,
    backdrop: tl.tensor,
    quantiles: tl.tensor,
    records: tl.tensor,
    row: Row,
    ops: Section,
    tile: Tile,
    PLANES: tl.tuple,
) -> tl.tuple:
    for slot in loop(ops.count):
        op = ops.start + slot * ops.columns
        code = whole(op)
        if code == steps.Opcode.NOISE:
            image = add_noise(image, op + 1, quantiles, row, tile, PLANES)
        elif code == steps.Opcode.ERASE:
            image = erase(image, op + 1, quantiles, row, tile, PLANES)
        elif code == steps.Opcode.PASTE:
            image = paste(image, op + 1, backdrop + tl.load(row.ints + t.PASTED + slot), row, tile, PLANES)
        elif code != steps.Opcode.NONE:
            image = recolour(image, code, op + 1, records, tile, PLANES)
    return image


@device_function
def _normalize(
    image: tl.tuple, gains: tl.tensor, biases: tl.tensor, tile: Tile, PLANES: tl.tuple
) -> tl.tuple:
    gain, bias = per_channel(gains, tile, PLANES), per_channel(biases, tile, PLANES)
    return [image[p] * gain[p] + bias[p] for p in PLANES]


@kernel
def render(
    pixels: tl.tensor,
    target: tl.tensor,
    backdrop: tl.tensor,
    grids: tl.tensor,
    quantiles: tl.tensor,
    records: tl.tensor,
    floats: tl.tensor,
    ints: tl.tensor,
    float_columns: tl.tensor,
    int_columns: tl.tensor,
    channels: tl.tensor,
    ops_at: tl.tensor,
    slots: tl.tensor,
    op_columns: tl.tensor,
    clips_at: tl.tensor,
    clips: tl.tensor,
    clip_columns: tl.tensor,
    taps_at: tl.tensor,
    taps: tl.tensor,
    pieces_at: tl.tensor,
    pieces: tl.tensor,
    blank_at: tl.tensor,
    gain_at: tl.tensor,
    bias_at: tl.tensor,
    kept: tl.tensor,
    rows: tl.tensor,
    tiles_across: tl.tensor,
    RGB: tl.constexpr,
    WARPS: tl.constexpr,
    FILTERS: tl.constexpr,
    OPS: tl.constexpr,
    PIECES: tl.constexpr,
    FAR: tl.constexpr,
    TILE_HEIGHT: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    """Axis 0 of the grid numbers the tiles of the largest image, and the other two number the rows."""
    tl.static_assert(CONSTANTS >= 0)
    number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)).to(tl.int64)
    if number >= rows:
        return
    row = Row(floats + number * float_columns, ints + number * int_columns)
    top, left = tl.program_id(0) // tiles_across * TILE_HEIGHT, tl.program_id(0) % tiles_across * TILE_WIDTH
    columns = whole(row.floats + t.WIDTH) * (1 if RGB else channels)
    if (top >= whole(row.floats + t.HEIGHT)) | (left >= columns):
        return
    down, across = tl.arange(0, TILE_HEIGHT)[:, None], tl.arange(0, TILE_WIDTH)[None, :]
    tile = tile_at(row, top, down, left + across, channels, RGB)
    source = source_of(pixels, row, tl.int64 if FAR else tl.int32)

    # An assignment would turn the planes' numbers into run-time values, so they are written out each time.
    canvases, filters = (
        Section(row.floats + clips_at, clips, clip_columns),
        Section(row.floats + taps_at, 2, taps),
    )
    parts = Pieces(row.ints + pieces_at, pieces, row.floats + blank_at) if PIECES else None
    image = _read(
        source, parts, grids, row, canvases, filters, tile, (0, 1, 2) if RGB else (0,), WARPS, FILTERS
    )
    if OPS:
        ops, records = Section(row.floats + ops_at, slots, op_columns), records + number * channels * LEVELS
        image = _run_ops(image, backdrop, quantiles, records, row, ops, tile, (0, 1, 2) if RGB else (0,))
    image = _normalize(image, row.floats + gain_at, row.floats + bias_at, tile, (0, 1, 2) if RGB else (0,))
    store(target, row, tile, left, image, kept)
