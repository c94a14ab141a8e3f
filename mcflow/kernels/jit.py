"""The JIT options, and the types of kernels' arguments."""

from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import llvmlite.binding
import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from mcflow.kernels import cache

# A kernel's annotations are its one signature. All arrays are C-contiguous.
Vector = Annotated[NDArray[np.float64], numba.float64[::1]]
Matrix = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Stacks = Annotated[NDArray[np.float64], numba.float64[:, :, :, ::1]]
Indices = Annotated[NDArray[np.intp], numba.intp[::1]]
Random = Annotated[
    np.random.Generator, numba.types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
]
_SCALARS = {int: numba.intp, float: numba.float64}

# Kernels allocate nothing, so they need no reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def cpu_features() -> list[str]:
    """Of the CPU that is compiled for."""
    chosen = vars(numba.config)["CPU_FEATURES"]
    return str(get_host_cpu_features() if chosen is None else chosen).split(",")


def target_cpu() -> str:
    """The CPU that is compiled for, which Numba's settings can make another than this one."""
    name, features = (vars(numba.config)[key] for key in ("CPU_NAME", "CPU_FEATURES"))
    name = name or llvmlite.binding.get_host_cpu_name()
    return f"{name} with {features}" if features else name


def inner(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which is compiled and cached with it."""
    return numba.njit(function, **_INNER)


def inline(function: Callable[..., Any]) -> Any:
    """A part that returns a view, which a call could not without reference counts."""
    return numba.njit(function, inline="always")


def counted(function: Callable[..., Any]) -> Any:
    """A kernel with reference counts, which a random generator needs."""
    return kernel(function, _nrt=True)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Python calls. It is compiled, or loaded, at once."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values())
    with cache.entry(f"{function.__module__}.{function.__name__}") as folder:
        # The setting is read at decoration, and is put back for the user's own Numba code.
        config: Any = numba.config
        before, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            return numba.njit([signature], cache=True, **(_OPTIONS | options))(function)
        finally:
            config.CACHE_DIR = before
