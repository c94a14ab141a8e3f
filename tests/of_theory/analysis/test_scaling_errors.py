"""The errors of `scaling` cover the truth, and it knows where its laws do not apply."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import Model, Spectrum, plots
from theory.analysis.crossings import passages, transition
from theory.analysis.extrapolation import extrapolate

THREE, FOUR, SIX = [200, 800, 3200], [100, 400, 1600, 3200], [100, 200, 400, 800, 1600, 3200]
ISOTROPIC = Model(Spectrum.two_block(1, 1))


def planted(sizes, amplitudes, noise, rng):
    n = np.array(sizes, float)
    terms, corrections = np.c_[-np.log(n), n**0], np.c_[n ** (-1 / 3), n ** (-2 / 3)]
    values = terms @ [2 / 3, 1] + corrections @ amplitudes + rng.normal(0, noise, n.size)
    return extrapolate(n, values, np.full(n.size, noise), terms, corrections)


def covers(misses, errors):
    """Whether the shares within one and two errors are near 68% and 95%."""
    scores = np.abs(misses) / errors
    return 0.55 < np.mean(scores < 1) < 0.85 and np.mean(scores < 2) > 0.88


@pytest.mark.parametrize("sizes", [THREE, FOUR, SIX], ids=len)
def test_errors_cover_a_planted_exponent_and_their_statistical_part_does_not(sizes):
    rng = np.random.default_rng(1)
    fits = [planted(sizes, rng.normal(size=2), 0.02, rng) for _ in range(300)]
    misses, statistical, systematic, chi2 = np.array(
        [(fit.estimate - 2 / 3, fit.statistical, fit.systematic, fit.chi2) for fit in fits]
    ).T
    assert covers(misses, np.hypot(statistical, systematic))
    assert not covers(misses, statistical)
    assert 0.75 < chi2.mean() < 1.5


def test_three_sizes_get_the_plain_fit():
    fit = planted(THREE, [1, 0], 0.02, np.random.default_rng(1))
    x = -np.log(THREE)
    line, covariance = np.polyfit(x, fit.values, 1, w=1 / fit.errors, cov="unscaled")
    assert_allclose([fit.estimate, fit.statistical**2], [line[0], covariance[0, 0]])
    assert_allclose(fit.fitted, np.polyval(line, x))
    assert_allclose(fit.chi2, (fit.residuals**2).sum())


def test_a_large_correction_is_fitted_where_the_data_show_it():
    fit = planted(SIX, [10, 0], 1e-4, np.random.default_rng(1))
    assert abs(fit.estimate - 2 / 3) < 3 * np.hypot(fit.statistical, fit.systematic) < 0.02


def test_a_poor_fit_widens_the_error():
    n = np.array(SIX, float)
    terms, corrections = np.c_[-np.log(n), n**0], np.c_[1 / n, 1 / n**2]
    good, poor = (
        extrapolate(n, k * (-1.0) ** np.arange(6), np.ones(6), terms, corrections) for k in (1, 10)
    )
    assert poor.chi2 > 100
    assert poor.systematic > 5 * np.hypot(good.statistical, good.systematic)


def test_errors_cover_real_exponents_and_not_wrong_ones():
    job = {"n": [30, 100, 300], "w": 0, "times": 2, "realizations": 2000, "seed": 1}
    run = mcflow.simulate(ISOTROPIC, **job, method="implicit")
    studies = (run.isel(realization=slice(i, i + 100)) for i in range(0, 2000, 100))
    tables = [theory.scaling(study, resamples=50).squeeze() for study in studies]
    for name, right, wrong in (("fluctuation", 2 / 3, 1 / 3), ("overlap", 1 / 3, 0)):
        found, error = (
            np.array([table[f"{name}_exponent{part}"] for table in tables])
            for part in ("", "_error")
        )
        assert np.mean(abs(found - right) < 2 * error) > 0.8
        assert np.mean(abs(found - wrong) < 2 * error) < 0.3


@pytest.fixture(scope="module")
def by_time():
    """θ = 4 in the paper's model, around the end of its window."""
    job = {"n": [100, 300, 900], "theta": 4, "times": "log:30:100:5", "realizations": 1200}
    return mcflow.simulate(**job, method="implicit", seed=1)


def test_errors_cover_the_end_of_a_real_window_and_not_a_wrong_one(by_time):
    studies = (by_time.isel(realization=slice(i, i + 100)) for i in range(0, 1200, 100))
    tables = [theory.scaling(study, resamples=50).isel(theta=0, time=0) for study in studies]
    t, error = np.array([(table.t_c, table.t_c_error) for table in tables]).T
    end = Model().windows(4)[0][1]
    assert np.mean(abs(np.log(t / end)) < 2 * error / t) > 0.8
    assert np.mean(abs(np.log(t / (3 * end))) < 2 * error / t) < 0.3


def test_the_end_comes_from_the_data_alone(by_time):
    found, later = (
        theory.scaling(by_time.assign_coords(time=k * by_time.time), resamples=20) for k in (1, 2)
    )
    assert_allclose(later.t_c, 2 * found.t_c.values)
    assert_allclose(found.t_c_theory, Model().windows(4)[0][1])
    assert_allclose(found.t_c_error, np.hypot(found.t_c_statistical, found.t_c_systematic))


def test_every_end_of_two_windows_and_a_grid_that_is_too_coarse():
    rng, sizes, x = np.random.default_rng(1), np.array([1e3, 1e4, 1e5]), np.linspace(0.1, 4.9, 200)
    w = np.sin(np.pi * (x - 1)) * (abs(x - 2.5) < 2) - (abs(x - 2.5) >= 2)
    ratio = (
        2 - np.tanh(w * sizes[:, None, None] ** (1 / 3) / 10) + rng.normal(0, 0.01, (3, 50, 200))
    )
    found = passages(x, ratio[-1])
    assert [each.opens for each in found] == [True, False, True, False]
    lines = [transition(sizes, np.tile(x[p], (3, 1)), ratio[..., p]).line for p, _, _ in found]
    assert_allclose([line.estimate for line in lines], [1, 2, 3, 4], atol=0.01)
    coarse = found[0].points[[0, -1]]
    line, left_out = transition(sizes, np.tile(x[coarse], (3, 1)), ratio[..., coarse])
    assert line is None
    assert list(left_out) == ["the grid is too coarse at the transition"]


def test_a_crossover_has_no_theory(cli):
    theta = [0, *ISOTROPIC.theta_c(2) * np.array([0.9, 1, 1.1, 4])]
    job = {"n": [100, 200, 400], "theta": theta, "times": 2, "realizations": 20}
    table = theory.scaling(mcflow.simulate(ISOTROPIC, **job, method="implicit", seed=1, store="s"))
    assert table.crossover.values.ravel().tolist() == [False, True, False, True, False]
    assert_allclose(table.overlap_exponent_theory.squeeze(), [1, np.nan, 1 / 3, np.nan, 0])
    assert (table.limit_theory.isnull() == table.crossover).all()
    assert "crossover" in cli("scaling s --format latex").out
    assert "crossover" not in cli("scaling s --theta 0 --format latex").out


def test_models_share_a_collapse():
    job = {"n": [40, 80], "w": [-1, 1], "times": 10, "realizations": 3, "seed": 1}
    models = {"_a $x$": ISOTROPIC, "b": Model()}
    collapsed = {k: theory.collapse(mcflow.simulate(model, **job)) for k, model in models.items()}
    ax = plots.collapse_figure(collapsed).axes[0]
    drawn = [points[0].get_ydata().astype(float) for points in ax.containers]
    assert_allclose(drawn, np.concatenate([each.x.squeeze() for each in collapsed.values()]))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert {r" _a \$x\$, $N$ = 40", "b, $N$ = 80"} < set(labels)
