"""How long work takes. Each step counts its work as a `Cost`, and `RATES` turn that into seconds.

The estimates choose among equally accurate ways to compute, and size the tasks. The rates are
fixed, so that a study gets the same plan on every machine.
"""

from dataclasses import dataclass

# A matrix up to this size stays in the CPU cache, so reading it again counts as free.
CACHE_BYTES = 12 * 2**20


@dataclass(frozen=True, slots=True)
class Cost:
    matrix_flops: float = 0  # operations in matrix products
    vector_flops: float = 0  # operations in other vectorized (SIMD) loops
    scalar_flops: float = 0  # operations that must each wait for the one before
    bytes: float = 0  # memory traffic that misses the cache
    normals: float = 0  # random numbers drawn
    calls: float = 0  # NumPy calls made from Python

    def _counts(self) -> list[float]:
        return [getattr(self, name) for name in self.__slots__]

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(a + b for a, b in zip(self._counts(), other._counts(), strict=True)))

    def __rmul__(self, times: float) -> "Cost":
        return Cost(*(times * count for count in self._counts()))

    @property
    def seconds(self) -> float:
        """The rough time on one core."""
        return sum(a / b for a, b in zip(self._counts(), RATES._counts(), strict=True))


# What one core of an AMD EPYC (Zen 3) does in a second, from `python bench/rates.py`.
RATES = Cost(
    matrix_flops=4.4e10, vector_flops=2.4e10, scalar_flops=1e9, bytes=2e10, normals=3e8, calls=8e5
)


def reading(size: float) -> Cost:
    """Returns the cost of reading a matrix of `size` bytes once more."""
    return Cost(bytes=size if size > CACHE_BYTES else 0)
