"""Stored eigenpairs against `eigh` of the replayed matrix."""

import numpy as np
import pytest
from helpers import assert_matches_replay

import mcflow
from theory import Model, Spectrum

ONE_BLOCK = Spectrum.two_block(alpha=1)
MODELS = {
    "paper": Model(),
    "alpha 0": Model(Spectrum.two_block(alpha=0)),
    "alpha 1": Model(ONE_BLOCK),
    "isotropic": Model(Spectrum.two_block(lambda_minus=1)),
    "null modes": Model(gamma=0.4),
    "no noise": Model(noise=0),
    "no initialisation": Model(gamma=0.3, init_scale=0),
    "spike alone": Model(noise=0, init_scale=0),
    "teacher in one block": Model(teacher=[0, 1]),
    "teacher in the null block": Model(gamma=0.5, teacher=[0, 0, 1]),
    "random teacher": Model(Spectrum.blocks([2, 0.5, 0.01], [0.2, 0.3, 0.5]), 3, "random"),
    "power law": Model(Spectrum.power_law(1.5, 0.03), gamma=0.7),
    "gaussian": Model(Spectrum.gaussian(), gamma=0.8),
    "weight decay": Model(gamma=0.5, weight_decay=0.05),
}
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
    ds = mcflow.simulate(MODELS[name], n=40, realizations=1, keep=keep, **GRID)
    assert ds.sizes["index"] == keep
    assert_matches_replay(ds)


def test_a_sweep_is_padded_and_each_case_replays():
    ds = mcflow.simulate(n=[6, 10], sweep={"gamma": [0.5, 2]}, times=[1], realizations=2, seed=1)
    assert ds.eigenvalues.dims == ("n", "gamma", "realization", "theta", "time", "index")
    assert ds.eigenvalues.sel(n=6, index=slice(6, None)).isnull().all()
    for n in (6, 10):
        for gamma in (0.5, 2):
            assert_matches_replay(ds, n=n, gamma=gamma)
