"""Copying a batch's crops in one call. numpy waits for memory at each line, and for the GIL at each crop."""

from tvdata.render.numba.jit import kernel
from tvdata.render.numba.simd import bytes_at, floats_at, load, longs_at, prefetch, store

_AHEAD = 4  # Lines.


@kernel
def copy_lines(address: int, count: int) -> None:
    """Copy `count` blocks, each five int64: to, from, lines, bytes a line (32 or more), source stride."""
    for block in range(count):
        entry = longs_at(address + 40 * block)
        target, source, lines, size, stride = entry[0], entry[1], entry[2], entry[3], entry[4]
        for _ in range(lines):
            for i in range(0, size - 32, 32):
                prefetch(bytes_at(source), _AHEAD * stride + i)
                prefetch(bytes_at(target), _AHEAD * size + i)
                store(floats_at(target + i), 0, load(floats_at(source + i), 0))
            prefetch(bytes_at(source), _AHEAD * stride + size - 1)
            store(floats_at(target + size - 32), 0, load(floats_at(source + size - 32), 0))
            target, source = target + size, source + stride
