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
# The sums take half of the registers: AVX-512 has 32 of 512 bits, and AVX2 has 16 of 256.
_BITS_OF_SUMS = 16 * 512 if "+avx512f" in cpu_features() else 8 * 256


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
        element, number = signature.args[0].dtype, cgutils.intp_t
        row_type = ir.VectorType(context.get_value_type(element), TILE)
        row_bytes = TILE * element.bitwidth // 8
        at_once = _BITS_OF_SUMS // (8 * row_bytes)
        out, right = (builder.bitcast(data, row_type.as_pointer()) for data in (out, right))
        across, along = (1, TILE) if transposed else (depth, 1)
        sums = [cgutils.alloca_once(builder, row_type) for _ in range(at_once)]
        steps = number(0), number(TILE), number(at_once)
        with cgutils.for_range_slice(builder, *steps) as (first, _):
            rows = [builder.gep(out, [builder.add(first, number(r))]) for r in range(len(sums))]
            for row, held in zip(rows, sums, strict=True):
                builder.store(builder.load(row, align=4), held)
            corner = builder.gep(left, [builder.mul(first, number(across))])
            with cgutils.for_range(builder, number(depth)) as k:
                if depth > TILE:  # the update streams the matrix, and fetches two tiles ahead
                    line = builder.mul(
                        builder.add(k.index, number(4 * TILE)), number(row_bytes // 2)
                    )
                    _prefetch(builder, cgutils.pointer_add(builder, out, line))
                vector = builder.load(builder.gep(right, [k.index]), align=4)
                column = builder.gep(corner, [builder.mul(k.index, number(along))])
                for r, held in enumerate(sums):
                    entry = splat(
                        builder, builder.load(builder.gep(column, [number(r * across)])), TILE
                    )
                    builder.store(llvm("fmuladd")(builder, entry, vector, builder.load(held)), held)
            for row, held in zip(rows, sums, strict=True):
                builder.store(builder.load(held), row, align=4)

    @intrinsic
    def product(_: Any, out: Any, left: Any, right: Any) -> Any:
        assert out.layout == left.layout == right.layout == "C"
        return types.void(out, left, right), emit

    return product


add_product = _product(TILE, transposed=False)  # out += left @ right
add_transposed = _product(TILE, transposed=True)  # out += left.T @ right
add_two_transposed = _product(2 * TILE, transposed=True)  # the same, for two tiles stacked in each
