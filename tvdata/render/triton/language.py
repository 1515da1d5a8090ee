"""How functions of this package become Triton code, compiled or interpreted."""

import inspect
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import triton
import triton.language as tl

from tvdata.plan import random, steps, table

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED: bool = triton.knobs.runtime.interpret


def _digest() -> int:
    numbers = [item for item in vars(table).items() if isinstance(item[1], int | float)]
    enums = [list(each) for each in (steps.Kernel, steps.Border, steps.Opcode)]
    return zlib.crc32(repr((numbers, enums, steps.LUMA, steps.LEAST_CHROMA, random.NOISE_BITS)).encode())


# Triton's disk cache does not notice a change in a constant that is read as a module's attribute.
# It does notice one in a `constexpr` global, so every kernel mentions this one.
CONSTANTS = tl.constexpr(_digest())


def kernel(function: Callable[..., None]) -> Any:
    """Make a kernel that is compiled anew for dtypes and `constexpr`s, but not for values or alignment."""
    parameters = inspect.signature(function).parameters.values()
    varying = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=varying, do_not_specialize_on_alignment=varying)


def device_function(function: Function) -> Function:
    """Make a function that kernels call. The interpreter runs a plain one many times faster."""
    return function if INTERPRETED else cast("Function", triton.jit(function))


def _interpreted_range(*ends: Any) -> range:
    # Triton 3.6's interpreter cannot turn its scalars into indices under NumPy 2.4 and later.
    return range(*(end.handle.data.item() if isinstance(end, tl.tensor) else end for end in ends))


# A `range` whose ends are known only at run time.
loop: Any = _interpreted_range if INTERPRETED else tl.range
