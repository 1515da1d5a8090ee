"""How kernels are compiled and cached."""

import gc
import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

F = TypeVar("F", bound=Callable[..., Any])

# Kernels see raw pointers only, so they need no reference counting. Without `fastmath`, sums keep their
# order, and an image gives the same bits whatever its layout.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_NEEDLESS = (InlineClosureLikes, NopythonRewrites)
_NOTICE = (
    "tvdata: compiling kernels for this CPU, which can take half a minute. "
    "Run `tvdata compile` to do this ahead of time, for example in a container image."
)

announces = True  # Whether the next compilation is announced on stderr.
entry_points: list[Any] = []


def _digest(function: Callable[..., Any], modules: tuple[ModuleType, ...]) -> str:
    folders = (Path(inspect.getfile(function)).parent, Path(__file__).parent)
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    sources += [Path(inspect.getfile(module)) for module in modules]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A part's LLVM IR. The entry point that links it in optimises it and makes machine code, once."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):  # type: ignore[misc]
    """Leaves out the slow passes for closures and array expressions, which kernels do not have."""

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


class _PartCompiler(_Compiler):
    """Stops at a `_Library`. By default a function is built by itself, and again in each of its callers."""

    def compile_extra(self, func: Any) -> Any:
        context, key = self.state.targetctx, object()
        self.state.library, self.state.flags.no_compile = _Library(context.codegen(), func.__name__), True
        result = super().compile_extra(func)
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _KernelCompiler(_Compiler):
    """Runs only for an entry point that is not in the cache."""

    def compile_extra(self, func: Any) -> Any:
        global announces
        if announces:
            announces = False
            print(_NOTICE, file=sys.stderr, flush=True)
        # Compiling makes millions of objects, and each full collection would walk all of torch's too.
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collects:
                gc.enable()


class _Part(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that is not compiled again for each constant that it is called with."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def add_overload(self, cres: Any) -> None:
        self.overloads[tuple(cres.signature.args)] = cres


def part(function: F, forceinline: bool = False) -> F:
    """Compile a function that only kernels call."""
    options = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": forceinline}
    return _Part(function, targetoptions=options, pipeline_class=_PartCompiler)


def inline(function: F) -> F:
    """Compile a function into each of its callers."""
    return part(function, forceinline=True)


def kernel(function: F, *modules: ModuleType, by_address: bool = False) -> F:
    """Compile an entry point at its first call, and keep it on disk where there is a folder to write to.

    It is compiled again after a change to any file in its own folder, in this one, or among `modules`.
    With `by_address`, other kernels can call it too, without linking it in.
    """
    # numba would notice a change to the entry point's own file only.
    function.__qualname__ = f"{function.__name__}_{_digest(function, modules)}"
    options = _OPTIONS | {"pipeline_class": _KernelCompiler, "no_cfunc_wrapper": not by_address}
    compiled: F
    try:
        compiled = numba.njit(**options, cache=True)(function)
    except RuntimeError:
        compiled = numba.njit(**options)(function)
    entry_points.append(compiled)
    return compiled


@cache
def address_of_kernel(entry: Any, arguments: int) -> int:
    """Compile an entry point that takes so many integers and returns nothing. Return its C function."""
    signature = (numba.types.int64,) * arguments
    entry.compile(signature)
    result = entry.overloads[signature]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))
