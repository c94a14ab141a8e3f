"""The rates of mcflow/costs.py, on one core of this machine: python bench/rates.py"""

from dataclasses import asdict

import numpy as np
from timing import header, median, row, seconds, size

from mcflow.costs import RATES
from mcflow.draws.stream import Seed, Streams
from mcflow.kernels.layout import aligned, triangle_size
from mcflow.kernels.vectors import triangles


def products_with_a_triangle(n: int, count: int):
    """Returns a call that multiplies so many vectors by a symmetric matrix of size n."""
    triangle, (x, y), unrounded = aligned(triangle_size(n, float)), aligned(2, n), aligned(2, n)
    triangle[:], x[:] = 1, 1
    return lambda: [triangles.multiply(triangle, unrounded, x, y, 0, n) for _ in range(count)]


if __name__ == "__main__":
    n, small, large, long = size(1000), size(600), size(6000), size(10**7)
    square, numbers, short = np.ones((n, n)), np.zeros((1, long)), np.ones(8)
    streams = Streams(Seed.at(1, {"n": 1}), range(1))
    # For each rate: what measures it, how much of it that does, and the call.
    samples = {
        "matrix_flops": ("`dgemm`", 2 * n**3, lambda: square @ square),
        "vector_flops": (
            "a triangle in the cache times a vector",
            2 * small**2 * 1000,
            products_with_a_triangle(small, 1000),
        ),
        "scalar_flops": ("a running sum", long, lambda: numbers.cumsum(out=numbers[0])),
        "bytes": (
            "a triangle beyond the cache times a vector",
            4 * large**2 * 10,
            products_with_a_triangle(large, 10),
        ),
        "normals": ("mcflow's generator", long, lambda: streams.fill(numbers)),
        "calls": ("a short NumPy sum", 10**5, lambda: [short.sum() for _ in range(10**5)]),
    }
    header("rate", "measured by", "millions a second", "in mcflow/costs.py")
    for name, (words, amount, call) in samples.items():
        row(name, words, median(amount / 1e6 / seconds(call)), median(asdict(RATES)[name] / 1e6))
