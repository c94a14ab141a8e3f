"""A case that diverges is refused at once, or else fails alone."""

import json
import random

import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_bits, share_draws

import mcflow
import theory
from mcflow.learners.sgd import Sgd
from mcflow.methods.matrix_plan import MatrixPlan
from theory import ConvergenceError, InputError, Model, Spectrum

# The larger step diverges late, and is too near the threshold to be refused.
MODEL, SWEEP = Model(gamma=2, step_size=0.05, batch_size=1), {"step_size": [0.05, 0.24]}
JOB = {"n": 20, "times": [1, 10, 30, 3000], "realizations": 4, "keep": 1, "seed": 1}
FLAGS = "--n 20 --gamma 2 --batch-size 1 --step-size 0.05,0.24 --realizations 4 --keep 1 --seed 1"


def top(snapshot):
    return snapshot.eigenvalues[0]


@pytest.fixture(scope="module")
def sound():
    return mcflow.simulate(MODEL, **JOB)


def test_what_is_sure_to_diverge_is_refused_before_anything_is_written(cli, tmp_path):
    job = "run s --n 100 --gamma 2 --step-size 0.01,0.1 --batch-size 2,8 --realizations 1 --keep 1"
    outcome = cli(f"{job} --times 20000")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "step_size = 0.1, batch_size = 2" in outcome.err
    assert cli(f"{job} --times 10").status == 0
    assert "sure to diverge" in cli("run s --times 10,20000").err


def test_whatever_is_refused_does_diverge(monkeypatch):
    chance, refused = random.Random(1), []
    while len(refused) < 40:
        n, size = chance.choice([2, 5, 12, 40]), chance.choice([1, 2, 4])
        spectrum = chance.choice([Spectrum.two_block(), Spectrum.power_law(1.5)])
        options = {"momentum": chance.choice([0, 0.5, 0.95]), "batch_size": size}
        options["step_size"] = chance.uniform(2, 8) * size / n * (1 - options["momentum"])
        job = {"n": n, "times": chance.choice([1000, 5000]), "realizations": 1, "keep": 1}
        try:
            model = Model(spectrum, chance.choice([1, 2, 8]), **options)
            mcflow.simulate(model, **job, seed=1, memory=1)
        except InputError as error:
            refused += [(model, job)] * ("sure to diverge" in str(error))
    monkeypatch.setattr(Sgd, "require_convergence", lambda _: None)
    for seed, (model, job) in enumerate(refused):
        with pytest.raises(ConvergenceError):
            mcflow.simulate(model, **job, seed=seed)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("more", [{"workers": 1}, {"workers": 2, "store": "s", "measure": [top]}])
def test_the_other_cases_finish(more, shared, sound, cli, caplog, monkeypatch):
    share_draws(monkeypatch, shared)
    ds = mcflow.simulate(MODEL, **JOB, sweep=SWEEP, **more)
    assert "step_size=0.24,batch_size=1.0 has failed" in caplog.text
    assert_same_bits(ds.sel(step_size=0.05), sound)
    assert not ds.done.sel(step_size=0.24).any()
    assert ds.eigenvalues.sel(step_size=0.24).isnull().all()


def test_status_names_the_case_and_the_analyses_use_the_rest(cli, sound, computed):
    outcome = cli(f"run s {FLAGS} --times 1,10,30,3000 --target-error 1e-6")
    assert (outcome.status, "1 failed" in outcome.err) == (1, True)
    assert "step_size=0.24,batch_size=1.0 has failed: SGD has diverged" in cli("status s").out
    cases = json.loads(cli("status s --json").out)["cases"]
    assert [(case["state"], case["done"]) for case in cases] == [("ok", 4), ("failed", 0)]
    for verb in ("compare", "trajectories", "stopping", "plot"):
        outcome = cli(f"{verb} s")
        assert (outcome.status, "is left out" in outcome.err) == (0, True)
    computed.clear()
    assert (cli("run s").status, computed) == (1, [])
    assert_same_bits(mcflow.merge("merged", "s"), mcflow.load("s"))
    assert "has failed" in cli("status merged").out


def test_realizations_that_happened_to_survive_do_not_count(cli, monkeypatch):
    solve = MatrixPlan.solve_together

    def failing(plan, plans, realizations, *others):
        if plan.case.n == 9 and 30 in realizations:
            raise ConvergenceError("no luck")
        return solve(plan, plans, realizations, *others)

    monkeypatch.setattr(MatrixPlan, "solve_together", failing)
    monkeypatch.setattr("mcflow.execution.tasks.TASK_BYTES", 500)
    for store in (None, "s"):
        ds = mcflow.simulate(n=[8, 9], times=1, realizations=40, store=store, workers=1)
        assert ds.done.sum("realization").values.tolist() == [40, 0]
        assert ds.eigenvalues.sel(n=9).isnull().all()


def test_a_growth_that_fails_takes_nothing_away(cli, sound):
    old = mcflow.simulate(MODEL, **JOB | {"times": [1, 10, 30]}, sweep=SWEEP, store="s").compute()
    grown = mcflow.simulate(times=JOB["times"], store="s")
    np.testing.assert_array_equal(grown.eigenvalues.sel(time=old.time), old.eigenvalues)
    found = theory.stopping(grown).mean_overlap
    np.testing.assert_array_equal(found.sel(step_size=0.05), theory.stopping(sound).mean_overlap)
    earlier = theory.stopping(grown.sel(time=old.time)).mean_overlap
    xr.testing.assert_equal(earlier, theory.stopping(old).mean_overlap)
    assert cli("run s").status == 1
    xr.testing.assert_identical(mcflow.simulate(store="s", withdraw=True), old)
