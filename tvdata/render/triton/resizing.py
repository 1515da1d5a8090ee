"""Reading a tile as it is, or through crops, pads, flips and one resize."""

import triton.language as tl

from tvdata.plan import steps
from tvdata.plan import table as t
from tvdata.render.triton.language import device_function
from tvdata.render.triton.sampling import Taps, fold, natural_radius, sample
from tvdata.render.triton.tile import Pieces, Row, Source, Tile, addresses, clamp, per_channel, whole


@device_function
def _beyond_edge(index: tl.tensor, low: tl.tensor, high: tl.tensor, border: tl.tensor) -> tl.tensor:
    if border == steps.Border.EDGE:
        index = clamp(index, low, high - 1)
    elif border != steps.Border.CONSTANT:
        index = fold(index, low, high, (border == steps.Border.SYMMETRIC).to(tl.int32))
    return index


@device_function
def _taps(row: Row, axis: tl.tensor, output: tl.tensor) -> Taps:
    low, high, length = whole(axis + t.LOW), whole(axis + t.HIGH), whole(axis + t.LENGTH)
    position = tl.load(axis + t.START) + tl.load(axis + t.DIRECTION) * (output + 0.5)
    centre = position * tl.load(axis + t.SCALE) + tl.load(axis + t.SHIFT)
    kernel, spread = whole(row.floats + t.KERNEL), tl.load(axis + t.SPREAD)
    radius = natural_radius(kernel) * spread
    if kernel == steps.Kernel.NEAREST:
        first = clamp(tl.floor(centre).to(tl.int32), 0, length - 1)
        first, step = _beyond_edge(first, low, high, whole(row.floats + t.BORDER)), 0 * spread
    else:
        first, step = tl.floor(centre - radius + 0.5).to(tl.int32), 1 / spread
    count = tl.where(high > low, tl.ceil(2 * radius).to(tl.int32), 0)
    return Taps(first, (first + 0.5 - centre) * step, step, count, low, high, length)


@device_function
def _shown(axis: tl.tensor, output: tl.tensor) -> tl.tensor:
    return (output >= whole(axis + t.SHOWN_LOW)) & (output < whole(axis + t.SHOWN_HIGH))


@device_function
def copy(source: Source, row: Row, tile: Tile, PLANES: tl.tuple) -> tl.tuple:
    along_c, unit = tl.load(row.ints + t.STRIDE_C), tl.load(row.floats + t.UNIT)
    line, offset = source.origin + tile.channel * along_c + tile.y * source.along_y, tile.x * source.along_x
    return [tl.load(addresses(line + p * along_c, offset)).to(tl.float32) * unit for p in PLANES]


@device_function
def resize(source: Source, pieces: Pieces | None, row: Row, tile: Tile, PLANES: tl.tuple) -> tl.tuple:
    axis_y, axis_x = row.floats + t.AXIS_Y, row.floats + t.AXIS_X
    down, across = _taps(row, axis_y, tile.y), _taps(row, axis_x, tile.x)
    image, missing = sample(source, pieces, row, tile, down, across, PLANES)
    covered = _shown(axis_y, tile.y) & _shown(axis_x, tile.x) & (missing != 1)
    fill = per_channel(row.floats + t.FILL, tile, PLANES)
    return [tl.where(covered, image[p] + missing * fill[p], fill[p]) for p in PLANES]
