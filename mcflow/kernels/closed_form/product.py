"""Products with B, Bᵀ or B + Bᵀ for many training times, where B = W diag(d) + Γ diag(c).

W is the initial weights, drawn from the GOE, and Γ is the label noise. A pack is a SIMD vector, and
each of its lanes is one time, with its own d, c and vector x. Matrix entries (i, j) and (j, i) are
computed together in registers. So a call reads the normals of W and Γ once, and stores no matrix.
"""

from typing import Any

import numpy as np
from numba import uintp

from mcflow.kernels.closed_form.entries import run_start
from mcflow.kernels.jit import (
    Indices,
    RealCube,
    RealMatrix,
    RealStacks,
    RealVector,
    cpu_features,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.vectors.packs import Packs, copysign, local, narrow

# The values of `form`, which select a product with B + Bᵀ, B or Bᵀ.
SYMMETRIC, PLAIN, TRANSPOSED = range(3)

_COLUMNS = 4  # how many columns of B a product handles at once
_HELD = 4 * _COLUMNS  # how many packs stay in registers: d, c, x and y for each column
_FAINT = 1e-19  # a divisor |c| is raised to at least this, which changes less than rounding does
# How many packs are handled at once. Only AVX-512 has enough registers for two.
_PACKS = 2 if "+avx512f" in cpu_features() else 1
_ROWS = 2048  # how many rows are taken at once, so that their d, c, x and y stay in the cache


@inline
def _entries(
    form: int, goe: float, below: float, beside: float, di: Any, ci: Any, dj: Any, cj: Any
) -> tuple[Any, Any]:
    """Returns entries (i, j) and (j, i) of the matrix that `form` selects, for i > j.

    `goe` is W[i, j], `below` is Γ[i, j] and `beside` is Γ[j, i].
    """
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
    # Passing the form as a constant compiles a separate loop for each, with no branch on it.
    if form == SYMMETRIC:
        _below(SYMMETRIC, normals, d, c, x, y, first, rows)
    elif form == PLAIN:
        _below(PLAIN, normals, d, c, x, y, first, rows)
    else:
        _below(TRANSPOSED, normals, d, c, x, y, first, rows)


@inline
def _between_blocks(
    same: bool,
    count: int,
    normals: RealVector,
    d: Packs,
    c: Packs,
    x: Packs,
    y: Packs,
    first: int,
    rows: range,
) -> None:
    """Adds to y the terms of (B + Bᵀ) x from the entries [rows, first:first + 4] and their mirrors.

    This is a faster `_below`, for `count` packs. A block is an index range on which d and c are
    constant. `rows` must lie in one block, and so must the four columns. The rows' value of c is
    then factored out, so an entry takes two multiplications, or one if the blocks are the `same`.
    """
    n, top = x.shape[1], rows.start
    held, own = local(x, _HELD), local(x, _HELD)
    for p in range(count):
        scale = copysign(max(abs(c[p, top]), _FAINT), c[p, top])
        own[5 * p], own[5 * p + 1] = (d[p, top] + d[p, first]) / scale, c[p, first] / scale
        own[5 * p + 2] = scale
        for k in range(_COLUMNS):
            held[8 * p + k], held[8 * p + 4 + k] = scale * x[p, first + k], 0.0
    for row in rows:
        i = uintp(row)
        for p in range(count):
            own[5 * p + 3], own[5 * p + 4] = x[p, i], y[p, i]
        for k in range(_COLUMNS):
            at, size = uintp(run_start(n, first + k) - first - k) + i, uintp(n - first - k)
            goe, below, beside = normals[at], normals[at + size], normals[at + size + size]
            for p in range(count):
                entry = below + beside if same else beside + below * own[5 * p + 1]
                entry += goe * own[5 * p]
                own[5 * p + 4] += entry * held[8 * p + k]
                held[8 * p + 4 + k] += entry * own[5 * p + 3]
        for p in range(count):
            y[p, i] = own[5 * p + 4]
    for p in range(count):
        for k in range(_COLUMNS):
            y[p, first + k] += own[5 * p + 2] * held[8 * p + 4 + k]


@inner
def _in_blocks(
    same: bool, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, rows: range
) -> None:
    for p in range(0, len(x), _PACKS):
        ds, cs, xs, ys = d[p:], c[p:], x[p:], y[p:]
        if _PACKS == 2 and len(xs) > 1:
            if same:
                _between_blocks(True, 2, normals, ds, cs, xs, ys, first, rows)
            else:
                _between_blocks(False, 2, normals, ds, cs, xs, ys, first, rows)
        elif same:
            _between_blocks(True, 1, normals, ds, cs, xs, ys, first, rows)
        else:
            _between_blocks(False, 1, normals, ds, cs, xs, ys, first, rows)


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
    """Adds to y a part of (B + Bᵀ) x, B x or Bᵀ x, as `form` selects.

    The part comes from columns first:stop of the lower triangle, and the same rows of the upper.
    `first` and `stop` are multiples of 4, or N. d, c, x and y have the shape (packs, N, lanes).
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
                if alike:
                    _in_blocks(block_ends[j] > start, normals, ds, cs, xs, ys, j, rows)
                else:
                    for p in range(len(xs)):
                        _below_in_form(form, normals, ds[p], cs[p], xs[p], ys[p], j, rows)
                start = rows.stop


@kernel
def to_lanes(vectors: RealMatrix, out: RealCube) -> None:
    """Puts each row of `vectors` into a lane of `out`, which has the shape (packs, N, lanes)."""
    _, n, lanes = out.shape
    for first in range(0, len(vectors), lanes):
        own, pack = vectors[first : first + lanes], out[first // lanes]
        for i in range(min(n, own.shape[1])):
            for lane in range(len(own)):
                pack[i, lane] = own[lane, i]


@kernel
def from_lanes(parts: RealStacks, vectors: RealMatrix) -> None:
    """Sums `parts` over axis 0, copies each lane to a row of `vectors`, and zeroes `parts`."""
    count, _, n, lanes = parts.shape
    for first in range(0, len(vectors), lanes):
        own, summed = vectors[first : first + lanes], parts[0, first // lanes]
        for part in range(1, count):
            pack = parts[part, first // lanes]
            for i in range(n):
                for lane in range(lanes):
                    summed[i, lane] += pack[i, lane]
                    pack[i, lane] = 0
        for i in range(n):
            for lane in range(len(own) if i < own.shape[1] else 0):
                own[lane, i] = summed[i, lane]
            for lane in range(lanes):
                summed[i, lane] = 0
