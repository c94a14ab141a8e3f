"""Stored eigenpairs against `eigh` of the replayed matrix."""

import numpy as np
import pytest
from helpers import assert_matches_replay
from models import MODELS, ONE_BLOCK

import mcflow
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
    ds = mcflow.simulate(MODELS[name], n=110, realizations=1, keep=keep, **GRID)
    assert ds.sizes["index"] == keep
    assert_matches_replay(ds)


def test_a_sweep_is_padded_and_each_case_replays():
    ds = mcflow.simulate(n=[6, 10], sweep={"gamma": [0.5, 2]}, times=[1], realizations=2, seed=1)
    assert ds.eigenvalues.dims == ("n", "gamma", "realization", "theta", "time", "index")
    assert ds.eigenvalues.sel(n=6, index=slice(6, None)).isnull().all()
    for n in (6, 10):
        for gamma in (0.5, 2):
            assert_matches_replay(ds, n=n, gamma=gamma)
