"""What callers must know of the kernels' arrays. Importing it loads no Numba."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

NARROW, WIDE = 8, 16  # lanes of a pack
SYMMETRIC, PLAIN, TRANSPOSED = range(3)  # the products with B + Bᵀ, B and Bᵀ


def narrow_lanes(precision: DTypeLike) -> int:
    """A narrow pack is one cache line: `NARROW` doubles, or twice as many singles."""
    return NARROW * 8 // np.dtype(precision).itemsize


def padded(size: int, precision: DTypeLike) -> int:
    """To whole narrow packs."""
    return size + -size % narrow_lanes(precision)


def aligned(*shape: int, precision: DTypeLike = np.float64) -> Any:
    """Zeros that start on a cache line, so that no pack straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + narrow_lanes(precision), precision)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size].reshape(shape)
