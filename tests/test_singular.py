"""Singular values of A_t: against `svd`, reference values and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_eigenpairs
from numpy.testing import assert_allclose
from test_dense import MODELS

import mcflow
import theory
from theory import InputError, Model, Spectrum

PAPER = Model(observable="singular")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("method", "n", "keep", "theta"),
    [
        ("dense", 70, "all", [0, 6, 100]),
        ("dense", 10, 1, 6),
        ("lanczos", 90, 5, [0, 6]),
        ("lanczos", 10, 5, 3),
    ],
)
def test_equals_svd_of_the_replayed_matrix(name, method, n, keep, theta):
    job = {"n": n, "theta": theta, "times": [0, 1, 30, np.inf], "keep": keep, "method": method}
    ds = mcflow.simulate(
        replace(MODELS[name], observable="singular"), **job, realizations=1, seed=1
    )
    tolerance = (1e-13, 1e-10) if method == "dense" else (1e-8, 1e-6)
    for i, j in np.ndindex(ds.eigenvalues.shape[1:3]):
        a, v = mcflow.replay(ds, realization=0, theta=ds.theta.item(i), time=ds.time.item(j))
        left, exact, _ = np.linalg.svd(a)
        found, overlaps = ds.eigenvalues.values[0, i, j], ds.overlaps.values[0, i, j]
        assert_eigenpairs(found**2, overlaps, exact**2, (v @ left) ** 2, tolerance)


def test_reference_values():
    t = [1, 10, 100]
    expected = [
        (1.80960326, 2.40352864, 10.8326777),
        (2.44350129, 1.99877747, 8.3159373),
        (2.92989982, 4.54344665, np.nan),
        (0.918158406, 0.941402909, 0),
    ]
    found = [PAPER.edge(t), PAPER.theta_c(t), PAPER.outlier(6, t), PAPER.overlap(6, t)]
    assert_allclose(found, expected, rtol=1e-8)
    assert_allclose(PAPER.outliers(6, 10), [(4.54344665, 0.941402909)], rtol=1e-8)


def test_the_quarter_circle_and_an_atom():
    x = np.array([-1, 0, 1e-5, 1, 1.999, 3])
    assert_allclose(
        PAPER.density(x, 0), np.sqrt(np.maximum(4 - x**2, 0)) / np.pi * (x >= 0), rtol=1e-6
    )
    assert_allclose(PAPER.support(0), [(0, 2)])
    silent = replace(PAPER, gamma=0.3, init_scale=0)
    assert_allclose(silent.cdf([-1, 0, 1e-3, 99], 10), [0, 0.7, 0.7, 1], atol=1e-9)
    assert silent.support(10)[0] == (0, 0)


def test_an_outlier_in_a_gap():
    model = Model(Spectrum.two_block(0.9, 0.05), observable="singular")
    ((position, overlap),) = model.outliers(3, np.inf)
    (_, low), (high, _) = model.support(np.inf)
    assert low < position < high
    ds = mcflow.simulate(model, n=400, theta=3, times=np.inf, realizations=8, seed=1)
    found = ds.isel(index=ds.overlaps.argmax("index")).mean()
    assert_allclose([found.eigenvalues, found.overlaps], [position, overlap], rtol=0.03)


@pytest.mark.parametrize("name", ["paper", "null modes", "power law", "random teacher"])
def test_compare_uses_the_limit_and_rejects_a_twin(name):
    model = replace(MODELS[name], observable="singular")
    ds = mcflow.simulate(
        model, n=150, theta=[0, 6], times=[0, 0.3, 10, 100], realizations=30, seed=1
    )
    table = theory.compare(ds)
    assert table.top_expected.isnull().all()
    assert not table.flagged.any()
    assert theory.compare(ds, replace(model, noise=1.3)).top_flagged.any()


def test_commands_and_refusals(cli):
    assert (
        cli("run s --observable singular --n 10,12,14 --times 0,1,9 --realizations 2").status == 0
    )
    assert "top singular value" in cli("compare s").out
    assert cli("plot s --n 10").status == 0
    assert "transient" in cli("predict --observable singular --times 1 --n 50").out
    for line in ("scaling s", "trajectories s", "run t --observable singular --w 0"):
        assert "symmetric observable" in cli(line).err
    assert "no singular observable" in cli("run t --observable singular --method implicit").err
    with pytest.raises(InputError, match="symmetric observable"):
        PAPER.expected(6, 10, 500)
