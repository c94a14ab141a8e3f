"""Products of 16 × 16 tiles, with the sums held in registers.

A BLAS is slow on panels this narrow, and its bits depend on its thread count.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcflow.kernels.jit import cpu_features
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import intrinsic, llvm, splat

TILE = WIDE
# A row takes 2 of AVX-512's 32 registers, and a quarter of all there are elsewhere.
_ROWS_AT_ONCE = 8 if "+avx512f" in cpu_features() else 2


def _prefetch(builder: Any, address: Any) -> None:
    """Into the second-level cache. It is only a hint, so any address is safe."""
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(2), word(1)])


def _product(depth: int, transposed: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip(signature.args, values, strict=True)
        out, left, right = (context.make_array(k)(context, builder, v).data for k, v in arrays)
        row_type, number = ir.VectorType(ir.DoubleType(), TILE), cgutils.intp_t
        out, right = (builder.bitcast(data, row_type.as_pointer()) for data in (out, right))
        across, along = (1, TILE) if transposed else (depth, 1)
        sums = [cgutils.alloca_once(builder, row_type) for _ in range(_ROWS_AT_ONCE)]
        steps = number(0), number(TILE), number(_ROWS_AT_ONCE)
        with cgutils.for_range_slice(builder, *steps) as (first, _):
            rows = [builder.gep(out, [builder.add(first, number(r))]) for r in range(len(sums))]
            for row, held in zip(rows, sums, strict=True):
                builder.store(builder.load(row, align=8), held)
            corner = builder.gep(left, [builder.mul(first, number(across))])
            with cgutils.for_range(builder, number(depth)) as k:
                if depth > TILE:  # the update streams the matrix, and fetches two tiles ahead
                    line = builder.add(builder.mul(k.index, number(64)), number(16 * TILE**2))
                    _prefetch(builder, cgutils.pointer_add(builder, out, line))
                vector = builder.load(builder.gep(right, [k.index]), align=8)
                column = builder.gep(corner, [builder.mul(k.index, number(along))])
                for r, held in enumerate(sums):
                    entry = splat(
                        builder, builder.load(builder.gep(column, [number(r * across)])), TILE
                    )
                    builder.store(llvm("fmuladd")(builder, entry, vector, builder.load(held)), held)
            for row, held in zip(rows, sums, strict=True):
                builder.store(builder.load(held), row, align=8)

    @intrinsic
    def product(_: Any, out: Any, left: Any, right: Any) -> Any:
        assert out.layout == left.layout == right.layout == "C"
        return types.void(out, left, right), emit

    return product


add_product = _product(TILE, transposed=False)  # out += left @ right
add_transposed = _product(TILE, transposed=True)  # out += left.T @ right
add_two_transposed = _product(2 * TILE, transposed=True)  # the same, for two tiles stacked in each
