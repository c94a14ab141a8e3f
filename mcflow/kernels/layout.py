"""The sizes and alignment of the kernels' arrays. Importing this module does not load Numba."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

NARROW, WIDE = 8, 16  # how many doubles fill a narrow and a wide pack (a SIMD vector)


def narrow_lanes(precision: DTypeLike) -> int:
    """Returns how many numbers fill a 64-byte cache line, which is the size of a narrow pack."""
    return NARROW * 8 // np.dtype(precision).itemsize


def padded(size: int, precision: DTypeLike) -> int:
    """Returns `size` rounded up, so that this many numbers fill a whole number of cache lines."""
    return size + -size % narrow_lanes(precision)


def triangle_size(n: int, precision: DTypeLike) -> int:
    """Returns the length of the array that stores one triangle of a symmetric n × n matrix."""
    return padded(n, precision) * (padded(n, precision) + narrow_lanes(precision)) // 2


def aligned(*shape: int, precision: DTypeLike = np.float64) -> Any:
    """Returns an array of zeros that starts on a cache line, so no SIMD load spans two lines."""
    size = math.prod(shape)
    spare = np.zeros(size + narrow_lanes(precision), precision)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size].reshape(shape)
