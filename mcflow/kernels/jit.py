"""The JIT options, and a cache that cannot hold old code."""

import hashlib
import math
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import llvmlite.binding
import numba
import numpy as np
from filelock import FileLock
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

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


@cache
def cache_folder() -> Path:
    """Numba misses changes to a callee in another file, so each build gets a folder of its own."""
    build = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        build.update(source.read_bytes())
    settings = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")]
    host = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    build.update(repr((__file__, sys.version, numba.__version__, settings, host)).encode())
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "mcflow", build.hexdigest()[:20])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # compute nodes often have a read-only home
        _temporary.append(tempfile.TemporaryDirectory(prefix="mcflow-"))
        return Path(_temporary[0].name)
    return folder


_temporary: list[tempfile.TemporaryDirectory[str]] = []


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
    ready = cache_folder() / f"{function.__module__}.{function.__name__}.ready"
    if ready.exists():
        return _compiled(function, options)
    _announce()
    # Numba saves without a lock. Jobs that start together wait here, and then find it done.
    with FileLock(cache_folder() / "compiling.lock"):
        compiled = _compiled(function, options)
        ready.touch()
    return compiled


@cache
def _announce() -> None:
    print("mcflow: compiling kernels for this machine; later runs skip this.", file=sys.stderr)


def _compiled(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values())
    # The setting is read at decoration, and is put back for the user's own Numba code.
    config: Any = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder())
    try:
        return numba.njit([signature], cache=True, **(_OPTIONS | options))(function)
    finally:
        config.CACHE_DIR = before


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line, so that no pack straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][:size].reshape(shape)
