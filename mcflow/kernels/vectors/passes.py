"""Products of many long rows with a few vectors, in one pass. Memory traffic limits their speed.

The rows may be in either precision, and the arithmetic is in double. The columns are split into
parts of a fixed size. A part stays in the cache, and threads can take different parts.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mcflow.kernels.jit import Cube, Matrix, RealMatrix, Vector, inner, kernel
from mcflow.kernels.layout import NARROW
from mcflow.kernels.vectors.packs import Pack, intrinsic, local, narrow_vector, total

PART = 2**13
_ROWS = 4  # how many rows are taken at once, so that they share the loads of the vectors
_HELD = 2 * _ROWS


@intrinsic
def doubles(_: Any, row: Any, pack: Any) -> Any:
    """Returns the eight entries of `row` from index 8 · pack on, as a pack of doubles."""
    kind = Pack(NARROW, types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(row)(context, builder, values[0]).data
        vector = ir.VectorType(context.get_value_type(row.dtype), NARROW)
        address = builder.gep(builder.bitcast(data, vector.as_pointer()), values[1:])
        loaded, doubles = builder.load(address, align=4), context.get_value_type(kind)
        return loaded if row.dtype == types.float64 else builder.fpext(loaded, doubles)

    return kind(row, types.intp), emit


@inner
def dot(a: Vector, b: Vector, m: int) -> float:
    """Returns the dot product of a[:m] and b[:m]. It is meant for short vectors."""
    result = 0.0
    for j in range(m):
        result += a[j] * b[j]
    return result


@kernel
def dots(rows: RealMatrix, first: Vector, second: Vector, out: Cube, start: int, stop: int) -> None:
    """Sets out[part] to the partial sums of rows · first and rows · second over one part's columns.

    A part is PART consecutive columns. Only the parts in range(start, stop) are computed.
    """
    x, y, last = narrow_vector(first), narrow_vector(second), len(rows) - 1
    sums = local(x, _HELD)
    for part in range(start, stop):
        for top in range(0, len(rows), _ROWS):
            for r in range(_HELD):
                sums[r] = 0.0
            for i in range(part * PART // NARROW, min((part + 1) * PART // NARROW, len(x))):
                for r in range(_ROWS):
                    entry = doubles(rows[min(top + r, last)], i)
                    sums[2 * r] += entry * x[i]
                    sums[2 * r + 1] += entry * y[i]
            for r in range(_ROWS):
                if top + r <= last:
                    out[part, 0, top + r] = total(sums[2 * r])
                    out[part, 1, top + r] = total(sums[2 * r + 1])


@kernel
def add(
    rows: RealMatrix, weights: Matrix, first: Vector, second: Vector, start: int, stop: int
) -> None:
    """Adds weights[0] · rows to `first` and weights[1] · rows to `second`.

    `first` and `second` may be the same array. Only entries start · PART to stop · PART change.
    """
    x, y, last = narrow_vector(first), narrow_vector(second), len(rows) - 1
    held = local(x, _HELD)
    for part in range(start, stop):
        for top in range(0, len(rows), _ROWS):
            for r in range(_HELD):
                held[r] = weights[r % 2, top + r // 2] if top + r // 2 <= last else 0.0
            for i in range(part * PART // NARROW, min((part + 1) * PART // NARROW, len(x))):
                one, other = 0.0, 0.0
                for r in range(_ROWS):
                    entry = doubles(rows[min(top + r, last)], i)
                    one += entry * held[2 * r]
                    other += entry * held[2 * r + 1]
                x[i] += one
                y[i] += other


@kernel
def add_outers(out: Cube, first: Cube, second: Cube) -> None:
    """Adds first[m]ᵀ · second[m] to the top left corner of out[m]. Both factors have few rows."""
    for m in range(len(first)):
        for j in range(first.shape[2]):
            for a in range(first.shape[1]):
                row, vector, factor = out[m, j], second[m, a], first[m, a, j]
                for i in range(vector.size):
                    row[i] += factor * vector[i]
