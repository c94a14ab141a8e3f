"""From half-bandwidth 16 to 2 by chasing bulges, with a matrix in each lane.

The result is orthogonally similar to the input, and the first two coordinates, the border, are left
alone. So v ends up along the third coordinate, and w in the span of the third and the fourth.
Sweep j clears column j. Its reflection makes a bulge below the band, whose first column the next
reflection clears, and so on to the end. Later sweeps clear the rest of each bulge.
"""

from numba import uintp

from mcflow.kernels.jit import Cube, RealCube, inner, kernel
from mcflow.kernels.packs import Packs, copysign, local, narrow, sqrt, where
from mcflow.kernels.panel import negligible
from mcflow.kernels.tiles import TILE

DEPTH = 2 * TILE  # of a stored column: the band, and room for the bulges
_LENGTH = TILE - 1  # of a reflection
_SWEEPS_AT_ONCE = 16  # each a step behind the last, so that they share the cache


@inner
def _step(band: Packs, column: int, first: int, size: int) -> None:
    """Reflect coordinates `first` onwards, so that `column` has nothing below row `first`."""
    u, p = local(band, _LENGTH), local(band, _LENGTH)
    target = band[uintp(column)][first - column :]
    square = 0.0
    for i in range(_LENGTH):
        u[i], target[i] = target[i], 0.0
        square += u[i] * u[i]
    target[0] = -copysign(sqrt(square), u[0])
    tau = where(square > negligible(band), 1 / (square - u[0] * target[0]), 0.0)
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

    for r in range(_LENGTH, min(_LENGTH + TILE, size - first)):
        dot = 0.0
        for c in range(_LENGTH):
            dot += own[c, uintp(r - c)] * u[c]
        dot *= tau
        for c in range(_LENGTH):
            own[c, uintp(r - c)] -= dot * u[c]


@kernel
def chase(wide_bands: RealCube, lanes: RealCube, bands: Cube) -> None:
    """Entry (c + k, c) of matrix m is wide_bands[m, c, k], and goes to bands[m, k, c].

    `lanes` is scratch, with at least 16 columns to spare.
    """
    band, size, width = narrow(lanes), wide_bands.shape[1], lanes.shape[2]
    for start in range(0, len(wide_bands), width):
        filled = min(width, len(wide_bands) - start)
        for c in range(len(band)):
            for k in range(DEPTH):
                band[c, k] = 0.0
            for lane in range(filled if c < size else 0):
                for k in range(TILE + 1):
                    lanes[c, k, lane] = wide_bands[start + lane, c, k]
        for leader in range(0, size - 3, _SWEEPS_AT_ONCE):
            for wave in range((size - leader) // TILE + _SWEEPS_AT_ONCE + 1):
                for lag in range(min(wave + 1, _SWEEPS_AT_ONCE)):
                    sweep, step = leader + lag, wave - lag
                    first = sweep + 2 + step * TILE
                    if first < size - 1:
                        _step(band, first - TILE if step else sweep, first, size)
        for c in range(size):
            for lane in range(filled):
                for k in range(3):
                    bands[start + lane, k, c] = lanes[c, k, lane]
