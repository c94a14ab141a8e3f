"""Reduction of a symmetric matrix to half-bandwidth 16. Nearly all the arithmetic is here.

The matrix S is extended to [[0, Bᵀ], [B, S]], where the border B has up to 16 columns. The result
is padded with zeros to whole 16 × 16 tiles. Only the tiles on and above the diagonal are stored,
one strip (row of tiles) after another. Diagonal tiles hold both triangles. The reduction is an
orthogonal similarity that leaves the first 16 coordinates unchanged, so the border's rows end up
holding B in the new basis. Probes are vectors outside the border on which the eigenvectors will be
projected. They are transformed to the new basis too.

Step j zeroes strip j beyond its first two tiles, by the block reflection I − V T Vᵀ. Let A be the
trailing matrix, U = V T, X = A U and W = X − ½ V (Uᵀ X). The update A −= V Wᵀ + W Vᵀ is deferred to
the pass that computes the next X, so each step reads and writes each tile once. Strip j is
overwritten with T and Vᵀ.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from mcflow.kernels.jit import RealCube, RealMatrix, RealStacks, RealVector, inline, inner, kernel
from mcflow.kernels.vectors.packs import REGISTER_BITS, intrinsic, local, total, wide
from mcflow.kernels.vectors.tiles import (
    HALF,
    TILE,
    add_product,
    add_product_of_half,
    add_transposed,
    add_transposed_of_half,
    add_two_transposed,
    add_two_transposed_to_half,
)
from mcflow.kernels.vectors.triangles import column_of

# A pass covers this many columns of tiles, so that its parts of V, W, U and X fit in the L2 cache.
_COLUMNS_AT_ONCE = 32
# A vector whose squared length is below this counts as zero, which avoids underflow.
NEGLIGIBLE = 1e-60
_NEGLIGIBLE_BY_BITS = {64: NEGLIGIBLE, 32: 1e-30}
_ROWS_AT_ONCE = 8 if REGISTER_BITS == 512 else 2  # how many dot products are summed in registers


@intrinsic
def negligible(_: Any, packs: Any) -> Any:
    """Returns the squared length below which a vector with the dtype of `packs` counts as zero."""
    value = _NEGLIGIBLE_BY_BITS[packs.dtype.element.bitwidth]
    return types.float64(packs), lambda context, *_: context.get_constant(types.float64, value)


@inner
def factor_panel(panel: RealCube, lower: RealMatrix, t: RealMatrix, scratch: RealMatrix) -> None:
    """Finds Q = I − V T Vᵀ with panel · Q = (lower, 0, …, 0), and overwrites the panel with Vᵀ."""
    rows, head, dots = wide(panel), panel[0], scratch[0]
    sums = local(rows, _ROWS_AT_ONCE)
    for k in range(TILE):
        for first in range(0, TILE, _ROWS_AT_ONCE):
            for r in range(_ROWS_AT_ONCE):
                sums[r] = 0.0
            for i in range(len(rows)):
                own = rows[i, k]
                for r in range(_ROWS_AT_ONCE):
                    sums[r] += rows[i, first + r] * own
            for r in range(_ROWS_AT_ONCE):
                dots[first + r] = total(sums[r])

        square, pivot = dots[k], head[k, k]
        length = -np.copysign(np.sqrt(square), pivot)
        tau = 1 / (square - pivot * length) if square > negligible(rows) else 0.0
        for r in range(TILE):
            dots[r] = tau * (dots[r] - length * head[r, k])
        head[k, k] -= length
        for i in range(len(rows)):
            own = rows[i, k]
            for r in range(k + 1, TILE):
                rows[i, r] -= dots[r] * own

        # Column k is finished. Move it to `lower`, so that later steps can work on whole rows.
        lower[k, k], t[k, k] = length, tau
        for r in range(k + 1, TILE):
            lower[r, k], head[r, k], t[r, k] = head[r, k], 0.0, 0.0
        for r in range(k):
            t[r, k] = 0.0
            for m in range(r, k):
                t[r, k] -= t[r, m] * dots[m]


@inline
def strip(tiles: RealCube, count: int, j: int) -> RealCube:
    """Returns tiles (j, j), (j, j + 1), … of a matrix that is `count` tiles wide."""
    first = j * count - j * (j - 1) // 2
    return tiles[first : first + count - j]


@inner
def clear(tile: RealMatrix) -> None:
    rows = wide(tile)
    for r in range(TILE):
        rows[r] = 0.0


@inner
def _crosswise(pair: RealCube, out: RealCube) -> None:
    """Sets `out` to −(Wᵀ, Vᵀ) for the pair (Vᵀ, Wᵀ)."""
    source, target = wide(pair), wide(out)
    for r in range(TILE):
        target[0, r], target[1, r] = -source[1, r], -source[0, r]


@inner
def _update_and_multiply(
    tiles: RealCube, j: int, owed: RealStacks, ux: RealStacks, left: RealCube, whole: int
) -> None:
    """Applies the deferred update to A (the tiles below strip j), and then adds A U to X.

    `owed` holds the update's Vᵀ and Wᵀ, and `ux` holds U and X. In tile columns with an index of
    `whole` or more, the second half is only padding and is skipped.
    """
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
    clear(middle)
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
def _reflect(probe: RealMatrix, panel: RealCube, t: RealMatrix, scratch: RealMatrix) -> None:
    """Multiplies the vector `probe` by Qᵀ = I − V Tᵀ Vᵀ, where `panel` holds Vᵀ."""
    rows, x, weights = wide(panel), wide(probe), wide(scratch)
    weights[0] = 0.0
    for r in range(TILE):
        along = rows[0, r] * x[0]
        for i in range(1, len(rows)):
            along += rows[i, r] * x[i]
        weights[0] += total(along) * wide(t)[r]
    for r in range(TILE):
        for i in range(len(rows)):
            x[i] -= scratch[0, r] * rows[i, r]


@inner
def _reduce_to_band(
    tiles: RealCube,
    probes: RealCube,
    owed: RealStacks,
    ux: RealStacks,
    scratch: RealCube,
    band: RealMatrix,
) -> None:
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
            for a in range(len(probes)):
                _reflect(probes[a, j + 1 :], panel, t, left[0])
        else:
            clear(lower)
        for r in range(min(TILE, len(band) - TILE * j)):
            for k in range(TILE + 1):
                c = r + k
                band[TILE * j + r, k] = own[0, r, c] if c < TILE else lower[r, c - TILE]
        for r in range(TILE):
            wide(own)[0, r] = wide(t)[r]
        for i in range(len(panel)):
            clear(ux[j + 1 + i, 0])
            clear(ux[j + 1 + i, 1])
            add_transposed(ux[j + 1 + i, 0], panel[i], t)
        _update_and_multiply(tiles, j, owed, ux, left, (len(band) + HALF - 1) // TILE)
        _new_debt(panel, ux[j + 1 :], owed[j + 1 :], t)


class Workspace(NamedTuple):
    row: RealMatrix
    flat: RealVector  # the same memory as `row`
    owed: RealStacks
    ux: RealStacks
    scratch: RealCube


@inner
def _fill_tiles(triangle: RealVector, border: RealMatrix, tiles: RealCube, work: Workspace) -> None:
    (width, n), row, flat = border.shape, work.row, work.flat
    for index in range(flat.size):
        if width <= index < width + n:
            source, out = column_of(triangle, n, index - width), flat[index:]
        else:
            for i in range(flat.size):
                flat[i] = 0
            source, out = border[min(index, width - 1), : n * (index < width)], flat[width:]
        for i in range(source.size):
            out[i] = source[i]
        flat[index] *= 2
        j, r = index // TILE, index % TILE
        target = strip(tiles, len(row), j)
        for c in range(r):
            row[j, c] = target[0, c, r]
        for i in range(len(target)):
            wide(target)[i, r] = wide(row)[j + i]


@kernel
def reduce(
    triangles: RealMatrix,
    borders: RealCube,
    probes: RealStacks,
    tiles: RealStacks,
    work: Workspace,
    bands: RealCube,
) -> None:
    """Reduces each bordered matrix m to a band, whose entry (c + k, c) goes to bands[m, c, k].

    The vectors probes[m] are transformed to the new basis in place. Each has one entry per row of
    the bordered, padded matrix. `tiles` is workspace. If it has room for every matrix instead of
    just one, tiles[m] keeps the reflections of matrix m.
    """
    for m in range(len(bands)):
        _fill_tiles(triangles[m], borders[m], tiles[m % len(tiles)], work)
        _reduce_to_band(
            tiles[m % len(tiles)], probes[m], work.owed, work.ux, work.scratch, bands[m]
        )
