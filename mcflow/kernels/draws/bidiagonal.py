"""Singular values of bidiagonal matrices by LAPACK, whose wrappers in SciPy hold Python's lock."""

from typing import Any

import llvmlite.binding
from numba import types
from numba.extending import get_cython_function_address

from mcflow.kernels.jit import Indices, Matrix, kernel

# Called by name, since an address could not be cached.
_ADDRESS = get_cython_function_address("scipy.linalg.cython_lapack", "dsterf")
llvmlite.binding.add_symbol("mcflow_dsterf", _ADDRESS)
_sterf: Any = types.ExternalFunction("mcflow_dsterf", types.void(*[types.voidptr] * 4))


@kernel
def paired_values(entries: Matrix, out: Matrix, integers: Indices) -> bool:
    """Finds them as ± pairs of eigenvalues, ascending, so that no small one is lost in a square.

    A row of `entries` alternates between the two diagonals, and is overwritten. `out` starts as
    zeros, and `integers` is two of scratch. Returns whether all converged.
    """
    integers[0], integers[1] = out.shape[1], 0
    for i in range(len(out)):
        _sterf(integers.ctypes, out[i].ctypes, entries[i].ctypes, integers[1:].ctypes)
        if integers[1]:
            return False
    return True
