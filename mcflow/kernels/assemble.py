"""The noise part S of S_t from the closed form, bordered by the vectors that span the spike.

The result is the symmetric matrix [[0, Bᵀ], [B, S]] with B = (v, w), padded with zeros to whole
tiles. Only the tiles on and above the diagonal exist, strip after strip, and those on it are full.
"""

import numpy as np

from mcflow.kernels.jit import Cube, Matrix, Vector, inline, inner, kernel
from mcflow.kernels.packs import wide
from mcflow.kernels.tiles import TILE

BORDER = 2


@inline
def strip(tiles: Cube, count: int, j: int) -> Cube:
    """Tiles (j, j), (j, j + 1), … of a matrix that is `count` tiles wide."""
    first = j * count - j * (j - 1) // 2
    return tiles[first : first + count - j]


@inner
def put_row(tiles: Cube, row: Matrix, index: int) -> None:
    """`row` need only be right from the diagonal on."""
    j, r = divmod(index, TILE)
    target = strip(tiles, len(row), j)
    for c in range(r):
        row[j, c] = target[0, c, r]
    source, rows = wide(row), wide(target)
    for i in range(len(rows)):
        rows[i, r] = source[j + i]


@inner
def put_border(tiles: Cube, row: Matrix, flat: Vector, v: Vector, w: Vector) -> None:
    """The first two rows. The padding of `row` is left as zeros for the others."""
    for i in range(flat.size):
        flat[i] = 0
    for index, vector in enumerate((v, w)):
        for i in range(vector.size):
            flat[BORDER + i] = vector[i]
        put_row(tiles, row, index)


@inner
def put_padding(tiles: Cube, row: Matrix, n: int) -> None:
    for index in range(BORDER + n, row.size):
        wide(row)[len(row) - 1] = 0.0
        put_row(tiles, row, index)


@kernel
def assemble(
    normals: Vector,
    d: Vector,
    c: Vector,
    v: Vector,
    w: Vector,
    tiles: Cube,
    row: Matrix,
    flat: Vector,
) -> None:
    """`d` and `c` carry the factors 1/√N and 1/√M. `row` and `flat` are one piece of scratch."""
    n, start = v.size, 0
    put_border(tiles, row, flat, v, w)
    for j in range(n):
        size = n - j
        goe, below, beside = normals[start:], normals[start + size :], normals[start + 2 * size :]
        out, ds, cs = flat[BORDER + j :], d[j:], c[j:]
        own_d, own_c = d[j], c[j]
        for i in range(size):
            out[i] = goe[i] * (ds[i] + own_d) + below[i] * own_c + beside[i] * cs[i]
        out[0] = 2 * (np.sqrt(2) * goe[0] * own_d + below[0] * own_c)
        put_row(tiles, row, BORDER + j)
        start += 3 * size
    put_padding(tiles, row, n)
