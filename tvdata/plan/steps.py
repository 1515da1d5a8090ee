"""The records that a plan is made of.

Arrays have one row per sample, and only the rows under `mask` count. Sizes and offsets are (y, x).
Matrices act on columns (x, y, 1) in continuous coordinates.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import numpy as np

from tvdata.io.runs import Runs

Fill = tuple[float, ...] | Literal["mean"]
Keys = tuple[str, ...] | None


class Kernel(IntEnum):
    """An interpolation filter."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2  # Keys' cubic with a = -0.5; taps beyond the edge are dropped
    SHARP_CUBIC = 3  # a = -0.75; taps beyond the edge repeat it. A resize without antialiasing uses it.


class Border(IntEnum):
    """What lies beyond an image's edge."""

    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class Opcode(IntEnum):
    """A step on pixel values. Beside each stand its parameters; those before `NOISE` clamp to 0..1."""

    NONE = 0
    SCALE = 1  # gain, bias
    MATRIX = 2  # three rows of (red, green, blue, bias)
    HUE = 3  # turns, what is added to saturation, what is added to value
    GAMMA = 4  # gamma, gain
    SOLARIZE = 5  # threshold, what is added below it, whether values from it up stay and are not inverted
    POSTERIZE = 6  # the distance of the levels kept, in 8-bit steps
    CONTRAST = 7  # factor
    AUTOCONTRAST = 8
    EQUALIZE = 9
    JPEG = 10  # quality
    CLAHE = 11  # clip limit, rows and columns of tiles
    NOISE = 12  # two seeds, mean, sigma, whether to clamp
    ERASE = 13  # top, left, bottom, right, two seeds, then a value and a sigma for each channel
    PASTE = 14  # top, left, bottom, right, shift y, shift x, weight, the pasted image's width or 0 for fill
    CONVOLVE = 15  # dy, dx and weight of each tap
    MEDIAN = 16  # the window's side


NEEDS_STATISTICS = (Opcode.CONTRAST, Opcode.AUTOCONTRAST, Opcode.EQUALIZE)
NEEDS_RGB = (Opcode.MATRIX, Opcode.HUE)
# Effects work on whole images. They take no slot, and change a pass's input in place before it is read.
EFFECTS = (Opcode.JPEG, Opcode.CLAHE, Opcode.CONVOLVE, Opcode.MEDIAN)
# A pixel whose channels differ by less is grey in 8 bits. It has no hue, so its saturation is not raised.
LEAST_CHROMA = 0.5 / 255
LUMA = (0.2989, 0.587, 0.114)


@dataclass(frozen=True)
class Move:
    """A step that moves pixels: `matrix` maps the canvas it is given to one of `size`."""

    mask: np.ndarray
    matrix: np.ndarray
    size: np.ndarray


@dataclass(frozen=True)
class Reframe(Move):
    """A crop or a constant pad: the new canvas starts at `offset`. A crop has no `fill`."""

    offset: np.ndarray
    fill: Fill | None


@dataclass(frozen=True)
class Flip(Move):
    """A mirror along `axis`, 0 being y."""

    axis: int


@dataclass(frozen=True)
class Transpose(Move):
    """A swap of the axes."""


@dataclass(frozen=True)
class Resize(Move):
    """A separable resampling. With a `border`, it reads that in place of an earlier pad's fill."""

    kernel: Kernel
    antialias: bool
    border: Border = Border.CONSTANT


@dataclass(frozen=True)
class Warp(Move):
    """A projective resampling.

    Where there are `grids`, output position p first moves by its sample's (rows, columns, xy) grid,
    whose node k lies at `k * spacing + 0.5`. With `dark_rim`, pixels on the image's edge are weighted by
    their coverage twice, as torchvision's are when it is given a fill. With a `border`, it shows that in
    place of `fill`, and must be the first move of its pass.
    """

    kernel: Kernel
    antialias: bool
    fill: Fill
    dark_rim: bool
    grids: dict[int, np.ndarray] = field(default_factory=dict)
    spacing: int = 1
    border: Border = Border.CONSTANT


@dataclass(frozen=True)
class Filter:
    """A separable convolution with reflected edges, plus `centre` times the pixel itself."""

    mask: np.ndarray
    keys: Keys
    taps_y: np.ndarray
    taps_x: np.ndarray
    centre: np.ndarray
    keep_border: bool


@dataclass(frozen=True)
class Op:
    """One entry of a pass's per-sample program. An erase writes `value` into images, and `targets` by key."""

    mask: np.ndarray
    keys: Keys
    slot: int
    code: Opcode
    parameters: np.ndarray
    origin: str
    value: str | Fill = "mean"
    targets: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Layer:
    """Sample `partner`'s pixels, moved by `shift`, laid with `weight` over a (top, left, bottom, right) area.

    `share` is the partner's part in the label.
    """

    mask: np.ndarray
    slot: int
    partner: np.ndarray
    area: np.ndarray
    shift: np.ndarray
    weight: np.ndarray
    share: np.ndarray


@dataclass(frozen=True)
class Paste:
    """Each sample takes its `partner`'s pixels under its mask in `cover`, before a segment reads them.

    `masks` has, for each field of instance masks, those of the instances that the segment starts with.
    """

    partner: np.ndarray
    cover: Runs
    masks: dict[str, Runs]


@dataclass
class Pass:
    """One trip over the pixels: each sample's effects, its moves or filter, its layers and its other ops."""

    moves: list[Move] = field(default_factory=list)
    filters: list[Filter] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)

    @property
    def plain(self) -> bool:
        """Whether it takes nothing but a resize."""
        return not (self.filters or self.layers or self.ops or any(isinstance(m, Warp) for m in self.moves))

    def copy(self) -> "Pass":
        return Pass(self.moves.copy(), self.filters.copy(), self.layers.copy(), self.ops.copy())


@dataclass(frozen=True)
class Call:
    """A user's function on finished images, found again by its transform's `path`."""

    mask: np.ndarray
    keys: Keys
    path: str
    seed: int
