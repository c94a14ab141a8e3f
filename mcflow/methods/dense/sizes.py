"""How much the dense method holds at once, and which solver it takes. This loads no Numba."""

from mcflow.kernels.layout import WIDE
from mcflow.sources.batches import normal_count

# Python comes back from each kernel to cold caches, so a call should last tens of milliseconds.
# This changes no result.
BATCH_BYTES = 16 * 2**20


def fitting(bytes_each: int) -> int:
    return max(BATCH_BYTES // bytes_each, 1)


def draws_at_once(n: int) -> int:
    return fitting(8 * normal_count(n))


def matrices_at_once(n: int) -> int:
    """A multiple of the lanes. Each waits as a band of 17 diagonals."""
    return WIDE * 2 * fitting(WIDE * 8 * 17 * (n + 2))


def bisects(n: int, keep: int) -> bool:
    """Whether finding the kept values one by one is faster than finding all."""
    return keep > 1 and 16 * (keep + 1) < n
