"""The best plain scripts: the same eigenbasis, one draw for all times, and library eigensolvers."""

import numpy as np

from theory.errors import Floats


def matrices(n: int, thetas: Floats, times: Floats, realizations: int):
    """(S_t, v) for the paper's model. The array is reused."""
    rng = np.random.default_rng(0)
    singular_values = np.where(np.arange(n) < n / 2, 1, 0.1)
    v = np.full(n, n**-0.5)
    a, noise, s = np.empty((3, n, n))
    for _ in range(realizations):
        goe = rng.standard_normal((n, n))
        goe = (goe + goe.T) / np.sqrt(2 * n)
        gamma = rng.standard_normal((n, n)) / np.sqrt(n)
        for t in times:
            f = -np.expm1(-t * singular_values**2)
            np.multiply(goe, 1 - f, out=a)
            a += np.multiply(gamma, f / singular_values, out=s)
            np.add(a, a.T, out=noise)
            for theta in thetas:
                np.matmul(np.array([v, f * v]).T, theta * np.array([f * v, v]), out=s)
                s += noise
                yield s, v


def numpy_eigh(**job) -> list:
    results = []
    for s, v in matrices(**job):
        values, vectors = np.linalg.eigh(s)
        results.append((values, (v @ vectors) ** 2))
    return results
