"""Eigenvectors of a band of half-bandwidth 16 by inverse iteration, one eigenvalue per SIMD lane.

The LDLᵀ factors of the shifted band are not pivoted, so they can be inexact. Corrections computed
from the residual make up for that, and a vector whose residual is still too large is left as NaN.
The reflections that made the band then map the vectors back to the original basis.

A band's entries are scalars if all lanes share one matrix, and packs (SIMD vectors) otherwise.
"""

from typing import Any, NamedTuple

import numpy as np

from mcflow.kernels.dense.band import strip
from mcflow.kernels.jit import Cube, Indices, Matrix, RealCube, RealStacks, inner, kernel
from mcflow.kernels.vectors.packs import REGISTER_BITS, Packs, registers, sqrt, total, where, wide
from mcflow.kernels.vectors.tiles import TILE, add_product, add_transposed
from mcflow.kernels.vectors.unrolled import unrolled

# Row i of `factors` holds column i of L·D from the diagonal down (17 entries), and then 1 / D[i].
# Bands, factors and vectors all start with 16 rows of zeros. Vectors also end with 16 such rows.
FACTOR_WIDTH = TILE + 2
_PARTS = TILE * 64 // REGISTER_BITS  # how many registers a pack of 16 values takes


@unrolled
def _eliminate(rows: Any) -> None:
    """Finishes the last of 17 rows of LDLᵀ factors, by subtracting the terms of the other 16.

    A pack spans `_PARTS` registers. A call handles one such part, so that 17 sums fit in registers.
    """
    last = TILE * FACTOR_WIDTH
    sums = [rows[_PARTS * (last + k)] for k in range(TILE + 1)]
    for j in range(TILE, 0, -1):
        start = last - j * FACTOR_WIDTH
        multiplier = rows[_PARTS * (start + j)] * rows[_PARTS * (start + TILE + 1)]
        for k in range(TILE + 1 - j):
            sums[k] -= multiplier * rows[_PARTS * (start + j + k)]
    for k in range(TILE + 1):
        rows[_PARTS * (last + k)] = sums[k]


@inner
def _factor(band: Any, values: Packs, factors: Cube) -> None:
    for i in range(len(band) - TILE):
        row = wide(factors)[TILE + i]
        for k in range(TILE + 1):
            row[k] = band[TILE + i, k]
        row[0] -= values
        for part in range(_PARTS):
            _eliminate(registers(factors[i:])[part:])
        row[TILE + 1] = 1 / where(abs(row[0]) > 1e-18, row[0], 1e-18)


@inner
def _solve(factors: Packs, x: Packs) -> None:
    for i in range(len(x) - 2 * TILE):
        rows, earlier = factors[np.uintp(i) :], x[np.uintp(i) :]
        rest = earlier[TILE]
        for j in range(TILE):
            rest -= rows[j, TILE - j] * earlier[j]
        earlier[TILE] = rest * rows[TILE, TILE + 1]
    for i in range(len(x) - TILE - 1, TILE - 1, -1):
        row, later, owed = factors[np.uintp(i)], x[np.uintp(i) :], 0.0
        for k in range(TILE):
            owed += row[TILE - k] * later[TILE - k]
        later[0] -= owed * row[TILE + 1]


@inner
def _dot(x: Packs, y: Packs) -> Packs:
    result = 0.0
    for i in range(len(x)):
        result += x[i] * y[i]
    return result


@inner
def _residual(band: Any, x: Packs, out: Packs) -> Packs:
    """Normalizes x, sets `out` to the part of band · x orthogonal to x, and returns ‖out‖."""
    inverse = 1 / sqrt(_dot(x, x))
    for i in range(len(x)):
        x[i] *= inverse
    for i in range(len(band) - TILE):
        rows, near = band[np.uintp(i) :], x[np.uintp(i) :]
        before, after = rows[TILE, 0] * near[TILE], 0.0
        for k in range(TILE):
            before += rows[k, TILE - k] * near[k]
            after += rows[TILE, k + 1] * near[TILE + k + 1]
        out[TILE + i] = before + after
    for _ in range(2):  # the second pass removes the rounding error of the first
        along = _dot(out, x)
        for i in range(len(x)):
            out[i] -= along * x[i]
    return sqrt(_dot(out, out))


@inner
def _iterate(
    band: Any, factors: Packs, x: Packs, residual: Packs, tolerance: float, attempts: int
) -> None:
    """Puts the eigenvectors in x, by inverse iteration and at most `attempts` corrections.

    A vector gets a NaN entry unless its residual ends up below `tolerance`.
    """
    for i in range(len(x)):
        # An irregular starting vector is unlikely to be orthogonal to the eigenvector.
        phase = 0.618034 * (i + 1) ** 2
        x[i], residual[i] = phase - int(phase) - 0.4 if TILE <= i < len(band) else 0.0, 0.0
    for _ in range(1 if attempts else 2):  # one solve is enough if a correction follows
        _solve(factors, x)
    length = _residual(band, x, residual)
    for attempt in range(attempts):
        if attempt and total(where(tolerance > length, 0.0, 1.0)) == 0:
            return
        _solve(factors, residual)
        for i in range(len(x)):
            x[i] -= residual[i]
        length = _residual(band, x, residual)
    x[TILE] = where(tolerance > length, x[TILE], np.nan)


class Scratch(NamedTuple):
    factors: Cube
    iterates: Cube  # [0] holds the eigenvectors, [1] the residuals, and [2] the eigenvalues
    columns: RealCube  # two 16 × 16 scratch tiles, followed by the eigenvectors as 16 columns
    lanes: Cube  # `top_vectors` copies one matrix's band into each lane


@inner
def _turn_back(tiles: RealCube, border: int, scratch: Scratch, lane: int, out: Matrix) -> None:
    """Maps the band's eigenvectors to the original basis, by the reflections stored in `tiles`.

    The vectors in the lanes from `lane` on are copied to the rows of `out`.
    """
    n, x, inside, y = out.shape[1], scratch.iterates[0], scratch.columns, scratch.columns[2:]
    for i in range(len(y)):
        for r in range(TILE):
            source, row = x[TILE + min(TILE * i + r - border, n)], y[i, r]
            for k in range(TILE):
                row[k] = source[k]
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
    for k in range(len(out)):
        for i in range(n):
            at = np.uintp(border + i)
            out[k, i] = y[at // np.uintp(TILE), at % np.uintp(TILE), lane + k]


class Given(NamedTuple):
    """For matrix p, bands[p] is its band and values[p] holds its eigenvalues.

    Its reflections are in tiles[which[p]], where `tiles` is the kernels' first argument.
    """

    which: Indices
    bands: Cube
    values: Matrix
    border: int  # how many extra rows were put before the matrix when it was reduced to a band
    tolerance: float


@kernel
def many_vectors(tiles: RealStacks, given: Given, scratch: Scratch, out: Cube) -> None:
    """Sets out[p, i] to eigenvector i of matrix p. The lanes hold 16 eigenvectors of one matrix."""
    keep, factors, iterates = out.shape[1], wide(scratch.factors), wide(scratch.iterates)
    for p in range(len(out)):
        for first in range(0, keep, TILE):
            for lane in range(TILE):
                scratch.iterates[2, 0, lane] = given.values[p, min(first + lane, keep - 1)]
            _factor(given.bands[p], iterates[2, 0], scratch.factors)
            _iterate(given.bands[p], factors, iterates[0], iterates[1], given.tolerance, 4)
            _turn_back(
                tiles[given.which[p]], given.border, scratch, 0, out[p, first : first + TILE]
            )


@kernel
def top_vectors(tiles: RealStacks, given: Given, scratch: Scratch, out: Cube) -> None:
    """Sets out[p, 0] to the top eigenvector of matrix p, for sixteen matrices at a time.

    A band minus its top eigenvalue is semidefinite, so its LDLᵀ is stable and needs no corrections.
    """
    factors, iterates, lanes = wide(scratch.factors), wide(scratch.iterates), scratch.lanes
    for first in range(0, len(out), TILE):
        for lane in range(TILE):
            p = min(first + lane, len(out) - 1)
            scratch.iterates[2, 0, lane] = given.values[p, 0]
            for i in range(TILE, len(lanes)):
                for k in range(TILE + 1):
                    lanes[i, k, lane] = given.bands[p, i, k]
        _factor(wide(lanes), iterates[2, 0], scratch.factors)
        _iterate(wide(lanes), factors, iterates[0], iterates[1], given.tolerance, 0)
        for p in range(first, min(first + TILE, len(out))):
            _turn_back(tiles[given.which[p]], given.border, scratch, p - first, out[p])
