"""A symmetric matrix S in tiles, bordered by the vectors that span the spike.

The result is the symmetric matrix [[0, Bᵀ], [B, S]] with B = (v, w), padded with zeros to whole
tiles. Only the tiles on and above the diagonal exist, strip after strip, and those on it are full.
"""

from mcflow.kernels.jit import RealCube, RealMatrix, RealVector, inline, inner
from mcflow.kernels.packs import wide
from mcflow.kernels.product import run_start
from mcflow.kernels.tiles import TILE

BORDER = 2


@inline
def strip(tiles: RealCube, count: int, j: int) -> RealCube:
    """Tiles (j, j), (j, j + 1), … of a matrix that is `count` tiles wide."""
    first = j * count - j * (j - 1) // 2
    return tiles[first : first + count - j]


@inner
def put_row(tiles: RealCube, row: RealMatrix, index: int) -> None:
    """`row` need only be right from the diagonal on."""
    j, r = index // TILE, index % TILE
    target = strip(tiles, len(row), j)
    for c in range(r):
        row[j, c] = target[0, c, r]
    source, rows = wide(row), wide(target)
    for i in range(len(rows)):
        rows[i, r] = source[j + i]


@inline
def start_row(flat: RealVector, index: int, v: RealVector, w: RealVector) -> bool:
    """Fills a row of the border or of the padding. Returns whether it is a row of S instead."""
    if BORDER <= index < BORDER + v.size:
        return True
    for i in range(flat.size):
        flat[i] = 0
    if index < BORDER:
        for i in range(v.size):
            flat[BORDER + i] = w[i] if index else v[i]
    return False


@inline
def noise_row(normals: RealVector, d: RealVector, c: RealVector, j: int, out: RealVector) -> None:
    """Row j of B + Bᵀ from the diagonal on. `d` and `c` carry the factors 1/√N and 1/√M."""
    size = d.size - j
    goe = normals[run_start(d.size, j) :]
    below, beside, ds, cs = goe[size:], goe[2 * size :], d[j:], c[j:]
    own_d, own_c = d[j], c[j]
    for i in range(size):
        out[i] = goe[i] * (ds[i] + own_d) + below[i] * own_c + beside[i] * cs[i]
    out[0] = 2 * (2**0.5 * goe[0] * own_d + below[0] * own_c)
