"""The dense kernels on hard matrices, at every size near a block's, and under other builds."""

import json
import os
import subprocess
import sys
from itertools import product

import literal
import numpy as np
import pytest
from helpers import FIXTURES, assert_eigenpairs, assert_matches_replay, assert_same_bits

import mcflow
from mcflow.methods.dense.reduction import Reduction
from mcflow.methods.spikes import SumTerms
from theory import Model, Spectrum


def solve(s, v, w, theta, keep, precision=np.float64):
    reduction = Reduction(len(s), 1, precision)
    reduction.add(s[None], v[None], w[None])
    reduction.finish()
    terms = SumTerms.of(1.0, np.array([theta]))
    return reduction.eigenpairs(np.zeros(1, np.intp), terms, keep)[:, 0]


def rotated(rng, values):
    q = literal.orthonormal(rng, len(values), len(values))
    return q * values @ q.T


def wilkinson(n):
    return (np.diag(abs(np.arange(n) - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)) / n


HARD = {
    "repeated": lambda rng, n: rotated(rng, rng.integers(-1, 2, n)),
    "clustered": lambda rng, n: rotated(rng, rng.integers(3, size=n) + 1e-9 * rng.random(n)),
    "graded": lambda rng, n: rotated(rng, 0.3 ** np.arange(n)),
    "close pairs": lambda _, n: wilkinson(n),
    "glued": lambda _, n: np.kron(np.eye(n // 7), wilkinson(7)) + 1e-12,
    "identity": lambda _, n: np.eye(n),
    "diagonal": lambda rng, n: np.diag(rng.random(n)),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_matrices(name):
    rng, n = np.random.default_rng(1), 77
    s = HARD[name](rng, n)
    for v in (np.eye(n)[0], literal.orthonormal(rng, n, 1)[:, 0]):
        for w in (v, rng.random(n) * v):
            for theta, keep in product((0, 0.7), (n, 1, 3)):
                exact = literal.eigenpairs(s / 2 + theta * np.outer(v, w), v)
                assert_eigenpairs(*solve(s, v, w, theta, keep), *exact)


@pytest.mark.parametrize("name", HARD)
def test_hard_matrices_in_single_precision(name):
    rng, n = np.random.default_rng(1), 77
    s, v = HARD[name](rng, n), literal.orthonormal(rng, n, 1)[:, 0]
    exact = np.linalg.eigvalsh(s + 1.4 * np.outer(v, v))[::-1]
    assert abs(solve(s, v, v, 0.7, n, np.float32)[0] - exact).max() <= 1e-5 * abs(exact).max()


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(2, 16))
def test_a_few_values_at_every_distance(gap):
    rng, n = np.random.default_rng(1), 99
    s = rotated(rng, np.r_[1 - gap * np.array([0, 1, 3, 4, 9]), rng.uniform(-1, 0.8, n - 5)])
    v = literal.orthonormal(rng, n, 1)[:, 0]
    for keep in (2, 5):
        assert_eigenpairs(*solve(s, v, v, 0, keep), *literal.eigenpairs(s / 2, v))


@pytest.mark.parametrize("keep", ["all", 1])
def test_every_size(keep):
    sizes = [*range(1, 71), 125, 126, 127, 525, 526, 527, 543]
    for n in sizes:
        model = Model(Spectrum.power_law(1, 0.2), teacher="random")
        job = {"theta": [0, 3], "times": 2, "realizations": 1, "seed": 1, "method": "dense"}
        assert_matches_replay(mcflow.simulate(model, n=n, keep=keep, **job))


@pytest.mark.parametrize("keep", ["all", 1])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_scaled_entries(scale, keep):
    job = {"theta": [0, 1, 6 * scale], "times": [0, 5, np.inf], "realizations": 1, "seed": 1}
    assert_matches_replay(
        mcflow.simulate(
            Model(init_scale=scale, noise=scale), n=50, keep=keep, method="dense", **job
        )
    )


@pytest.mark.parametrize("keep", ["all", 1, 2])
@pytest.mark.parametrize("model", [Model(), Model(gamma=0.3, init_scale=0)])
def test_bits_do_not_depend_on_the_batch(model, keep):
    job = {"n": 55, "keep": keep, "seed": 1, "workers": 1, "method": "dense"}
    theta, times = np.linspace(0, 9, 19), np.r_[0, np.geomspace(0.1, 1e3, 140)]
    together = mcflow.simulate(model, theta=theta, times=times, realizations=2, **job)
    for i, j in ((0, 0), (18, 7), (5, 64), (7, 140)):
        alone = mcflow.simulate(model, theta=theta[i], times=times[j], realizations=2, **job)
        assert_same_bits(alone, together.isel(theta=[i], time=[j]))


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_the_product_kernel(observable):
    job = {"n": 531, "times": np.geomspace(1, 30, 9), "realizations": 1, "seed": 1, "keep": 1}
    dense, lanczos = (
        mcflow.simulate(Model(observable=observable), **job, method=method).eigenvalues
        for method in ("dense", "lanczos")
    )
    np.testing.assert_allclose(lanczos, dense, rtol=1e-9)


def test_the_implicit_kernel_gives_the_draws_of_the_stored_fixture():
    stored = mcflow.load(FIXTURES / "format-2.zarr")
    job = {"w": stored.w, "times": stored.time, "keep": 2, "seed": 1, "method": "implicit"}
    again = mcflow.simulate(n=[6, 8], realizations=[3, 2], **job)
    np.testing.assert_allclose(again.eigenvalues, stored.eigenvalues, rtol=1e-9)
    now, then = (json.loads(ds.attrs["stream"]) for ds in (again, stored))
    assert now.items() >= then.items()
    grown = mcflow.simulate(Model(gamma=0.5), n=3000, realizations=1, **job)
    assert np.isfinite(grown.overlaps).all()


@pytest.mark.parametrize("setting", ["NUMBA_BOUNDSCHECK=1", "NUMBA_CPU_NAME=generic"])
def test_other_builds(setting, tmp_path):
    variables = dict([setting.split("=")], NUMBA_CACHE_DIR=str(tmp_path))
    command = [sys.executable, "-m", "pytest", "-qs", __file__, "-k", "not other_builds"]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert any(tmp_path.rglob("*.nbc"))
