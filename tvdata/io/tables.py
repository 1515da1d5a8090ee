"""The columns of the int64 tables through which `io.kernels` get their work, one row per file."""

# The address of the file's path, or 0 for a file in memory. The address of its bytes, the room there, and
# how many it has, which is negative if it cannot be read. All of it is there if LENGTH is at most ROOM.
PATH, DATA, ROOM, LENGTH = range(4)
# Its `jpeg.Header`, which is zero for a file that the kernels leave to Python.
HEIGHT, WIDTH, CHANNELS, ORIENTATION = range(4, 8)
# The window to decode, in the pixels as they are stored, after shrinking by REDUCTION.
REDUCTION, TOP, LEFT, BOTTOM, RIGHT = range(8, 13)
# The address for the window's first pixel, the bytes from one line and one pixel to the next, and a
# pixel's own bytes.
TARGET, TARGET_Y, TARGET_X, DEPTH = range(13, 17)
DONE = 17  # Set once the window is written.
COLUMNS = 18

SOUND_FILES = 1 << 22  # Entries in the table of files that are known to be undamaged.
