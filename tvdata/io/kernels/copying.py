"""Copying a batch's crops in one call. numpy waits for memory at each line, and for the GIL at each crop."""

from tvdata.compiled.jit import kernel
from tvdata.compiled.simd import bytes_at, fence, floats_at, load, longs_at, prefetch, stream

_AHEAD = 4  # Lines.


@kernel
def copy_lines(address: int, count: int) -> None:
    """Copy `count` blocks, each six int64: to, its stride, from, its stride, lines, bytes per line.

    Target lines start at multiples of 32 and are written past the caches, padding included.
    """
    for block in range(count):
        entry = longs_at(address + 48 * block)
        target, pitch, source, stride = entry[0], entry[1], entry[2], entry[3]
        lines, size = entry[4], entry[5]
        end = source + (lines - 1) * stride + size
        for _ in range(lines):
            whole = min(pitch, (end - source) & -32)  # Nothing after the block's last byte is read.
            for i in range(0, whole, 32):
                prefetch(bytes_at(source), _AHEAD * stride + i)
                stream(floats_at(target + i), 0, load(floats_at(source + i), 0))
            prefetch(bytes_at(source), _AHEAD * stride + size - 1)
            for i in range(whole, size):
                bytes_at(target)[i] = bytes_at(source)[i]
            target, source = target + pitch, source + stride
    fence(0)
