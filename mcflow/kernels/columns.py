"""W and Γ column by column, from the draws as the stream packs them. Both have variance 1."""

import numpy as np

from mcflow.kernels.jit import Matrix, RealVector, Vector, kernel


@kernel
def unpack(normals: RealVector, goe: Matrix, gamma: Matrix) -> None:
    n, start = len(goe), 0
    for j in range(n):
        size = n - j
        for k in range(1, size):
            goe[j + k, j] = goe[j, j + k] = normals[start + k]
            gamma[j + k, j] = normals[start + size + k]
            gamma[j, j + k] = normals[start + 2 * size + k]
        goe[j, j], gamma[j, j] = np.sqrt(2) * normals[start], normals[start + size]
        start += 3 * size


@kernel
def pack_gamma(normals: RealVector, gamma: Matrix) -> None:
    n, start = len(gamma), 0
    for j in range(n):
        size = n - j
        for k in range(size):
            normals[start + size + k] = gamma[j + k, j]
            normals[start + 2 * size + k] = gamma[j, j + k]
        start += 3 * size


@kernel
def column_sums(normals: RealVector, v: Vector, out: Matrix) -> None:
    """Adds W·W, Γ·Γ, W·Γ, v·W and v·Γ of each column to the rows of `out`."""
    n, start = v.size, 0
    for j in range(n):
        size = n - j
        w, g = np.sqrt(2) * normals[start], np.float64(normals[start + size])
        ww, gg, wg, vw, vg = w * w, g * g, w * g, v[j] * w, v[j] * g
        for k in range(1, size):
            i, w = j + k, np.float64(normals[start + k])
            g, beside = (
                np.float64(normals[start + size + k]),
                np.float64(normals[start + 2 * size + k]),
            )
            ww, gg, wg, vw, vg = ww + w * w, gg + g * g, wg + w * g, vw + v[i] * w, vg + v[i] * g
            out[0, i] += w * w
            out[1, i] += beside * beside
            out[2, i] += w * beside
            out[3, i] += v[j] * w
            out[4, i] += v[j] * beside
        for row, total in enumerate((ww, gg, wg, vw, vg)):
            out[row, j] += total
        start += 3 * size
