"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from tvdata.plan import random, steps, table

F = TypeVar("F", bound=Callable[..., Any])

# Kernels see raw pointers only, so they need no reference counting. Without `fastmath`, sums keep their
# order, and an image gives the same bits whatever its layout.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _digest() -> str:
    constants = [Path(str(module.__file__)) for module in (random, steps, table)]
    sources = sorted(Path(__file__).parent.glob("*.py")) + constants
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def part(function: F) -> F:
    """Compile a function that only kernels call."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function)  # type: ignore[no-any-return]


def inline(function: F) -> F:
    """Compile a function into each of its callers."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)  # type: ignore[no-any-return]


def kernel(function: F) -> F:
    """Compile an entry point at its first call, and keep it on disk where there is a folder to write to."""
    # numba would notice a change to the entry point's own file only.
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    try:
        return numba.njit(**_OPTIONS, cache=True)(function)  # type: ignore[no-any-return]
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)  # type: ignore[no-any-return]
