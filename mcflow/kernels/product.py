"""The noise part of S_t times a vector, for many times at once, straight from the draws.

Each lane is a time, with its own filters and vector. An entry of S_t is made in registers, used for
both triangles and forgotten, so the draws are read once a call and no S_t is ever stored.
"""

import numpy as np
from numba import uintp

from mcflow.kernels.jit import Cube, Vector, inline, inner, kernel
from mcflow.kernels.packs import Packs, local, narrow

_COLUMNS = 4  # whose sums stay in registers
_HELD = 4 * _COLUMNS  # d, c, x and y of each
_ROWS = 512  # whose filters and vectors stay in the cache


@inline
def run_start(n: int, j: int) -> int:
    """Where the three runs of column j begin."""
    return 3 * (j * n - j * (j - 1) // 2)


@inner
def _corner(normals: Vector, d: Packs, c: Packs, x: Packs, y: Packs, first: int) -> None:
    n = len(x)
    stop = min(first + _COLUMNS, n)
    for j in range(first, stop):
        runs, size = normals[run_start(n, j) :], n - j
        y[j] += 2 * (np.sqrt(2) * runs[0] * d[j] + runs[size] * c[j]) * x[j]
        for i in range(j + 1, stop):
            k = i - j
            entry = runs[k] * (d[i] + d[j]) + runs[size + k] * c[j] + runs[2 * size + k] * c[i]
            y[i] += entry * x[j]
            y[j] += entry * x[i]


@inner
def _below(
    normals: Vector, d: Packs, c: Packs, x: Packs, y: Packs, first: int, top: int, stop: int
) -> None:
    n, held = len(x), local(x, _HELD)
    for k in range(_COLUMNS):
        j = first + k
        held[4 * k], held[4 * k + 1], held[4 * k + 2], held[4 * k + 3] = d[j], c[j], x[j], y[j]
    for row in range(top, stop):
        i = uintp(row)
        own_d, own_c, own_x, own_y = d[i], c[i], x[i], y[i]
        for k in range(_COLUMNS):
            at, size = uintp(run_start(n, first + k) - first - k) + i, uintp(n - first - k)
            entry = normals[at] * (own_d + held[4 * k]) + normals[at + size] * held[4 * k + 1]
            entry += normals[at + size + size] * own_c
            own_y += entry * held[4 * k + 2]
            held[4 * k + 3] += entry * own_x
        y[i] = own_y
    for k in range(_COLUMNS):
        y[first + k] = held[4 * k + 3]


@kernel
def multiply(normals: Vector, d: Cube, c: Cube, x: Cube, y: Cube, first: int, stop: int) -> None:
    """y = what columns `first` to `stop` of the lower triangle, and their mirror, make of x.

    Arrays are over (pack, mode, lane). `first` and `stop` are multiples of 4, or N.
    """
    n, ds, cs, xs, ys = x.shape[1], narrow(d), narrow(c), narrow(x), narrow(y)
    for p in range(len(xs)):
        for i in range(n):
            ys[p, i] = 0.0
        for j in range(first, stop, _COLUMNS):
            _corner(normals, ds[p], cs[p], xs[p], ys[p], j)
    for top in range(first, n, _ROWS):
        bottom = min(top + _ROWS, n)
        for j in range(first, min(stop, bottom - _COLUMNS), _COLUMNS):
            for p in range(len(xs)):
                _below(normals, ds[p], cs[p], xs[p], ys[p], j, max(top, j + _COLUMNS), bottom)
