"""Packs: SIMD vectors of floats, as a Numba type. A pack's entries are called lanes.

A narrow pack is 64 bytes, and a wide pack has 16 lanes. Code on packs reads like code on floats,
and a float is broadcast wherever a pack is expected. Only `total` and `largest` combine lanes, so
one lane's result never depends on the others. LLVM splits a pack into whatever registers the CPU
has, so no particular instruction set is required.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model
from numba.np.arrayobj import populate_array

from mcflow.kernels.jit import cpu_features
from mcflow.kernels.layout import WIDE, narrow_lanes

# Typed as Any, because mypy cannot know that an intrinsic is called without its first argument.
intrinsic: Any = extending.intrinsic

REGISTER_BITS = 512 if "+avx512f" in cpu_features() else 256

Packs = Any  # the type hint for a pack or an array of packs


class Pack(types.Type):
    def __init__(self, width: int, element: Any) -> None:
        self.width, self.element = width, element
        super().__init__(f"Pack{width}({element})")

    @property
    def mask(self) -> "Pack":
        return Pack(self.width, types.boolean)

    def can_convert_from(self, _: Any, other: Any) -> Any:
        scalar = types.Boolean if self.element == types.boolean else types.Number
        return Conversion.safe if isinstance(other, scalar) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        element = manager.lookup(pack.element).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, pack.width))


def splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


@lower_cast(types.Boolean, Pack)
@lower_cast(types.Number, Pack)
def _spread(context: Any, builder: Any, source: Any, pack: Pack, value: Any) -> Any:
    scalar = context.cast(builder, value, source, pack.element)
    return splat(builder, scalar, pack.width)


def llvm(name: str) -> Callable[..., Any]:
    """Returns a function that emits a call of the LLVM intrinsic `name` on vectors."""

    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        kind = ir.FunctionType(vector, [vector] * len(values))
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)

    return emit


def _define(function: Any, count: int, emit: Callable[..., Any], mask: bool = False) -> None:
    def result(*arguments: Any) -> Any:
        packs = [argument for argument in arguments if isinstance(argument, Pack)]
        if not packs:
            return None
        operand = packs[0]
        return (operand.mask if mask else operand)(*[operand] * count)

    typers: dict[int, Any] = {1: lambda a: result(a), 2: lambda a, b: result(a, b)}
    extending.type_callable(function)(lambda _: typers[count])
    lower_builtin(function, *[Pack] * count)(lambda _, builder, __, values: emit(builder, *values))


def _sum(negated: bool) -> Callable[..., Any]:
    """Returns a function that emits a + b, or a − b if `negated`, as a fused multiply-add.

    It fuses only if an operand is a product, and picks b if both are. LLVM is not left to pick,
    since its choice differs between freshly compiled and cached code.
    """

    def emit(builder: Any, a: Any, b: Any) -> Any:
        def signed(value: Any) -> Any:
            return builder.fneg(value) if negated else value

        if getattr(b, "opname", None) == "fmul":
            return llvm("fmuladd")(builder, signed(b.operands[0]), b.operands[1], a)
        if getattr(a, "opname", None) == "fmul":
            return llvm("fmuladd")(builder, *a.operands, signed(b))
        return builder.fsub(a, b) if negated else builder.fadd(a, b)

    return emit


summed, difference = _sum(negated=False), _sum(negated=True)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def sqrt(x: Any) -> Any:
    """Returns the square root of a pack or a float. It works only in a kernel."""


def copysign(size: Any, sign: Any) -> Any:
    """Returns `size` with the signs of `sign`, for packs. It works only in a kernel."""


for _name, _emit in {
    "add": summed,
    "sub": difference,
    "mul": lambda builder, a, b: builder.fmul(a, b),
    "truediv": lambda builder, a, b: builder.fdiv(a, b),
}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), 2, _emit)
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(operator.gt, 2, lambda builder, a, b: builder.fcmp_ordered(">", a, b), mask=True)
_define(operator.and_, 2, lambda builder, a, b: builder.and_(a, b))
_define(max, 2, _larger)
_define(abs, 1, llvm("fabs"))
_define(sqrt, 1, llvm("sqrt"))
_define(copysign, 2, llvm("copysign"))


@extending.overload(sqrt)
def _scalar_sqrt(x: Any) -> Any:
    def root(x: Any) -> Any:
        return math.sqrt(x)

    return root if isinstance(x, types.Float) else None


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    # Scalar arguments must be accepted. If a loop variable starts as a scalar and becomes a pack,
    # Numba may first type it as a scalar. If `chosen` and `other` are scalars, doubles come back.
    packs = [kind for kind in (chosen, other) if isinstance(kind, Pack)]
    packs += [Pack(mask.width, types.float64)] if isinstance(mask, Pack) else []
    pack, mask = (packs[0], packs[0].mask) if packs else (types.float64, types.boolean)
    return pack(mask, pack, pack), lambda _, builder, __, values: builder.select(*values)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def combined(_: Any, pack: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector, width = values[0], pack.width
            while width := width // 2:
                index = ir.VectorType(ir.IntType(32), width)
                halves = (list(range(start, start + width)) for start in (0, width))
                vector = combine(
                    builder, *(builder.shuffle_vector(vector, vector, index(h)) for h in halves)
                )
            return builder.extract_element(vector, ir.IntType(32)(0))

        return (pack.element(pack), emit) if isinstance(pack, Pack) else None

    return combined


# `total` adds a pack's lanes in a fixed order, and `largest` returns their maximum.
total, largest = _across_lanes(lambda builder, a, b: builder.fadd(a, b)), _across_lanes(_larger)


def _packs_at(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [context.get_constant(types.intp, size)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, builder.bitcast(data, array.data.type), shape, strides, strides[-1], None)
    return array._getvalue()


def _narrow_width(floats: Any) -> int:
    return narrow_lanes(str(floats.dtype))


def _flat_view(width_for: Callable[[Any], int]) -> Any:
    @intrinsic
    def view(_: Any, floats: Any) -> Any:
        assert floats.layout == "C"
        width = width_for(floats)
        kind = types.Array(Pack(width, floats.dtype), 1, "C", aligned=False)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array = context.make_array(floats)(context, builder, values[0])
            count = builder.udiv(array.nitems, array.nitems.type(width))
            return _packs_at(context, builder, kind, array.data, [count])

        return kind(floats), emit

    return view


# These view a whole array as a flat array of packs. A pack is one cache line in `narrow_vector`,
# and one SIMD register in `registers`.
narrow_vector = _flat_view(_narrow_width)
registers = _flat_view(lambda floats: REGISTER_BITS // floats.dtype.bitwidth)


def _view(width_for: Callable[[Any], int]) -> Any:
    @intrinsic
    def view(_: Any, floats: Any) -> Any:
        assert floats.layout == "C"
        width = width_for(floats)
        kind = types.Array(Pack(width, floats.dtype), floats.ndim - 1, "C", aligned=False)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array = context.make_array(floats)(context, builder, values[0])
            *shape, last = cgutils.unpack_tuple(builder, array.shape)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, last.type(width - 1), last)
            return _packs_at(context, builder, kind, array.data, shape)

        return kind(floats), emit

    return view


# These view an array's last axis as one narrow or wide pack. The axis must have that pack's length.
narrow, wide = _view(_narrow_width), _view(lambda _: WIDE)


@intrinsic(prefer_literal=True)
def local(_: Any, like: Any, count: Any) -> Any:
    """Returns an uninitialized array on the stack, with `count` entries of the dtype of `like`.

    LLVM knows that it overlaps no other array.
    """
    kind = types.Array(like.dtype, 1, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_data_type(like.dtype)
        data = cgutils.alloca_once(builder, ir.ArrayType(vector, count.literal_value))
        size = context.get_constant(types.intp, count.literal_value)
        return _packs_at(context, builder, kind, data, [size])

    return kind(like, count), emit
