"""Eigenvectors by inverse iteration on the band of half-bandwidth 16, with a value in each lane.

The LDLᵀ factors of the shifted band are not pivoted, so they can be inexact. One step on the
residual corrects for that, and a vector whose residual is still too large is left as NaN. The
reflections that made the band then turn the vectors back.
"""

from typing import Any

import numpy as np

from mcflow.kernels.dense.band import strip
from mcflow.kernels.jit import Cube, Indices, Matrix, RealCube, RealStacks, inner, kernel
from mcflow.kernels.vectors.packs import Packs, sqrt, where, wide
from mcflow.kernels.vectors.tiles import TILE, add_product, add_transposed
from mcflow.kernels.vectors.unrolled import unrolled

# A row of the factors has a column of LD from its diagonal on, and then the pivot's inverse. The
# factors and the vectors have 16 rows of zeros on either side.
FACTOR_WIDTH = TILE + 2


@unrolled
def _eliminate(rows: Any) -> None:
    """Subtracts from the last of 17 rows what the 16 before it contribute."""
    last = TILE * FACTOR_WIDTH
    sums = [rows[last + k] for k in range(TILE + 1)]
    for j in range(TILE, 0, -1):
        start = last - j * FACTOR_WIDTH
        multiplier = rows[start + j] * rows[start + TILE + 1]
        for k in range(TILE + 1 - j):
            sums[k] -= multiplier * rows[start + j + k]
    for k in range(TILE + 1):
        rows[last + k] = sums[k]


@inner
def _factor(band: Matrix, values: Packs, factors: Packs) -> None:
    for i in range(len(band)):
        row = factors[TILE + i]
        for k in range(TILE + 1):
            row[k] = band[i, k]
        row[0] -= values
        _eliminate(factors[i:])
        row[TILE + 1] = 1 / where(abs(row[0]) > 1e-18, row[0], 1e-18)


@inner
def _solve(factors: Packs, x: Packs) -> None:
    for i in range(TILE, len(x) - TILE):
        rest = x[i]
        for j in range(TILE, 0, -1):
            rest -= factors[np.uintp(i - j), j] * x[np.uintp(i - j)]
        x[i] = rest * factors[i, TILE + 1]
    for i in range(len(x) - TILE - 1, TILE - 1, -1):
        owed = 0.0
        for k in range(TILE, 0, -1):
            owed += factors[np.uintp(i), k] * x[np.uintp(i + k)]
        x[i] -= owed * factors[i, TILE + 1]


@inner
def _dot(x: Packs, y: Packs) -> Packs:
    result = 0.0
    for i in range(len(x)):
        result += x[i] * y[i]
    return result


@inner
def _residual(band: Matrix, x: Packs, out: Packs) -> None:
    """Normalizes x, and sets `out` to the part of band · x that is orthogonal to x."""
    n, inverse = len(band), 1 / sqrt(_dot(x, x))
    for i in range(len(x)):
        x[i] *= inverse
    for i in range(n):
        image = band[i, 0] * x[TILE + i]
        for k in range(1, TILE + 1):
            below = band[np.uintp(i - k), k] if i >= k else 0.0
            image += band[i, k] * x[np.uintp(TILE + i + k)] + below * x[np.uintp(TILE + i - k)]
        out[TILE + i] = image
    for _ in range(2):  # the second time removes the first one's rounding
        along = _dot(out, x)
        for i in range(len(x)):
            out[i] -= along * x[i]


@inner
def _iterate(band: Matrix, factors: Packs, x: Packs, residual: Packs, tolerance: float) -> None:
    for i in range(len(band)):
        # Any start will do that is orthogonal to nothing in particular.
        phase = 0.618034 * (i + 1) ** 2
        x[TILE + i] = phase - int(phase) - 0.4
    _solve(factors, x)
    _solve(factors, x)
    _residual(band, x, residual)
    _solve(factors, residual)
    for i in range(len(x)):
        x[i] -= residual[i]
    _residual(band, x, residual)
    factor = where(tolerance > sqrt(_dot(residual, residual)), 1.0, np.nan)
    for i in range(len(x)):
        x[i] *= factor


@inner
def _turn_back(tiles: RealCube, y: RealCube, inside: RealCube) -> None:
    """Applies each strip's I − V T Vᵀ to the columns of y, the last strip's first."""
    for j in range(len(y) - 2, -1, -1):
        own = strip(tiles, len(y), j)
        for r in range(TILE):
            wide(inside)[0, r] = wide(inside)[1, r] = 0.0
        for i in range(1, len(own)):
            add_product(inside[0], own[i], y[j + i])
        for r in range(TILE):
            wide(inside)[0, r] = -wide(inside)[0, r]
        add_product(inside[1], own[0], inside[0])
        for i in range(1, len(own)):
            add_transposed(y[j + i], own[i], inside[1])


@kernel
def band_eigenvectors(
    tiles: RealStacks,
    border: int,
    tolerance: float,
    factors: Cube,
    iterates: Cube,
    y: RealCube,
    which: Indices,
    bands: Cube,
    values: Matrix,
    out: Cube,
) -> None:
    """Fills `out`, over (problem, index, entry), for the bands and their `values`.

    Problem p has the reflections tiles[which[p]], of a matrix with so wide a `border`. `factors`,
    the three `iterates` and `y`, which has two tiles more than a strip, are scratch.
    """
    (_, keep, n), x, columns = out.shape, iterates[0], y[2:]
    for p in range(len(out)):
        for first in range(0, keep, TILE):
            for lane in range(TILE):
                iterates[2, 0, lane] = values[p, min(first + lane, keep - 1)]
            _factor(bands[p], wide(iterates)[2, 0], wide(factors))
            _iterate(bands[p], wide(factors), wide(x), wide(iterates)[1], tolerance)
            for i in range(len(columns) * TILE):
                row, source = columns[i // TILE, i % TILE], x[TILE + min(i - border, n)]
                for lane in range(TILE):
                    row[lane] = source[lane]
            for i in range(len(x)):  # so that no NaN is left for the next
                wide(iterates)[0, i] = wide(iterates)[1, i] = 0.0
            _turn_back(tiles[which[p]], columns, y)
            for lane in range(min(TILE, keep - first)):
                for i in range(n):
                    at = border + i
                    out[p, first + lane, i] = columns[at // TILE, at % TILE, lane]
