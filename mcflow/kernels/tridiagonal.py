"""Householder reduction by LAPACK, which leaves the first coordinate alone."""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from mcflow.kernels.jit import kernel
from theory.errors import Floats

# A named symbol keeps the cache valid, where a ctypes pointer would not.
llvmlite.binding.add_symbol(
    "mcflow_dsytrd", get_cython_function_address("scipy.linalg.cython_lapack", "dsytrd")
)
_dsytrd: Any = types.ExternalFunction("mcflow_dsytrd", types.void(*[types.voidptr] * 10))


@kernel
def tridiagonalize(matrix: Floats, diagonal: Floats, off: Floats, work: Floats) -> None:
    n = len(matrix)
    lower = np.full(1, ord("L"), np.uint8)
    integers = np.array([n, work.size - n, 0], np.int32)
    size, room, info = integers[0:].ctypes, integers[1:].ctypes, integers[2:].ctypes
    _dsytrd(
        lower.ctypes, size, matrix.ctypes, size, diagonal.ctypes, off.ctypes,
        work.ctypes, work[n:].ctypes, room, info,
    )  # fmt: skip
