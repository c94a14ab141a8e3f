"""Symmetric matrices as packed triangles, the form in which the solvers take them.

Column j is stored from the start of the pack that holds its diagonal, with zeros above the diagonal
and half of the diagonal entry. So S = L + Lᵀ, and a product has no corners to treat apart.
"""

import numpy as np

from mcflow.kernels.jit import Cube, RealCube, RealMatrix, RealVector, inline, inner, kernel
from mcflow.kernels.vectors.packs import local, narrow_vector, total

_COLUMNS = 4  # whose sums stay in registers
_HELD = 2 * _COLUMNS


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


@inner
def product(matrix: RealVector, vector: RealVector, out: RealVector, first: int, stop: int) -> None:
    """Sets `out` to the part of S · vector that comes from columns `first` to `stop` of L."""
    entries, x, y = narrow_vector(matrix), narrow_vector(vector), narrow_vector(out)
    packs, lanes, held = len(x), vector.size // len(x), local(x, _HELD)
    for i in range(packs):
        y[i] = 0.0
    for j in range(first, stop, _COLUMNS):
        xs, ys, own = x[j // lanes :], y[j // lanes :], entries[_first_pack(packs, lanes, j) :]
        for k in range(_COLUMNS):
            held[2 * k], held[2 * k + 1] = vector[j + k], 0.0
        for i in range(len(xs)):
            xi, yi = xs[i], ys[i]
            for k in range(_COLUMNS):
                entry = own[np.uintp(k * len(xs) + i)]
                yi += entry * held[2 * k]
                held[2 * k + 1] += entry * xi
            ys[i] = yi
        for k in range(_COLUMNS):
            out[j + k] += total(held[2 * k + 1])


@kernel
def multiply(matrix: RealVector, x: RealVector, y: RealVector, first: int, stop: int) -> None:
    """Does `product` for one thread's columns. `first` and `stop` are multiples of 4."""
    product(matrix, x, y, first, stop)
