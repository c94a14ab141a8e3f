"""The decorators that compile kernels with Numba, and the types of kernels' arguments."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import llvmlite.binding
import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from mcflow.kernels import cache
from theory.errors import InputError

# A kernel's annotations give its Numba signature. An annotation is int, float, bool, one of the
# array types below, or a NamedTuple of these types. All arrays are C-contiguous.
Vector = Annotated[NDArray[np.float64], numba.float64, 1]
Matrix = Annotated[NDArray[np.float64], numba.float64, 2]
Cube = Annotated[NDArray[np.float64], numba.float64, 3]
Stacks = Annotated[NDArray[np.float64], numba.float64, 4]
Indices = Annotated[NDArray[np.intp], numba.intp, 1]
IndexMatrix = Annotated[NDArray[np.intp], numba.intp, 2]
Words = Annotated[NDArray[np.uint64], numba.uint64, 1]
WordMatrix = Annotated[NDArray[np.uint64], numba.uint64, 2]
# A Real array holds float32 or float64. A kernel is compiled separately for each precision used.
RealVector = Annotated[NDArray[Any], None, 1]
RealMatrix = Annotated[NDArray[Any], None, 2]
RealCube = Annotated[NDArray[Any], None, 3]
RealStacks = Annotated[NDArray[Any], None, 4]
_SCALARS = {int: numba.intp, float: numba.float64, bool: numba.boolean}

# Kernels allocate nothing, so they need no reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}

_compiling = threading.Lock()


def cpu_features() -> list[str]:
    """Returns the feature flags of the CPU that Numba compiles for."""
    chosen = vars(numba.config)["CPU_FEATURES"]
    return str(get_host_cpu_features() if chosen is None else chosen).split(",")


def target_cpu() -> str:
    """Returns a description of the CPU that Numba compiles for, which need not be the host's."""
    name, features = (vars(numba.config)[key] for key in ("CPU_NAME", "CPU_FEATURES"))
    name = name or llvmlite.binding.get_host_cpu_name()
    return f"{name} with {features}" if features else name


def _require_the_compiler() -> None:
    if vars(numba.config)["DISABLE_JIT"]:
        raise InputError("mcflow's kernels cannot run as plain Python; unset NUMBA_DISABLE_JIT")


def inner(function: Callable[..., Any]) -> Any:
    """Decorates a helper that only kernels call. It is compiled and cached with each caller."""
    _require_the_compiler()
    dispatcher: Any = numba.njit(function, **_INNER)
    template_for = dispatcher.get_call_template

    def without_literals(arguments: Any, keywords: Any) -> Any:
        return template_for(tuple(map(numba.types.unliteral, arguments)), keywords)

    # Otherwise Numba would compile the helper again for each constant that a caller passes.
    dispatcher.get_call_template = without_literals
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Decorates a helper that Numba inlines. Only such helpers may return a view of an array.

    Other helpers cannot, because kernels are compiled without reference counts.
    """
    return numba.njit(function, inline="always")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that Python calls. The first call compiles it or loads cached code."""
    _require_the_compiler()
    hints = _hints(function)
    real = next((i for i, hint in enumerate(hints) if _metadata(hint)[:1] == (None,)), None)
    compiled: dict[str, Any] = {}

    def call(*arguments: Any) -> Any:
        precision = "d" if real is None else arguments[real].dtype.char
        if precision not in compiled:
            with _compiling:
                if precision not in compiled:
                    compiled[precision] = _compile(function, hints, np.dtype(precision))
        return compiled[precision](*arguments)

    return call


def _hints(annotated: Any) -> list[Any]:
    hints = get_type_hints(annotated, include_extras=True)
    return [hint for name, hint in hints.items() if name != "return"]


def _metadata(hint: Any) -> tuple[Any, ...]:
    return getattr(hint, "__metadata__", ())


def _numba_type(hint: Any, real: Any) -> Any:
    if _metadata(hint):
        element, dimensions = _metadata(hint)
        return numba.types.Array(element or real, dimensions, "C")
    if hint in _SCALARS:
        return _SCALARS[hint]
    return numba.types.BaseTuple.from_types([_numba_type(h, real) for h in _hints(hint)], hint)


def _compile(function: Callable[..., Any], hints: list[Any], precision: np.dtype[Any]) -> Any:
    signature = tuple(_numba_type(hint, numba.from_dtype(precision)) for hint in hints)
    dispatcher: Any = numba.njit(function, **_OPTIONS)
    cache.load_or_compile(
        dispatcher, signature, f"{function.__module__}.{function.__name__}.{precision}"
    )
    dispatcher.disable_compile()
    return dispatcher
