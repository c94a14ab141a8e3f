"""Products of 16 × 16 tiles, with the sums held in registers.

A BLAS is slow on panels this narrow, and its rounding depends on its thread count.
"""

import math
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcflow.kernels.layout import WIDE
from mcflow.kernels.vectors.packs import REGISTER_BITS, intrinsic, llvm, splat

TILE = WIDE
HALF = TILE // 2
_SUMS = 16 if REGISTER_BITS == 512 else 12  # how many of the CPU's 32 or 16 registers hold sums


def _prefetch(builder: Any, address: Any) -> None:
    """Emits a hint to prefetch `address` into the L2 cache. Even an invalid address is safe."""
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(2), word(1)])


def _blocks(rows: int, columns: int, bits: int) -> Iterator[tuple[range, int, int, int]]:
    """Splits a product's result into blocks up to two registers wide, with `bits` per number.

    It yields groups of equal-sized blocks, as (range of first rows, height, first column, width).
    """
    width = min(columns, 2 * REGISTER_BITS // bits)
    height = min(rows, _SUMS // math.ceil(width * bits / REGISTER_BITS))
    whole = rows - rows % height
    for column in range(0, columns, width):
        yield range(0, whole, height), height, column, width
        if whole < rows:
            yield range(whole, rows, TILE), rows - whole, column, width


def _product(transposed: bool, rows: int = TILE, columns: int = TILE, depth: int = TILE) -> Any:
    across, along = (1, TILE) if transposed else (TILE, 1)
    number = cgutils.intp_t

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip(signature.args, values, strict=True)
        out, left, right = (context.make_array(k)(context, builder, v).data for k, v in arrays)

        def at(data: Any, index: Any, stride: int, offset: int = 0) -> Any:
            return builder.gep(
                data, [builder.add(builder.mul(index, number(stride)), number(offset))]
            )

        bits = signature.args[0].dtype.bitwidth
        for firsts, height, column, width in _blocks(rows, columns, bits):
            kind = ir.VectorType(out.type.pointee, width)
            sums = [cgutils.alloca_once(builder, kind) for _ in range(height)]
            steps = map(number, (firsts.start, firsts.stop, firsts.step))
            with cgutils.for_range_slice(builder, *steps) as (first, _):
                starts = (at(out, first, TILE, r * TILE + column) for r in range(height))
                places = [builder.bitcast(start, kind.as_pointer()) for start in starts]
                for place, held in zip(places, sums, strict=True):
                    builder.store(builder.load(place, align=4), held)
                corner = at(left, first, across)
                with cgutils.for_range(builder, number(depth)) as k:
                    if depth > TILE and column == firsts.start == 0:
                        # The band reduction updates tiles in order, so prefetch two tiles ahead.
                        _prefetch(builder, at(out, k.index, HALF, 2 * TILE**2))
                    start = builder.bitcast(at(right, k.index, TILE, column), kind.as_pointer())
                    vector = builder.load(start, align=4)
                    for r, held in enumerate(sums):
                        entry = builder.load(at(corner, k.index, along, r * across))
                        terms = splat(builder, entry, width), vector, builder.load(held)
                        builder.store(llvm("fmuladd")(builder, *terms), held)
                for place, held in zip(places, sums, strict=True):
                    builder.store(builder.load(held), place, align=4)

    @intrinsic
    def product(_: Any, out: Any, left: Any, right: Any) -> Any:
        assert out.layout == left.layout == right.layout == "C"
        return types.void(out, left, right), emit

    return product


add_product = _product(False)  # out += left @ right
add_transposed = _product(True)  # out += left.T @ right
add_two_transposed = _product(True, depth=2 * TILE)  # out += left.T @ right; both are 32 × 16
# These versions of the three products skip columns that are only padding. The first two skip the
# right half of `left`, and the third skips the right half of `out`.
add_product_of_half = _product(False, depth=HALF)
add_transposed_of_half = _product(True, rows=HALF)
add_two_transposed_to_half = _product(True, columns=HALF, depth=2 * TILE)
