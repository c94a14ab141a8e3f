"""From half-bandwidth 2 to tridiagonal by plane rotations, with a matrix in each lane.

The result is orthogonally similar to the input, and the first coordinate, which is v, is left
alone.
"""

from typing import Any

from mcflow.kernels.jit import inner
from mcflow.kernels.packs import Packs, sqrt, where
from mcflow.kernels.panel import NEGLIGIBLE

_LAG = 5  # odd, and at least 3


@inner
def _rotate(d: Packs, e: Packs, f: Packs, column: int, p: int, bulge: Any) -> Any:
    """Coordinates p and p + 1 turn, so that the entry above `bulge` absorbs it. Gives the next."""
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
    return bulge


@inner
def tridiagonalize(d: Packs, e: Packs, f: Packs, n: int) -> None:
    """`d`, `e` and `f` are the three diagonals, with zeros beyond the matrix."""
    for j in range(0, n - 2, 2):
        # A rotation waits for the one before it, so the next column's sweep follows close behind.
        leading = trailing = f[j]
        for p in range(j + 1, n + _LAG - 1, 2):
            if p < n - 1:
                leading = _rotate(d, e, f, j, p, leading)
            if p - _LAG == j + 2:
                trailing = f[j + 1]
            if p - _LAG >= j + 2:
                trailing = _rotate(d, e, f, j + 1, p - _LAG, trailing)
