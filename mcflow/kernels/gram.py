"""For singular values: the noise part B of A_t, and B Bᵀ bordered and tiled as in `assemble`."""

import numpy as np

from mcflow.kernels.assemble import BORDER, put_border, put_padding, put_row
from mcflow.kernels.jit import Cube, Matrix, Vector, kernel
from mcflow.kernels.product import run_start

_BLOCK = 32  # columns whose writes down the rows share cache lines


@kernel
def noise_weights(normals: Vector, d: Vector, c: Vector, out: Matrix) -> None:
    n = d.size
    for j in range(n):
        size, runs, row = n - j, normals[run_start(n, j) :], out[j, j:]
        beside, ds, cs = runs[2 * size :], d[j:], c[j:]
        for i in range(size):
            row[i] = runs[i] * ds[i] + beside[i] * cs[i]
        row[0] = np.sqrt(2) * runs[0] * d[j] + runs[size] * c[j]
    for first in range(0, n, _BLOCK):
        for i in range(first + 1, n):
            for j in range(first, min(first + _BLOCK, i)):
                at = run_start(n, j) + i - j
                out[i, j] = normals[at] * d[j] + normals[at + n - j] * c[j]


@kernel
def tile_matrix(
    matrix: Matrix, v: Vector, y: Vector, tiles: Cube, row: Matrix, flat: Vector
) -> None:
    put_border(tiles, row, flat, v, y)
    for j in range(v.size):
        out, source = flat[BORDER + j :], matrix[j, j:]
        for i in range(source.size):
            out[i] = source[i]
        put_row(tiles, row, BORDER + j)
    put_padding(tiles, row, v.size)
