"""Reading scattered byte ranges of a file."""

import io
from typing import IO

import numpy as np

_GAP = 1 << 12  # Ranges this close are read as one, with what lies between them.
_LONGEST_READ = 1 << 24


def read_ranges(file: IO[bytes], starts: np.ndarray, lengths: np.ndarray | int) -> bytearray:
    """Return the bytes of all ranges, one after the other.

    Raises:
        ValueError: If one reaches beyond the file.
    """
    starts, lengths = (each.ravel() for each in np.broadcast_arrays(starts, lengths))
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    ends = starts + lengths
    if len(ends) and (min(starts.min(), ends.min()) < 0 or ends.max() > file.seek(0, io.SEEK_END)):
        raise ValueError("the file is truncated")
    gaps = starts[1:] - ends[:-1]
    apart = (gaps < 0) | (gaps > _GAP)
    apart |= np.diff(starts // _LONGEST_READ) != 0
    firsts = [0, *(np.flatnonzero(apart) + 1).tolist()][: len(starts)]
    lows, highs, result = starts.tolist(), ends.tolist(), bytearray(int(lengths.sum()))
    target, done = memoryview(result), 0
    for first, stop in zip(firsts, [*firsts[1:], len(lows)], strict=False):
        origin = file.seek(lows[first])
        length = highs[stop - 1] - origin
        if isinstance(file, io.BufferedIOBase) and (stop == first + 1 or not gaps[first : stop - 1].any()):
            if file.readinto(target[done : (done := done + length)]) < length:
                raise ValueError("the file is truncated")
            continue
        span = memoryview(file.read(length))
        for low, high in zip(lows[first:stop], highs[first:stop], strict=True):
            target[done : (done := done + high - low)] = span[low - origin : high - origin]
    return result
