"""The ways in which a pass reads its input. Images are float32 HWC."""

import math

import torch
from torch import Tensor

from tvdata.plan import table as t
from tvdata.plan.steps import Border, Kernel
from tvdata.render.torch.row import Row

_RADIUS = {Kernel.LINEAR: 1, Kernel.CUBIC: 2, Kernel.SHARP_CUBIC: 2}


def read(row: Row, source: Tensor, grids: Tensor) -> Tensor:
    """Return the row's output image before its ops."""
    window, mode = _window(row, source), row.whole(t.MODE)
    if mode == t.FILTER:
        return _filter(row, window)
    image = _warp(row, window, grids) if mode == t.WARP else _resize(row, window)
    return image.clamp(0, 1) if row.floats[t.CLAMP] else image


def _range(row: Row, axis: int) -> tuple[int, int]:
    return row.whole(axis + t.LOW), row.whole(axis + t.HIGH)


def _window(row: Row, source: Tensor) -> Tensor:
    """Return the input pixels in [LOW, HIGH) of both axes."""
    if row.launch.pieces:
        return _assembled(row, source)
    y, x = (row.count(high - low) + low for low, high in (_range(row, t.AXIS_Y), _range(row, t.AXIS_X)))
    along_y, along_x, along_c = row.ints[t.STRIDE_Y : t.STRIDE_C + 1]
    places = y[:, None, None] * along_y + x[:, None] * along_x + row.count(row.launch.channels) * along_c
    places += row.ints[t.SOURCE] + row.ints[t.OFFSET]
    if source.dtype == torch.uint16:  # Few operations take this dtype.
        return (source.view(torch.int16)[places].int() & 0xFFFF) * row.floats[t.UNIT]
    return source[places].float() * row.floats[t.UNIT]


def _assembled(row: Row, source: Tensor) -> Tensor:
    """Return the window of an input that lies in pieces."""
    launch, (y, end_y), (x, end_x) = row.launch, _range(row, t.AXIS_Y), _range(row, t.AXIS_X)
    window = row.tensor(launch.blank_at, launch.channels).repeat(end_y - y, end_x - x, 1)
    for at in range(launch.pieces_at, len(row.ints), t.PIECE_COLUMNS):
        top, bottom, left, right, origin, along_y, along_x = row.ints[at : at + t.PIECE_COLUMNS]
        if top < bottom:
            lines, columns = row.count(bottom - top) + top, row.count(right - left) + left
            places = lines[:, None, None] * along_y + columns[:, None] * along_x + row.count(launch.channels)
            places += row.ints[t.SOURCE] + origin
            window[top - y : bottom - y, left - x : right - x] = source[places]
    return window


def _weight(distance: Tensor, kernel: Kernel) -> Tensor:
    d = distance.abs()
    if kernel == Kernel.LINEAR:
        return (1 - d).clamp(min=0)
    a = -0.5 if kernel == Kernel.CUBIC else -0.75
    return torch.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))


def _fold(index: Tensor, low: int, high: int, border: Border) -> Tensor:
    """Return the pixel in [low, high) that a padding mode shows at `index`."""
    if border == Border.EDGE:
        return index.clamp(low, high - 1)
    repeats_edge = border == Border.SYMMETRIC
    period = max(2 * (high - low - 1 + repeats_edge), 1)
    phase = (index - low) % period
    return low + torch.minimum(phase, period - repeats_edge - phase)


def _taps(row: Row, axis: int, count: int) -> tuple[Tensor, Tensor]:
    """Return (count, taps) indices into the window and their weights. What is missing from 1 is fill."""
    columns = row.floats[axis : axis + t.AXIS_COLUMNS]
    start, direction, scale, shift, spread, length, _, _, shown_low, shown_high = columns
    (low, high), kernel = _range(row, axis), Kernel(row.whole(t.KERNEL))
    output = row.count(count)[:, None]
    centre = (start + direction * (output + 0.5)) * scale + shift
    if kernel == Kernel.NEAREST:
        index, weight = centre.floor().long().clamp(0, int(length) - 1), torch.ones_like(centre)
        if row.floats[t.BORDER]:
            index = _fold(index, low, high, Border(row.whole(t.BORDER)))
    else:
        radius = _RADIUS[kernel] * spread
        index = (centre - radius + 0.5).floor().long() + row.count(math.ceil(2 * radius))
        weight = _weight((index + 0.5 - centre) / spread, kernel)
        if kernel == Kernel.SHARP_CUBIC:
            index = index.clamp(0, int(length) - 1)
        weight = weight * ((index >= 0) & (index < length))
        weight = weight / weight.sum(1, keepdim=True)
    real = (index >= low) & (index < high) & (output >= shown_low) & (output < shown_high)
    return index.clamp(low, high - 1) - low, torch.where(real, weight, 0)


def _resize(row: Row, window: Tensor) -> Tensor:
    fill = row.tensor(t.FILL, row.launch.channels)
    if not window.numel():
        return fill.expand(row.height, row.width, -1)
    (rows, down), (columns, across) = _taps(row, t.AXIS_Y, row.height), _taps(row, t.AXIS_X, row.width)
    image = (window[rows] * down[..., None, None]).sum(1)
    image = (image[:, columns] * across[..., None]).sum(2)
    covered = (down.sum(1)[:, None] * across.sum(1))[..., None]
    return torch.where(covered == 0, fill, image + (1 - covered) * fill)


def _project(matrix: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mapped x and y, and the depth, which is positive for a point in front of the view."""
    depth = matrix[6] * x + matrix[7] * y + matrix[8]
    inverse = 1 / depth.clamp(min=1e-9)
    mapped_x, mapped_y = ((matrix[i] * x + matrix[i + 1] * y + matrix[i + 2]) * inverse for i in (0, 3))
    return mapped_x, mapped_y, depth


def _displacement(row: Row, grids: Tensor) -> Tensor:
    height, width, spacing = (row.whole(c) for c in (t.GRID_HEIGHT, t.GRID_WIDTH, t.GRID_SPACING))
    grid = grids[row.ints[t.GRID] :][: height * width * 2].view(height, width, 2)
    for count in (row.height, row.width):
        place = (row.count(count) / spacing).clamp(max=len(grid) - 1)
        low = place.long()
        high = (low + 1).clamp(max=len(grid) - 1)
        grid = grid[low].lerp(grid[high], (place - low)[:, None, None]).transpose(0, 1)
    return grid


def _mirrored(position: Tensor, length: float, border: Border) -> Tensor:
    """Return the position in [0, length] that mirrored copies of an image show at `position`."""
    mirror = 0.5 if border == Border.REFLECT else 0.0
    period, distance = max(2 * length - 4 * mirror, 1), position - mirror
    return (distance - (distance / period + 0.5).floor() * period).abs() + mirror


def _warp_taps(row: Row, axis: int, centre: Tensor, spread: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return, tap by tap, each output pixel's index into the window and its weight."""
    (low, high), kernel = _range(row, axis), Kernel(row.whole(t.KERNEL))
    if row.floats[t.BORDER] >= Border.REFLECT:
        centre = _mirrored(centre, high, Border(row.whole(t.BORDER)))
    centre = centre.clamp(low + 0.5, high - 0.5)
    if kernel == Kernel.NEAREST:
        return [(centre.long() - low, torch.ones_like(centre))]
    radius = _RADIUS[kernel] * spread
    first = (centre - radius + 0.5).floor().long().clamp(min=low)
    indices = [first + tap for tap in range(min(math.ceil(2 * radius.max()), high - low))]
    weights = [_weight((index + 0.5 - centre) / spread, kernel) * (index < high) for index in indices]
    total = sum(weights)
    return [(i.clamp(max=high - 1) - low, w / total) for i, w in zip(indices, weights, strict=True)]


def _coverage(clip: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return how much of each output pixel lies on a clip's canvas."""
    *position, depth = _project(clip, x, y)
    covered = (depth > 0).float()
    for axis, place in enumerate(position):
        size, slope = clip[t.CLIP_WIDTH + axis], clip[t.CLIP_SLOPE_X + axis]
        rise, fall = ((distance * slope + 0.5).clamp(0, 1) for distance in (place, size - place))
        part = (rise + fall - 1).clamp(min=0)
        covered = covered * torch.where(slope >= t.HARD_EDGE, (place >= 0) & (place < size), part)
    return covered[..., None]


def _warp(row: Row, window: Tensor, grids: Tensor) -> Tensor:
    launch, matrix = row.launch, row.tensor(t.MATRIX, 9)
    y, x = torch.meshgrid(row.count(row.height) + 0.5, row.count(row.width) + 0.5, indexing="ij")
    if row.floats[t.GRID_HEIGHT]:
        moved = _displacement(row, grids)
        x, y = x + moved[..., 0], y + moved[..., 1]
    starts = range(launch.clips_at, launch.ops_at, launch.clip_columns)
    clips = [row.tensor(at, launch.clip_columns) for at in starts if row.floats[at + t.CLIP_WIDTH]]
    coverages = [_coverage(clip, x, y) for clip in clips]
    seen = torch.stack([torch.ones_like(x)[..., None], *coverages]).amin(0)[..., 0] > 0

    *centres, depth = _project(matrix, x, y)
    taps = []
    for axis, at, centre in zip((t.AXIS_X, t.AXIS_Y), (0, 3), centres, strict=True):
        stretch = torch.hypot(matrix[at] - centre * matrix[6], matrix[at + 1] - centre * matrix[7]) / depth
        widens = seen & (stretch > t.WIDEN_ABOVE) & bool(row.floats[t.WIDEN])
        taps.append(_warp_taps(row, axis, centre, torch.where(widens, stretch, 1)))
    image = window.new_zeros(row.height, row.width, launch.channels)
    for rows, down in taps[1]:
        for columns, across in taps[0]:
            image += window[rows, columns] * (down * across)[..., None]

    for clip, covered in zip(clips, coverages, strict=True):
        weight = covered * (1 - clip[t.CLIP_RIM] * (1 - covered))
        image = torch.where(covered > 0, image * weight, 0) + (1 - covered) * clip[t.CLIP_FILL :]
    return image


def _filter(row: Row, window: Tensor) -> Tensor:
    launch, image = row.launch, window
    radii = row.whole(t.RADIUS_Y), row.whole(t.RADIUS_X)
    for axis, radius in enumerate(radii):
        middle, count = launch.taps_at + axis * launch.taps + launch.taps // 2, window.shape[axis]
        image = torch.stack(
            [
                image.index_select(axis, _fold(row.count(count) + tap, 0, count, Border.REFLECT))
                * row.floats[middle + tap]
                for tap in range(-radius, radius + 1)
            ]
        ).sum(0)
    image = image + row.floats[t.CENTRE] * window
    if not row.floats[t.KEEP_BORDER]:
        return image
    inner = slice(radii[0], row.height - radii[0]), slice(radii[1], row.width - radii[1])
    window[inner] = image[inner]
    return window
