"""The top eigenvalue and its overlap alone, in O(N), for the problems of `spectrum`.

σ − P is positive definite exactly when σ is above the top eigenvalue, and then its LDLᵀ factors are
stable without pivoting. Bisection finds that σ, and inverse iteration the eigenvector.
"""

from mcflow.kernels.assemble import BORDER
from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import Packs, where, wide
from mcflow.kernels.spectrum import fill_lanes

_D, _E, _F, _INVERSE, _NEAR, _FAR, _X = range(7)
WORK_ROWS = 7


@inner
def _factor(work: Packs, n: int, sigma: Packs) -> Packs:
    """Returns where σ − P is positive definite. The subdiagonals of −L go to _NEAR and _FAR."""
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
    """Leaves the eigenvalue in work[_X, 0] and the overlap in work[_X, 1]."""
    low, norm, x = work[_D, 0], 1e-30, work[_X]
    for i in range(n):
        low = max(low, work[_D, i])
        norm = max(norm, max(abs(work[_D, i]), max(abs(work[_E, i]), abs(work[_F, i]))))
    high = low + 4.1 * norm  # by Gershgorin's circles
    for _ in range(54):
        middle = (low + high) / 2
        definite = _factor(work, n, middle)
        low, high = where(definite, low, middle), where(definite, middle, high)
    _factor(work, n, high + 1e-14 * norm)
    for i in range(n + 2):
        # Any start will do that is orthogonal to nothing in particular.
        x[i] = (0.3 + (0.618034 * i * i) % 1) * norm if i < n else 0.0
    for _ in range(3):
        _solve(work, n)
    square = 0.0
    for i in range(n):
        square += x[i] * x[i]
    x[0], x[1] = low, x[0] * x[0] / square


@kernel
def top_eigenpair(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, work: Cube, out: Cube
) -> None:
    for first in range(0, len(which), WIDE):
        fill_lanes(bands, which, scale, corner, first, work)
        _top(wide(work), bands.shape[2] - BORDER)
        for lane in range(min(WIDE, len(which) - first)):
            out[0, first + lane, 0], out[1, first + lane, 0] = work[_X, 0, lane], work[_X, 1, lane]
