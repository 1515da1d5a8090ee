"""What one program works on: a row of the tables, and a tile of that row's output image.

A tile's values are a tuple of 2-D planes, numbered by `PLANES`. An RGB image has three, which share
their addresses and weights. Any other has one, whose columns run over x and channels together.
"""

from typing import NamedTuple

import triton.language as tl

from tvdata.plan import table as t
from tvdata.render.triton.language import device_function


class Row(NamedTuple):
    """Pointers to one image's row of each table."""

    floats: tl.tensor
    ints: tl.tensor


class Source(NamedTuple):
    """A pointer to input pixel (0, 0), and the strides along y and x, in the dtype that offsets need."""

    origin: tl.tensor
    along_y: tl.tensor
    along_x: tl.tensor


class Pieces(NamedTuple):
    """Pointers to a row's `count` records of pieces, and to the colour between them."""

    start: tl.tensor
    count: tl.tensor
    blank: tl.tensor


class Section(NamedTuple):
    """A pointer to `count` records of `columns` floats each: a row's clips, ops or axes of taps."""

    start: tl.tensor
    count: tl.tensor
    columns: tl.tensor


class Tile(NamedTuple):
    """Output pixels from row `top` on. Those beyond the image's edge repeat the ones on it.

    `y` is a column vector and `x` a row vector. Plane p holds channel `channel + p` of `channels`.
    """

    top: tl.tensor
    y: tl.tensor
    x: tl.tensor
    channel: tl.tensor
    channels: tl.tensor


@device_function
def whole(pointer: tl.tensor) -> tl.tensor:
    return tl.load(pointer).to(tl.int32)


@device_function
def clamp(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@device_function
def saturate(value: tl.tensor) -> tl.tensor:
    """Clamp to 0..1, and keep a NaN, as torch does."""
    return tl.clamp(value, 0.0, 1.0, propagate_nan=tl.PropagateNan.ALL)


@device_function
def zeros(tile: Tile) -> tl.tensor:
    return tl.full((tile.y.shape[0], tile.x.shape[1]), 0.0, tl.float32)


@device_function
def addresses(start: tl.tensor, offsets: tl.tensor) -> tl.tensor:
    """Return the tile `start + offsets`, marked so that a warp's threads lie along x.

    Triton 3.6 lays them along y unless it believes x to be the more contiguous. The claim cannot widen
    an access, because no pointer is known to be aligned.
    """
    return tl.max_contiguous(start + offsets, (1, 2))


@device_function
def per_channel(values: tl.tensor, tile: Tile, PLANES: tl.tuple) -> tl.tuple:
    """Return each plane's entry of an array with one value per channel."""
    return [tl.load(values + tile.channel + p) for p in PLANES]


@device_function
def first_pixel(source: tl.tensor, row: Row) -> tl.tensor:
    """Return the address of input pixel (0, 0), which itself may not be readable."""
    return source + (tl.load(row.ints + t.SOURCE) + tl.load(row.ints + t.OFFSET))


@device_function
def source_of(pixels: tl.tensor, row: Row, OFFSETS: tl.constexpr) -> Source:
    along_y, along_x = tl.load(row.ints + t.STRIDE_Y), tl.load(row.ints + t.STRIDE_X)
    return Source(first_pixel(pixels, row), along_y.to(OFFSETS), along_x.to(OFFSETS))


@device_function
def tile_at(
    row: Row, top: tl.tensor, down: tl.tensor, columns: tl.tensor, channels: tl.tensor, RGB: tl.constexpr
) -> Tile:
    """Return the tile of rows `top + down` and of `columns`, which follow the target's order in memory."""
    y, width = tl.minimum(top + down, whole(row.floats + t.HEIGHT) - 1), whole(row.floats + t.WIDTH)
    if RGB:
        tile = Tile(top, y, tl.minimum(columns, width - 1), 0, 3)
    else:
        columns = tl.minimum(columns, width * channels - 1)
        planar = tl.load(row.ints + t.TARGET_X) == 1
        period = tl.where(planar, width, channels)
        slow, fast = columns // period, columns % period
        tile = Tile(top, y, tl.where(planar, fast, slow), tl.where(planar, slow, fast), channels)
    return tile


@device_function
def store(target: tl.tensor, row: Row, tile: Tile, left: tl.tensor, image: tl.tuple, kept: tl.tensor) -> None:
    """Write the first `kept` channels of a tile whose columns start at `left`."""
    height, width = whole(row.floats + t.HEIGHT), whole(row.floats + t.WIDTH)
    if len(image) == 3:
        # As (red, green, blue, unused), so that neighbouring threads write neighbouring elements.
        values = tl.join(tl.join(image[0], image[2]), tl.join(image[1], image[1]))
        values = tl.reshape(values, (tile.y.shape[0], 4 * tile.x.shape[1]))
        across = tl.arange(0, 4 * tile.x.shape[1])[None, :]
        x, channel = left + across // 4, across % 4
        inside = x < width
    else:
        values, x, channel = image[0], tile.x, tile.channel
        inside = left + tl.arange(0, tile.x.shape[1])[None, :] < width * tile.channels
    down, along_y = tl.arange(0, tile.y.shape[0])[:, None], tl.load(row.ints + t.TARGET_Y)
    target += tl.load(row.ints + t.TARGET) + tile.top * along_y
    target += x * whole(row.ints + t.TARGET_X) + channel * tl.load(row.ints + t.TARGET_C)
    tl.store(
        addresses(target, down * along_y), values, inside & (channel < kept) & (down < height - tile.top)
    )
