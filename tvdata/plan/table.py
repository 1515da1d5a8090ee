"""The parameter tables that every backend reads: one row per image, one pair of tables per pass.

A pass computes each output pixel in three stages.

1. It reads, by the row's `MODE`. Input pixel (y, x, c) lies at element
   `SOURCE + OFFSET + y * STRIDE_Y + x * STRIDE_X + c * STRIDE_C` and is multiplied by `UNIT`. Strides
   may be negative, swapped or 0, and only indices in [`LOW`, `HIGH`) of each axis may be touched;
   that range can be empty. A pass with pieces reads those in place of one image.
2. It runs the row's ops in slot order; `steps.Opcode` lists their parameters.
3. It writes `value * gain + bias` for the first `Launch.kept` channels, at element
   `TARGET + y * TARGET_Y + x * TARGET_X + c * TARGET_C`.

A pass that filters or takes statistics reads float32 HWC images without gaps, and so does a paste.
`render/torch` spells all of this out. A pass with effects reads such images too, and first changes them in
place, as `render/effects` spells out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tvdata.plan.steps import Opcode

# The int64 table.
SOURCE, OFFSET, STRIDE_Y, STRIDE_X, STRIDE_C = range(5)
TARGET, TARGET_Y, TARGET_X, TARGET_C = range(5, 9)
GRID = 9  # Where the displacement grid starts among the program's grids.
PASTED = 10  # For each slot, where the image that it pastes starts in the backdrop.

# From the start of a piece, in the int64 table. The input of a pass with pieces is a blank colour on which
# float32 images lie without overlap. A piece covers [TOP, BOTTOM) x [LEFT, RIGHT), which is within LOW and
# HIGH, or all 0. Its input pixel (y, x, c) lies at element SOURCE + ORIGIN + y * PIECE_Y + x * PIECE_X + c.
# The row's own OFFSET is 0, and its strides are those that [LOW, HIGH) would have as an HWC image.
PIECE_TOP, PIECE_BOTTOM, PIECE_LEFT, PIECE_RIGHT, PIECE_ORIGIN, PIECE_Y, PIECE_X = range(7)
PIECE_COLUMNS = 7

# The float32 table.
MODE, KERNEL, BORDER, UNIT = range(4)
CLAMP = 4  # Whether what was read is clamped to 0..1.
HEIGHT, WIDTH, SOURCE_HEIGHT, SOURCE_WIDTH = range(5, 9)
AXIS_Y, AXIS_X = 9, 19
MATRIX = 29  # Nine entries, from output to input coordinates.
# Whether a warp widens its filter where it shrinks by more than `WIDEN_ABOVE`. It is 0 for an affine map
# that shrinks less, so that no backend need look at each pixel.
WIDEN = 38
GRID_HEIGHT, GRID_WIDTH, GRID_SPACING = range(39, 42)  # Height 0 means no displacement.
RADIUS_Y, RADIUS_X, CENTRE, KEEP_BORDER = range(42, 46)
# Whether a warp only scales, mirrors and shifts. Its axes then say so too, and it can be read as a resize
# whose centres are clamped to the pixels in [LOW, HIGH) and whose taps stop there. Its clips still follow.
UPRIGHT = 46
FILL = 47  # One value per channel; then as many gains, as many biases, and the sections of `Launch`.

# From AXIS_Y or AXIS_X. Output pixel o in [SHOWN_LOW, SHOWN_HIGH) is centred on input position
# (START + DIRECTION * (o + 0.5)) * SCALE + SHIFT, and any other is fill. The filter is SPREAD times its
# natural width. Taps stop at 0 and LENGTH, and those outside [LOW, HIGH) read the border.
START, DIRECTION, SCALE, SHIFT, SPREAD, LENGTH, LOW, HIGH, SHOWN_LOW, SHOWN_HIGH = range(10)
AXIS_COLUMNS = 10

# From the start of a clip, which is a canvas that a warp passed through. The first nine entries map
# output to canvas coordinates. Its edge fades into its fill over 1 / SLOPE canvas pixels. With RIM 1 the
# image is weighted by that coverage twice, as torchvision does. A clip of width 0 is unused.
CLIP_WIDTH, CLIP_HEIGHT, CLIP_SLOPE_X, CLIP_SLOPE_Y, CLIP_RIM, CLIP_FILL = range(9, 15)

# Values of MODE. A COPY row is also a valid RESIZE row, which changes nothing. A WARP row repeats the edge
# of its input wherever no clip hides it, or mirrors its positions into the input if its BORDER says so.
COPY, RESIZE, WARP, FILTER = range(4)

WIDEN_ABOVE = 1.25
HARD_EDGE = 1e6

# Noise at element n = (y * width + x) * channels + c is noise_quantiles()[h >> (32 - NOISE_BITS)], where
# h = mix(mix(n + first seed) ^ second seed), and mix(h) is, in uint32,
# h ^= h >> 16; h *= MIX_FIRST; h ^= h >> 15; h *= MIX_SECOND; h ^= h >> 16.
MIX_FIRST, MIX_SECOND = 0x7FEB352D, 0x46CA68B5


class Effect(NamedTuple):
    """An effect's columns. The one `at` is 1 in rows that drew it. `effects.parameters` lists the others."""

    code: Opcode
    at: int
    end: int

    @property
    def parameters(self) -> slice:
        return slice(self.at + 1, self.end)


@dataclass
class Launch:
    """One pass over one field: its tables, and what the host knows about them.

    Attributes:
        floats, ints: The tables, on the host.
        channels: How many are read and worked on.
        kept: How many are written.
        clips, slots: How many of each a row has room for.
        taps: Room for each axis's filter taps, y first. A row's are centred in it.
        warps, statistics: Whether the transform list allows a row to warp, or an op that needs
            statistics of the input. Such an op comes first in its row, which does not move pixels.
        height, width: The largest of any output image.
        elements: The size of all output images together, as float32 HWC.
        uploaded: `floats` and `ints` on the device that renders, for a backend that reads them there.
        effects: In the order in which they run. Their columns come last.
        pieces: How many each row has, or 0 if it reads one image. Only a stage's first launch has any, and
            then no effects, taps or statistics.
    """

    floats: np.ndarray
    ints: np.ndarray
    channels: int
    kept: int
    clips: int
    slots: int
    taps: int
    warps: bool
    statistics: bool
    height: int
    width: int
    elements: int
    uploaded: Any = None
    effects: tuple[Effect, ...] = ()
    pieces: int = 0

    @property
    def gain_at(self) -> int:
        return FILL + self.channels

    @property
    def bias_at(self) -> int:
        return FILL + 2 * self.channels

    @property
    def clips_at(self) -> int:
        return FILL + 3 * self.channels

    @property
    def clip_columns(self) -> int:
        return CLIP_FILL + self.channels

    @property
    def ops_at(self) -> int:
        return self.clips_at + self.clips * self.clip_columns

    @property
    def op_columns(self) -> int:
        """An opcode and its parameters."""
        return 1 + max(12, 6 + 2 * self.channels)

    @property
    def taps_at(self) -> int:
        return self.ops_at + self.slots * self.op_columns

    @property
    def blank_at(self) -> int:
        """The colour between pieces."""
        return self.taps_at + 2 * self.taps

    @property
    def pieces_at(self) -> int:
        """In the int64 table."""
        return PASTED + self.slots

    @property
    def columns(self) -> int:
        return self.effects[-1].end if self.effects else self.blank_at + bool(self.pieces) * self.channels
