"""The stopping rules, against plain loops and against the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum

MODELS = {
    "strong": (Model(), 6),
    "weaker": (Model(), 3),
    "uneven teacher": (Model(teacher=[0.1, 0.9]), 7),
    "power law": (Model(Spectrum.power_law(1.5, 0.001**0.5)), 12),
}
SMALL = {"times": [10, 0, 1, 100, np.inf], "realizations": 5, "seed": 1, "workers": 1}


@pytest.mark.parametrize("name", MODELS)
def test_the_blind_rule_is_as_good_as_the_oracle_and_the_test_loss_is_not(name):
    model, theta = MODELS[name]
    job = {"n": 300, "times": "log:0.1:2000:24", "realizations": 24, "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, theta=theta, keep=1, **job, measure="losses,blind")
    stops = theory.stopping(ds).squeeze()
    blind, twin = stops.sel(rule="blind"), stops.sel(rule="test_loss")
    error = abs(blind.estimated_overlap - blind.overlap).mean()
    print(name, stops.mean_overlap.values.round(3), float(blind.loss), float(error))
    assert blind.stopped.all()
    assert blind.loss < 0.02
    assert error < 0.04
    assert twin.loss > 0.02
    assert abs(twin.estimated_overlap - blind.overlap).mean() > 0.04


def test_each_rule_stops_where_a_loop_does():
    ds = mcflow.simulate(n=[30, 40], theta=[0, 6], **SMALL, measure="losses,blind")
    stops = theory.stopping(ds)
    for i, r, j in np.ndindex(2, 5, 2):
        point = {"n": i, "realization": r, "theta": j}
        run, found = ds.isel(point).isel(index=0), stops.isel(point)
        scores = [run.overlaps, run.estimated_overlap, run.eigenvalues / Model().edge(run.time)]
        x = ds.eigenvalues.isel(point)
        scores.append((x[:, 0] - x[:, 1]) / (x[:, 1] - x[:, 7]))
        best = [int(np.argmax(score.values)) for score in (*scores, -run.test_loss, run.time)]
        times, overlaps = run.time.values[best], run.overlaps.values[best]
        if not run.estimated_overlap.any():
            times[1], overlaps[1] = np.nan, 0
        assert_allclose([found.time, found.overlap], [times, overlaps])
    assert not stops.stopped.sel(rule="blind", theta=0).all()
    paired = stops.overlap.sel(rule="oracle") - stops.overlap.sel(rule="end")
    assert_allclose(stops.loss.sel(rule="end"), paired.mean("realization"))
    assert_allclose(stops.loss_error.sel(rule="end"), paired.std("realization", ddof=1) / 5**0.5)


def test_a_rule_without_its_measure_and_a_draw_that_is_not_done_are_nan():
    ds = mcflow.simulate(n=20, **SMALL)
    ds["done"] = ds.done & (ds.realization != 1)
    stops = theory.stopping(ds).squeeze()
    assert stops.mean_overlap.isnull().values.tolist() == [False, True, False, False, True, False]
    assert stops.overlap.sel(realization=1).isnull().all()
    assert_allclose(stops.mean_overlap[-1], ds.overlaps[[0, 2, 3, 4], 0, -1, 0].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "implicit", "keep": 1}, "independent"), ({"w": 0}, "with w"), ({"times": 1}, "2")],
)
def test_results_with_no_run_to_stop_are_refused(options, message):
    ds = mcflow.simulate(n=20, **(SMALL | {"times": [1, 10]} | options))
    with pytest.raises(InputError, match=message):
        theory.stopping(ds)
