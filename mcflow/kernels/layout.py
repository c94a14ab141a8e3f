"""The sizes and alignment of the kernels' arrays. Importing this module does not load Numba."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

NARROW, WIDE = 8, 16  # lanes of a narrow and of a wide pack (SIMD vector) of doubles


def narrow_lanes(precision: DTypeLike) -> int:
    """Returns how many numbers fill a 64-byte cache line, which is the size of a narrow pack."""
    return NARROW * 8 // np.dtype(precision).itemsize


def padded(size: int, precision: DTypeLike) -> int:
    """Returns the size rounded up to whole cache lines of numbers in this precision."""
    return size + -size % narrow_lanes(precision)


def triangle_size(n: int, precision: DTypeLike) -> int:
    """Returns how many numbers a packed triangle of size n takes."""
    return padded(n, precision) * (padded(n, precision) + narrow_lanes(precision)) // 2


def aligned(*shape: int, precision: DTypeLike = np.float64) -> Any:
    """Returns zeros that start on a cache line, so that no narrow pack straddles two lines."""
    size = math.prod(shape)
    spare = np.zeros(size + narrow_lanes(precision), precision)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size].reshape(shape)
