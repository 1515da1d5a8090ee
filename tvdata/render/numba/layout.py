"""What the driver tells the kernels: one int64 record per launch, and where scratch memory is."""

from typing import Any

# Pointers and vectors, which exist only in compiled code.
Pointer = Any
Vector = Any

Area = tuple[int, int, int, int]  # Top, bottom, left and right.
Strides = tuple[int, int, int]  # In elements, along y, x and channels.

# A launch's record: its tables' addresses and widths, and the `Launch` attributes of these names.
FLOATS, FLOAT_COLUMNS, INTS, INT_COLUMNS = range(4)
COPIED = (
    "channels",
    "kept",
    "clips",
    "slots",
    "taps",
    "clips_at",
    "clip_columns",
    "ops_at",
    "op_columns",
    "taps_at",
    "pieces",
    "pieces_at",
    "blank_at",
)
CHANNELS, KEPT, CLIPS, SLOTS, TAPS, CLIPS_AT, CLIP_COLUMNS, OPS_AT, OP_COLUMNS, TAPS_AT = range(4, 14)
PIECES, PIECES_AT, BLANK_AT = range(14, 17)
EFFECTS, EFFECT_COUNT = 17, 18  # The address of its effects' records, and their number.
RECORD = 19

# An effect's record: the address of its entry point, its first column, and the address of its table.
ENTRY, COLUMN, TABLE, EFFECT_RECORD = range(4)

# The job's record. Addresses are in bytes.
LAUNCHES, SOURCE, SOURCE_TYPE, TARGET, TARGET_TYPE, BACKDROP, GRIDS, QUANTILES = range(8)
PITCH = 8  # Floats from one line to the next, in LINES, COLUMNS, PLANES and GAINS.
AXIS_PITCH = 9  # Floats from a warp's line of x positions to its y positions, in COLUMNS.
STREAMS = 10  # Whether the target is too large to be worth caching.
TAPS_Y, TAPS_X = 11, 12  # How many taps the image that is being resized has on each axis.
BLENDS = 13  # Whether any of its pixels is part input and part fill.
ROW_PIECES, PIECE_COUNT = 14, 15  # Where its pieces' records are, and how many are read in place.
PIECE_SOURCE = 16  # The address that their origins count from.
# Then the addresses of the scratch parts.
LINES = 17  # BLOCK output lines, interleaved.
COLUMNS = 18  # BLOCK input lines, filtered vertically.
PLANES = 19  # Those lines transposed; or BLOCK output lines, each a channel after another.
GAINS = 20  # A line of gains and a line of biases.
FILL, BLANK = 21, 22  # A line of fill, and a line of what lies between pieces.
DOWN, ACROSS = 23, 24  # For each shown pixel of an axis: its first tap, its share of fill, its weights.
PLACES = 25  # Where the first tap of each pixel of a line is in PLANES. Unless it is RGB, of each value.
SPREAD = 26  # The weights of ACROSS for each value, unless the image is RGB.
OFFSETS, WEIGHTS = 27, 28  # The taps of one line.
STATISTICS = 29
IMAGES = 30  # Three addresses: two images between passes, and a window of the input.
EFFECT_SPACE = 33  # The driver writes its size, in floats.
JOB = 34

# Values of SOURCE_TYPE and TARGET_TYPE: an element's size in bytes. Two bytes are uint16 in a source and
# bfloat16 in a target.
UINT8, HALF_WIDTH, FLOAT32, INT64 = 1, 2, 4, 8

BLOCK = 8  # Lines that are read together. A resize gives each a lane of its vectors.
SPAN = 16  # Pixels that a resize filters horizontally in one go. As float32 they are whole cache lines.
