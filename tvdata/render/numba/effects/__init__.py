"""The steps on whole images, in place on a float32 HWC image between two passes.

Each is an entry point of its own, which is compiled only for a pipeline that has it. The renderer calls it
by address, while the image is in the cache, with these integers: the image's address, height, width and
channels, and the addresses of the row's parameters, of a table that serves all rows, and of scratch memory.
Whole vectors may overrun the image.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tvdata.compiled.jit import address_of_kernel
from tvdata.plan import table as t
from tvdata.plan.steps import Opcode
from tvdata.plan.table import Effect, Launch
from tvdata.render.numba.effects import clahe, convolve, jpeg, median

_ARGUMENTS = 7
_SLACK = 4096  # Bytes, for tables of a fixed size and for whole vectors.


class _Kernel(NamedTuple):
    """An entry point, and what it needs.

    Attributes:
        scratch: Returns each row's bytes, given `(n,)` heights and widths, channels and `(n, k)` parameters.
        table: Returns the table, given one row's parameters. It keeps what it returns.
    """

    entry: Any
    scratch: Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]
    table: Callable[[np.ndarray], np.ndarray] | None = None


_KERNELS = {
    Opcode.CONVOLVE: _Kernel(convolve.convolve, convolve.scratch),
    Opcode.MEDIAN: _Kernel(median.median, median.scratch, median.table),
    Opcode.JPEG: _Kernel(jpeg.jpeg, jpeg.scratch),
    Opcode.CLAHE: _Kernel(clahe.clahe, clahe.scratch),
}


def compile() -> None:
    """Compile the entry points, or load them from numba's cache."""
    for each in _KERNELS.values():
        address_of_kernel(each.entry, _ARGUMENTS)


def prepare(launch: Launch, effect: Effect) -> tuple[list[int], int]:
    """Return an effect's record, as `layout` describes it, and the bytes of scratch memory that it needs."""
    kernel, rows = _KERNELS[effect.code], launch.floats[launch.floats[:, effect.at] != 0]
    address = address_of_kernel(kernel.entry, _ARGUMENTS)
    if not len(rows):
        return [address, effect.at, 0], 0
    numbers, (heights, widths) = rows[:, effect.parameters], rows[:, t.SOURCE_HEIGHT : t.SOURCE_WIDTH + 1].T
    sizes = kernel.scratch(heights.astype(int), widths.astype(int), launch.channels, numbers.astype(int))
    table = kernel.table(numbers[0]).ctypes.data if kernel.table else 0
    return [address, effect.at, table], int(sizes.max()) + _SLACK
