"""Eigenvalues of a tridiagonal matrix, and the first component of each eigenvector."""

import numpy as np

from mcflow.kernels.jit import kernel
from theory.errors import Floats


@kernel
def diagonalize(d: Floats, e: Floats, z: Floats) -> bool:
    """Implicit QR with Wilkinson's shift, for entries of order 1. Returns whether it converged."""
    z[:] = 0
    z[0] = 1
    tiny = 1e-16 * max(np.abs(d).max(), np.abs(e).max())
    high = d.size - 1
    for _ in range(40 * d.size):
        while high > 0 and abs(e[high - 1]) <= tiny:
            high -= 1
        if high == 0:
            return True
        low = high - 1
        while low > 0 and abs(e[low - 1]) > tiny:
            low -= 1
        half, last = (d[high - 1] - d[high]) / 2, e[high - 1]
        shift = d[high] - last * last / (half + np.copysign(np.hypot(half, last), half))
        c, s, moved, x = 1.0, 1.0, 0.0, d[low] - shift
        for i in range(low, high):
            bulge, kept = s * e[i], c * e[i]
            length = np.sqrt(x * x + bulge * bulge)
            if i > low:
                e[i - 1] = length
            c, s = (x / length, bulge / length) if length > 0 else (1.0, 0.0)
            here = d[i] - moved
            r = (d[i + 1] - here) * s + 2 * c * kept
            moved = s * r
            d[i], x = here + moved, c * r - kept
            z[i], z[i + 1] = c * z[i] + s * z[i + 1], c * z[i + 1] - s * z[i]
        d[high] -= moved
        e[high - 1] = x
    return False
