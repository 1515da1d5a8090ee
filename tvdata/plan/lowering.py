"""Writing one pass of a plan into the parameter tables, for one field."""

from dataclasses import dataclass, field, replace

import numpy as np

from tvdata.fields import Normalization
from tvdata.plan import effects, matrices
from tvdata.plan import geometry as g
from tvdata.plan import table as t
from tvdata.plan.geometry import Geometry
from tvdata.plan.steps import (
    EFFECTS,
    NEEDS_RGB,
    NEEDS_STATISTICS,
    Border,
    Fill,
    Filter,
    Kernel,
    Keys,
    Op,
    Opcode,
    Pass,
)
from tvdata.plan.table import Effect, Launch

_COPIED_COLUMNS = np.array(
    [
        (t.START, g.START),
        (t.DIRECTION, g.DIRECTION),
        (t.LENGTH, g.LENGTH),
        (t.SHOWN_LOW, g.SHOWN_LOW),
        (t.SHOWN_HIGH, g.SHOWN_HIGH),
    ]
).T


def per_channel(name: str, values: tuple[float, ...], key: str, channels: int) -> tuple[float, ...]:
    """Return the option `name` with one value per channel of the field `key`."""
    if len(values) not in (1, channels):
        raise ValueError(
            f"{name} has {len(values)} values, but {key!r} has {channels} channel(s). "
            "Give one value, or one per channel."
        )
    return values * (channels // len(values))


@dataclass
class FieldFormat:
    """How one field is rendered.

    Attributes:
        kernel: Replaces the steps' interpolation.
        fill: Replaces the steps' fill. Only images have none, and only images take filters and most ops.
        bounded: For each sample, whether its values came from integers, and so stay in 0..1.
        grids: The displacement grids that its tables point into.
        eight_bit: For each sample, whether its values came from 256 levels.
    """

    key: str
    channels: int
    bounded: np.ndarray
    kernel: Kernel | None = None
    fill: Fill | None = None
    normalize: Normalization = field(default_factory=Normalization)
    grids: list[np.ndarray] = field(default_factory=list)
    eight_bit: np.ndarray | bool = False

    def takes(self, keys: Keys) -> bool:
        return self.fill is None and (keys is None or self.key in keys)

    def per_channel(self, name: str, values: Fill) -> np.ndarray:
        if values == "mean":
            name, values = f"normalize, which gives {name}='mean' its value,", self.normalize.mean
        return np.array(per_channel(name, values, self.key, self.channels))


def lower(step: Pass, geometry: Geometry, form: FieldFormat) -> Launch:
    """Return a pass's launch, with one row per sample. Addresses and layers are left to the caller."""
    geometry, count = geometry.with_kernel(form.kernel), len(geometry.size)
    filters = [f for f in step.filters if form.takes(f.keys)]
    taken = [own for op in step.ops if form.takes(op.keys) and (own := _for_channels(op, form))]
    ops = [op for op in taken if op.code not in EFFECTS]
    ops += [replace(op, value=(op.targets[form.key],)) for op in step.ops if form.key in op.targets]
    layers = max((layer.slot + 1 for layer in step.layers), default=0)
    slots = layers + max((op.slot + 1 for op in ops), default=0)
    launch = Launch(
        np.empty(0),
        np.zeros((count, t.PASTED + slots), np.int64),
        channels=form.channels,
        kept=form.channels,
        clips=len(geometry.clips),
        slots=slots,
        taps=max((taps.shape[1] for f in filters for taps in (f.taps_y, f.taps_x)), default=0),
        warps=bool(geometry.warps),
        statistics=any(op.code in NEEDS_STATISTICS for op in ops),
        height=int(geometry.size[:, 0].max()),
        width=int(geometry.size[:, 1].max()),
        elements=0,
    )
    sections = [_add_effect(launch, op, geometry, form) for op in taken if op.code in EFFECTS]
    launch.floats = np.zeros((count, launch.columns), np.float32)
    for effect, section in zip(launch.effects, sections, strict=True):
        launch.floats[:, effect.at : effect.end] = section
    launch.floats[:, launch.gain_at : launch.bias_at] = 1
    _write_resize(launch, geometry, form)
    if geometry.warps:
        _write_warp(launch, geometry, form)
    for each in filters:
        _write_filter(launch, each)
    for op in ops:
        _write_op(launch, op, layers + op.slot, form)
    return launch


def _add_effect(launch: Launch, op: Op, geometry: Geometry, form: FieldFormat) -> np.ndarray:
    """Make room for an effect, and return its columns."""
    section = np.column_stack([op.mask, effects.parameters(op, geometry.source_size, form.eight_bit)])
    launch.effects += (Effect(op.code, launch.columns, launch.columns + section.shape[1]),)
    return section


def _for_channels(op: Op, form: FieldFormat) -> Op | None:
    """Return what `op` does to an image of this field's channels, if it can change one."""
    if op.code in (Opcode.JPEG, Opcode.CLAHE) and form.channels not in (1, 3):
        raise ValueError(
            f"{op.origin} works on grey or RGB images, but {form.key!r} has {form.channels} channels. "
            "Drop an alpha channel with RGB() first, or limit it to other fields with keys=."
        )
    if op.code in NEEDS_RGB and form.channels not in (1, 3):
        raise ValueError(
            f"{op.origin} works on red, green and blue, but {form.key!r} has {form.channels} channels. "
            "Drop an alpha channel with RGB() first, leave out the saturation, hue or grey step, or limit "
            "it to RGB fields where it takes keys=."
        )
    if op.code not in NEEDS_RGB or form.channels == 3:
        return op
    if op.code == Opcode.HUE and op.parameters.shape[1] == 3:
        # Grey has a value, though no hue or saturation.
        return replace(op, code=Opcode.SCALE, parameters=op.parameters[:, 1:] * (0, 1) + (1, 0))
    return None


def _write_resize(launch: Launch, geometry: Geometry, form: FieldFormat) -> None:
    floats, cubic = launch.floats, geometry.kernel == Kernel.CUBIC
    floats[:, t.MODE] = geometry.moved * t.RESIZE
    floats[:, t.KERNEL] = np.where(
        cubic & ~geometry.antialias & ~geometry.warped, Kernel.SHARP_CUBIC, geometry.kernel
    )
    floats[:, t.BORDER], floats[:, t.UNIT], floats[:, t.CLAMP] = geometry.border, 1, cubic & form.bounded
    floats[:, t.HEIGHT : t.WIDTH + 1] = geometry.size
    floats[:, t.SOURCE_HEIGHT : t.SOURCE_WIDTH + 1] = geometry.source_size
    axes = np.empty((2, t.AXIS_COLUMNS, len(floats)), np.float32).transpose(2, 0, 1)
    axes[..., _COPIED_COLUMNS[0]] = geometry.axes[..., _COPIED_COLUMNS[1]]
    axes[..., t.SCALE], axes[..., t.SHIFT], axes[..., t.SPREAD] = (
        geometry.scale,
        geometry.shift,
        geometry.spread,
    )
    axes[..., t.LOW : t.HIGH + 1] = geometry.reach()
    floats[:, t.AXIS_Y : t.MATRIX] = axes.reshape(len(floats), -1)
    floats[:, t.FILL : launch.gain_at] = fill_colours(geometry, form)


def fill_colours(geometry: Geometry, form: FieldFormat) -> np.ndarray:
    """Return the (B, channels) colours that a pass shows beyond its input."""
    colours = np.zeros((len(geometry.size), form.channels), np.float32)
    for rows, fill in geometry.fills if form.fill is None else [(slice(None), form.fill)]:
        colours[rows] = form.per_channel("fill", fill)
    return colours


def _may_shrink(inverse: np.ndarray) -> np.ndarray:
    """Tell which maps can shrink some pixel by more than `WIDEN_ABOVE`. An affine one shrinks all alike."""
    (xx, xy, _), (yx, yy, _), (tilt_x, tilt_y, depth) = np.square(inverse).transpose(1, 2, 0)
    # The margin settles a map that shrinks by just that much, which each backend would round its own way.
    limit = (t.WIDEN_ABOVE * (1 + 1e-6)) ** 2 * depth
    return np.asarray((np.maximum(xx + xy, yx + yy) > limit) | (tilt_x + tilt_y > 0))


def _write_warp(launch: Launch, geometry: Geometry, form: FieldFormat) -> None:
    floats, inverse = launch.floats, geometry.inverse
    smooth = geometry.kernel != Kernel.NEAREST
    floats[geometry.warped, t.MODE] = t.WARP
    floats[:, t.MATRIX : t.WIDEN] = inverse.reshape(-1, 9)
    floats[:, t.WIDEN] = geometry.antialias & smooth & _may_shrink(inverse)
    for number, clip in enumerate(geometry.clips):
        matrix = clip.forward @ inverse
        stretch = matrices.stretch(matrix, geometry.size[:, ::-1] / 2)
        shrinks = geometry.antialias & (stretch > t.WIDEN_ABOVE).any(1)
        # An edge is one canvas pixel wide, as in torchvision, unless the output's pixels are another size.
        rescaled = geometry.resized & (np.abs(stretch - 1) > 1e-6).any(1) | shrinks
        slope = np.where(rescaled[:, None], 1 / np.maximum(stretch, 1e-6), 1)
        soft = smooth & (form.fill is None)
        row = floats[:, launch.clips_at + number * launch.clip_columns :][:, : launch.clip_columns]
        row[:, : t.CLIP_WIDTH] = matrix.reshape(-1, 9)
        row[:, t.CLIP_WIDTH : t.CLIP_HEIGHT + 1] = clip.size[:, ::-1] * clip.mask[:, None]
        row[:, t.CLIP_SLOPE_X : t.CLIP_SLOPE_Y + 1] = np.where(soft[:, None], slope, t.HARD_EDGE)
        row[:, t.CLIP_RIM] = soft & ~rescaled & clip.dark_rim
        row[:, t.CLIP_FILL :] = form.per_channel("fill", clip.fill if form.fill is None else form.fill)
    start = sum(grid.size for grid in form.grids)
    for warp in geometry.warps:
        for sample, grid in warp.grids.items():
            floats[sample, t.GRID_HEIGHT : t.GRID_SPACING + 1] = *grid.shape[:2], warp.spacing
            launch.ints[sample, t.GRID] = start
            form.grids.append(grid.astype(np.float32).ravel())
            start += grid.size
    _write_upright(launch, geometry)


def _write_upright(launch: Launch, geometry: Geometry) -> None:
    """Describe by their axes too the warps that keep lines level and columns plumb."""
    floats, inverse = launch.floats, geometry.inverse
    turns = inverse[:, (0, 1, 2, 2), (1, 0, 0, 1)].any(1) | (inverse[:, 2, 2] <= 0)
    rows = geometry.warped & ~turns & (floats[:, t.GRID_HEIGHT] == 0) & (geometry.border < Border.REFLECT)
    if not rows.any():
        return
    floats[rows, t.UPRIGHT], inverse = 1, inverse[rows] / inverse[rows, 2:, 2:]
    for at, xy in ((t.AXIS_Y, 1), (t.AXIS_X, 0)):
        floats[rows, at + t.SCALE], floats[rows, at + t.SHIFT] = inverse[:, xy, xy], inverse[:, xy, 2]
        stretch = np.abs(floats[rows, at + t.SCALE])
        floats[rows, at + t.SPREAD] = np.where(stretch * floats[rows, t.WIDEN] > t.WIDEN_ABOVE, stretch, 1)
        floats[rows, at + t.SHOWN_HIGH] = geometry.size[rows, 1 - xy]


def _write_filter(launch: Launch, step: Filter) -> None:
    floats, rows = launch.floats, step.mask
    floats[rows, t.MODE], floats[rows, t.CENTRE] = t.FILTER, step.centre[rows]
    floats[rows, t.KEEP_BORDER] = step.keep_border
    for axis, taps in enumerate((step.taps_y[rows], step.taps_x[rows])):
        radius = taps.shape[1] // 2
        middle = launch.taps_at + axis * launch.taps + launch.taps // 2
        floats[rows, middle - radius : middle + radius + 1] = taps
        # Taps too small to show in float32 are not worth reading.
        needed = (np.abs(np.arange(-radius, radius + 1)) * (np.abs(taps) > 1e-8)).max(1, initial=0)
        floats[rows, t.RADIUS_Y + axis] = radius if step.keep_border else needed


def _write_op(launch: Launch, op: Op, slot: int, form: FieldFormat) -> None:
    at, rows = launch.ops_at + slot * launch.op_columns, op.mask
    end = at + 1 + op.parameters.shape[1]
    launch.floats[rows, at], launch.floats[rows, at + 1 : end] = op.code, op.parameters[rows]
    if op.code == Opcode.ERASE:
        named = isinstance(op.value, str)
        value = form.normalize.mean if isinstance(op.value, str) else op.value
        sigma = form.normalize.std if op.value == "random" else (0.0,)
        name = f"normalize, which gives {op.origin} its value," if named else f"{op.origin}'s value"
        pairs = np.stack([form.per_channel(name, value), form.per_channel(name, sigma)], axis=1)
        launch.floats[rows, end : end + pairs.size] = pairs.ravel()
