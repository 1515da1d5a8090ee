"""What the driver tells the kernels: one int64 record a launch, and where a thread's scratch memory is."""

from typing import Any

# Pointers and vectors, which exist only in compiled code.
Pointer = Any
Vector = Any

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
)
CHANNELS, KEPT, CLIPS, SLOTS, TAPS, CLIPS_AT, CLIP_COLUMNS, OPS_AT, OP_COLUMNS, TAPS_AT = range(4, 14)
RECORD = 14

# The job's record. Addresses are in bytes.
LAUNCHES, SOURCE, SOURCE_TYPE, TARGET, TARGET_TYPE, BACKDROP, GRIDS, QUANTILES = range(8)
PITCH = 8  # Floats from one line to the next, in LINES, COLUMNS, GAINS and PLANES.
AXIS_PITCH = 9  # Floats from one tap to the next, in DOWN and ACROSS.
STREAMS = 10  # Whether the target is too large to be worth caching.
# Then the addresses of the scratch parts.
LINES = 11  # BLOCK output lines, interleaved.
COLUMNS = 12  # BLOCK input lines, filtered vertically.
PLANES = 13  # One line, a channel after another; or BLOCK lines of one channel, interleaved.
GAINS = 14  # A line of gains and a line of biases.
DOWN, ACROSS = 15, 16  # For each output pixel of an axis: its first tap, its share of fill, its weights.
OFFSETS, WEIGHTS = 17, 18  # The taps of one line.
STATISTICS = 19
IMAGES = 20  # Three addresses: two images between passes, and a warp's input.
JOB = 23

# Values of SOURCE_TYPE and TARGET_TYPE: an element's size in bytes. Two bytes are uint16 in a source and
# bfloat16 in a target.
UINT8, HALF_WIDTH, FLOAT32, INT64 = 1, 2, 4, 8

BLOCK = 4  # Lines that are resized together, so that they share their loads of weights.
