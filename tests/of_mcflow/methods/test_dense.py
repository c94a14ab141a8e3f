"""Stored eigenpairs against `eigh` of the replayed matrix."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_matches_replay, assert_same_bits, peak_bytes
from models import MODELS, ONE_BLOCK

import mcflow
from mcflow import batching
from mcflow.kernels.dense import all_values
from mcflow.methods import plan_for
from mcflow.study.building import new_study
from theory import Model, Spectrum

GRID = {"theta": [0, 0.5, 6, 1e4], "times": [0, 1e-9, 1, 30, 700, np.inf], "seed": 1}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n", [10, 90])
def test_models(name, n):
    assert_matches_replay(mcflow.simulate(MODELS[name], n=n, realizations=2, **GRID))


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("noise", [0, 1])
def test_smallest_sizes(n, noise):
    model = Model(ONE_BLOCK if n == 1 else Spectrum.two_block(), noise=noise)
    assert_matches_replay(mcflow.simulate(model, n=n, realizations=3, **GRID))


def test_the_papers_size_through_a_store(tmp_path):
    ds = mcflow.simulate(times=[0.3, 10, 160], realizations=1, seed=1, store=tmp_path / "s")
    assert ds.eigenvalues.shape == (1, 1, 3, 500)
    assert_matches_replay(ds)


@pytest.mark.parametrize("keep", [1, 2, 5])
@pytest.mark.parametrize("name", MODELS)
def test_keep(keep, name):
    ds = mcflow.simulate(MODELS[name], n=110, realizations=1, keep=keep, method="dense", **GRID)
    assert ds.sizes["index"] == keep
    assert_matches_replay(ds)


def test_a_sweep_is_padded_and_each_case_replays():
    ds = mcflow.simulate(n=[6, 10], sweep={"gamma": [0.5, 2]}, times=[1], realizations=2, seed=1)
    assert ds.eigenvalues.dims == ("n", "gamma", "realization", "theta", "time", "index")
    assert ds.eigenvalues.sel(n=6, index=slice(6, None)).isnull().all()
    for n in (6, 10):
        for gamma in (0.5, 2):
            assert_matches_replay(ds, n=n, gamma=gamma)


def test_a_few_values_that_are_apart_need_no_whole_spectrum(monkeypatch):
    monkeypatch.delattr(all_values, "all_eigenpairs")
    job = {"n": 200, "keep": 5, "theta": [0, 6], "times": [0, 1, 30], "seed": 1}
    assert_matches_replay(mcflow.simulate(**job, realizations=2, workers=1, method="dense"))


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize("name", ["paper", "random teacher", "gaussian"])
def test_bits_do_not_depend_on_how_much_is_held(name, observable, precision, monkeypatch):
    model = replace(MODELS[name], observable=observable)
    for times, realizations in ((np.geomspace(0.1, 100, 35), 3), ([1, 9], 37)):
        job = {"n": 52, "keep": 2, "theta": [0, 3, 1e6], "times": times, "precision": precision}
        job |= {"realizations": realizations, "seed": 1, "workers": 1, "method": "dense"}
        with monkeypatch.context() as patch:
            patch.setattr(batching, "BATCH_BYTES", 1)
            apart = mcflow.simulate(model, **job)
        assert_same_bits(apart, mcflow.simulate(model, **job))


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize("name", MODELS)
def test_single_precision_is_within_its_stated_error(name, observable):
    model = replace(MODELS[name], observable=observable)
    double, single = (
        mcflow.simulate(model, n=90, realizations=1, precision=precision, method="dense", **GRID)
        for precision in ("double", "single")
    )
    pairs = ["eigenvalues", "overlaps"]
    error, norm = abs(single[pairs] - double[pairs]), abs(double.eigenvalues).max("index")
    assert (error.eigenvalues <= 1e-5 * norm).all()
    assert error.eigenvalues.any() or name == "spike alone"
    apart = -double.eigenvalues.diff("index").isel(index=0, drop=True) > 0.01 * norm
    assert (error.overlaps.isel(index=0).where(apart, 0) <= 1e-4).all()


@pytest.mark.parametrize(
    "job",
    [
        {"n": 4, "realizations": 60_000, "times": 1, "gaussian": True},
        {"n": 20, "realizations": 400, "times": range(30), "observable": "singular"},
        {"n": 60, "realizations": 2, "times": range(30), "theta": range(200)},
        {"n": 700, "realizations": 1, "times": 1, "precision": "single"},
    ],
)
def test_the_memory_estimate_covers_a_batch(job):
    (case,) = new_study(job | {"method": "dense", "seed": 1}).cases
    plan, results = plan_for(case), case.realizations * case.realization_bytes
    assert peak_bytes(plan, case.realizations) <= plan.memory + results
