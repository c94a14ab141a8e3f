"""Symmetric matrices as packed triangles, the form in which the solvers take them.

A matrix S is stored as the lower triangle L with S = L + Lᵀ, so L has half of S's diagonal. The
columns of L follow one another, in whole packs (SIMD vectors of 64 bytes). Each column starts at
the pack that holds its diagonal entry, with zeros above that entry. So a product needs no special
case at the diagonal.
"""

import numpy as np

from mcflow.kernels.jit import (
    Cube,
    Indices,
    Matrix,
    RealCube,
    RealMatrix,
    RealVector,
    Vector,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.layout import NARROW
from mcflow.kernels.vectors.packs import local, narrow_vector, total
from mcflow.kernels.vectors.rounding import pack_at
from mcflow.kernels.vectors.transposes import add_transposed_block

_COLUMNS = 4  # how many columns are taken at once, with their sums in registers


@inline
def _first_pack(packs: int, lanes: int, j: int) -> int:
    """Returns the index of column j's first pack. A full-length column has `packs` packs."""
    above = j // lanes
    return lanes * (above * packs - above * (above - 1) // 2) + j % lanes * (packs - above)


@inline
def column_of(triangle: RealVector, n: int, j: int) -> RealVector:
    """Returns a view of column j of the packed n × n triangle, from its diagonal entry down."""
    lanes = 64 // triangle.itemsize
    start = lanes * _first_pack((n + lanes - 1) // lanes, lanes, j) + j % lanes
    return triangle[start : start + n - j]


@kernel
def pack(out: RealMatrix, matrices: Cube, summed: bool) -> None:
    """Packs A + Aᵀ into out[m], for A = matrices[m]. If not `summed`, it packs the symmetric A."""
    n = matrices.shape[1]
    for m in range(len(matrices)):
        for j in range(n):
            column, row, mirror = column_of(out[m], n, j), matrices[m, j, j:], matrices[m, j:, j]
            for i in range(n - j):
                column[i] = row[i] + mirror[i] if summed else row[i]
            column[0] /= 2


@kernel
def pack_combined(out: RealMatrix, gram: Matrix, d: Matrix, c: Matrix) -> None:
    """Packs Bᵀ B into out[m], for B = W diag(d[m]) + Γ diag(c[m]). `gram` is [W Γ]ᵀ [W Γ]."""
    n = d.shape[1]
    for j in range(n):
        ww, wg, gw, gg = gram[j, j:], gram[j, n + j :], gram[n + j, j:], gram[n + j, n + j :]
        for m in range(len(d)):
            column, ds, cs, dj, cj = column_of(out[m], n, j), d[m, j:], c[m, j:], d[m, j], c[m, j]
            for i in range(n - j):
                column[i] = ds[i] * (dj * ww[i] + cj * gw[i]) + cs[i] * (dj * wg[i] + cj * gg[i])
            column[0] /= 2


@inner
def add_lower_rows(triangle: RealVector, rows: RealMatrix, first: int, factor: float) -> None:
    """Adds factor · rows[k, j] to entry (first + k, j) of the triangle, wherever j < first + k.

    There are at most eight rows, and `first` is a multiple of eight.
    """
    (count, n), lanes = rows.shape, 64 // triangle.itemsize
    in_blocks = first if count == NARROW else 0
    for j in range(0, in_blocks, NARROW):
        length = lanes * ((n + lanes - 1) // lanes - j // lanes)  # of each of these eight columns
        add_transposed_block(column_of(triangle, n, j)[first - j :], length, rows[0, j:], n, factor)
    for j in range(in_blocks, first + count - 1):
        column = column_of(triangle, n, j)
        for i in range(max(first, j + 1), first + count):
            column[np.uintp(i - j)] += factor * rows[np.uintp(i - first), np.uintp(j)]


@kernel
def add_sums(out: RealMatrix, matrices: Cube, which: Indices, factors: Vector) -> None:
    """Adds factors[m] (A + Aᵀ) to triangle m, where A is matrices[which[m]]."""
    n = matrices.shape[1]
    for m in range(len(which)):
        a, factor = matrices[which[m]], factors[m]
        for j in range(n):
            column, row = column_of(out[m], n, j), a[j, j:]
            for i in range(n - j):
                column[i] += factor * row[i]
            if j % NARROW == 0:
                add_lower_rows(out[m], a[j : j + NARROW], j, factor)


@kernel
def add_spikes(out: RealMatrix, left: RealCube, right: RealCube) -> None:
    """Adds v wᵀ + w vᵀ to triangle m, for each pair of rows v = left[m, a] and w = right[m, a]."""
    n = left.shape[2]
    for m in range(len(left)):
        for j in range(n):
            column = column_of(out[m], n, j)
            column[0] *= 2
            for a in range(left.shape[1]):
                v, w, own_v, own_w = left[m, a, j:], right[m, a, j:], left[m, a, j], right[m, a, j]
                for i in range(n - j):
                    column[i] += v[i] * own_w + w[i] * own_v
            column[0] /= 2


@inline
def _add_columns(
    is_rounded: bool, matrix: RealVector, scales: RealMatrix, x: RealVector, y: RealVector, j: int
) -> None:
    """Adds (C + Cᵀ) x to y, where C is the packed triangle with only columns j to j + 3 kept."""
    lanes = 64 // matrix.itemsize
    xs, ys = narrow_vector(x)[j // lanes :], narrow_vector(y)[j // lanes :]
    first, size = _first_pack(x.size // lanes, lanes, j), len(xs)
    factors, sums = local(xs, _COLUMNS), local(xs, _COLUMNS)
    for k in range(_COLUMNS):
        factors[k], sums[k] = scales[0, j + k] * x[j + k] if is_rounded else x[j + k], 0.0
    for i in range(size):
        xi, yi = xs[i], ys[i]
        for k in range(_COLUMNS):
            entries = pack_at(matrix, np.uintp(first + k * size + i), is_rounded)
            yi += entries * factors[k]
            sums[k] += entries * xi
        ys[i] = yi
    for k in range(_COLUMNS):
        at, summed = np.uintp(j + k), total(sums[k])
        y[at] += scales[0, at] * summed + scales[1, at] * x[at] if is_rounded else summed


@inner
def product(
    matrix: RealVector, scales: RealMatrix, x: RealVector, y: RealVector, columns: range
) -> None:
    """Sets y to the part of S · x that comes from some columns of `matrix`, the triangle of S.

    Columns go in groups of four, and `columns` has each group's first index. If S is rounded to
    integers, scales[0] has the columns' scales and scales[1] has S's diagonal.
    """
    for i in range(y.size):
        y[i] = 0.0
    for j in columns:
        if scales[0, 0]:
            _add_columns(True, matrix, scales, x, y, j)
        else:
            _add_columns(False, matrix, scales, x, y, j)


@kernel
def multiply(
    matrix: RealVector, scales: RealMatrix, x: RealVector, y: RealVector, first: int, stop: int
) -> None:
    """Sets y to the part of S · x that comes from columns first:stop of the triangle `matrix`.

    `first` and `stop` are multiples of 4. If S is rounded to integers, scales[0] has the columns'
    scales and scales[1] has S's diagonal.
    """
    product(matrix, scales, x, y, range(first, stop, _COLUMNS))
