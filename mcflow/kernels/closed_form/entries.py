"""Forms the noise matrix B = W diag(d) + Γ diag(c), and the dot products that the losses need.

W is the initial weights, drawn from the GOE, and Γ is the label noise. The vectors d and c scale
their columns, and depend on the training time. For each column j in turn, the array `normals`
holds three runs of n − j numbers: W[j:, j], Γ[j:, j] and Γ[j, j:].
"""

import numpy as np

from mcflow.kernels.jit import (
    Cube,
    Indices,
    Matrix,
    RealMatrix,
    RealVector,
    Vector,
    WordMatrix,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.layout import NARROW
from mcflow.kernels.random.generator import fill_normals
from mcflow.kernels.vectors.packs import local, narrow_vector, total
from mcflow.kernels.vectors.passes import doubles
from mcflow.kernels.vectors.triangles import column_of


@inline
def run_start(n: int, j: int) -> int:
    """Returns the index in `normals` at which the three runs of column j begin."""
    return 3 * (j * n - j * (j - 1) // 2)


@inner
def _sum_column(out: RealVector, runs: RealVector, d: RealVector, c: RealVector, j: int) -> None:
    """Writes column j of the packed triangle of B + Bᵀ, from that column's normals in `runs`."""
    size, column = d.size - j, column_of(out, d.size, j)
    below, beside, ds, cs, own_d, own_c = runs[size:], runs[2 * size :], d[j:], c[j:], d[j], c[j]
    for i in range(size):
        column[i] = runs[i] * (ds[i] + own_d) + below[i] * own_c + beside[i] * cs[i]
    column[0] = np.sqrt(2) * runs[0] * own_d + below[0] * own_c


@kernel
def fill_sums(
    out: RealMatrix, normals: RealMatrix, rows: Indices, d: RealMatrix, c: RealMatrix
) -> None:
    """Sets out[m] to the packed triangle of B + Bᵀ, where B = W diag(d[m]) + Γ diag(c[m]).

    W and Γ come from normals[rows[m]].
    """
    n = d.shape[1]
    for m in range(len(rows)):
        for j in range(n):
            _sum_column(out[m], normals[rows[m], run_start(n, j) :], d[m], c[m], j)


@kernel
def stream_sums(
    out: RealMatrix, rngs: WordMatrix, runs: RealVector, d: RealMatrix, c: RealMatrix
) -> None:
    """Sets out[m] to the packed triangle of B + Bᵀ, and draws the normals column by column.

    Each generator draws one W and Γ, which len(d) // len(rngs) consecutive values of m share.
    """
    n, each = d.shape[1], len(d) // len(rngs)
    for r in range(len(rngs)):
        for j in range(n):
            fill_normals(rngs[r], runs[: 3 * (n - j)])
            for m in range(r * each, (r + 1) * each):
                _sum_column(out[m], runs, d[m], c[m], j)


@kernel
def fill_squares(
    out: Cube, normals: RealMatrix, rows: Indices, ds: Matrix, cs: Matrix, strip: Matrix
) -> None:
    """Sets out[m] to Bᵀ, where B = W diag(ds[m]) + Γ diag(cs[m]), always in double precision.

    W and Γ come from normals[rows[m]]. `strip` is scratch for eight rows of B, so that they are
    transposed a whole cache line at a time.
    """
    n = ds.shape[1]
    for m in range(len(rows)):
        own, square, d, c = normals[rows[m]], out[m], ds[m], cs[m]
        for first in range(0, n, NARROW):
            stop = min(first + NARROW, n)
            for j in range(first, stop):
                size, runs, column = n - j, own[run_start(n, j) :], square[j, j:]
                below, own_d, own_c = runs[size:], d[j], c[j]
                for i in range(size):
                    column[i] = runs[i] * own_d + below[i] * own_c
                column[0] = np.sqrt(2) * runs[0] * own_d + below[0] * own_c
                row, beside, later_d, later_c = strip[j - first, j:], runs[2 * size :], d[j:], c[j:]
                for i in range(size):
                    row[i] = runs[i] * later_d[i] + beside[i] * later_c[i]
                for i in range(j + 1, stop):
                    square[i, j] = row[i - j]
            for i in range(stop, n):
                line = square[np.uintp(i), first:]
                for k in range(NARROW):
                    line[k] = strip[k, np.uintp(i)]


@inline
def _add_products(out: Vector, a: RealVector, b: RealVector) -> None:
    for i in range(out.size):
        out[i] += np.float64(a[i]) * b[i]


@inner
def add_five_sums(out: Vector, start: RealVector, gamma: RealVector, v: Vector) -> None:
    """Adds w·w, g·g, w·g, v·w and v·g to `out`, where w = start[:v.size] and g = gamma[:v.size]."""
    packs = narrow_vector(v)
    sums = local(packs, 5)
    for k in range(5):
        sums[k] = 0.0
    for i in range(len(packs)):
        w, g = doubles(start, i), doubles(gamma, i)
        sums[0], sums[1], sums[2] = sums[0] + w * w, sums[1] + g * g, sums[2] + w * g
        sums[3], sums[4] = sums[3] + packs[i] * w, sums[4] + packs[i] * g
    for k in range(5):
        out[k] += total(sums[k])
    for i in range(NARROW * len(packs), v.size):
        a, b = np.float64(start[i]), np.float64(gamma[i])
        for k, product in enumerate((a * a, b * b, a * b, v[i] * a, v[i] * b)):
            out[k] += product


@kernel
def column_sums(normals: RealMatrix, directions: Matrix, sums: Cube) -> None:
    """Adds w·w, g·g, w·g, v·w and v·g to sums[r, :, j], for columns w = W[:, j] and g = Γ[:, j].

    W and Γ come from normals[r], and v is that realization's row of `directions`.
    """
    n = directions.shape[1]
    for r in range(len(normals)):
        v, out = directions[r % len(directions)], sums[r]
        for j in range(n):
            size, runs = n - j, normals[r, run_start(n, j) :]
            w, g = np.sqrt(2) * runs[0], np.float64(runs[size])
            for row, product in enumerate((w * w, g * g, w * g, v[j] * w, v[j] * g)):
                out[row, j] += product
            goe, beside, own = runs[1:size], runs[2 * size + 1 :], v[j]
            add_five_sums(out[:, j], goe, runs[size + 1 :], v[j + 1 :])
            _add_products(out[0, j + 1 :], goe, goe)
            _add_products(out[1, j + 1 :], beside, beside)
            _add_products(out[2, j + 1 :], goe, beside)
            with_w, with_gamma = out[3, j + 1 :], out[4, j + 1 :]
            for k in range(size - 1):
                with_w[k] += own * goe[k]
                with_gamma[k] += own * beside[k]


@kernel
def pack_gamma(normals: RealMatrix, gammas: Cube) -> None:
    """Overwrites the entries of Γ in normals[r] with the matrix gammas[r].

    `gammas` has only the first columns of Γ. The others are set to zero.
    """
    n, rank = gammas.shape[1:]
    for r in range(len(normals)):
        gamma, start = gammas[r], 0
        for j in range(n):
            size, live = n - j, max(rank - j, 0)
            below, beside = normals[r, start + size :], normals[r, start + 2 * size :]
            for k in range(size):
                below[k] = gamma[j + k, j] if live else 0.0
            for k in range(size):
                beside[k] = gamma[j, j + k] if k < live else 0.0
            start += 3 * size
