"""What callers must know of the kernels' arrays. Importing it loads no Numba."""

import math
from typing import Any

import numpy as np

NARROW, WIDE = 8, 16  # lanes of a pack
SYMMETRIC, PLAIN, TRANSPOSED = range(3)  # the products with B + Bᵀ, B and Bᵀ


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line, so that no pack straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][:size].reshape(shape)
