"""How much the dense method holds at once, and which solver it takes. This loads no Numba."""

from mcflow.kernels.layout import WIDE

# Enough for some milliseconds in each call of a kernel. It changes no result.
BATCH_BYTES = 4 * 2**20


def fitting(bytes_each: int) -> int:
    return max(BATCH_BYTES // bytes_each, 1)


def matrices_at_once(n: int) -> int:
    """A multiple of the lanes. Each waits as a band of 17 diagonals."""
    return WIDE * max(fitting(WIDE * 8 * 17 * (n + 2)) * 2, 2)


def bisects(n: int, keep: int) -> bool:
    """Whether finding the kept values one by one is faster than finding all."""
    return keep > 1 and 16 * (keep + 1) < n
