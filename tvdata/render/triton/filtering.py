"""Reading a tile through a separable convolution with reflected edges."""

import triton.language as tl

from tvdata.plan import table as t
from tvdata.render.triton.language import device_function, loop
from tvdata.render.triton.sampling import fold
from tvdata.render.triton.tile import Row, Section, Source, Tile, addresses, clamp, whole, zeros


@device_function
def _pixels(source: Source, tile: Tile, y: tl.tensor, x: tl.tensor, PLANES: tl.tuple) -> tl.tuple:
    pixel = addresses(source.origin + y * source.along_y, x * tile.channels + tile.channel)
    return [tl.load(pixel + p) for p in PLANES]


@device_function
def _across(
    source: Source, row: Row, tile: Tile, y: tl.tensor, middle: tl.tensor, PLANES: tl.tuple
) -> tl.tuple:
    """Return input rows `y`, convolved along x with the taps around `middle`."""
    radius, width = whole(row.floats + t.RADIUS_X), whole(row.floats + t.WIDTH)
    image = [zeros(tile) for _ in PLANES]
    for tap in loop(-radius, radius + 1):
        pixels = _pixels(source, tile, y, fold(tile.x + tap, 0, width, 0), PLANES)
        image = [image[p] + tl.load(middle + tap) * pixels[p] for p in PLANES]
    return image


@device_function
def convolve(source: Source, row: Row, taps: Section, tile: Tile, PLANES: tl.tuple) -> tl.tuple:
    """Convolve bands of as many input rows as the tile has along x, and add up their rows along y."""
    rows: tl.constexpr = tile.y.shape[0]
    height, width = whole(row.floats + t.HEIGHT), whole(row.floats + t.WIDTH)
    radius_y, radius_x = whole(row.floats + t.RADIUS_Y), whole(row.floats + t.RADIUS_X)
    down, middle = tl.arange(0, rows)[:, None], taps.start + taps.columns // 2
    image = [zeros(tile) for _ in PLANES]
    for start in loop(-radius_y, radius_y + rows, rows):
        y = fold(tile.top + start + down, 0, height, 0)
        band = _across(source, row, tile, y, middle + taps.columns, PLANES)
        for tap in loop(tl.maximum(start - rows + 1, -radius_y), tl.minimum(start + rows, radius_y + 1)):
            line, weight = tl.broadcast_to(down + (tap - start), band[0].shape), tl.load(middle + tap)
            held = clamp(line, 0, rows - 1)
            image = [
                image[p] + tl.where(held == line, weight * tl.gather(band[p], held, 0), 0.0) for p in PLANES
            ]

    own, centre = _pixels(source, tile, tile.y, tile.x, PLANES), tl.load(row.floats + t.CENTRE)
    rim = (tl.minimum(tile.y, height - 1 - tile.y) < radius_y) | (
        tl.minimum(tile.x, width - 1 - tile.x) < radius_x
    )
    kept, unit = tl.where(tl.load(row.floats + t.KEEP_BORDER) == 0, False, rim), tl.load(row.floats + t.UNIT)
    return [tl.where(kept, own[p], image[p] + centre * own[p]) * unit for p in PLANES]
