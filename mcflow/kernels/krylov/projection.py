"""The leading eigenpairs of a small symmetric matrix P of half-bandwidth 2 and entries of order 1.

An eigenvalue is bracketed by counting the negative pivots of σ − P, for 16 shifts σ at once. The
count is stable if P is tridiagonal, so P is made tridiagonal when several eigenvalues are wanted.
For a single eigenvalue, that reduction is skipped. The count is still stable for the top
eigenvalue, where only the first negative pivot matters. Any other single eigenvalue can be far off
in rare cases, so Lanczos uses it only to decide whether to compute and test all the wanted pairs.

Eigenvectors come from inverse iteration with a pivoted LU factorization.
"""

import numpy as np

from mcflow.kernels.dense.all_values import tridiagonalize
from mcflow.kernels.jit import Matrix, Vector, inner
from mcflow.kernels.layout import WIDE
from mcflow.kernels.vectors.packs import Packs, total, where, wide
from mcflow.kernels.vectors.passes import dot

# Row numbers in `scratch`. Rows 0 to 2 are P's diagonals. Each row is at least 4 longer than P.
_TRIDIAGONAL, _UPPER, _LOWER, _PIVOTS, VALUES, VECTORS = 3, 6, 11, 13, 14, 15
_SHARES = np.arange(1, WIDE + 1)[None] / (WIDE + 1)
_PASSES = 13  # how often an eigenvalue's bracket is narrowed, each time by a factor of 17


@inner
def _count_above(diagonals: Matrix, m: int, sigma: Packs) -> Packs:
    count, owed_here, owed_next, owed_between = 0.0, 0.0, 0.0, 0.0
    square, inverse = 0.0, 0.0
    for i in range(m):
        # A row must wait for the previous row's division, so `inverse` enters the pivot last.
        pivot = (sigma - diagonals[0, i] - owed_here) - square * inverse
        off, far = diagonals[1, i] + owed_between, diagonals[2, i]
        count += where(pivot > 0.0, 0.0, 1.0)
        square, inverse = off * off, 1 / (pivot - 1e-200)
        owed_here, owed_between, owed_next = owed_next, off * far * inverse, far * far * inverse
    return count


@inner
def _eigenvalue(diagonals: Matrix, m: int, index: int, bound: float) -> float:
    low, width = -bound, 2 * bound
    for _ in range(_PASSES):
        count = _count_above(diagonals, m, low + width * wide(_SHARES)[0])
        width /= WIDE + 1
        low += width * total(where(count > index + 0.5, 1.0, 0.0))
    return low + width / 2


@inner
def _factor(scratch: Matrix, m: int, shift: float) -> None:
    """Computes the pivoted LU factorization of the m × m matrix P − shift, in `scratch`.

    While column j is eliminated, upper[k, i] holds entry (i, j + k), for the rows i = j to j + 2.
    """
    upper = scratch[_UPPER:]
    for i in range(m + 2):
        for k in range(5):
            column = max(i - 2, 0) + k
            inside = max(i, column) < m and abs(column - i) <= 2
            upper[k, i] = scratch[abs(column - i), min(i, column)] if inside else 0.0
        upper[min(i, 2), i] -= shift if i < m else 0.0
    for j in range(m):
        best = j
        for i in range(j + 1, j + 3):
            best = i if abs(upper[0, i]) > abs(upper[0, best]) else best
        for k in range(5):
            upper[k, j], upper[k, best] = upper[k, best], upper[k, j]
        scratch[_PIVOTS, j] = best
        upper[0, j] = 1 / upper[0, j] if abs(upper[0, j]) > 1e-20 else 1e20
        for i in range(j + 1, j + 3):
            scratch[_LOWER + i - j - 1, j] = factor = upper[0, i] * upper[0, j]
            for k in range(4):
                upper[k, i] = upper[k + 1, i] - factor * upper[k + 1, j]
            upper[4, i] = 0.0


@inner
def _solve(scratch: Matrix, m: int, x: Vector) -> None:
    for j in range(m):
        best = int(scratch[_PIVOTS, j])
        x[j], x[best] = x[best], x[j]
        x[j + 1] -= scratch[_LOWER, j] * x[j]
        x[j + 2] -= scratch[_LOWER + 1, j] * x[j]
    for j in range(m - 1, -1, -1):
        rest = x[j]
        for k in range(4, 0, -1):
            rest -= scratch[_UPPER + k, j] * x[j + k]
        x[j] = rest * scratch[_UPPER, j]


@inner
def _eigenvector(scratch: Matrix, m: int, first: int, index: int) -> None:
    value, x = scratch[VALUES, index], scratch[VECTORS + index]
    _factor(scratch, m, value + 2e-15 * max(abs(value), 1.0))
    for j in range(m + 4):
        # An irregular starting vector is unlikely to be orthogonal to the eigenvector.
        phase = 0.618034 * (j + index + 1) ** 2
        x[j] = phase - int(phase) - 0.4 if j < m else 0.0
    for _ in range(3):
        _solve(scratch, m, x)
        for earlier in range(2 * (index - first)):  # two passes of Gram–Schmidt are enough
            other = scratch[VECTORS + first + earlier % (index - first)]
            along = dot(other, x, m)
            for j in range(m):
                x[j] -= along * other[j]
        inverse = 1 / np.sqrt(dot(x, x, m))
        for j in range(m):
            x[j] *= inverse


@inner
def leading_pairs(scratch: Matrix, m: int, first: int, count: int) -> None:
    """Finds the eigenpairs numbered `first` to `count` − 1, where number 0 is the largest.

    The matrix is m × m, and scratch[:3] holds its diagonals. Eigenvalue i goes to
    scratch[VALUES, i], and its eigenvector to scratch[VECTORS + i].
    """
    bound, banded = 0.0, False
    for j in range(m + 3):
        bound = max(bound, abs(scratch[0, j]), abs(scratch[1, j]), abs(scratch[2, j]))
        banded |= scratch[2, j] != 0
        for k in range(3):
            scratch[_TRIDIAGONAL + k, j] = scratch[k, j]
    counted = scratch[_TRIDIAGONAL:]
    if banded and count - first > 1:
        tridiagonalize(counted[0], counted[1], counted[2], counted[:0], m)
        for j in range(m):
            counted[2, j] = 0.0
    for index in range(first, count):
        # By Gershgorin's theorem, no eigenvalue exceeds 5 times the largest entry in size.
        scratch[VALUES, index] = _eigenvalue(counted, m, index, 5 * bound)
        _eigenvector(scratch, m, first, index)
