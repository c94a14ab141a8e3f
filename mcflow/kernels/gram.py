"""For singular values: the noise part B of A_t, in double precision whatever the draws are in."""

from mcflow.kernels.jit import Cube, RealMatrix, Stacks, kernel
from mcflow.kernels.product import run_start

_BLOCK = 64  # rows whose cache lines stay at hand while their columns are written in turn


@kernel
def noise_weights(draws: RealMatrix, all_d: Cube, all_c: Cube, weights: Stacks) -> None:
    """Over (realization, time). Filters that all realizations share are given once."""
    n = all_d.shape[2]
    for r in range(len(draws)):
        for t in range(all_d.shape[1]):
            normals, out = draws[r], weights[r, t]
            d, c = all_d[r % len(all_d), t], all_c[r % len(all_c), t]
            for j in range(n):
                size, runs, row = n - j, normals[run_start(n, j) :], out[j, j:]
                beside, ds, cs = runs[2 * size :], d[j:], c[j:]
                for i in range(size):
                    row[i] = runs[i] * ds[i] + beside[i] * cs[i]
                row[0] = 2**0.5 * runs[0] * d[j] + runs[size] * c[j]
            for first in range(0, n, _BLOCK):
                stop = min(first + _BLOCK, n)
                for j in range(stop - 1):
                    top = max(first, j + 1)
                    goe, column = normals[run_start(n, j) + top - j :], out[top:stop, j]
                    below, own_d, own_c = goe[n - j :], d[j], c[j]
                    for i in range(column.size):
                        column[i] = goe[i] * own_d + below[i] * own_c
