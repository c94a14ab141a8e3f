"""From half-bandwidth 2 to tridiagonal by plane rotations, with a matrix in each lane.

The result is orthogonally similar to the input, and the first coordinate, which is v, is left
alone.
"""

from mcflow.kernels.jit import inner
from mcflow.kernels.packs import Packs, sqrt, where
from mcflow.kernels.panel import NEGLIGIBLE


@inner
def tridiagonalize(d: Packs, e: Packs, f: Packs, n: int) -> None:
    """`d`, `e` and `f` are the three diagonals, with zeros beyond the matrix."""
    for j in range(n - 2):
        x, bulge = e[j], f[j]
        for p in range(j + 1, n - 1, 2):
            # Coordinates p and p + 1 turn, so that `bulge` is absorbed into `x` above it.
            square = x * x + bulge * bulge
            length, turning = sqrt(square), square > NEGLIGIBLE
            inverse = 1 / length
            c, s = where(turning, x * inverse, 1.0), where(turning, bulge * inverse, 0.0)
            if p == j + 1:
                e[j] = length
            else:
                f[p - 2] = length
                upper, lower = e[p - 1], f[p - 1]
                e[p - 1], f[p - 1] = c * upper + s * lower, c * lower - s * upper
            r = (d[p + 1] - d[p]) * s + 2 * c * e[p]
            d[p], d[p + 1], e[p] = d[p] + s * r, d[p + 1] - s * r, c * r - e[p]
            x, e[p + 1] = c * f[p] + s * e[p + 1], c * e[p + 1] - s * f[p]
            f[p], bulge, f[p + 1] = x, s * f[p + 1], c * f[p + 1]
