"""Reading a tile through a displacement, a projective map and the canvases that it passed."""

import triton.language as tl

from tvdata.plan import steps
from tvdata.plan import table as t
from tvdata.render.triton.language import device_function, loop
from tvdata.render.triton.sampling import Taps, natural_radius, sample
from tvdata.render.triton.tile import (
    Pieces,
    Row,
    Section,
    Source,
    Tile,
    addresses,
    clamp,
    per_channel,
    whole,
    zeros,
)


@device_function
def _affine(entries: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.load(entries) * x + tl.load(entries + 1) * y + tl.load(entries + 2)


@device_function
def _project(matrix: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tuple:
    """Return the mapped x and y, and the depth, which is positive for a point in front of the view."""
    depth = _affine(matrix + 6, x, y)
    inverse = 1 / tl.maximum(depth, 1e-9)
    return _affine(matrix, x, y) * inverse, _affine(matrix + 3, x, y) * inverse, depth


@device_function
def _nodes(output: tl.tensor, spacing: tl.tensor, count: tl.tensor) -> tl.tuple:
    """Return the grid nodes on both sides of each output pixel, and how far it is towards the second."""
    place = tl.minimum(output / spacing, count - 1.0)
    low = place.to(tl.int32)
    return low, tl.minimum(low + 1, count - 1), place - low


@device_function
def _between(first: tl.tensor, second: tl.tensor, part: tl.tensor) -> tl.tensor:
    return first + (second - first) * part


@device_function
def _displacement(grid: tl.tensor, row: Row, tile: Tile) -> tl.tensor:
    """Interpolate the component of the row's grid that starts at `grid`."""
    width, spacing = whole(row.floats + t.GRID_WIDTH), tl.load(row.floats + t.GRID_SPACING)
    top, bottom, down = _nodes(tile.y, spacing, whole(row.floats + t.GRID_HEIGHT))
    left, right, across = _nodes(tile.x, spacing, width)
    above, below = grid + 2 * width * top, grid + 2 * width * bottom
    on_left = _between(tl.load(addresses(above, 2 * left)), tl.load(addresses(below, 2 * left)), down)
    on_right = _between(tl.load(addresses(above, 2 * right)), tl.load(addresses(below, 2 * right)), down)
    return _between(on_left, on_right, across)


@device_function
def _within(place: tl.tensor, size: tl.tensor, slope: tl.tensor) -> tl.tensor:
    rise, fall = clamp(place * slope + 0.5, 0.0, 1.0), clamp((size - place) * slope + 0.5, 0.0, 1.0)
    hard = tl.where((place >= 0) & (place < size), 1.0, 0.0)
    return tl.where(slope >= t.HARD_EDGE, hard, tl.maximum(rise + fall - 1, 0.0))


@device_function
def _coverage(clip: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """Return how much of each output pixel lies on a clip's canvas."""
    on_x, on_y, depth = _project(clip, x, y)
    across = _within(on_x, tl.load(clip + t.CLIP_WIDTH), tl.load(clip + t.CLIP_SLOPE_X))
    down = _within(on_y, tl.load(clip + t.CLIP_HEIGHT), tl.load(clip + t.CLIP_SLOPE_Y))
    return tl.where(depth > 0, across * down, 0.0)


@device_function
def _stretch(matrix: tl.tensor, at: tl.constexpr, centre: tl.tensor, depth: tl.tensor) -> tl.tensor:
    """Return how fast the input coordinate of the matrix's row `at` changes over the output."""
    by_x = tl.load(matrix + at) - centre * tl.load(matrix + 6)
    by_y = tl.load(matrix + at + 1) - centre * tl.load(matrix + 7)
    return tl.sqrt(by_x * by_x + by_y * by_y) / tl.maximum(depth, 1e-9)


@device_function
def _mirrored(position: tl.tensor, length: tl.tensor, border: tl.tensor) -> tl.tensor:
    """Return the position in [0, length] that mirrored copies of an image show at `position`."""
    mirror = tl.where(border == steps.Border.REFLECT, 0.5, 0.0)
    period, distance = tl.maximum(2 * length - 4 * mirror, 1.0), position - mirror
    return tl.abs(distance - tl.floor(distance / period + 0.5) * period) + mirror


@device_function
def _taps(row: Row, axis: tl.tensor, centre: tl.tensor, spread: tl.tensor, widest: tl.tensor) -> Taps:
    low, high, kernel = tl.load(axis + t.LOW), tl.load(axis + t.HIGH), whole(row.floats + t.KERNEL)
    border = whole(row.floats + t.BORDER)
    if border >= steps.Border.REFLECT:
        centre = _mirrored(centre, high, border)
    centre, radius = clamp(centre, low + 0.5, high - 0.5), natural_radius(kernel)
    first = tl.maximum(tl.floor(centre - (radius * spread - 0.5)), low)
    step = tl.where(kernel == steps.Kernel.NEAREST, 0.0, 1 / spread)
    count = tl.minimum(tl.ceil(2 * radius * widest), high - low).to(tl.int32)
    end = high.to(tl.int32)
    return Taps(first.to(tl.int32), (first + 0.5 - centre) * step, step, count, low.to(tl.int32), end, end)


@device_function
def _spreads(row: Row, clips: Section, x: tl.tensor, y: tl.tensor) -> tl.tuple:
    """Return by how much each pixel's filter is widened, along the input's x and y."""
    matrix = row.floats + t.MATRIX
    centre_x, centre_y, depth = _project(matrix, x, y)
    seen = depth > 0
    for number in loop(clips.count):
        clip = clips.start + number * clips.columns
        if tl.load(clip + t.CLIP_WIDTH) != 0:
            seen &= _coverage(clip, x, y) > 0
    stretches = _stretch(matrix, 0, centre_x, depth), _stretch(matrix, 3, centre_y, depth)
    return [tl.where(seen & (stretch > t.WIDEN_ABOVE), stretch, 1.0) for stretch in stretches]


@device_function
def warp(
    source: Source,
    pieces: Pieces | None,
    grids: tl.tensor,
    row: Row,
    clips: Section,
    tile: Tile,
    PLANES: tl.tuple,
) -> tl.tuple:
    x, y = zeros(tile) + (tile.x + 0.5), zeros(tile) + (tile.y + 0.5)
    if tl.load(row.floats + t.GRID_HEIGHT) != 0:
        grid = grids + tl.load(row.ints + t.GRID)
        x, y = x + _displacement(grid, row, tile), y + _displacement(grid + 1, row, tile)

    spread_x, spread_y, widest_x, widest_y = zeros(tile) + 1, zeros(tile) + 1, 1.0, 1.0
    if tl.load(row.floats + t.WIDEN) != 0:
        spread_x, spread_y = _spreads(row, clips, x, y)
        widest_x, widest_y = tl.max(spread_x), tl.max(spread_y)
    centre_x, centre_y, _depth = _project(row.floats + t.MATRIX, x, y)
    down = _taps(row, row.floats + t.AXIS_Y, centre_y, spread_y, widest_y)
    across = _taps(row, row.floats + t.AXIS_X, centre_x, spread_x, widest_x)
    image, _missing = sample(source, pieces, row, tile, down, across, PLANES)

    for number in loop(clips.count):
        clip = clips.start + number * clips.columns
        if tl.load(clip + t.CLIP_WIDTH) != 0:
            covered, fill = _coverage(clip, x, y), per_channel(clip + t.CLIP_FILL, tile, PLANES)
            weight = covered * (1 - tl.load(clip + t.CLIP_RIM) * (1 - covered))
            image = [tl.where(covered > 0, image[p] * weight, 0.0) + (1 - covered) * fill[p] for p in PLANES]
    return image
