"""From half-bandwidth 16 to 2 by chasing bulges, with a matrix in each lane.

The result is orthogonally similar to the input, and the first two coordinates, the border, are left
alone. So v ends up along the third coordinate, and w in the span of the third and the fourth.
Sweep j clears column j. Its reflection makes a bulge below the band, whose first column the next
reflection clears, and so on to the end. Later sweeps clear the rest of each bulge.
"""

from numba import uintp

from mcflow.kernels.jit import Cube, inner, kernel
from mcflow.kernels.packs import Packs, copysign, local, narrow, sqrt, where
from mcflow.kernels.panel import NEGLIGIBLE
from mcflow.kernels.tiles import TILE

DEPTH = 2 * TILE  # of a stored column: the band, and room for the bulges
_LENGTH = TILE - 1  # of a reflection
_SWEEPS_AT_ONCE = 16  # each a step behind the last, so that they share the cache


@inner
def _step(band: Packs, column: int, first: int) -> None:
    """Reflect coordinates `first` onwards, so that `column` has nothing below row `first`."""
    u, p = local(band, _LENGTH), local(band, _LENGTH)
    target = band[uintp(column)][first - column :]
    square = 0.0
    for i in range(_LENGTH):
        u[i], target[i] = target[i], 0.0
        square += u[i] * u[i]
    target[0] = -copysign(sqrt(square), u[0])
    tau = where(square > NEGLIGIBLE, 1 / (square - u[0] * target[0]), 0.0)
    u[0] -= target[0]

    for c in range(column + 1, first):
        entries, dot = band[uintp(c)][first - c :], 0.0
        for i in range(_LENGTH):
            dot += entries[i] * u[i]
        dot *= tau
        for i in range(_LENGTH):
            entries[i] -= dot * u[i]

    own = band[first:]
    for c in range(_LENGTH):
        p[c] = own[c, 0] * u[c]
    for c in range(_LENGTH):
        for r in range(c + 1, _LENGTH):
            entry = own[c, uintp(r - c)]
            p[r] += entry * u[c]
            p[c] += entry * u[r]
    dot = 0.0
    for i in range(_LENGTH):
        p[i] *= tau
        dot += p[i] * u[i]
    dot *= 0.5 * tau
    for i in range(_LENGTH):
        p[i] -= dot * u[i]
    for c in range(_LENGTH):
        for r in range(c, _LENGTH):
            own[c, uintp(r - c)] = own[c, uintp(r - c)] - u[r] * p[c] - p[r] * u[c]

    for r in range(_LENGTH, _LENGTH + TILE):
        dot = 0.0
        for c in range(_LENGTH):
            dot += own[c, uintp(r - c)] * u[c]
        dot *= tau
        for c in range(_LENGTH):
            own[c, uintp(r - c)] -= dot * u[c]


@kernel
def chase(lanes: Cube, size: int) -> None:
    """Entry (c + k, c) is lanes[c, k]. At least 16 columns of zeros follow the first `size`."""
    band = narrow(lanes)
    for leader in range(0, size - 3, _SWEEPS_AT_ONCE):
        for wave in range((size - leader) // TILE + _SWEEPS_AT_ONCE + 1):
            for lag in range(min(wave + 1, _SWEEPS_AT_ONCE)):
                sweep, step = leader + lag, wave - lag
                first = sweep + 2 + step * TILE
                if first < size - 1:
                    _step(band, first - TILE if step else sweep, first)
