"""Singular values of A_t: against `svd`, reference values and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    assert_eigenpairs,
    assert_same_bits,
    assert_singular_accuracy,
    peak_bytes,
    powers_of_ten,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MODELS
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.draws.key import DrawKey
from mcflow.methods import METHODS
from mcflow.methods.matrix_plan import planned
from mcflow.solvers import dense, queue
from mcflow.solvers.eigenproblems import LeftVectors, SingularValues
from mcflow.solvers.second_solve import ACCURACY
from mcflow.study.building import new_study
from mcflow.weights.forms import Whole
from theory import Model, Spectrum

PAPER = Model(observable="singular")


def doubtful_spectra(values, method):
    error = {"dense": dense.ERROR, "lanczos": LeftVectors.lanczos_errors["float64"]}[method]
    values = values.reshape(-1, values.shape[-1])
    weights = Whole(values[:, :1, None], np.ones((1, 1, 1)))  # whose noise has the top's size
    return (LeftVectors().errors(weights, values, error) > ACCURACY).any(axis=1)


TINY = replace(PAPER, spectrum=Spectrum.two_block(0.5, 1e-9))
ONE = {"realizations": 1, "seed": 1, "workers": 1}


@settings(max_examples=60)
@given(
    model=st.builds(
        Model,
        st.builds(Spectrum.two_block, st.sampled_from([0.5, 0.9]), powers_of_ten(-13, 0)),
        gamma=st.sampled_from([1, 0.5, 2]),
        teacher=st.sampled_from(["even", "random"]),
        init_scale=st.sampled_from([1, 0]) | powers_of_ten(-14, 2),
        noise=st.sampled_from([1, 0]) | powers_of_ten(-10, 2),
        observable=st.just("singular"),
    ),
    method=st.sampled_from(["dense", "lanczos"]),
    n=st.integers(20, 90),
    share_kept=st.sampled_from([1, 0.01, 0.1, 0.6]),
    theta=st.lists(st.just(0) | powers_of_ten(0, 16), min_size=1, max_size=2, unique=True),
    time=powers_of_ten(-2, 8),
)
def test_every_value_is_accurate(model, method, n, share_kept, theta, time):
    job = {"n": n, "keep": int(np.ceil(share_kept * n)), "times": [time, np.inf]}
    assert_singular_accuracy(
        mcflow.simulate(model, method=method, theta=sorted(theta), **job, **ONE)
    )


@pytest.mark.parametrize(
    ("model", "job"),
    [
        (TINY, {"method": "dense", "times": np.inf}),
        (PAPER, {"method": "lanczos", "times": 10, "theta": 1e8, "keep": 4}),
    ],
)
def test_small_values_are_found_again(model, job, monkeypatch):
    ds = mcflow.simulate(model, n=100, **job, **ONE)
    assert_singular_accuracy(ds)
    monkeypatch.setattr(queue, "mend", lambda *_: None)
    squared = mcflow.simulate(model, n=100, **job, **ONE)
    assert doubtful_spectra(squared.eigenvalues.values, job["method"]).all()
    with pytest.raises(AssertionError):
        assert_singular_accuracy(squared)


@pytest.mark.parametrize("n", [2, 60])
def test_a_lone_small_value(n):
    def weights(theta):
        return mcflow.replay(ds, realization=0, theta=theta, time=10)[0]

    # det A is linear in θ, so at some θ it is zero.
    for seed in range(20):
        job = ONE | {"n": n, "times": 10, "seed": seed}
        ds = mcflow.simulate(PAPER, **job)
        at_zero, at_one = np.linalg.det([weights(0), weights(1)])
        if 0 < (root := at_zero / (at_zero - at_one)) < 20:
            break
    ds = mcflow.simulate(PAPER, theta=root * (1 + np.array([0, 1e-10, 1e-7])), **job)
    assert doubtful_spectra(ds.eigenvalues.values, "dense").all()
    assert_singular_accuracy(ds)


@pytest.mark.parametrize(("method", "keep"), [("dense", "all"), ("lanczos", 25)])
def test_bits_of_a_second_solve_depend_on_its_matrix_alone(method, keep):
    job = {"n": 40, "method": method, "keep": keep, "seed": 1}
    times = [1, *np.geomspace(1e16, 1e20, 9), np.inf]
    many = mcflow.simulate(TINY, **job, theta=[0, 6, 1e8], times=times, realizations=3, workers=2)
    one = mcflow.simulate(TINY, **job | ONE, theta=6, times=np.inf)
    assert_same_bits(one, many.isel(realization=[0], theta=[1], time=[-1]))


@pytest.mark.parametrize(("method", "keep"), [("dense", "all"), ("lanczos", 30)])
def test_the_memory_estimate_covers_a_second_solve(method, keep):
    job = {"n": 300, "method": method, "keep": keep, "theta": [1e8, 1e9], "times": [1, 2, 3]}
    (case,) = new_study(PAPER.options() | job).cases
    for way in METHODS[method].ways(case):
        plan = planned(case, DrawKey.of(case), *way)
        assert peak_bytes(plan, 1) <= plan.memory, plan.words


def test_doubt_from_stored_values_alone():
    # A zero matrix is doubtful too, since its right overlaps cannot come from its left ones.
    values = np.array([[2, 1, 0.5], [2, 1, 1e-3], [2, 1, 1e-5], [2, 1, 0], [0, 0, 0]])
    assert doubtful_spectra(values, "dense").tolist() == [False, False, True, True, True]
    assert doubtful_spectra(values, "lanczos").tolist() == [False, True, True, True, True]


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
def test_compare_leaves_out_the_symmetric_start_and_rejects_a_twin(name):
    model = replace(MODELS[name], observable="singular")
    ds = mcflow.simulate(
        model, n=150, theta=[0, 6], times=[0, 0.3, 10, 100], realizations=30, seed=1
    )
    table = theory.compare(ds)
    assert table.top_expected.sel(time=0).isnull().all()
    assert table.top_expected.sel(time=[10, 100]).notnull().all()
    assert not table.flagged.any()
    assert theory.compare(ds, replace(model, noise=1.3)).top_flagged.any()


def test_commands_and_refusals(cli):
    assert (
        cli("run s --observable singular --n 10,12,14 --times 0,1,9 --realizations 2").status == 0
    )
    assert "top singular value" in cli("compare s").out
    assert cli("plot s --n 10").status == 0
    assert "transient" in cli("predict --observable singular --times 1 --n 50").out
    for line in (
        "scaling s",
        "trajectories s",
        "run t --observable singular --w 0 --n 30 --times 9",
    ):
        assert cli(line).status == 0, line
    assert "needs square weights" in cli("run u --aspect 2 --observable symmetric").err


@pytest.mark.parametrize(
    ("least", "inverted"),
    [
        ([1e-7], True),
        ([1e-6, 1e-7], True),
        ([2e-6, 2e-6, 2e-6, 1e-8], True),
        (np.geomspace(1e-4, 1e-8, 70), True),
        ([1e-6, 1e-11], False),
        ([1e-6, 0, 0], False),
    ],
)
def test_small_values_of_a_square_matrix_come_from_its_inverse(least, inverted, monkeypatch):
    n, rng, solved = 140, np.random.default_rng(0), []
    exact = np.append(np.geomspace(1, 1e-3, n - len(least)), least)
    left, right = np.linalg.qr(rng.standard_normal((2, n, n))).Q
    teacher, decompose = np.linalg.qr(rng.standard_normal((n, 2))).Q, SingularValues.decompose

    def spy(eigenproblem, a, keep):
        solved.append(keep)
        return decompose(eigenproblem, a, keep)

    monkeypatch.setattr(SingularValues, "decompose", spy)
    a = 7 * left * exact @ right.T
    ds = mcflow.spectra(a, teacher=teacher, observable="singular")
    assert (n not in solved) == inverted
    found = ds.squeeze()
    assert (abs(found.eigenvalues / 7 - exact) <= np.maximum(1e-6 * exact, 1e-13)).all()
    apart = np.append(-np.diff(exact) > 1e-3 * exact[:-1], True)
    for overlaps, vectors in (found.overlaps, left), (found.right_overlaps, right):
        sums = np.cumsum(overlaps.values - (vectors.T @ teacher) ** 2, axis=0)
        assert abs(sums[apart]).max() < 1e-6


@pytest.mark.parametrize("method", ["dense", "lanczos"])
@pytest.mark.parametrize("aspect", [0.5, 1, 2])
@pytest.mark.parametrize("strengths", [[1], [1, 0.5], [1, 1e-6]])
def test_with_no_noise_the_small_values_keep_their_bound(strengths, aspect, method):
    model = Model(aspect=aspect, init_scale=0, noise=0, strengths=strengths)
    for keep in (3, min(model.setup.shape(64))):
        ds = mcflow.simulate(model, n=64, times=[0, 60], keep=keep, method=method, **ONE)
        assert_singular_accuracy(ds, model)
    if aspect >= 1:
        np.testing.assert_allclose(ds.right_overlaps.sum("index"), 1)


def test_the_overlaps_of_null_vectors_sum_to_one():
    given = mcflow.spectra(np.zeros((2, 2)), observable="singular", teacher=[1, 2])
    model = Model(aspect=1, gamma=0.5, init_scale=0)  # later, half of its values are 0
    drawn = mcflow.simulate(model, n=12, times=[0, 5], keep=12, method="implicit", **ONE)
    for ds in (given, drawn):
        np.testing.assert_allclose([ds.overlaps.sum("index"), ds.right_overlaps.sum("index")], 1)
