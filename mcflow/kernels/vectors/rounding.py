"""Stores a matrix of floats as integers of half as many bits, so that products read less memory.

Each column has a scale, and an entry is that scale times its integer. An integer spends no bits on
an exponent, so for entries of similar size it is far more accurate than a float of the same width.
The integers overwrite the first half of the matrix's memory, in the same order. If the first
column's scale is 0, the matrix has not been rounded. A pack is a SIMD vector of 64 bytes of floats.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mcflow.kernels.jit import Indices, RealVector, inline, kernel
from mcflow.kernels.layout import narrow_lanes
from mcflow.kernels.vectors.packs import Pack, Packs, intrinsic, largest, llvm, narrow_vector

_LEAST_SIZE = 1e-12  # a floor on a column's largest |entry|, so that its scale cannot underflow


def _pack_of(matrix: Any) -> Pack:
    return Pack(narrow_lanes(str(matrix.dtype)), matrix.dtype)


def _address(context: Any, builder: Any, matrix: Any, values: Any) -> Any:
    """Returns the address of the integers that replace pack number values[1] of the matrix."""
    integers = ir.VectorType(ir.IntType(matrix.dtype.bitwidth // 2), _pack_of(matrix).width)
    data = context.make_array(matrix)(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, integers.as_pointer()), values[1:2])


@intrinsic
def _load_integers(_: Any, matrix: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = builder.load(_address(context, builder, matrix, values), align=2)
        return builder.sitofp(integers, context.get_value_type(signature.return_type))

    return _pack_of(matrix)(matrix, types.intp), emit


@intrinsic
def _store_integers(_: Any, matrix: Any, index: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, matrix, values)
        integers = builder.fptosi(llvm("rint")(builder, values[2]), address.type.pointee)
        builder.store(integers, address, align=2)

    return types.void(matrix, types.intp, pack), emit


@inline
def pack_at(matrix: RealVector, index: Any, is_rounded: bool) -> Packs:
    """Returns pack number `index` of the matrix, as floats.

    If `is_rounded`, they are the stored integers, and the caller must apply the column's scale.
    """
    return _load_integers(matrix, index) if is_rounded else narrow_vector(matrix)[index]


@kernel
def round_columns(matrix: RealVector, firsts: Indices, scales: RealVector) -> None:
    """Rounds the matrix to half-width integers in place, and fills in each column's scale.

    Column j consists of the packs numbered firsts[j] to firsts[j + 1] − 1.
    """
    packs, most = narrow_vector(matrix), 2.0 ** (4 * matrix.itemsize - 1) - 2
    for j in range(len(firsts) - 1):
        sizes = _LEAST_SIZE
        for i in range(firsts[j], firsts[j + 1]):
            sizes = max(abs(packs[i]), sizes)
        scales[j] = largest(sizes) / most
        for i in range(firsts[j], firsts[j + 1]):
            _store_integers(matrix, i, packs[i] * (1 / scales[j]))
