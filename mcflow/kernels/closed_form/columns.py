"""Forms B = W diag(d) + Γ diag(c), and multiplies by it, for iid initial weights W of any shape.

Γ is the label noise. The array `normals` holds W[:, j] and then Γ[:, j], for each column j in turn.
"""

import numpy as np

from mcflow.kernels.closed_form.entries import add_five_sums
from mcflow.kernels.closed_form.product import PLAIN, TRANSPOSED
from mcflow.kernels.jit import (
    Cube,
    Indices,
    Matrix,
    RealCube,
    RealMatrix,
    RealVector,
    WordMatrix,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.layout import NARROW
from mcflow.kernels.random.generator import fill_normals
from mcflow.kernels.vectors.packs import Packs, local, narrow
from mcflow.kernels.vectors.triangles import add_lower_rows, column_of

_COLUMNS = 4  # how many columns of B a product handles at once, keeping their sums in registers
_HELD = 2 * _COLUMNS


@inline
def _column(out: RealVector, normals: RealVector, rows: int, d: float, c: float) -> None:
    gamma = normals[rows:]
    for i in range(rows):
        out[i] = normals[i] * d + gamma[i] * c


@inner
def _sum_strip(
    out: RealVector,
    normals: RealVector,
    d: RealVector,
    c: RealVector,
    first: int,
    strip: RealMatrix,
) -> None:
    """Puts eight columns of B, from `first` on, into the packed triangle of B + Bᵀ in `out`.

    All columns before `first` must already be in `out`. `strip` is scratch.
    """
    n = d.size
    stop = min(first + NARROW, n)
    for j in range(first, stop):
        _column(strip[j - first], normals[2 * n * (j - first) :], n, d[j], c[j])
        column, lower = column_of(out, n, j), strip[j - first, j:]
        for i in range(n - j):
            column[i] = lower[i]
    add_lower_rows(out, strip[: stop - first], first, 1.0)


@kernel
def fill_sums(
    out: RealMatrix,
    normals: RealMatrix,
    rows: Indices,
    d: RealMatrix,
    c: RealMatrix,
    strip: RealMatrix,
) -> None:
    n = d.shape[1]
    for m in range(len(rows)):
        for j in range(0, n, NARROW):
            _sum_strip(out[m], normals[rows[m], 2 * n * j :], d[m], c[m], j, strip)


@kernel
def stream_sums(
    out: RealMatrix,
    rngs: WordMatrix,
    runs: RealVector,
    d: RealMatrix,
    c: RealMatrix,
    strip: RealMatrix,
) -> None:
    n, each = d.shape[1], len(d) // len(rngs)
    for r in range(len(rngs)):
        for j in range(0, n, NARROW):
            fill_normals(rngs[r], runs[: 2 * n * min(NARROW, n - j)])
            for m in range(r * each, (r + 1) * each):
                _sum_strip(out[m], runs, d[m], c[m], j, strip)


@kernel
def fill_columns(out: Cube, normals: RealMatrix, rows: Indices, d: Matrix, c: Matrix) -> None:
    n = d.shape[1]
    outputs = normals.shape[1] // (2 * n)
    for m in range(len(rows)):
        for j in range(n):
            _column(out[m, j], normals[rows[m], 2 * outputs * j :], outputs, d[m, j], c[m, j])


@kernel
def column_sums(normals: RealMatrix, directions: Matrix, sums: Cube) -> None:
    outputs = directions.shape[1]
    for r in range(len(normals)):
        v = directions[r % len(directions)]
        for j in range(sums.shape[2]):
            start, gamma = normals[r, 2 * outputs * j :], normals[r, outputs * (2 * j + 1) :]
            add_five_sums(sums[r, :, j], start, gamma, v)


@inner
def _four_columns(
    form: int, normals: RealVector, d: Packs, c: Packs, x: Packs, y: Packs, first: int
) -> None:
    """Adds to y the contribution of B's columns first:first + 4 to a product.

    `form` selects B x, Bᵀ x or (B + Bᵀ) x. A column index past the end of B is replaced by the last
    index, and gets a weight of 0.
    """
    last, held = len(d) - 1, local(x, _HELD)
    rows = normals.size // (2 * len(d))
    starts = (
        np.uintp(2 * rows * first),
        np.uintp(2 * rows * min(first + 1, last)),
        np.uintp(2 * rows * min(first + 2, last)),
        np.uintp(2 * rows * min(first + 3, last)),
    )
    for k in range(_HELD):
        held[k] = 0.0
    for row in range(rows if form != PLAIN else 0):
        i, below = np.uintp(row), np.uintp(rows + row)
        for k in range(_COLUMNS):
            held[2 * k] += x[i] * normals[starts[k] + i]
            held[2 * k + 1] += x[i] * normals[starts[k] + below]
    for k in range(_COLUMNS):
        j, real = min(first + k, last), 1.0 if first + k <= last else 0.0
        y[j] += (d[j] * held[2 * k] + c[j] * held[2 * k + 1]) * real
        held[2 * k], held[2 * k + 1] = d[j] * x[j] * real, c[j] * x[j] * real
    for row in range(rows if form != TRANSPOSED else 0):
        i, below = np.uintp(row), np.uintp(rows + row)
        one, other = y[i], 0.0
        for k in range(_COLUMNS):
            one += held[2 * k] * normals[starts[k] + i]
            other += held[2 * k + 1] * normals[starts[k] + below]
        y[i] = one + other


@kernel
def multiply(
    normals: RealVector,
    form: int,
    d: RealCube,
    c: RealCube,
    x: RealCube,
    y: RealCube,
    first: int,
    stop: int,
) -> None:
    """Adds to y the product that `form` selects (B x, Bᵀ x or their sum).

    Only B's columns first:stop are used.
    """
    ds, cs, xs, ys = narrow(d), narrow(c), narrow(x), narrow(y)
    for j in range(first, stop, _COLUMNS):
        for p in range(len(xs)):
            _four_columns(form, normals, ds[p], cs[p], xs[p], ys[p], j)
