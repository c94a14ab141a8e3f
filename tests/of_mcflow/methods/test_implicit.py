"""The sampler with no matrix against the dense method, in law."""

from functools import cache

import numpy as np
import pytest
from helpers import assert_same_bits, same_law

import mcflow
import theory
from mcflow.methods import METHODS, few_blocks
from theory import InputError, Model, Spectrum

# model, n, θ, time, draws
SETTINGS = {
    "two blocks": (Model(), 6, [3], 10, 6000),
    "a block of one mode": (
        Model(Spectrum.two_block(5 / 6), teacher=[0.6, 0.4]),
        6,
        [0, 9],
        50,
        4000,
    ),
    "three blocks": (Model(gamma=0.5, teacher=[0.1, 0.7, 0.2]), 40, [0, 4], 10, 2500),
    "random teacher": (Model(Spectrum.two_block(0.9, 0.3), teacher="random"), 40, [5], 2, 2500),
    "rank-one span": (Model(), 40, [2, 8], np.inf, 2000),
    "silent modes": (Model(gamma=0.1, init_scale=0), 40, [0, 30], 3, 1000),
    "large": (Model(Spectrum.two_block(0.3), teacher=[0.8, 0.2]), 300, [1.3], 10, 1500),
    "large, three blocks": (Model(gamma=0.6), 300, [2.8, 6], 10, 1000),
}


def features(name, method):
    model, n, theta, t, draws = SETTINGS[name]
    job = {"n": n, "theta": theta, "times": t, "realizations": draws, "keep": 2}
    ds = mcflow.simulate(model, **job, method=method, seed=5, workers=1)
    values, overlaps = ds.eigenvalues.values[:, :, 0], ds.overlaps.values[:, :, 0]
    return np.hstack(
        [*values.transpose(2, 0, 1), *overlaps.transpose(2, 0, 1), np.diff(values)[..., 0]]
    )


dense_features = cache(lambda name: features(name, "dense"))


@pytest.mark.parametrize("name", SETTINGS)
def test_has_the_law_of_the_dense_method(name):
    assert same_law(features(name, "implicit"), dense_features(name))


def halve_the_diagonal_variance(draws):
    draws.spreads[:, 1] = draws.spreads[:, 0]


def miscount_chi_square(draws):
    draws.unseen[:] += 1


@pytest.mark.parametrize("fault", [halve_the_diagonal_variance, miscount_chi_square])
def test_twins_are_rejected(fault, monkeypatch):
    sample = few_blocks.sample

    def faulty(draws, first, *rest):
        if first == 0:
            fault(draws)
        return sample(draws, first, *rest)

    monkeypatch.setattr(few_blocks, "sample", faulty)
    monkeypatch.setattr(METHODS["implicit"], "probes", lambda _: {})
    assert not same_law(features("two blocks", "implicit"), dense_features("two blocks"))


def test_huge_sizes_meet_the_theory():
    job = {"method": "implicit", "times": [1, 10], "realizations": 40, "seed": 1}
    table = theory.compare(mcflow.simulate(n=[10**6, 10**12], theta=[4, 6], **job))
    assert not table.flagged.any()
    assert (abs(table.top - table.top_limit).sel(n=10**12) < 2e-6).all()


def test_eight_blocks_meet_the_theory():
    model = Model(Spectrum.blocks(np.geomspace(1, 0.1, 7), [1 / 7] * 7), gamma=0.8)
    ds = mcflow.simulate(model, n=500, theta=[0, 8], times=10, method="implicit", seed=1)
    assert not theory.compare(ds).flagged.any()


def test_with_no_noise_the_rest_is_kernel():
    model = Model(noise=0, init_scale=0)
    ds = mcflow.simulate(model, n=10**9, times=[0, 10], keep=3, method="implicit", realizations=1)
    expected = [[0, 0, 0], [model.outlier(6, 10), 0, 0]]
    np.testing.assert_allclose(ds.eigenvalues[0, 0], expected, atol=1e-12)


def test_times_are_independent_and_the_store_says_so(tmp_path):
    job = {"n": 50, "theta": 0, "method": "implicit", "realizations": 200, "seed": 1}
    ds = mcflow.simulate(**job, times=[10, 10.001], store=tmp_path / "s", workers=2)
    assert abs(np.corrcoef(ds.eigenvalues.values.reshape(-1, 2).T)[0, 1]) < 0.25
    assert_same_bits(mcflow.simulate(**job, times=10.001, workers=1), ds.isel(time=[1]))
    assert ds.attrs["independent_times"]
    with pytest.raises(InputError, match="independent"):
        theory.trajectories(tmp_path / "s")
    with pytest.raises(InputError, match="no matrix"):
        mcflow.replay(ds, realization=0, theta=0, time=10)
