"""The exact mean losses, against known values, moments and stored losses."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum
from theory.finite import wishart
from theory.finite.losses import loss

BLOCKS, GAUSSIAN = Spectrum.two_block(0.5, 0.4), Spectrum.gaussian()
TABLE = np.random.default_rng(0).standard_normal((5, 7))
MODELS = {
    "uneven teacher": Model(BLOCKS, gamma=2.1, noise=0.8, init_scale=1.2, teacher=[0.2, 0.8]),
    "fewer samples": Model(BLOCKS, gamma=0.6, teacher="random"),
    "momentum and decay": Model(BLOCKS, gamma=1.5, step_size=0.5, momentum=0.6, weight_decay=0.05),
    "data": Model(Spectrum.from_data(TABLE), teacher=np.arange(7)),
    "gaussian inputs": Model(GAUSSIAN, gamma=2),
    "few gaussian inputs": Model(GAUSSIAN, gamma=0.6, weight_decay=0.1),
    "one strength": Model(BLOCKS, strengths=0.4),
    "two directions": Model(BLOCKS, strengths=[0.5, 1.2], teacher=[[0.9, 0.1], [0.1, 0.9]]),
    "given directions": Model(
        Spectrum.from_data(TABLE), strengths=[1, 0.4], teacher=np.eye(7)[:, :2]
    ),
    "directions in a power law": Model(Spectrum.power_law(1, 0.2), gamma=0.7, strengths=[1, 2]),
    "directions in gaussian inputs": Model(GAUSSIAN, gamma=2, strengths=[1, 2, 0.5]),
    "laplace noise": Model(BLOCKS, gamma=1.5, init_scale=0.3, noise_law="laplace"),
}


def test_the_paper_s_test_loss_is_least_long_before_the_best_time():
    times = np.linspace(0.72, 0.74, 201)
    assert times[Model().test_loss(6, times, 500).argmin()] == pytest.approx(0.7295)
    assert Model().test_loss(6, np.log(2), 10**9) < Model().test_loss(6, [0.69, 0.70], 10**9).min()


def test_the_arguments_broadcast_and_are_checked():
    means = Model().train_loss([[[0]], [[6]]], [[0], [10], [np.inf]], [20, 500])
    assert means.shape == (2, 3, 2)
    assert means[1, 1, 1] == pytest.approx(0.206881, abs=1e-6)
    for n in (2.5, 1):
        with pytest.raises(InputError):
            Model().test_loss(6, 1, n)


@pytest.mark.parametrize("name", MODELS)
def test_stored_losses_have_these_means_and_no_more_spread_and_a_twin_has_not(name):
    model = MODELS[name]
    draws = 3000 if model.rank == 1 else 1000
    job = {"n": 7, "theta": [0, 3], "times": [0, 1, 5, np.inf], "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, **job, realizations=draws, measure="losses")
    theta, times = np.broadcast_arrays(ds.theta.values[:, None], ds.time.values)
    twin = replace(model, noise=1.05 * model.noise)
    for variable in ("train_loss", "test_loss"):
        mean, spread = ds[variable].values.mean(axis=0), ds[variable].values.std(axis=0)
        room = 4 * spread / np.sqrt(draws) + 1e-12
        assert (abs(mean - getattr(model, variable)(theta, times, 7)) < room).all()
        assert (abs(mean - getattr(twin, variable)(theta, times, 7)) > room).any()
        bound = loss(model.setup, theta, times, 7, tested=variable == "test_loss").spread
        assert (spread < 1.1 * bound + 1e-12).all()
        assert (bound < 4 * spread + 1e-12).all()


@pytest.mark.parametrize(
    ("n", "m"), [(1, 1), (1, 5), (2, 2), (3, 9), (8, 3), (301, 301), (400, 9000), (3000, 4000)]
)
def test_the_density_has_the_moments_of_a_wishart_matrix(n, m):
    values, counts = wishart.mean_counts(n, m)
    assert_allclose([values**2 @ counts, values**4 @ counts], [n, n * (n + m + 1) / m], rtol=1e-7)
    if abs(m - n) > 1:
        rtol = 1e-7 if min(n, m) <= wishart.MOST_EXACT else 2 / (m - n) ** 2
        assert_allclose(values**-2 @ counts, min(n, m) * m / (abs(m - n) - 1), rtol=rtol)


def test_the_expansion_holds_as_long_as_it_claims(monkeypatch):
    model, times = Model(GAUSSIAN), [1, 9, 1000]
    exact = [mean(6, times, 300) for mean in (model.train_loss, model.test_loss)]
    monkeypatch.setattr(wishart, "MOST_EXACT", 100)
    monkeypatch.setattr(wishart, "mean_counts", wishart.mean_counts.__wrapped__)
    found = np.array([mean(6, times, 300) for mean in (model.train_loss, model.test_loss)])
    assert_allclose(found[:, :2], np.array(exact)[:, :2], rtol=1e-4)
    assert np.isnan(found[:, 2]).all()


def test_with_no_fourth_moment_the_mean_is_known_and_the_spread_is_not():
    theta, times = np.array([6.0, 6.0]), np.array([0.0, 5.0])
    heavy, usual = (
        loss(Model(noise_law=law).setup, theta, times, 20, tested=True)
        for law in ("student:4", "gaussian")
    )
    assert_allclose(heavy.mean, usual.mean)
    assert_allclose(heavy.spread, [usual.spread[0], np.nan])  # at t = 0 no noise has been fitted


def test_square_gaussian_inputs_have_no_mean_test_loss_at_the_end():
    assert Model(GAUSSIAN).test_loss(6, np.inf, 20) == np.inf
    assert np.isfinite(Model(GAUSSIAN, weight_decay=0.1).test_loss(6, np.inf, 20))


def test_compare_judges_the_losses_and_counts_them_in_the_verdict():
    job = {"n": 40, "times": [0, 1, 10, np.inf], "realizations": 50, "seed": 1, "workers": 1}
    ds = mcflow.simulate(**job, measure="losses")
    table = theory.compare(ds)
    assert (table.train_loss_verdict == "agrees").all()
    assert (table.test_loss_verdict == "agrees").all()
    assert not table.flagged.any()
    twin = theory.compare(ds.assign(test_loss=1.1 * ds.test_loss))
    assert twin.test_loss_flagged.all()
    assert twin.flagged.all()


def test_a_populations_losses_are_exact_or_unknown():
    model, times = Model(Spectrum.gaussian(BLOCKS), gamma=1.5), [0, 30, np.inf]
    job = {"n": 12, "times": times, "keep": 1, "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, **job, realizations=2000, measure="losses")
    table = theory.compare(ds).squeeze()
    assert model.test_loss(6, np.inf, 12) == pytest.approx((1 + 12 / (18 - 12 - 1)) / 2)
    for name in ("train_loss", "test_loss"):
        exact = getattr(model, name)(6, times, 12)
        assert np.isnan(exact).tolist() == [False, True, False]
        assert (abs(table[name] - exact) < 4 * table[f"{name}_error"])[::2].all()
        assert (table[f"{name}_uncertainty"] > 1e-12).values.tolist() == [False, True, False]
        assert not table[f"{name}_flagged"].any()
    limit = model.test_loss(6, [30, np.inf], 10**8)
    assert limit[0] == pytest.approx(table.test_loss_expected[1].item(), rel=0.05)
    assert abs(table.test_loss[2] - limit[1]) > 4 * table.test_loss_error[2]
