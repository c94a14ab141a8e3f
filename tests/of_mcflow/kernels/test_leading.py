"""The eigensolver of the Lanczos projections against `eigh`."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcflow.kernels.krylov.projection import VALUES, VECTORS, leading_pairs

solve = numba.njit(lambda scratch, m, count: leading_pairs(scratch, m, 0, count))


@pytest.mark.parametrize("m", [1, 2, 3, 4, 9, 60])
@pytest.mark.parametrize("kind", ["random", "tridiagonal", "split", "repeated", "zero"])
def test_pairs(kind, m):
    rng = np.random.default_rng(m)
    bands = rng.standard_normal((3, m))
    bands *= {
        "random": 1,
        "tridiagonal": np.c_[[1, 1, 0]],
        "split": rng.random((3, m)) < 0.4,
        "repeated": 0,
        "zero": 0,
    }[kind]
    bands[0] += (kind == "repeated") * (np.arange(m) % 3)
    lower = sum(np.eye(m, k=-k) * bands[k] for k in range(3))
    matrix = lower + np.tril(lower, -1).T
    for count in (1, min(m, 7)):
        scratch = np.zeros((VECTORS + count, m + 4))
        for k in range(3):
            scratch[k, : max(m - k, 0)] = np.diag(lower, -k)
        solve(scratch, m, count)
        values, vectors = scratch[VALUES, :count], scratch[VECTORS:, :m].T
        assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:count], atol=1e-14)
        assert_allclose(matrix @ vectors, vectors * values, atol=1e-12)
        assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-12)
