"""The largest few eigenvalues and their overlaps, for matrices P of half-bandwidth 2.

The top eigenvalue takes O(N). σ − P is positive definite exactly when σ is above that eigenvalue,
and then its LDLᵀ factors are stable without pivoting. Bisection on σ finds the eigenvalue, and
inverse iteration finds the eigenvector.

For more eigenvalues, P is made tridiagonal. Bisection finds each eigenvalue, and a twisted
factorization at the eigenvector's largest entry finds the eigenvector. Eigenvectors found this way
are not orthogonal if their eigenvalues are close, so the overlaps are set to NaN in that case.

Each SIMD lane holds one matrix, called a point. A direction is a given vector on which the
eigenvectors are projected to get the overlaps.
"""

import numpy as np

from mcflow.kernels.dense.all_values import (
    SCRATCH_ROWS,
    Points,
    fill_lanes,
    store,
    tridiagonalize,
)
from mcflow.kernels.dense.chase import BORDER
from mcflow.kernels.jit import Cube, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.vectors.packs import Packs, sqrt, where, wide

_D, _E, _F, _VALUE, _X, _INVERSE, _NEAR, _FAR = range(SCRATCH_ROWS)
# Once the matrix is tridiagonal, these four rows of `work` are reused under other names.
_SQUARE, _PIVOT, _DOWN, _UP = _F, _INVERSE, _NEAR, _FAR
# The smallest eigenvalue gap, relative to the largest entry, at which overlaps are trusted. An
# overlap's error is about the rounding error divided by the gap.
_APART = 2e-5


@inner
def _factor(work: Packs, n: int, sigma: Packs) -> Packs:
    """Factors σ − P as LDLᵀ, and returns a mask of the lanes where it is positive definite.

    P's diagonals are the rows _D, _E and _F of `work`. The inverse pivots go to the row _INVERSE,
    and the subdiagonals of −L to _NEAR and _FAR.
    """
    definite, owed_here, owed_next, owed_between = True, 0.0, 0.0, 0.0
    for i in range(n):
        pivot, off, far = sigma - work[_D, i] - owed_here, work[_E, i] + owed_between, work[_F, i]
        definite = definite & (pivot > 0.0)
        inverse = 1 / pivot
        work[_INVERSE, i], work[_NEAR, i], work[_FAR, i] = inverse, off * inverse, far * inverse
        owed_here = owed_next + off * off * inverse
        owed_between, owed_next = off * far * inverse, far * far * inverse
    return definite


@inner
def _solve(work: Packs, n: int) -> None:
    x = work[_X]
    for i in range(n):
        x[i + 1] += work[_NEAR, i] * x[i]
        x[i + 2] += work[_FAR, i] * x[i]
    for i in range(n - 1, -1, -1):
        x[i] = x[i] * work[_INVERSE, i] + work[_FAR, i] * x[i + 2] + work[_NEAR, i] * x[i + 1]


@inner
def _top(work: Packs, n: int) -> None:
    """Leaves the top eigenvalue in work[_VALUE, 0], and its eigenvector in work[_X]."""
    low, norm, x = work[_D, 0], 1e-30, work[_X]
    for i in range(n):
        low = max(low, work[_D, i])
        norm = max(norm, max(abs(work[_D, i]), max(abs(work[_E, i]), abs(work[_F, i]))))
    high = low + 4.1 * norm  # an upper bound, by Gershgorin's theorem
    for _ in range(54):
        middle = (low + high) / 2
        definite = _factor(work, n, middle)
        low, high = where(definite, low, middle), where(definite, middle, high)
    _factor(work, n, high + 1e-14 * norm)
    for i in range(n + 2):
        # An irregular starting vector is unlikely to be orthogonal to the eigenvector.
        x[i] = (0.3 + (0.618034 * i * i) % 1) * norm if i < n else 0.0
    for _ in range(3):
        _solve(work, n)
    work[_VALUE, 0] = low


@inner
def _bisect(work: Packs, n: int, count: int, norm: Packs) -> None:
    """Puts the largest `count` eigenvalues in work[_VALUE], by bisection.

    The searches are interleaved, since within one search each division depends on the previous one.
    """
    values, pivots, larger, step = work[_VALUE], work[_PIVOT], work[_UP], 3.1 * norm
    for k in range(count):
        values[k] = 0.0
    for _ in range(55):
        square = 0.0
        for k in range(count):
            pivots[k], larger[k] = 1.0, 0.0
        for i in range(n):
            for k in range(count):
                pivots[k] = work[_D, i] - values[k] - square / pivots[k]
                larger[k] += where(0.0 > pivots[k], 0.0, 1.0)  # noqa: SIM300  packs have no <
            square = work[_SQUARE, i]
        step = 0.5 * step
        for k in range(count):
            values[k] += where(larger[k] > k, step, -step)


@inner
def _twisted(work: Packs, n: int, value: Packs, tiny: Packs) -> None:
    """Puts the eigenvector for `value` in work[_X], by a twisted factorization.

    A downward pass puts x[i] / x[i + 1] in _DOWN, and an upward pass puts x[i] / x[i − 1] in _UP.
    """
    owed, x = 0.0, work[_X]
    for i in range(n):
        work[_PIVOT, i] = pivot = work[_D, i] - value - owed
        work[_DOWN, i] = ratio = -work[_E, i] / where(abs(pivot) > tiny, pivot, tiny)
        owed = -ratio * work[_E, i]
    owed, least, twist = 0.0, np.inf, 0.0
    for i in range(n - 1, -1, -1):
        residual, off = abs(work[_PIVOT, i] - owed), work[_E, max(i - 1, 0)]
        better, pivot = least > residual, work[_D, i] - value - owed
        least, twist = where(better, residual, least), where(better, i, twist)
        work[_UP, i] = ratio = -off / where(abs(pivot) > tiny, pivot, tiny)
        owed = -ratio * off
    for i in range(n - 1, -1, -1):
        x[i] = where(twist > i, work[_DOWN, i] * x[i + 1], 1.0)
    for i in range(1, n):
        x[i] = where(twist > i - 0.5, x[i], work[_UP, i] * x[i - 1])


@inner
def _project(work: Packs, n: int, factor: Packs, out: Packs, k: int) -> None:
    """Sets out[:, k] to `factor` times each direction's projection on the vector in work[_X]."""
    square, x = 0.0, work[_X]
    for i in range(n):
        square += x[i] * x[i]
    for a in range(len(out)):
        along = 0.0
        for i in range(n):
            along += work[SCRATCH_ROWS + a, i] * x[i]
        out[a, k] = factor * along / sqrt(square)


@kernel
def top_eigenpair(points: Points, lanes: Cube, projections: Cube, out: Cube) -> None:
    """Sets out[p, 0] to point p's largest eigenvalue and its eigenvector's projections.

    `lanes` and `projections` are scratch.
    """
    n, work = points.bands.shape[2] - BORDER, wide(lanes)
    for first in range(0, len(out), WIDE):
        fill_lanes(points, first, lanes)
        _top(work, n)
        _project(work, n, 1.0, wide(projections), 0)
        store(lanes[_VALUE], projections, out[first:])


@kernel
def few_eigenpairs(points: Points, lanes: Cube, projections: Cube, out: Cube) -> None:
    """Sets out[p, i] to point p's i-th largest eigenvalue and its eigenvector's projections.

    The count, out.shape[1], must be above 1 and below N. The projections are NaN where the next
    eigenvalue is too close.
    """
    n, keep, work = points.bands.shape[2] - BORDER, out.shape[1], wide(lanes)
    for first in range(0, len(out), WIDE):
        fill_lanes(points, first, lanes)
        tridiagonalize(work[_D], work[_E], work[_F], work[SCRATCH_ROWS:], n)
        norm = 1e-60
        for i in range(n):
            norm = max(norm, max(abs(work[_D, i]), abs(work[_E, i])))
        for i in range(n):
            # Keep the square above zero, so that the pivot after a zero pivot is infinite, not NaN.
            work[_SQUARE, i] = max(work[_E, i] * work[_E, i], 1e-60 * norm * norm)
        _bisect(work, n, keep + 1, norm)
        for k in range(keep):
            _twisted(work, n, work[_VALUE, k], 1e-20 * norm)
            apart = work[_VALUE, k] - work[_VALUE, k + 1] > _APART * norm
            _project(work, n, where(apart, 1.0, np.nan), wide(projections), k)
        store(lanes[_VALUE], projections, out[first:])
