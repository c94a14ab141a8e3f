"""The eigenvalues of a tridiagonal matrix in each lane, and each eigenvector's first component.

QR with Wilkinson's shift. Only the first row of the rotations is kept, so the cost is
O(N²). Each lane deflates at its own pace. Where it has split, a sweep changes none of its bits.
"""

import numpy as np

from mcflow.kernels.jit import Matrix, inner
from mcflow.kernels.layout import WIDE
from mcflow.kernels.packs import Packs, sqrt, where, wide


@inner
def _sweep(d: Packs, e: Packs, z: Packs, shift: Packs, tiny: Packs, last: int) -> None:
    """Each step waits for the last one's pivot, so its root and its division run side by side."""
    pivot = d[0] - shift
    c, s, owed, carried = 1.0, 0.0, 0.0, z[0]
    for i in range(last + 1):
        joined = abs(e[i]) > tiny
        # At a split the rotation is the identity, and the sweep starts afresh.
        x, off = where(joined, pivot, 1.0), where(joined, e[i], 0.0)
        square = off * off + x * x
        length, reciprocal = sqrt(square), 1 / square
        if i > 0:
            e[i - 1] = s * where(joined, length, pivot)
        here, below = c * pivot, d[i + 1] - shift
        pivot = (x * below - c * off * off) * reciprocal * length
        inverse = reciprocal * length
        c, s = x * inverse, off * inverse
        # As a change, so that an entry which hardly turns takes no rounding from the shift.
        moved = s * s * (here + below)
        d[i], owed = d[i] + (moved - owed), moved
        z[i], carried = c * carried + s * z[i + 1], c * z[i + 1] - s * carried


@inner
def diagonalize(d: Matrix, e: Matrix, z: Matrix, n: int, scratch: Matrix) -> bool:
    """For entries of order 1, with zeros beyond the matrix. Returns whether all lanes converged."""
    shift, tiny, unfinished = scratch[0], scratch[1], scratch[2]
    norm = 1e-60
    for i in range(len(z)):
        wide(z)[i] = 1.0 if i == 0 else 0.0
        norm = max(norm, max(abs(wide(d)[i]), abs(wide(e)[i])))
    wide(scratch)[0], wide(scratch)[1], wide(scratch)[2] = 0.0, 2e-16 * norm, n - 1
    for _ in range(40 * n):
        last = 0
        for lane in range(WIDE):
            high = int(unfinished[lane])
            while high > 0 and abs(e[high - 1, lane]) <= tiny[lane]:
                high -= 1
            unfinished[lane], last = high, max(last, high)
            if high > 0:
                half, off = (d[high - 1, lane] - d[high, lane]) / 2, e[high - 1, lane]
                root = np.copysign(np.sqrt(half * half + off * off), half)
                shift[lane] = d[high, lane] - off * off / (half + root)
        if last == 0:
            return True
        _sweep(wide(d), wide(e), wide(z), wide(scratch)[0], wide(scratch)[1], last)
    return False
