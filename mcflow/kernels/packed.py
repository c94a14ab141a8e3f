"""B + Bᵀ at one time, as its lower triangle: filling it straight from the stream, and products.

Column j is stored from the start of the pack that holds its diagonal, with zeros above the diagonal
and half of the diagonal entry. So S = L + Lᵀ, and a product has no corners to treat apart.
"""

import numpy as np

from mcflow.kernels.generator import fill_normals
from mcflow.kernels.jit import (
    Matrix,
    RealCube,
    RealMatrix,
    RealVector,
    Words,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.krylov import IMAGE, VECTOR, Searches, may_go_on, search_of, step
from mcflow.kernels.packs import local, narrow_vector, total
from mcflow.kernels.ritz import Limits

_COLUMNS = 4  # whose sums stay in registers
_HELD = 2 * _COLUMNS


@inline
def _first_pack(packs: int, lanes: int, j: int) -> int:
    """Of column j, where a whole column would have `packs`."""
    above = j // lanes
    return lanes * (above * packs - above * (above - 1) // 2) + j % lanes * (packs - above)


@kernel
def fill(out: RealMatrix, runs: RealVector, rng: Words, d: Matrix, c: Matrix, lanes: int) -> None:
    """Each row of `out` is for a row of the filters, and was zeros at first. `runs` is scratch."""
    n = d.shape[1]
    packs = (n + lanes - 1) // lanes
    for j in range(n):
        size = n - j
        fill_normals(rng, runs[: 3 * size])
        below, beside = runs[size:], runs[2 * size :]
        for t in range(len(d)):
            column = out[t, lanes * _first_pack(packs, lanes, j) + j % lanes :]
            ds, cs, own_d, own_c = d[t, j:], c[t, j:], d[t, j], c[t, j]
            for i in range(size):
                column[i] = runs[i] * (ds[i] + own_d) + below[i] * own_c + beside[i] * cs[i]
            column[0] = np.sqrt(2) * runs[0] * own_d + below[0] * own_c


@inner
def _product(
    matrix: RealVector, vector: RealVector, out: RealVector, first: int, stop: int
) -> None:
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
    """y = what columns `first` to `stop`, multiples of 4, and their mirror make of x."""
    _product(matrix, x, y, first, stop)


@kernel
def advance_alone(
    matrix: RealVector, bases: RealCube, work: RealCube, searches: Searches, limits: Limits
) -> None:
    """The first run, for as long as it may go on."""
    basis, own, search = bases[0], work[0], search_of(searches, 0)
    while may_go_on(basis, search):
        _product(matrix, own[VECTOR], own[IMAGE], 0, own.shape[1])
        step(basis, own, search, limits)
