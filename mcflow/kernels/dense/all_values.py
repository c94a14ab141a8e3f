"""All eigenvalues and overlaps of matrices of half-bandwidth 2, with one matrix per SIMD lane.

Plane rotations make each matrix tridiagonal, and QR with Wilkinson's shift makes it diagonal. The
overlaps come from projecting the eigenvectors on a few given vectors, called directions. Rotating
only the directions gives these projections in O(N²), without forming the eigenvectors. Each lane
deflates independently, and a sweep leaves deflated entries exactly as they are.
"""

from typing import Any, NamedTuple

import numpy as np

from mcflow.kernels.dense.band import NEGLIGIBLE
from mcflow.kernels.dense.chase import BORDER
from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.vectors.packs import Packs, sqrt, where, wide

# The rows of `work` are three diagonals, five scratch rows, and then the directions.
SCRATCH_ROWS = 8
_LAG = 5  # how many rows one sweep of rotations trails another; it must be odd and at least 3


class Points(NamedTuple):
    """The matrices to solve, called points. A point's entries are of order 1.

    Point p is scale[p] · bands[which[p]], without the first `BORDER` rows and columns.
    """

    bands: Cube
    which: Indices
    scale: Vector
    corner: Matrix  # corner[p] is added to the entries (0, 0) and (1, 0) of point p


@inner
def fill_lanes(points: Points, first: int, work: Cube) -> None:
    """Copies point `first` + k to lane k of `work`. Any spare lanes get the last point."""
    bands, which, scale, corner = points
    n = bands.shape[2] - BORDER
    for k in range(bands.shape[1]):
        row = work[k if k < 3 else SCRATCH_ROWS + k - 3]
        for i in range(n, len(row)):
            wide(row)[i] = 0.0
        for lane in range(WIDE):
            p = min(first + lane, len(which) - 1)
            source, factor = bands[which[p], k], scale[p] if k < 3 else 1.0
            for i in range(n):
                row[i, lane] = factor * source[BORDER + i]
            if k < 2:
                row[0, lane] += corner[p, k]


@inner
def _rotate(d: Packs, e: Packs, f: Packs, rows: Packs, column: int, p: int, bulge: Any) -> Any:
    """Rotates coordinates p and p + 1 to zero the entry `bulge`, and returns the new bulge.

    d, e and f are the matrix's diagonal and its two subdiagonals. `rows` are rotated too.
    """
    x = e[column] if p == column + 1 else f[p - 2]
    square = x * x + bulge * bulge
    length, turning = sqrt(square), square > NEGLIGIBLE
    inverse = 1 / square * length
    c, s = where(turning, x * inverse, 1.0), where(turning, bulge * inverse, 0.0)
    if p == column + 1:
        e[column] = length
    else:
        f[p - 2] = length
        upper, lower = e[p - 1], f[p - 1]
        e[p - 1], f[p - 1] = c * upper + s * lower, c * lower - s * upper
    r = (d[p + 1] - d[p]) * s + 2 * c * e[p]
    d[p], d[p + 1], e[p] = d[p] + s * r, d[p + 1] - s * r, c * r - e[p]
    f[p], e[p + 1] = c * f[p] + s * e[p + 1], c * e[p + 1] - s * f[p]
    bulge, f[p + 1] = s * f[p + 1], c * f[p + 1]
    for a in range(len(rows)):
        x, y = rows[a, p], rows[a, p + 1]
        rows[a, p], rows[a, p + 1] = c * x + s * y, c * y - s * x
    return bulge


@inner
def tridiagonalize(d: Packs, e: Packs, f: Packs, rows: Packs, n: int) -> None:
    """Zeroes f by rotations, where d, e and f are the band's diagonals. `rows` are rotated too.

    All four arrays must hold zeros beyond the matrix's size n.
    """
    for j in range(0, n - 2, 2):
        # Each rotation must wait for the previous one, so work on two columns at once.
        leading = trailing = f[j]
        for p in range(j + 1, n + _LAG - 1, 2):
            if p < n - 1:
                leading = _rotate(d, e, f, rows, j, p, leading)
            if p - _LAG == j + 2:
                trailing = f[j + 1]
            if p - _LAG >= j + 2:
                trailing = _rotate(d, e, f, rows, j + 1, p - _LAG, trailing)


@inner
def _sweep(d: Packs, e: Packs, z: Packs, shift: Packs, tiny: Packs, last: int) -> None:
    """Takes a shifted QR step on the tridiagonal matrix (d, e), and rotates the rows of z too.

    Each rotation must wait for the previous one. To shorten the wait, its square root and its
    division are written so that the CPU can run them in parallel.
    """
    pivot = d[0] - shift
    c, s, owed = 1.0, 0.0, 0.0
    for i in range(last + 1):
        joined = abs(e[i]) > tiny
        # A negligible e[i] splits the matrix, so rotate by the identity and restart the sweep.
        x, off = where(joined, pivot, 1.0), where(joined, e[i], 0.0)
        square = off * off + x * x
        length, reciprocal = sqrt(square), 1 / square
        if i > 0:
            e[i - 1] = s * where(joined, length, pivot)
        here, below = c * pivot, d[i + 1] - shift
        pivot = (x * below - c * off * off) * reciprocal * length
        inverse = reciprocal * length
        c, s = x * inverse, off * inverse
        # Update d by an increment, so a small rotation does not add the shift's rounding error.
        moved = s * s * (here + below)
        d[i], owed = d[i] + (moved - owed), moved
        for a in range(len(z)):
            upper, lower = z[a, i], z[a, i + 1]
            z[a, i], z[a, i + 1] = c * upper + s * lower, c * lower - s * upper


@inner
def _diagonalize(d: Matrix, e: Matrix, z: Cube, n: int, scratch: Matrix) -> bool:
    """Leaves the eigenvalues in d, and rotates z's rows. Returns whether all lanes converged."""
    shift, tiny, unfinished = scratch[0], scratch[1], scratch[2]
    norm = 1e-60
    for i in range(n):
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


@inner
def _sort(keys: Packs, others: Packs, n: int) -> None:
    """Sorts `keys` in descending order in each lane, and reorders the rows of `others` to match.

    It uses Batcher's merge exchange, which compares the same pairs in every lane.
    """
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
                    a, b = keys[i], keys[j]
                    swap = b > a
                    keys[i], keys[j] = where(swap, b, a), where(swap, a, b)
                    for k in range(len(others)):
                        x, y = others[k, i], others[k, j]
                        others[k, i], others[k, j] = where(swap, y, x), where(swap, x, y)
            q, r, distance = q // 2, p, q - p
        p //= 2


@inner
def store(values: Matrix, projections: Cube, out: Cube) -> None:
    """Sets out[k, i] to eigenvalue i of lane k, followed by its eigenvector's projections."""
    for lane in range(min(WIDE, len(out))):
        for i in range(out.shape[1]):
            out[lane, i, 0] = values[i, lane]
            for a in range(len(projections)):
                out[lane, i, 1 + a] = projections[a, i, lane]


@kernel
def all_eigenpairs(points: Points, work: Cube, out: Cube) -> None:
    """Sets out[p, i] to point p's i-th largest eigenvalue and its eigenvector's projections.

    A failure to converge leaves NaN.
    """
    n, d, e, z = points.bands.shape[2] - BORDER, work[0], work[1], work[SCRATCH_ROWS:]
    for first in range(0, len(out), WIDE):
        fill_lanes(points, first, work)
        if len(z):  # with no directions, the matrices are tridiagonal already
            tridiagonalize(wide(d), wide(e), wide(work)[2], wide(z), n)
        if not _diagonalize(d, e, z, n, work[3]):
            wide(d)[0] = np.nan
        _sort(wide(d), wide(z), n)
        store(d, z, out[first:])
