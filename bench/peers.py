"""The best plain scripts: the same eigenbasis, one draw for all times, and library eigensolvers."""

import time

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from mcflow.methods.ritz import TOLERANCES
from theory.errors import Floats


def noise_parts(n: int, times: Floats, realizations: int):
    """(A_t less its spike, v, w) for the paper's model. The array is reused."""
    rng = np.random.default_rng(0)
    singular_values = np.where(np.arange(n) < n / 2, 1, 0.1)
    v = np.full(n, n**-0.5)
    a, scratch = np.empty((2, n, n))
    for _ in range(realizations):
        goe = rng.standard_normal((n, n))
        goe = (goe + goe.T) / np.sqrt(2 * n)
        gamma = rng.standard_normal((n, n)) / np.sqrt(n)
        for t in times:
            f = -np.expm1(-t * singular_values**2)
            np.multiply(goe, 1 - f, out=a)
            a += np.multiply(gamma, f / singular_values, out=scratch)
            yield a, v, f * v


def matrices(n: int, thetas: Floats, **job):
    """(S_t, v). The array is reused."""
    noise, s = np.empty((2, n, n))
    for a, v, w in noise_parts(n, **job):
        np.add(a, a.T, out=noise)
        for theta in thetas:
            np.matmul(np.array([v, w]).T, theta * np.array([w, v]), out=s)
            s += noise
            yield s, v


def gram_eigh(theta: float, **job) -> list:
    results = []
    for a, v, w in noise_parts(**job):
        a += np.outer(theta * v, w)
        values, vectors = np.linalg.eigh(a @ a.T)
        results.append((np.sqrt(np.abs(values)), (v @ vectors) ** 2))
    return results


def numpy_eigh(**job) -> list:
    results = []
    for s, v in matrices(**job):
        values, vectors = np.linalg.eigh(s)
        results.append((values, (v @ vectors) ** 2))
    return results


def torch_eigh(**job) -> list:
    import torch

    torch.set_num_threads(1)
    results = []
    for s, v in matrices(**job):
        values, vectors = torch.linalg.eigh(torch.from_numpy(s))
        results.append((values.numpy(), (v @ vectors.numpy()) ** 2))
    return results


def scipy_eigsh(**job) -> list:
    results = []
    for s, v in matrices(**job):
        values, vectors = eigsh(s, k=1, which="LA", v0=v, tol=TOLERANCES["double"][0])
        results.append((values, (v @ vectors) ** 2))
    return results


def top_pair_seconds(**job) -> float:
    """The time of a script that knows, for each matrix, which of two solvers is the faster."""
    total, last = 0.0, time.perf_counter()
    with threadpool_limits(1):
        for s, v in matrices(**job):
            assembled = time.perf_counter()
            eigsh(s, k=1, which="LA", v0=v, tol=1e-10)
            between = time.perf_counter()
            eigh(s.T, subset_by_index=[len(s) - 1] * 2, overwrite_a=True, check_finite=False)
            now = time.perf_counter()
            total, last = total + assembled - last + min(between - assembled, now - between), now
    return total
