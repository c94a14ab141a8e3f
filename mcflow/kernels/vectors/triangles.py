"""Symmetric matrices as packed triangles, the form in which the solvers take them.

Column j is stored from the start of the pack that holds its diagonal, with zeros above the diagonal
and half of the diagonal entry. So S = L + Lᵀ, and a product has no corners to treat apart.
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
from mcflow.kernels.vectors.packs import local, narrow_vector, total

_COLUMNS = 4  # whose sums stay in registers
_HELD = 4 * _COLUMNS  # an entry and a sum of each, for two vectors


@inline
def _first_pack(packs: int, lanes: int, j: int) -> int:
    """Returns the pack at which column j starts, where a whole column would have `packs`."""
    above = j // lanes
    return lanes * (above * packs - above * (above - 1) // 2) + j % lanes * (packs - above)


@inline
def column_of(triangle: RealVector, n: int, j: int) -> RealVector:
    """Returns column j from its diagonal on."""
    lanes = 64 // triangle.itemsize
    start = lanes * _first_pack((n + lanes - 1) // lanes, lanes, j) + j % lanes
    return triangle[start : start + n - j]


@kernel
def pack(out: RealMatrix, matrices: Cube, summed: bool) -> None:
    """Stores each A + Aᵀ if `summed`, and else each A, which is then symmetric."""
    n = matrices.shape[1]
    for m in range(len(matrices)):
        for j in range(n):
            column, row, mirror = column_of(out[m], n, j), matrices[m, j, j:], matrices[m, j:, j]
            for i in range(n - j):
                column[i] = row[i] + mirror[i] if summed else row[i]
            column[0] /= 2


@kernel
def pack_combined(out: RealMatrix, gram: Matrix, d: Matrix, c: Matrix) -> None:
    """Stores Bᵀ B for each B = W diag(d) + Γ diag(c). `gram` is that of W's columns and Γ's."""
    n = d.shape[1]
    for j in range(n):
        ww, wg, gw, gg = gram[j, j:], gram[j, n + j :], gram[n + j, j:], gram[n + j, n + j :]
        for m in range(len(d)):
            column, ds, cs, dj, cj = column_of(out[m], n, j), d[m, j:], c[m, j:], d[m, j], c[m, j]
            for i in range(n - j):
                column[i] = ds[i] * (dj * ww[i] + cj * gw[i]) + cs[i] * (dj * wg[i] + cj * gg[i])
            column[0] /= 2


@kernel
def add_sums(out: RealMatrix, matrices: Cube, which: Indices, factors: Vector) -> None:
    """Adds factors[m] (A + Aᵀ) to triangle m, where A is matrices[which[m]]."""
    n = matrices.shape[1]
    for m in range(len(which)):
        a, factor = matrices[which[m]], factors[m]
        for j in range(n):
            column, row, mirror = column_of(out[m], n, j), a[j, j:], a[j:, j]
            column[0] += factor * row[0]
            for i in range(1, n - j):
                column[i] += factor * (row[i] + mirror[i])


@kernel
def add_spikes(out: RealMatrix, left: RealCube, right: RealCube) -> None:
    """Adds v wᵀ + w vᵀ to each triangle, for each pair of its rows in `left` and `right`."""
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
def _products(
    count: int, matrix: RealVector, vectors: RealMatrix, out: RealMatrix, js: range
) -> None:
    entries, x, y = narrow_vector(matrix), narrow_vector(vectors), narrow_vector(out)
    lanes, held, own = 64 // matrix.itemsize, local(x, _HELD), local(x, _COLUMNS)
    packs = vectors.shape[1] // lanes
    for i in range(count * packs):
        y[i] = 0.0
    for j in js:
        top, size = j // lanes, packs - j // lanes
        xs, ys, columns = x[top:], y[top:], entries[_first_pack(packs, lanes, j) :]
        for v in range(count):
            for k in range(_COLUMNS):
                held[8 * v + k], held[8 * v + 4 + k] = vectors[v, j + k], 0.0
        for i in range(size):
            for k in range(_COLUMNS):
                own[k] = columns[np.uintp(k * size + i)]
            for v in range(count):
                xi, yi = xs[np.uintp(v * packs + i)], ys[np.uintp(v * packs + i)]
                for k in range(_COLUMNS):
                    yi += own[k] * held[8 * v + k]
                    held[8 * v + 4 + k] += own[k] * xi
                ys[np.uintp(v * packs + i)] = yi
        for v in range(count):
            for k in range(_COLUMNS):
                out[v, j + k] += total(held[8 * v + 4 + k])


@inner
def products(matrix: RealVector, vectors: RealMatrix, out: RealMatrix, backwards: bool) -> None:
    """Sets `out` to S times one or two vectors, in one pass over S.

    A pass that goes `backwards` after one that did not begins with what is still in the cache.
    """
    size = vectors.shape[1]
    js = range(size - _COLUMNS, -1, -_COLUMNS) if backwards else range(0, size, _COLUMNS)
    if len(vectors) == 2:
        _products(2, matrix, vectors, out, js)
    else:
        _products(1, matrix, vectors, out, js)


@kernel
def multiply(matrix: RealVector, x: RealMatrix, y: RealMatrix, first: int, stop: int) -> None:
    """Sets y to the part of S · x that comes from columns `first` to `stop`, multiples of 4."""
    _products(1, matrix, x, y, range(first, stop, _COLUMNS))
