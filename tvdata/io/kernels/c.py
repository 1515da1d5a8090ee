"""Functions of the C library and of the libjpeg that Pillow has loaded, as numba calls them."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from PIL import _imaging

_ADDRESS, _INT = types.int64, types.int32
_LIBC = ctypes.CDLL(None)
# A symbol is also looked up in what a library links to. This finds nothing where libjpeg is linked in.
_PILLOW = ctypes.CDLL(_imaging.__file__)


def _linked(library: ctypes.CDLL, name: str) -> str:
    """Return a symbol for a function. Cached kernels hold symbols, since addresses differ between runs."""
    binding.add_symbol(f"tvdata_{name}", ctypes.cast(library[name], ctypes.c_void_p).value)
    return f"tvdata_{name}"


def _function(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(_linked(library, name), result(*arguments))


open_file = _function(_LIBC, "open", _INT, _ADDRESS, _INT)
read = _function(_LIBC, "read", types.int64, _INT, _ADDRESS, types.int64)
lseek = _function(_LIBC, "lseek", types.int64, _INT, types.int64, _INT)
close = _function(_LIBC, "close", _INT, _INT)
memcpy = _function(_LIBC, "memcpy", _ADDRESS, _ADDRESS, _ADDRESS, types.int64)

std_error = _function(_PILLOW, "jpeg_std_error", _ADDRESS, _ADDRESS)
create = _function(_PILLOW, "jpeg_CreateDecompress", types.void, _ADDRESS, _INT, types.int64)
mem_src = _function(_PILLOW, "jpeg_mem_src", types.void, _ADDRESS, _ADDRESS, types.int64)
read_header = _function(_PILLOW, "jpeg_read_header", _INT, _ADDRESS, _INT)
has_multiple_scans = _function(_PILLOW, "jpeg_has_multiple_scans", _INT, _ADDRESS)
start = _function(_PILLOW, "jpeg_start_decompress", _INT, _ADDRESS)
crop_scanline = _function(_PILLOW, "jpeg_crop_scanline", types.void, _ADDRESS, _ADDRESS, _ADDRESS)
skip_scanlines = _function(_PILLOW, "jpeg_skip_scanlines", _INT, _ADDRESS, _INT)
read_scanlines = _function(_PILLOW, "jpeg_read_scanlines", _INT, _ADDRESS, _ADDRESS, _INT)
finish = _function(_PILLOW, "jpeg_finish_decompress", _INT, _ADDRESS)
destroy = _function(_PILLOW, "jpeg_destroy_decompress", types.void, _ADDRESS)

# libjpeg reports an error by calling a function that must not return. That one jumps back to `set_jump`,
# through the buffer whose address is in `client_data`.
CLIENT_DATA = 24
_SET_JUMP, _LONG_JUMP = _linked(_LIBC, "_setjmp"), _linked(_LIBC, "_longjmp")
_I32, _I64 = ir.IntType(32), ir.IntType(64)


@intrinsic  # type: ignore[untyped-decorator]
def set_jump(context: Any, address: Any) -> Any:
    """Return 0 now, and 1 a second time if libjpeg gives up."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_I32, [_I64]), _SET_JUMP)
        function.attributes.add("returns_twice")
        return builder.call(function, values)

    return _INT(_ADDRESS), generate


@intrinsic  # type: ignore[untyped-decorator]
def give_up(context: Any) -> Any:
    """Return the address of the function that libjpeg calls to give up."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        module = builder.module
        handler = ir.Function(
            module, ir.FunctionType(ir.VoidType(), [_I64]), module.get_unique_name("give_up")
        )
        handler.linkage = "internal"
        body = ir.IRBuilder(handler.append_basic_block())
        buffer = body.load(body.inttoptr(body.add(handler.args[0], _I64(CLIENT_DATA)), _I64.as_pointer()))
        jump = cgutils.get_or_insert_function(
            module, ir.FunctionType(ir.VoidType(), [_I64, _I32]), _LONG_JUMP
        )
        body.call(jump, [buffer, _I32(1)])
        body.unreachable()
        return builder.ptrtoint(handler, _I64)

    return _ADDRESS(), generate
