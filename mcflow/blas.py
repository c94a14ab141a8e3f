"""BLAS on one thread, since its bits depend on how many it has."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  threadpoolctl limits only the libraries that are loaded
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Takes effect at once, and a `with` block undoes it on leaving.

    MKL and OpenMP builds keep a limit for each thread, so each one that computes must call this.
    """
    return _libraries().limit(limits=1)
