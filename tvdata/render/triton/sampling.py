"""The weighted sum of input pixels that a resize and a warp both come down to."""

from typing import NamedTuple

import triton.language as tl

from tvdata.plan import steps
from tvdata.plan import table as t
from tvdata.render.triton.language import device_function, loop
from tvdata.render.triton.tile import Pieces, Row, Source, Tile, addresses, clamp, per_channel, whole, zeros


class Taps(NamedTuple):
    """Along one axis, each output pixel reads `count` input pixels from `first` on.

    Tap k lies `distance + k * step` natural filter widths from the centre. Only taps in [0, length)
    count, and of those only the ones in [low, high) are pixels.
    """

    first: tl.tensor
    distance: tl.tensor
    step: tl.tensor
    count: tl.tensor
    low: tl.tensor
    high: tl.tensor
    length: tl.tensor


@device_function
def natural_radius(kernel: tl.tensor) -> tl.tensor:
    return tl.where(kernel == steps.Kernel.NEAREST, 0.5, tl.where(kernel == steps.Kernel.LINEAR, 1.0, 2.0))


@device_function
def fold(index: tl.tensor, low: tl.tensor, high: tl.tensor, repeats_edge: tl.tensor) -> tl.tensor:
    """Return the pixel in [low, high) that mirroring shows at `index`."""
    period = tl.maximum(2 * (high - low - 1 + repeats_edge), 1)
    phase = (index - low) % period
    phase = tl.where(phase < 0, phase + period, phase)
    return low + tl.minimum(phase, period - repeats_edge - phase)


@device_function
def _cubic(d: tl.tensor, a: tl.tensor) -> tl.tensor:
    outer = tl.where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0.0)
    return tl.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, outer)


@device_function
def _tap(taps: Taps, k: tl.tensor, kernel: tl.tensor, CUBIC: tl.constexpr) -> tl.tuple:
    """Return a readable index for tap k, the weight of that pixel, and the weight of the tap."""
    index, d = taps.first + k, tl.abs(taps.distance + k * taps.step)
    if CUBIC:
        sharp = kernel == steps.Kernel.SHARP_CUBIC
        index = tl.where(sharp, clamp(index, 0, taps.length - 1), index)
        weight = _cubic(d, tl.where(sharp, -0.75, -0.5))
    else:
        weight = tl.maximum(1 - d, 0.0)
    readable = clamp(index, taps.low, taps.high - 1)
    counts = index.to(tl.uint32) < taps.length.to(tl.uint32)
    return readable, tl.where(readable == index, weight, 0.0), tl.where(counts, weight, 0.0)


@device_function
def _read(pointer: tl.tensor) -> tl.tensor:
    """Load floats. An integer n is read as the subnormal n * 2**-149, which saves a slow conversion."""
    value = tl.load(pointer)
    if value.dtype != tl.float32:
        value = value.to(tl.uint32).to(tl.float32, bitcast=True)
    return value


@device_function
def _weighted_sum(
    source: Source,
    row: Row,
    tile: Tile,
    down: Taps,
    across: Taps,
    along_c: tl.tensor,
    PLANES: tl.tuple,
    CUBIC: tl.constexpr,
) -> tl.tuple:
    kernel, pixels = whole(row.floats + t.KERNEL), source.origin + tile.channel * along_c
    # Two factors that undo `_read`'s 2**-149 and keep the sums normal numbers.
    before: tl.constexpr = 1.0 if pixels.dtype.element_ty == tl.float32 else 2.0**100
    after: tl.constexpr = 1.0 if pixels.dtype.element_ty == tl.float32 else 2.0**49

    image = [zeros(tile) for _ in PLANES]
    none_y, none_x = tl.full(down.first.shape, 0.0, tl.float32), tl.full(across.first.shape, 0.0, tl.float32)
    real_y, total_y, real_x, total_x = none_y, none_y, none_x, none_x
    for j in loop(down.count):
        y, weight_y, share_y = _tap(down, j, kernel, CUBIC)
        real_y, total_y, real_x, total_x = real_y + weight_y, total_y + share_y, none_x, none_x
        line, lifted = y * source.along_y, weight_y * before
        for i in loop(across.count):
            x, weight_x, share_x = _tap(across, i, kernel, CUBIC)
            real_x, total_x = real_x + weight_x, total_x + share_x
            offset, weight = line + x * source.along_x, lifted * weight_x
            image = [image[p] + weight * _read(addresses(pixels + p * along_c, offset)) for p in PLANES]

    real, total = real_y * real_x, total_y * total_x
    inverse = 1 / tl.where(total == 0, 1.0, total)
    scale = inverse * (after * tl.load(row.floats + t.UNIT))
    missing = tl.where((real_y == total_y) & (real_x == total_x), 0.0, 1 - real * inverse)
    return [plane * scale for plane in image], tl.where(real == 0, 1.0, missing)


@device_function
def _sample_image(
    source: Source, row: Row, tile: Tile, down: Taps, across: Taps, PLANES: tl.tuple
) -> tl.tuple:
    along_c = tl.load(row.ints + t.STRIDE_C)
    # Deciding here keeps the loops free of branches, and gives interleaved channels constant offsets.
    if whole(row.floats + t.KERNEL) >= steps.Kernel.CUBIC:
        image, missing = _weighted_sum(source, row, tile, down, across, along_c, PLANES, True)
    elif len(PLANES) == 3 and along_c == 1:
        image, missing = _weighted_sum(source, row, tile, down, across, 1, PLANES, False)
    else:
        image, missing = _weighted_sum(source, row, tile, down, across, along_c, PLANES, False)
    return image, missing


@device_function
def _share(taps: Taps, kernel: tl.tensor) -> tl.tensor:
    """Return the share of an axis's weight that meets a pixel."""
    real, total = tl.full(taps.first.shape, 0.0, tl.float32), tl.full(taps.first.shape, 0.0, tl.float32)
    for k in loop(taps.count):
        if kernel >= steps.Kernel.CUBIC:
            _index, weight, share = _tap(taps, k, kernel, True)
        else:
            _index, weight, share = _tap(taps, k, kernel, False)
        real, total = real + weight, total + share
    return tl.where(real == 0, 0.0, tl.where(real == total, 1.0, real / tl.where(total == 0, 1.0, total)))


@device_function
def _narrowed(taps: Taps, edges: tl.tensor) -> Taps:
    return Taps(taps.first, taps.distance, taps.step, taps.count, whole(edges), whole(edges + 1), taps.length)


@device_function
def _meets(taps: Taps) -> tl.tensor:
    return (taps.first < taps.high) & (taps.first + taps.count > taps.low) & (taps.low < taps.high)


@device_function
def _sample_pieces(
    source: Source, pieces: Pieces, row: Row, tile: Tile, down: Taps, across: Taps, PLANES: tl.tuple
) -> tl.tuple:
    """Add up what the taps meet of each piece. Most tiles lie on one, and read no other."""
    kernel = whole(row.floats + t.KERNEL)
    real = _share(down, kernel) * _share(across, kernel)
    image, between = [zeros(tile) for _ in PLANES], real
    for number in loop(pieces.count):
        piece = pieces.start + number * t.PIECE_COLUMNS
        own_down, own_across = _narrowed(down, piece + t.PIECE_TOP), _narrowed(across, piece + t.PIECE_LEFT)
        if tl.max((_meets(own_down) & _meets(own_across)).to(tl.int32)) != 0:
            own = Source(
                source.origin + tl.load(piece + t.PIECE_ORIGIN),
                tl.load(piece + t.PIECE_Y).to(source.along_y.dtype),
                tl.load(piece + t.PIECE_X).to(source.along_x.dtype),
            )
            part, missing = _sample_image(own, row, tile, own_down, own_across, PLANES)
            image = [tl.where(missing == 1, image[p], image[p] + part[p]) for p in PLANES]
            between -= 1 - missing
    blank = per_channel(pieces.blank, tile, PLANES)
    return [
        tl.where(tl.abs(between) > 1e-6, image[p] + between * blank[p], image[p]) for p in PLANES
    ], 1 - real


@device_function
def sample(
    source: Source, pieces: Pieces | None, row: Row, tile: Tile, down: Taps, across: Taps, PLANES: tl.tuple
) -> tl.tuple:
    """Return the planes that the taps add up to, and the share of their weight that met no pixel."""
    if pieces is None:
        image, missing = _sample_image(source, row, tile, down, across, PLANES)
    else:
        image, missing = _sample_pieces(source, pieces, row, tile, down, across, PLANES)
    return image, missing
