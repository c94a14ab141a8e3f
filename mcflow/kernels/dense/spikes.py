"""Adds a spike (a low-rank term) to a symmetric matrix that is reduced to half-bandwidth 16.

The band's first rows, called the border, hold the spike's vectors. After the reduction in `band.py`
those vectors are nonzero only in their first 16 coordinates, so the spike fits inside the band.
"""

import numpy as np

from mcflow.kernels.jit import Cube, Indices, Matrix, RealMatrix, RealVector, inner, kernel
from mcflow.kernels.vectors.tiles import TILE

_WIDTH = TILE + 1  # the band stores each column's diagonal entry and the 16 entries below it


@inner
def _read_border(band: RealVector, row: int, border: int, factor: float, out: Matrix) -> None:
    """Sets out[a] to `factor` times the vector that is stored in border row `row + a`."""
    for a in range(len(out)):
        first = border - row - a
        for i in range(TILE):
            out[a, i] = factor * band[(row + a) * _WIDTH + first + i] if first + i < _WIDTH else 0


@kernel
def add_spikes(
    bands: RealMatrix,
    grams: Cube,
    which: Indices,
    terms: Matrix,
    border: int,
    scratch: Cube,
    out: RealMatrix,
) -> None:
    """Sets out[p] to noise · S + cross · (Vᵀ Y + Yᵀ V) + square · Vᵀ G V, as a band.

    S is bands[which[p]], G is grams[which[p]], and terms[p] is (noise, cross, square). The spike's
    vectors are the rows of V and Y. The border of S has `border` rows, and its last rows hold V and
    then Y. The border is copied unchanged.
    """
    rank, start = grams.shape[1], border * _WIDTH
    v, y, sums = scratch[0, :rank], scratch[1, :rank], scratch[2, 0]
    for p in range(len(which)):
        band, gram, own = bands[which[p]], grams[which[p]], out[p]
        noise, cross, square = terms[p, 0], terms[p, 1], terms[p, 2]
        for i in range(own.size):
            own[i] = noise * band[i]
        _read_border(band, border - 2 * rank, border, 1.0, v)
        _read_border(band, border - rank, border, cross, y)
        for i in range(start):
            own[i] = band[i]
        for a in range(rank):
            for b in range(rank):
                for i in range(TILE):
                    y[a, i] += square / 2 * gram[a, b] * v[b, i]
        width = min(own.size // _WIDTH - border, TILE)
        for j in range(width):
            for i in range(TILE):
                sums[i] = 0.0
            for a in range(rank):
                own_v, own_y = v[a, j], y[a, j]
                for i in range(TILE):
                    sums[i] += v[a, i] * own_y + y[a, i] * own_v
            for i in range(j, width):
                own[np.uintp(start + j * TILE + i)] += sums[i]
