"""The ops that depend on where a pixel is. `numbers` points to an op's parameters."""

import triton.language as tl

from tvdata.plan import random
from tvdata.plan import table as t
from tvdata.render.triton.language import device_function
from tvdata.render.triton.tile import Row, Tile, addresses, per_channel, saturate, whole


@device_function
def _mix(h: tl.tensor) -> tl.tensor:
    h = (h ^ (h >> 16)) * t.MIX_FIRST
    h = (h ^ (h >> 15)) * t.MIX_SECOND
    return h ^ (h >> 16)


@device_function
def _noise(quantiles: tl.tensor, seeds: tl.tensor, row: Row, tile: Tile, PLANES: tl.tuple) -> tl.tuple:
    place = (tile.y * whole(row.floats + t.WIDTH) + tile.x) * tile.channels + tile.channel
    start, second = (place + whole(seeds)).to(tl.uint32), whole(seeds + 1).to(tl.uint32)
    bits = [_mix(_mix(start + p) ^ second) for p in PLANES]
    return [tl.load(addresses(quantiles, (each >> (32 - random.NOISE_BITS)).to(tl.int32))) for each in bits]


@device_function
def _inside(area: tl.tensor, tile: Tile) -> tl.tensor:
    down = (tile.y >= whole(area)) & (tile.y < whole(area + 2))
    return down & (tile.x >= whole(area + 1)) & (tile.x < whole(area + 3))


@device_function
def add_noise(
    image: tl.tuple, numbers: tl.tensor, quantiles: tl.tensor, row: Row, tile: Tile, PLANES: tl.tuple
) -> tl.tuple:
    noise = _noise(quantiles, numbers, row, tile, PLANES)
    image = [image[p] + (tl.load(numbers + 2) + tl.load(numbers + 3) * noise[p]) for p in PLANES]
    if tl.load(numbers + 4) != 0:
        image = [saturate(plane) for plane in image]
    return image


@device_function
def erase(
    image: tl.tuple, numbers: tl.tensor, quantiles: tl.tensor, row: Row, tile: Tile, PLANES: tl.tuple
) -> tl.tuple:
    noise, pairs = _noise(quantiles, numbers + 4, row, tile, PLANES), numbers + 6 + 2 * tile.channel
    values = [tl.load(pairs + 2 * p) + tl.load(pairs + 2 * p + 1) * noise[p] for p in PLANES]
    inside = _inside(numbers, tile)
    return [tl.where(inside, values[p], image[p]) for p in PLANES]


@device_function
def paste(
    image: tl.tuple, numbers: tl.tensor, pasted: tl.tensor, row: Row, tile: Tile, PLANES: tl.tuple
) -> tl.tuple:
    weight, width = tl.load(numbers + 6), whole(numbers + 7)
    inside, fill = _inside(numbers, tile), per_channel(row.floats + t.FILL, tile, PLANES)
    line = pasted + (tile.y - whole(numbers + 4)).to(tl.int64) * (width * tile.channels)
    pixel = addresses(line, (tile.x - whole(numbers + 5)) * tile.channels + tile.channel)
    over = [tl.load(pixel + p, tl.where(width == 0, False, inside), fill[p]) for p in PLANES]
    if weight != 1:
        over = [image[p] * (1 - weight) + over[p] * weight for p in PLANES]
    if weight != 0:
        image = [tl.where(inside, over[p], image[p]) for p in PLANES]
    return image
