"""Reduction of a symmetric matrix in tiles to half-bandwidth 16. Nearly all the arithmetic is here.

The result is orthogonally similar to the input, and the first 16 coordinates are left alone.
Step j reflects strip j onto its first two tiles. With U = V T, X = A U and W = X − ½ V (Uᵀ X), the
rest of the matrix then owes the update A −= V Wᵀ + W Vᵀ. It pays while the next X is summed, so
each step reads and writes each tile once.
"""

from mcflow.kernels.assemble import strip
from mcflow.kernels.jit import RealCube, RealMatrix, RealStacks, inner
from mcflow.kernels.packs import wide
from mcflow.kernels.panel import factor_panel
from mcflow.kernels.tiles import (
    HALF,
    TILE,
    add_product,
    add_product_of_half,
    add_transposed,
    add_transposed_of_half,
    add_two_transposed,
    add_two_transposed_to_half,
)

_COLUMNS_AT_ONCE = 32  # of tiles; their V, W, U and X stay in the second-level cache


@inner
def _clear(tile: RealMatrix) -> None:
    rows = wide(tile)
    for r in range(TILE):
        rows[r] = 0.0


@inner
def _crosswise(pair: RealCube, out: RealCube) -> None:
    """(Vᵀ, Wᵀ) becomes −(Wᵀ, Vᵀ)."""
    source, target = wide(pair), wide(out)
    for r in range(TILE):
        target[0, r], target[1, r] = -source[1, r], -source[0, r]


@inner
def _update_and_multiply(
    tiles: RealCube, j: int, owed: RealStacks, ux: RealStacks, left: RealCube, whole: int
) -> None:
    """Columns from `whole` on are at least half padding."""
    count = len(ux)
    for first in range(j + 1, count, _COLUMNS_AT_ONCE):
        stop = min(first + _COLUMNS_AT_ONCE, count)
        for row in range(j + 1, stop):
            own = strip(tiles, count, row)
            _crosswise(owed[row], left)
            for column in range(max(row, first), stop):
                tile = own[column - row]
                if column < whole:
                    if j > 0:
                        add_two_transposed(tile, left, owed[column])
                    add_product(ux[row, 1], tile, ux[column, 0])
                    if column > row:
                        add_transposed(ux[column, 1], tile, ux[row, 0])
                else:
                    if j > 0:
                        add_two_transposed_to_half(tile, left, owed[column])
                    add_product_of_half(ux[row, 1], tile, ux[column, 0])
                    if column > row:
                        add_transposed_of_half(ux[column, 1], tile, ux[row, 0])


@inner
def _new_debt(panel: RealCube, ux: RealStacks, owed: RealStacks, middle: RealMatrix) -> None:
    _clear(middle)
    for i in range(len(panel)):
        add_transposed(middle, ux[i, 0], ux[i, 1])
    for r in range(TILE):
        wide(middle)[r] *= -0.5
    for i in range(len(panel)):
        x, v, w = ux[i, 1], wide(owed[i, 0]), owed[i, 1]
        for r in range(TILE):
            v[r] = wide(panel)[i, r]
            for c in range(TILE):
                w[r, c] = x[c, r]
        add_transposed(w, middle, panel[i])


@inner
def reduce_to_band(
    tiles: RealCube, owed: RealStacks, ux: RealStacks, scratch: RealCube, band: RealMatrix
) -> None:
    """Entry (c + k, c) of the result goes to band[c, k]. `owed` and `ux` are scratch."""
    count, left, lower, t = len(ux), scratch[:2], scratch[2], scratch[3]
    for j in range(count):
        own = strip(tiles, count, j)
        if j > 0:
            _crosswise(owed[j], left)
            for i in range(len(own)):
                add_two_transposed(own[i], left, owed[j + i])
        panel = own[1:]
        if len(panel):
            factor_panel(panel, lower, t, left[0])
        else:
            _clear(lower)
        for r in range(min(TILE, len(band) - TILE * j)):
            for k in range(TILE + 1):
                c = r + k
                band[TILE * j + r, k] = own[0, r, c] if c < TILE else lower[r, c - TILE]
        for i in range(len(panel)):
            _clear(ux[j + 1 + i, 0])
            _clear(ux[j + 1 + i, 1])
            add_transposed(ux[j + 1 + i, 0], panel[i], t)
        _update_and_multiply(tiles, j, owed, ux, left, (len(band) + HALF - 1) // TILE)
        _new_debt(panel, ux[j + 1 :], owed[j + 1 :], t)
