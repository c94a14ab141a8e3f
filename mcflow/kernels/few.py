"""The few largest eigenvalues and their overlaps, for the problems of `spectrum`.

Each value of the tridiagonal form is found by bisection, and its overlap from the factorizations
that run down and up to the eigenvector's largest entry. Eigenvectors found one by one are
orthogonal only as far as their values are apart, so a problem with close values is left as NaN.
"""

import numpy as np

from mcflow.kernels.assemble import BORDER
from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import Packs, where, wide
from mcflow.kernels.spectrum import fill_lanes
from mcflow.kernels.tridiagonal import tridiagonalize

_D, _E, _VALUE, _OVERLAP, _PIVOT, _ABOVE, _FIRST = range(7)
_APART = 2e-5  # of the largest entry; an overlap's error is rounding over this


@inner
def _bisect(work: Packs, n: int, count: int, norm: Packs) -> None:
    """All values advance together, since each division waits for the one before it."""
    values, pivots, larger, step = work[_VALUE], work[_PIVOT], work[_ABOVE], 3.1 * norm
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
            square = work[_E, i]
        step = 0.5 * step
        for k in range(count):
            values[k] += where(larger[k] > k, step, -step)


@inner
def _overlap(work: Packs, n: int, value: Packs, tiny: Packs) -> Packs:
    """With entry i of the eigenvector set to 1, `first` is the square of its first entry, and
    `above` and `below` are the sums of squares on either side."""
    owed, above, first = 0.0, 0.0, 1.0
    for i in range(n):
        pivot = work[_D, i] - value - owed
        work[_PIVOT, i], work[_ABOVE, i], work[_FIRST, i] = pivot, above, first
        inverse = 1 / where(abs(pivot) > tiny, pivot, tiny)
        owed = work[_E, i] * inverse
        above, first = (above + 1) * (owed * inverse), first * (owed * inverse)
    owed, below, least, top, bottom = 0.0, 0.0, np.inf, np.nan, 1.0
    for i in range(n - 1, -1, -1):
        residual = abs(work[_PIVOT, i] - owed)
        better = least > residual
        least, top = where(better, residual, least), where(better, work[_FIRST, i], top)
        bottom = where(better, work[_ABOVE, i] + below + 1, bottom)
        pivot = work[_D, i] - value - owed
        inverse = 1 / where(abs(pivot) > tiny, pivot, tiny)
        owed = work[_E, max(i - 1, 0)] * inverse
        below = (below + 1) * (owed * inverse)
    return top / bottom


@kernel
def few_eigenpairs(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, lanes: Cube, out: Cube
) -> None:
    """For fewer than all."""
    n, keep, work = bands.shape[2] - BORDER, out.shape[2], wide(lanes)
    for first in range(0, len(which), WIDE):
        fill_lanes(bands, which, scale, corner, first, lanes)
        tridiagonalize(work[0], work[1], work[2], n)
        norm = 1e-60
        for i in range(n):
            norm = max(norm, max(abs(work[_D, i]), abs(work[_E, i])))
        for i in range(n):
            # Never zero, so that a zero pivot gives an infinite one next, and not NaN.
            work[_E, i] = max(work[_E, i] * work[_E, i], 1e-60 * norm * norm)
        _bisect(work, n, keep + 1, norm)
        for k in range(keep):
            overlap = _overlap(work, n, work[_VALUE, k], 1e-20 * norm)
            apart = work[_VALUE, k] - work[_VALUE, k + 1] > _APART * norm
            work[_OVERLAP, k] = where(apart, overlap, np.nan)
            for lane in range(min(WIDE, len(which) - first)):
                out[0, first + lane, k] = lanes[_VALUE, k, lane]
                out[1, first + lane, k] = lanes[_OVERLAP, k, lane]
