"""Transposes a block of 8 × 8 numbers in registers, so that memory is read and written by rows."""

from typing import Any

from llvmlite import ir
from numba import types

from mcflow.kernels.layout import NARROW
from mcflow.kernels.vectors.packs import intrinsic, llvm, splat


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Returns the columns of the block with these rows.

    It swaps the two off-diagonal corners of every square of size 2, then of size 4 and of size 8.
    """
    indices = ir.VectorType(ir.IntType(32), NARROW)
    for half in (1, 2, 4):
        upper = [NARROW + k - half if k & half else k for k in range(NARROW)]
        masks = indices(upper), indices([k + half for k in upper])
        rows = [
            builder.shuffle_vector(rows[r & ~half], rows[r | half], masks[bool(r & half)])
            for r in range(NARROW)
        ]
    return rows


@intrinsic
def add_transposed_block(_: Any, out: Any, step: Any, source: Any, stride: Any, factor: Any) -> Any:
    """Adds factor · source[j · stride + i] to out[i · step + j], for every i and j below 8.

    The arithmetic is in the precision of `source`, which must be at least that of `out`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows_of(argument: int) -> list[Any]:
            array, apart = values[argument : argument + 2]
            data = context.make_array(signature.args[argument])(context, builder, array).data
            kind = ir.VectorType(data.type.pointee, NARROW).as_pointer()
            starts = (builder.gep(data, [builder.mul(apart, apart.type(r))]) for r in range(NARROW))
            return [builder.bitcast(start, kind) for start in starts]

        columns = _transposed(builder, [builder.load(row, align=4) for row in rows_of(2)])
        for row, column in zip(rows_of(0), columns, strict=True):
            before = builder.fpext(builder.load(row, align=4), column.type)
            after = llvm("fmuladd")(builder, splat(builder, values[4], NARROW), column, before)
            builder.store(builder.fptrunc(after, row.type.pointee), row, align=4)

    return types.void(out, types.intp, source, types.intp, source.dtype), emit
