"""All eigenvalues and overlaps of spiked matrices of half-bandwidth 2, sixteen at a time.

Problem p is scale[p] · bands[which[p]] less its border, plus corner[p] at entries (0, 0) and
(1, 0). Its entries are of order 1, and v is its first coordinate.
"""

import numpy as np

from mcflow.kernels.assemble import BORDER
from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import Packs, where, wide
from mcflow.kernels.qr import diagonalize
from mcflow.kernels.tridiagonal import tridiagonalize


@inner
def fill_lanes(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, first: int, work: Cube
) -> None:
    """The diagonals of the problems from `first` on go to work[:3]. Spare lanes repeat the last."""
    n = bands.shape[2] - BORDER
    for k in range(3):
        for i in range(n, work.shape[1]):
            wide(work)[k, i] = 0.0
        for lane in range(WIDE):
            p = min(first + lane, len(which) - 1)
            source = bands[which[p], k]
            for i in range(n):
                work[k, i, lane] = scale[p] * source[BORDER + i]
            if k < 2:
                work[k, 0, lane] += corner[p, k]


@inner
def _sort(keys: Packs, others: Packs, n: int) -> None:
    """The largest first, by Batcher's merge exchange, whose comparisons are those of every lane."""
    top = 1
    while 2 * top < n:
        top *= 2
    p = top
    while p:
        q, r, distance = top, 0, p
        while distance:
            for i in range(n - distance):
                if i & p == r:
                    j = i + distance
                    a, b, x, y = keys[i], keys[j], others[i], others[j]
                    swap = b > a
                    keys[i], keys[j] = where(swap, b, a), where(swap, a, b)
                    others[i], others[j] = where(swap, y, x), where(swap, x, y)
            q, r, distance = q // 2, p, q - p
        p //= 2


@kernel
def all_eigenpairs(
    bands: Cube, which: Indices, scale: Vector, corner: Matrix, work: Cube, out: Cube
) -> None:
    """The largest eigenvalues go to out[0] and overlaps to out[1]. A failure leaves NaN."""
    n, d, e, z = bands.shape[2] - BORDER, work[0], work[1], work[2]
    for first in range(0, len(which), WIDE):
        fill_lanes(bands, which, scale, corner, first, work)
        tridiagonalize(wide(d), wide(e), wide(z), n)
        converged = diagonalize(d, e, z, n, work[3])
        _sort(wide(d), wide(z), n)
        for lane in range(min(WIDE, len(which) - first)):
            for i in range(out.shape[2]):
                out[0, first + lane, i] = d[i, lane] if converged else np.nan
                out[1, first + lane, i] = z[i, lane] * z[i, lane]
