"""The noise part B of A_t, or B + Bᵀ, times a vector, for many times at once, straight from the
draws.

Each lane is a time, with its own filters and vector. An entry is made in registers, used for
both triangles and forgotten, so the draws are read once a call and no matrix is ever stored.
"""

from typing import Any

import numpy as np
from numba import uintp

from mcflow.kernels.jit import Indices, RealCube, RealVector, inline, inner, kernel
from mcflow.kernels.layout import PLAIN, SYMMETRIC, TRANSPOSED
from mcflow.kernels.packs import Packs, copysign, local, narrow

_COLUMNS = 4  # whose sums stay in registers
_HELD = 4 * _COLUMNS  # d, c, x and y of each
_FAINT = 1e-19  # stands in for a smaller c, which rounding would hide as well
_ROWS = 512  # whose filters and vectors stay in the cache


@inline
def run_start(n: int, j: int) -> int:
    """Where the three runs of column j begin."""
    return 3 * (j * n - j * (j - 1) // 2)


@inline
def _entries(
    form: int, goe: float, below: float, beside: float, di: Any, ci: Any, dj: Any, cj: Any
) -> tuple[Any, Any]:
    """Entries (i, j) and (j, i), for i > j."""
    if form == SYMMETRIC:
        entry = goe * (di + dj) + below * cj + beside * ci
        return entry, entry
    lower, upper = goe * dj + below * cj, goe * di + beside * ci
    return (lower, upper) if form == PLAIN else (upper, lower)


@inner
def _corner(
    form: int, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int
) -> None:
    n = len(x)
    stop = min(first + _COLUMNS, n)
    for j in range(first, stop):
        runs, size = normals[run_start(n, j) :], n - j
        diagonal = np.sqrt(2) * runs[0] * d[j] + runs[size] * c[j]
        y[j] += (2 if form == SYMMETRIC else 1) * diagonal * x[j]
        for i in range(j + 1, stop):
            goe, below, beside = runs[i - j], runs[size + i - j], runs[2 * size + i - j]
            lower, upper = _entries(form, goe, below, beside, d[i], c[i], d[j], c[j])
            y[i] += lower * x[j]
            y[j] += upper * x[i]


@inline
def _below(
    form: int, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, rows: range
) -> None:
    n, held = len(x), local(x, _HELD)
    for k in range(_COLUMNS):
        j = first + k
        held[4 * k], held[4 * k + 1], held[4 * k + 2], held[4 * k + 3] = d[j], c[j], x[j], y[j]
    for row in rows:
        i = uintp(row)
        di, ci, xi, yi = d[i], c[i], x[i], y[i]
        for k in range(_COLUMNS):
            at, size = uintp(run_start(n, first + k) - first - k) + i, uintp(n - first - k)
            goe, below, beside = normals[at], normals[at + size], normals[at + size + size]
            lower, upper = _entries(form, goe, below, beside, di, ci, held[4 * k], held[4 * k + 1])
            yi += lower * held[4 * k + 2]
            held[4 * k + 3] += upper * xi
        y[i] = yi
    for k in range(_COLUMNS):
        y[first + k] = held[4 * k + 3]


@inner
def _below_in_form(
    form: int, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, rows: range
) -> None:
    # Each form gets a loop of its own, with no choice left in it.
    if form == SYMMETRIC:
        _below(SYMMETRIC, normals, d, c, x, y, first, rows)
    elif form == PLAIN:
        _below(PLAIN, normals, d, c, x, y, first, rows)
    else:
        _below(TRANSPOSED, normals, d, c, x, y, first, rows)


@inline
def _between_blocks(
    same: bool, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, rows: range
) -> None:
    """`_below` for B + Bᵀ, where the rows are of one block and so are the columns.

    The rows' c is then a common factor, so an entry takes two multiplications, or one within a block.
    """
    n, held = len(x), local(x, _HELD)
    scale = max(abs(c[rows.start]), _FAINT)
    scale = copysign(scale, c[rows.start])
    of_goe, of_below = (d[rows.start] + d[first]) / scale, c[first] / scale
    for k in range(_COLUMNS):
        held[2 * k], held[2 * k + 1] = scale * x[first + k], 0.0
    for row in rows:
        i = uintp(row)
        xi, yi = x[i], y[i]
        for k in range(_COLUMNS):
            at, size = uintp(run_start(n, first + k) - first - k) + i, uintp(n - first - k)
            goe, below, beside = normals[at], normals[at + size], normals[at + size + size]
            entry = (below + beside if same else beside + below * of_below) + goe * of_goe
            yi += entry * held[2 * k]
            held[2 * k + 1] += entry * xi
        y[i] = yi
    for k in range(_COLUMNS):
        y[first + k] += scale * held[2 * k + 1]


@inner
def _in_blocks(
    same: bool, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, rows: range
) -> None:
    if same:
        _between_blocks(True, normals, d, c, x, y, first, rows)
    else:
        _between_blocks(False, normals, d, c, x, y, first, rows)


@kernel
def multiply(
    normals: RealVector,
    block_ends: Indices,
    form: int,
    d: RealCube,
    c: RealCube,
    x: RealCube,
    y: RealCube,
    first: int,
    stop: int,
) -> None:
    """y += what columns `first` to `stop` of the lower triangle, and their mirror, make of x.

    Arrays are over (pack, mode, lane). `first` and `stop` are multiples of 4, or N.
    """
    n, ds, cs, xs, ys = x.shape[1], narrow(d), narrow(c), narrow(x), narrow(y)
    for p in range(len(xs)):
        for j in range(first, stop, _COLUMNS):
            _corner(form, normals, ds[p], cs[p], xs[p], ys[p], j)
    for top in range(first, n, _ROWS):
        bottom = min(top + _ROWS, n)
        for j in range(first, min(stop, bottom - _COLUMNS), _COLUMNS):
            start = max(top, j + _COLUMNS)
            alike = form == SYMMETRIC and block_ends[j] >= j + _COLUMNS
            while start < bottom:
                alike = alike and block_ends[start] > start + 1
                rows = range(start, min(block_ends[start], bottom) if alike else bottom)
                for p in range(len(xs)):
                    if alike:
                        same = block_ends[j] > start
                        _in_blocks(same, normals, ds[p], cs[p], xs[p], ys[p], j, rows)
                    else:
                        _below_in_form(form, normals, ds[p], cs[p], xs[p], ys[p], j, rows)
                start = rows.stop
