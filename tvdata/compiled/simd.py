"""Vectors of float32 for numba, as portable LLVM IR: AVX2 or AVX-512 on x86, NEON on Arm.

Arithmetic operators and the functions here take vectors and numbers alike. Nothing checks bounds or needs
alignment, except `stream`.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8  # For code that runs slower on vectors wider than a register.


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


_WIDE, _NARROW = Vector(8), Vector(4)
_FLOATS, _INTS = ir.VectorType(_FLOAT, 8), ir.VectorType(_INT, 8)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, _INT(0))
    return _shuffle(builder, vector, vector, [0] * lanes)


def _lift(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _splat(builder, number, wanted.lanes) if isinstance(wanted, Vector) else number


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        suffix = f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else "f32"
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values
        )

    return call


def _lanewise(emit: Callable[..., Any], function: Any = None, result: Any = None) -> Any:
    """Return a function, or extend an operator, that applies `emit(builder, *operands)` lane by lane."""
    extends = function is not None
    function = function or (lambda *operands: None)

    def common(kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None if extends else types.float32)

    @type_callable(function)  # type: ignore[untyped-decorator]
    def typing(context: Any) -> Any:
        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            kinds = [types.unliteral(kind) for kind in (a, b, c, d) if kind is not None]
            return common(kinds) and (result or common(kinds))(*kinds)

        return typer

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_lift(context, builder, *pair, common(signature.args)) for pair in pairs))

    pairs = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for operands in pairs if extends else [(types.Any,) * count for count in range(1, 5)]:
        lower_builtin(function, *operands)(lowering)
    return function


for _operator, _name in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    for _form in (_operator, f"i{_operator}"):
        _lanewise(getattr(ir.IRBuilder, _name), getattr(operator, _form))


def _choose(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(relation, a, b), x, y)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return _choose("<")(builder, a, b, a, b)


def _most(builder: Any, a: Any, b: Any) -> Any:
    return _choose(">")(builder, a, b, a, b)


def _any_less(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(8))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _INTS), _INTS([23] * 8))
    return builder.sitofp(builder.sub(biased, _INTS([127] * 8)), _FLOATS)


def _two_to(builder: Any, n: Any) -> Any:
    biased = builder.add(builder.fptosi(n, _INTS), _INTS([127] * 8))
    return builder.bitcast(builder.shl(biased, _INTS([23] * 8)), _FLOATS)


fma = _lanewise(_llvm("fmuladd"))  # a * b + c
floor = _lanewise(_llvm("floor"))
nearest = _lanewise(_llvm("rint"))  # The even one of two that are as near.
sqrt = _lanewise(_llvm("sqrt"))
absolute = _lanewise(_llvm("fabs"))
if_less = _lanewise(_choose("<"))  # x if a < b else y
if_equal = _lanewise(_choose("=="))
least = _lanewise(_least)  # b if either is NaN
most = _lanewise(_most)
clamp = _lanewise(lambda builder, x, low, high: _least(builder, _most(builder, x, low), high))
any_less = _lanewise(_any_less, result=types.boolean)
exponent = _lanewise(_exponent)  # floor(log2(x)), for x above 0
two_to = _lanewise(_two_to)  # for whole numbers from -126 to 127


def _instruction(typing: Callable[..., Any]) -> Any:
    """Make an intrinsic of a function from argument types to (result type, `emit(builder, *arguments)`)."""

    def define(context: Any, kinds: Any) -> Any:
        result, emit = typing(*kinds)

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            value = emit(builder, *cgutils.unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if result is types.void else value

        return result(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(lambda context, *kinds: define(context, kinds))


def _pointer_to(kind: Any, element: Any) -> Any:
    return _instruction(
        lambda address: (types.CPointer(kind), lambda b, a: b.inttoptr(a, element.as_pointer()))
    )


floats_at = _pointer_to(types.float32, _FLOAT)
bytes_at = _pointer_to(types.uint8, ir.IntType(8))
words_at = _pointer_to(types.uint16, ir.IntType(16))
ints_at = _pointer_to(types.int32, _INT)
longs_at = _pointer_to(types.int64, ir.IntType(64))
ahead = _instruction(lambda pointer, count: (pointer, lambda b, p, n: b.gep(p, [n])))
address_of = _instruction(lambda pointer: (types.int64, lambda b, p: b.ptrtoint(p, ir.IntType(64))))
itemsize = _instruction(
    lambda pointer: (types.int64, lambda b, p: ir.IntType(64)(pointer.dtype.bitwidth // 8))
)
counting = _instruction(
    lambda first: (_WIDE, lambda b, n: b.fadd(_splat(b, b.sitofp(n, _FLOAT), 8), _FLOATS([*range(8)])))
)


zeros_16 = _instruction(lambda anything: (Vector(16), lambda b, _: _splat(b, _FLOAT(0), 16)))


@_instruction
def call(*integers: Any) -> Any:
    """Call the C function at the first integer with the others."""

    def emit(builder: Any, address: Any, *values: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(address, signature.as_pointer()), values)

    return types.void, emit


def _place(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _stored(builder: Any, pointer: Any, index: Any, lanes: int = 8) -> Any:
    """Load a vector of the pointer's own type."""
    return builder.load(_place(builder, pointer, index, ir.VectorType(pointer.type.pointee, lanes)), align=1)


def _widened(builder: Any, values: Any) -> Any:
    if values.type.element == _FLOAT:
        return values
    lanes = values.type.count
    return builder.sitofp(builder.zext(values, ir.VectorType(_INT, lanes)), ir.VectorType(_FLOAT, lanes))


def _loader(lanes: int) -> Any:
    return _instruction(
        lambda pointer, index: (Vector(lanes), lambda b, p, i: _widened(b, _stored(b, p, i, lanes)))
    )


# Four, eight or sixteen values of uint8, uint16 or float32.
load_pixel, load, load_16 = _loader(4), _loader(8), _loader(16)
load_lanes = _loader(LANES)


@_instruction
def load_bytes_of(pointer: Any, index: Any) -> Any:
    """Read eight int32 values as vectors of their lowest bytes, their second bytes, and so on."""

    def emit(builder: Any, p: Any, i: Any) -> Any:
        values = _stored(builder, p, i)
        parts = [builder.and_(builder.lshr(values, _INTS([8 * n] * 8)), _INTS([255] * 8)) for n in range(4)]
        return cgutils.pack_array(builder, [builder.sitofp(part, _FLOATS) for part in parts])

    return types.UniTuple(_WIDE, 4), emit


def _whole(builder: Any, pointer: Any, index: Any) -> Any:
    """Point to the 64 bytes of uint8 or float32 at `index`."""
    element = pointer.type.pointee
    return _place(builder, pointer, index, ir.VectorType(element, 16 if element == _FLOAT else 64))


@_instruction
def copy_whole(out: Any, source: Any, index: Any) -> Any:
    """Copy the 64 bytes at `index`."""

    def emit(builder: Any, o: Any, s: Any, i: Any) -> None:
        builder.store(builder.load(_whole(builder, s, i), align=1), _whole(builder, o, i), align=1)

    return types.void, emit


def _extreme(builder: Any, relation: str, a: Any, b: Any) -> Any:
    compare = builder.fcmp_ordered if a.type.element == _FLOAT else builder.icmp_unsigned
    return builder.select(compare(relation, a, b), a, b)


def _comparison(*relations: str) -> Any:
    def emit(builder: Any, i: Any, first: Any, second: Any, *outs: Any) -> None:
        a, b = (builder.load(_whole(builder, pointer, i), align=1) for pointer in (first, second))
        for relation, out in zip(relations, outs, strict=True):
            builder.store(_extreme(builder, relation, a, b), _whole(builder, out, i), align=1)

    return _instruction(lambda *kinds: (types.void, emit))


# These take an index, two pointers to compare 64 bytes of, and a pointer for each result.
store_lesser, store_greater, store_in_order = _comparison("<"), _comparison(">"), _comparison("<", ">")


def comparisons(steps: Sequence[Sequence[Any]], read: Mapping[Any, Any], written: Mapping[Any, int]) -> Any:
    """Return an instruction that runs a network on 64 bytes of each of its inputs, in registers.

    It takes `source, pitch, channels, out, out_pitch`. A step names a lesser and a greater value, then the
    two that it compares. `read` gives inputs a line and a shift in pixels; `written` gives results a line.
    """

    def emit(builder: Any, source: Any, pitch: Any, channels: Any, out: Any, out_pitch: Any) -> None:
        values = {}
        for low, high, *given in steps:
            for name in given:
                if name not in values:
                    line, shift = map(pitch.type, read[name])
                    place = builder.add(builder.mul(pitch, line), builder.mul(channels, shift))
                    values[name] = builder.load(_whole(builder, source, place), align=1)
            for name, relation in ((low, "<"), (high, ">")):
                values[name] = _extreme(builder, relation, values[given[0]], values[given[1]])
                if name in written:
                    place = builder.mul(out_pitch, pitch.type(written[name]))
                    builder.store(values[name], _whole(builder, out, place), align=1)

    return _instruction(lambda *kinds: (types.void, emit))


def _to_bfloat16(builder: Any, values: Any) -> Any:
    bits, sixteen = builder.bitcast(values, _INTS), _INTS([16] * 8)
    odd = builder.and_(builder.lshr(bits, sixteen), _INTS([1] * 8))
    rounded = builder.lshr(builder.add(builder.add(bits, _INTS([0x7FFF] * 8)), odd), sixteen)
    kept = builder.select(builder.fcmp_unordered("uno", values, values), _INTS([0x7FC0] * 8), rounded)
    return builder.trunc(kept, ir.VectorType(ir.IntType(16), 8))


@_instruction
def store(pointer: Any, index: Any, vector: Any) -> Any:
    """Write a vector as the pointer's type. uint16 stands for bfloat16, and other integers truncate."""

    def emit(builder: Any, p: Any, i: Any, values: Any) -> None:
        if pointer.dtype == types.uint16:
            values = _to_bfloat16(builder, values)
        elif pointer.dtype != types.float32:
            resize = builder.sext if pointer.dtype.bitwidth > 32 else builder.trunc
            values = resize(
                builder.fptosi(values, _INTS), ir.VectorType(ir.IntType(pointer.dtype.bitwidth), 8)
            )
        builder.store(values, _place(builder, p, i, values.type), align=1)

    return types.void, emit


@_instruction
def stream(pointer: Any, index: Any, vector: Any) -> Any:
    """Write eight floats past the caches, to an address that is a multiple of 32. A `fence` must follow."""

    def emit(builder: Any, p: Any, i: Any, values: Any) -> None:
        written = builder.store(values, _place(builder, p, i, values.type), align=32)
        written.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))

    return types.void, emit


@_instruction
def fence(anything: Any) -> Any:
    return types.void, lambda builder, _: builder.fence("seq_cst")


@_instruction
def prefetch(pointer: Any, index: Any) -> Any:
    def emit(builder: Any, p: Any, i: Any) -> None:
        place = _place(builder, p, i, ir.IntType(8))
        signature = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [place, _INT(0), _INT(2), _INT(1)])

    return types.void, emit


@_instruction
def store_places(pointer: Any, index: Any, y: Any, stride_y: Any, x: Any, stride_x: Any) -> Any:
    """Write `y * stride_y + x * stride_x` as int32, which float32 could not hold exactly."""

    def emit(builder: Any, p: Any, i: Any, *terms: Any) -> None:
        rows, columns = (
            builder.mul(builder.fptosi(place, _INTS), _splat(builder, builder.trunc(stride, _INT), 8))
            for place, stride in (terms[:2], terms[2:])
        )
        builder.store(builder.add(rows, columns), _place(builder, p, i, _INTS), align=1)

    return types.void, emit


@_instruction
def pixel_pair(vector: Any) -> Any:
    """Split a vector that starts with two RGB pixels into them."""

    def emit(builder: Any, values: Any) -> Any:
        return cgutils.pack_array(
            builder, [_shuffle(builder, values, values, range(n, n + 4)) for n in (0, 3)]
        )

    return types.UniTuple(_NARROW, 2), emit


def _opaque(builder: Any, values: Any) -> Any:
    """Keep LLVM from merging the shuffles before and after into longer sequences."""
    return _llvm("arithmetic.fence")(builder, values)


# Eight RGB pixels are three vectors. Lane n of vector k holds channel (8 * k + n) % 3, so each channel has
# exactly one vector for each lane, and two blends gather it, in an order of the pixels that one turn mends.
def _blend(builder: Any, vectors: Any, choice: list[int]) -> Any:
    mixed = vectors[0]
    for k in (1, 2):
        lanes = [n + len(choice) * (chosen == k) for n, chosen in enumerate(choice)]
        mixed = _shuffle(builder, mixed, vectors[k], lanes)
    return mixed


@_instruction
def load_rgb(pointer: Any, index: Any) -> Any:
    """Read eight pixels as vectors of red, green and blue."""

    def emit(builder: Any, p: Any, i: Any) -> Any:
        start = _place(builder, p, i, _FLOATS)
        parts = [builder.load(builder.gep(start, [_INT(k)]), align=1) for k in range(3)]
        mixed = [_opaque(builder, _blend(builder, parts, [(n - c) % 3 for n in range(8)])) for c in range(3)]
        return cgutils.pack_array(
            builder,
            [_shuffle(builder, mixed[c], mixed[c], [(3 * x + c) % 8 for x in range(8)]) for c in range(3)],
        )

    return types.UniTuple(_WIDE, 3), emit


@_instruction
def store_rgb(pointer: Any, index: Any, red: Any, green: Any, blue: Any) -> Any:
    def emit(builder: Any, p: Any, i: Any, *planes: Any) -> None:
        turned = [
            _opaque(builder, _shuffle(builder, plane, plane, [3 * (n - c) % 8 for n in range(8)]))
            for c, plane in enumerate(planes)
        ]
        start = _place(builder, p, i, _FLOATS)
        for k in range(3):
            part = _blend(builder, turned, [(8 * k + n) % 3 for n in range(8)])
            builder.store(part, builder.gep(start, [_INT(k)]), align=1)

    return types.void, emit


def _rotated(builder: Any, vector: Any, by: int) -> Any:
    return _opaque(builder, _shuffle(builder, vector, vector, [(n + by) % LANES for n in range(LANES)]))


@_instruction
def load_colours(pointer: Any, index: Any) -> Any:
    """Read `LANES` pixels as vectors of red, green and blue, in an order that only `store_colours` knows."""

    def emit(builder: Any, p: Any, i: Any) -> Any:
        parts = [_stored(builder, p, at, LANES) for at in _spaced(builder, i, i.type(LANES), 3)]
        choices = [[(c - n) * LANES % 3 for n in range(LANES)] for c in range(3)]
        mixed = [_opaque(builder, _blend(builder, parts, choice)) for choice in choices]
        return cgutils.pack_array(builder, [_rotated(builder, mixed[c], c) for c in range(3)])

    return types.UniTuple(Vector(LANES), 3), emit


@_instruction
def store_colours(pointer: Any, index: Any, red: Any, green: Any, blue: Any) -> Any:
    def emit(builder: Any, p: Any, i: Any, *planes: Any) -> None:
        turned = [_rotated(builder, plane, -c) for c, plane in enumerate(planes)]
        for k, at in enumerate(_spaced(builder, i, i.type(LANES), 3)):
            part = _blend(builder, turned, [(LANES * k + n) % 3 for n in range(LANES)])
            builder.store(part, _place(builder, p, at, part.type), align=1)

    return types.void, emit


def _spaced(builder: Any, index: Any, pitch: Any, count: int) -> list[Any]:
    return [builder.add(index, builder.mul(pitch, pitch.type(n))) for n in range(count)]


def _pixel_loader(planar: bool, mirrored: bool) -> Any:
    pixels = range(7, -1, -1) if mirrored else range(8)
    order = [8 * c + x if planar else 3 * x + c for x in pixels for c in range(3)]

    def emit(builder: Any, p: Any, i: Any, pitch: Any) -> Any:
        a, b, c = (_stored(builder, p, start) for start in _spaced(builder, i, pitch, 3))
        front, back = _shuffle(builder, a, b, range(16)), _shuffle(builder, c, c, range(16))
        parts = [_shuffle(builder, front, back, order[n : n + 8]) for n in (0, 8, 16)]
        return cgutils.pack_array(builder, [_widened(builder, part) for part in parts])

    return _instruction(lambda pointer, index, pitch: (types.UniTuple(_WIDE, 3), emit))


# These read three vectors that lie a pitch apart, and return their eight RGB pixels interleaved.
load_mirrored_rgb = _pixel_loader(planar=False, mirrored=True)
load_planes = _pixel_loader(planar=True, mirrored=False)
load_mirrored_planes = _pixel_loader(planar=True, mirrored=True)
reverse = _instruction(lambda vector: (_WIDE, lambda b, v: _shuffle(b, v, v, range(7, -1, -1))))


def shuffler(lanes: Iterable[int]) -> Any:
    """Return an instruction that picks these eight of the sixteen lanes of two vectors."""
    return _instruction(lambda first, second: (_WIDE, lambda b, u, v: _shuffle(b, u, v, lanes)))


_TILE = types.UniTuple(_WIDE, 8)


@_instruction
def load_tile(pointer: Any, index: Any, pitch: Any) -> Any:
    """Read a tile, which is eight vectors, from places that lie `pitch` apart."""

    def emit(builder: Any, p: Any, i: Any, step: Any) -> Any:
        return cgutils.pack_array(builder, [_stored(builder, p, at) for at in _spaced(builder, i, step, 8)])

    return _TILE, emit


@_instruction
def store_transposed(pointer: Any, index: Any, pitch: Any, tile: Any) -> Any:
    """Write the first lanes of a tile's vectors, then `pitch` further on their second lanes, and so on."""
    # Each round pairs vectors whose numbers differ in one bit. It is one instruction per vector on x86.
    rounds = [
        (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
    ]

    def emit(builder: Any, p: Any, i: Any, step: Any, packed: Any) -> None:
        vectors = cgutils.unpack_tuple(builder, packed)
        for bit, low, shift in rounds:
            high = [lane + shift for lane in low]
            vectors = [
                _opaque(
                    builder, _shuffle(builder, vectors[n & ~bit], vectors[n | bit], high if n & bit else low)
                )
                for n in range(8)
            ]
        for n, at in zip([0, 2, 1, 3, 4, 6, 5, 7], _spaced(builder, i, step, 8), strict=True):
            builder.store(vectors[n], _place(builder, p, at, _FLOATS), align=1)

    return types.void, emit


def _keep_rolled(module: Any, branch: Any) -> None:
    """Keep LLVM from unrolling the loop that `branch` closes."""
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, hint)
    branch.set_metadata("llvm.loop", loop)


def tile_filter(channels: int, number: int) -> Any:
    """Return an instruction that filters eight pixels of `channels` vectors, and returns their tile `number`.

    It takes `source, places, step, weights, pitch, taps`. A pixel is the sum, over at least one tap, of the
    vectors from `source[places[pixel] + tap * step]` on, each times `weights[pixel + tap * pitch]`.
    """
    pixels, offsets = zip(*(divmod(8 * number + n, channels) for n in range(8)), strict=True)

    def emit(builder: Any, source: Any, places: Any, step: Any, weights: Any, pitch: Any, taps: Any) -> Any:
        starts = [builder.load(builder.gep(places, [_INT(pixel)])) for pixel in pixels]

        def terms(tap: Any) -> Iterator[tuple[Any, Any]]:
            values = builder.gep(source, [builder.mul(tap, step)])
            factors = builder.gep(weights, [builder.mul(tap, pitch)])
            for start, pixel, offset in zip(starts, pixels, offsets, strict=True):
                factor = _splat(builder, builder.load(builder.gep(factors, [_INT(pixel)])), 8)
                yield _stored(builder, builder.gep(values, [start]), _INT(8 * offset)), factor

        totals = [cgutils.alloca_once_value(builder, builder.fmul(*term)) for term in terms(taps.type(0))]
        with cgutils.for_range(builder, taps, start=taps.type(1)) as loop:
            for total, term in zip(totals, terms(loop.index), strict=True):
                builder.store(_llvm("fmuladd")(builder, *term, builder.load(total)), total)
            body = builder.block
        _keep_rolled(builder.module, body.terminator)  # It is short, and would run out of registers.
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    return _instruction(lambda *kinds: (_TILE, emit))
