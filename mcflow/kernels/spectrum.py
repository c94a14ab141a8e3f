"""All eigenvalues and overlaps of spiked matrices of half-bandwidth 2, sixteen at a time.

Problem p is scale[p] · bands[which[p]], plus corner[p] at entries (0, 0) and (1, 0). Its entries
are of order 1, and v is its first coordinate.
"""

from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import wide
from mcflow.kernels.qr import diagonalize
from mcflow.kernels.tridiagonal import tridiagonalize


@inner
def fill_lanes(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, first: int, work: Cube
) -> None:
    """The diagonals of the problems from `first` on go to work[:3]. Spare lanes repeat the last."""
    n = bands.shape[2]
    for k in range(3):
        for i in range(n, work.shape[1]):
            wide(work)[k, i] = 0.0
        for lane in range(WIDE):
            p = min(first + lane, len(which) - 1)
            source = bands[which[p], k]
            for i in range(n):
                work[k, i, lane] = scale[p] * source[i]
            if k < 2:
                work[k, 0, lane] += corner[p, k]


@kernel
def all_eigenpairs(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, work: Cube, out: Cube
) -> bool:
    """Eigenvalues go to out[0] and overlaps to out[1], unsorted. Returns whether all converged."""
    n, d, e, z = bands.shape[2], work[0], work[1], work[2]
    for first in range(0, len(which), WIDE):
        fill_lanes(bands, which, scale, corner, first, work)
        tridiagonalize(wide(d), wide(e), wide(z), n)
        if not diagonalize(d, e, z, n, work[3]):
            return False
        for lane in range(min(WIDE, len(which) - first)):
            for i in range(n):
                out[0, first + lane, i], out[1, first + lane, i] = d[i, lane], z[i, lane] ** 2
    return True
