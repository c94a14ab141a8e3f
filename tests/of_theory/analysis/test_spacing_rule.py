"""Counting outliers by their spacings, and the choice of a rule for `trajectories`."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import mcflow
import theory
from theory import InputError, Model
from theory.finite.spacing import ratio_quantile

JOB = {"seed": 1, "workers": 1}
STEPS = {"gamma": 2, "step_size": 0.5}


def test_counts_are_those_of_a_loop():
    job = {"n": [12, 70], "theta": [0, 9], "times": [10, 0.5], "realizations": 6}
    ds = mcflow.simulate(Model(strengths=[1, 0.7]), **job, **JOB)
    ds["done"] = ds.done & (ds.realization != 1)
    found, bar = theory.count_outliers(ds, level=0.8), ratio_quantile(0.9)
    assert found.dims == ("n", "realization", "theta", "time")
    for at in np.ndindex(found.shape):
        x, most = ds.eigenvalues.values[at], (3, 16)[at[0]]
        above = [j + 1 for j in range(most) if x[j] - x[j + 1] > bar * (x[j + 1] - x[j + 7])]
        assert_array_equal(found.values[at], np.nan if at[1] == 1 else max(above, default=0))
    assert {0, 1, 2} <= set(found.values.flat)


@pytest.mark.parametrize("planted", [0, 3, 10])
def test_planted_directions_are_counted(planted):
    weights = np.random.default_rng(0).standard_normal((200, 90, 60))
    weights[:, range(planted), range(planted)] += 40
    ds = mcflow.spectra(weights, workers=1)
    assert (theory.count_outliers(ds) == planted).mean() >= 0.975
    assert (theory.count_outliers(ds, level=0.5) == planted).mean() < 0.975


def test_the_level_holds_for_a_whole_run():
    weights = np.random.default_rng(0).standard_normal((100, 40, 20, 20))
    ds = mcflow.spectra(weights, times=range(1, 41), workers=1)
    at_some_time = (theory.count_outliers(ds, level=0.95) > 0).any("time")
    assert theory.trajectories(ds, level=0.95).detected.mean() <= 0.05 < at_some_time.mean()


@pytest.mark.parametrize("rule", ["spacing", "overlap"])
def test_the_same_matrices_have_the_same_windows_whatever_their_learner(rule):
    job = {"n": 40, "theta": 3, "times": "steps:1:3000:30", "realizations": 8, "keep": 8}
    sgd = mcflow.simulate(Model(**STEPS, batch_size=80), **job, **JOB)
    steps = mcflow.simulate(Model(**STEPS), **job, **JOB)
    steps = steps.assign(eigenvalues=sgd.eigenvalues.variable, overlaps=sgd.overlaps.variable)
    found = theory.trajectories(sgd, rule=rule)
    assert found.closed.any()
    xr.testing.assert_identical(theory.trajectories(steps, rule=rule), found)
    assert not theory.trajectories(steps).t2.equals(found.t2)


@pytest.mark.parametrize(
    ("options", "keep", "default", "refused", "message"),
    [
        ({}, 1, "edge", "spacing", "top 8 eigenvalues, but there are 1; set keep"),
        (STEPS | {"batch_size": 8}, 8, "spacing", "edge", "this learner has none"),
        (STEPS | {"batch_size": 8}, 7, "overlap", "spacing", "there are 7"),
        ({"noise_law": "student:3"}, 8, "overlap", "spacing", "heavy tails"),
        ({}, 8, "edge", "gap", "must be one of edge, spacing, overlap"),
    ],
)
def test_the_default_is_the_first_rule_that_serves(options, keep, default, refused, message):
    ds = mcflow.simulate(Model(**options), n=12, times=[1, 2, 9], keep=keep, realizations=2, **JOB)
    assert theory.trajectories(ds).rule == default
    with pytest.raises(InputError, match=message):
        theory.trajectories(ds, rule=refused)


def test_one_rule_serves_all_cases_and_heads_each_table(cli):
    cli("run s --n 6,20 --step-size 0.5 --batch-size 4 --times 1,5,25 --realizations 2 --workers 1")
    assert cli("trajectories s --format latex").out.count("by the overlap rule") == 2
    assert "by the spacing rule" in cli("trajectories s --n 20 --format latex").out
    assert ",overlap" in cli("trajectories s --n 20 --rule overlap --format csv").out
    assert "there are 6\n" in cli("trajectories s --rule spacing").err


def test_values_that_are_missing_are_not_taken_for_a_bulk():
    job = {"n": 12, "times": [1, 2, 9], "realizations": 2, "workers": 1}
    runs = [mcflow.simulate(**job, keep=keep, seed=keep) for keep in (8, 1)]
    with pytest.raises(InputError, match="there are 2"):
        theory.count_outliers(runs[0].sel(index=[0, 1, 3, 4, 5, 6, 7]))
    joined = xr.concat(runs, "realization", join="outer", data_vars="all")
    assert theory.count_outliers(joined).isnull().all("time").values.ravel().tolist() == [
        0,
        0,
        1,
        1,
    ]
    assert theory.stopping(joined).overlap.sel(rule="spacing")[2:].isnull().all()
    with pytest.raises(InputError, match="too few values"):
        theory.trajectories(joined, rule="spacing")
