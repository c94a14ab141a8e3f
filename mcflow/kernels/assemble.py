"""S_t from the closed form, bordered by v: row j of the result is column j of [[0, vᵀ], [v, S]]."""

import numpy as np

from mcflow.kernels.jit import kernel
from theory.errors import Floats


@kernel
def assemble(normals: Floats, d: Floats, c: Floats, v: Floats, w: Floats, out: Floats) -> None:
    """`d`, `c` and `w` carry the factors 1/√N, 1/√M and θ."""
    n = v.size
    out[0, 0] = 0
    out[0, 1:] = v
    start = 0
    for j in range(n):
        size = n - j
        goe, below, beside = normals[start:], normals[start + size :], normals[start + 2 * size :]
        column, ds, cs, vs, ws = out[j + 1, j + 1 :], d[j:], c[j:], v[j:], w[j:]
        for i in range(size):
            noise = goe[i] * (ds[i] + ds[0]) + below[i] * cs[0] + beside[i] * cs[i]
            column[i] = noise + vs[i] * ws[0] + ws[i] * vs[0]
        column[0] = 2 * (np.sqrt(2) * goe[0] * ds[0] + below[0] * cs[0] + vs[0] * ws[0])
        start += 3 * size
