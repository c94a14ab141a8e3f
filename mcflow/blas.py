"""Holds BLAS to one thread, since its rounding depends on the number of threads.

MKL and OpenMP keep a limit for each thread. Other libraries have one limit for the whole process,
so we keep it set while any thread needs it. We use threadpoolctl only to find the libraries,
because the scope of its limits varies by release. In 3.8 they apply to one thread only.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import product
from typing import Any

import scipy.linalg  # noqa: F401  threadpoolctl finds only the libraries that are loaded
from threadpoolctl import LibController, ThreadpoolController


def one_thread() -> AbstractContextManager[None]:
    """Returns a context that holds BLAS to one thread, and then restores the user's setting.

    Several threads may be in this context at once. A thread pool used inside it needs this function
    as its `initializer`: the call alone, without `with`, sets the calling thread's own limits.
    """
    own = {each: _exchange(each, 1) for each in loaded_libraries() if _is_per_thread(each)}
    return _block(own)


@contextmanager
def _block(own: dict[LibController, int]) -> Iterator[None]:
    _process_limit.hold()
    try:
        yield
    finally:
        _process_limit.release()
        _restore(own)


class _ProcessLimit:
    """The process-wide limit. The first `hold` sets it, and the last `release` undoes that."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._users_setting: dict[LibController, int] = {}

    def hold(self) -> None:
        with self._lock:
            for each in filter(_is_for_the_process, loaded_libraries()):
                self._users_setting.setdefault(each, _exchange(each, 1))
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                _restore(self._users_setting)
                self._users_setting.clear()


_process_limit = _ProcessLimit()


@cache
def loaded_libraries() -> list[LibController]:
    return list(ThreadpoolController().lib_controllers)


def _is_per_thread(library: LibController) -> bool:
    # Microsoft's OpenMP runtime has one limit for the process.
    return library.internal_api in ("mkl", "openmp") and library.prefix != "vcomp"


def _is_for_the_process(library: LibController) -> bool:
    if library.internal_api != "openblas" or library.threading_layer != "openmp":
        return not _is_per_thread(library)
    # OpenBLAS built with OpenMP follows OpenMP's limit. From 0.3.34 on, setting OpenBLAS's own
    # thread count overrides that limit permanently, and OpenBLAS then hangs if OpenMP allows fewer
    # threads. So we change the count only if other code has already set it.
    try:
        return bool(ctypes.c_int.in_dll(library.dynlib, "blas_is_num_threads_set_explicitly"))
    except ValueError:
        return False


def _exchange(library: LibController, threads: int) -> int:
    """Sets the library's limit, and returns the one that it had."""
    if library.internal_api == "mkl":
        return int(library.dynlib.MKL_Set_Num_Threads_Local(threads))  # 0 stands for no limit
    read, write = library.get_num_threads, library.set_num_threads
    if library.internal_api == "openblas":
        read = _openblas_function(library, "get_num_threads") or read
        write = _openblas_function(library, "set_num_threads") or write
    if (before := read()) != threads:
        write(threads)
    return int(before)


def _openblas_function(library: LibController, name: str) -> Any:
    """Returns the C function `openblas_<name>`, or None. Builds may add a prefix or a suffix."""
    affixes = product(("", "scipy_"), ("", "64_", "_64"))
    found = (getattr(library.dynlib, f"{a}openblas_{name}{b}", None) for a, b in affixes)
    return next(filter(None, found), None)


def _restore(limits: dict[LibController, int]) -> None:
    for library, threads in limits.items():
        _exchange(library, threads)
