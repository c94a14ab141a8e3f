"""Online SGD, and batches that are a share of the samples."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_same_bits, same_law
from numpy.testing import assert_allclose

import mcflow
from theory import ConvergenceError, InputError, Model, Spectrum

ONLINE = Model(init="iid", step_size=0.1, batch_size=8, online=True)


def plain_steps(rng, model, n, theta, steps, count, reused=0):
    """Returns the top eigenvalues and overlaps of `count` runs. A twin has `reused` samples."""
    values, v, b = np.repeat([1, 0.1], n // 2), np.full(n, n**-0.5), int(model.batch_size)
    a = before = rng.standard_normal((count, n, n)) / n**0.5
    fixed = rng.standard_normal((2, count, n, reused))
    for _ in range(steps):
        drawn = (
            fixed[..., rng.choice(reused, b)] if reused else rng.standard_normal((2, count, n, b))
        )
        x, z = drawn[0] * values[:, None], drawn[1]
        gradient = (a @ x - theta * np.outer(v, v) @ x - z) @ x.mT / b + model.weight_decay * a
        a, before = a - model.step_size * gradient + model.momentum * (a - before), a
    tops, vectors = np.linalg.eigh(a + a.mT)
    return np.c_[tops[:, -1], (vectors[..., -1] @ v) ** 2]


@pytest.mark.parametrize(
    "more", [{}, {"batch_size": 1, "step_size": 0.04}, {"momentum": 0.5, "weight_decay": 0.02}]
)
def test_the_law_is_that_of_plain_steps_and_a_twin_that_reuses_samples_is_rejected(more):
    model, rng = replace(ONLINE, **more), np.random.default_rng(1)
    found = mcflow.simulate(model, n=12, theta=3, times=100, realizations=600, keep=1, seed=1)
    ours = np.c_[found.eigenvalues.values.ravel(), found.overlaps.values.ravel()]
    assert same_law(ours, plain_steps(rng, model, 12, 3, 100, 600))
    assert not same_law(ours, plain_steps(rng, model, 12, 3, 100, 600, reused=24))


def test_the_mean_test_loss_follows_its_exact_recursion():
    n, eta, b, times = 60, 0.1, 8, [10, 100, 1000]
    s, expected = np.repeat([1, 0.01], n // 2), []
    errors = np.full(n, 1 + 9 / n)
    for step in range(1, 1001):
        kept = 1 - 2 * eta * s + (eta * s) ** 2 * (1 + 1 / b)
        errors = kept * errors + eta**2 / b * s * (s @ errors + n)
        expected += [s @ errors / (2 * n) + 0.5] * (step in times)
    assert_allclose(expected, [0.659108, 0.627179, 0.625721], atol=1e-6)
    job = {"n": n, "theta": 3, "times": times, "realizations": 100, "keep": 1, "seed": 1}
    for model, agrees in (ONLINE, True), (replace(ONLINE, batch_size=9), False):
        losses = mcflow.simulate(model, **job, measure="losses").test_loss.squeeze()
        misses = (losses.mean("realization") - expected) / losses.std("realization") * 10
        assert (abs(misses) < 4).all() == agrees


def test_an_online_study_grows_on_the_same_path_and_may_take_more_samples_than_gamma_gives(
    tmp_path,
):
    model, job = replace(ONLINE, batch_size=30), {"n": 10, "realizations": 2, "seed": 1}
    mcflow.simulate(model, times=[3, 40], store=tmp_path / "s", **job)
    grown = mcflow.simulate(times=[3, 11, 40], store=tmp_path / "s")
    assert_same_bits(grown, mcflow.simulate(model, times=[3, 11, 40], **job))


def test_online_divergence_is_refused_or_named():
    with pytest.raises(InputError, match="sure to diverge"):
        mcflow.simulate(replace(ONLINE, step_size=0.9), n=100, times=10**5)
    with pytest.raises(ConvergenceError, match="is safe"):
        mcflow.simulate(replace(ONLINE, step_size=1.5, batch_size=1), n=40, times=100, seed=1)


def test_a_fraction_is_the_batch_size_of_each_n():
    job = {"times": [5, 50], "realizations": 2, "keep": 1, "seed": 1}
    swept = mcflow.simulate(Model(gamma=2, step_size=0.1, batch_fraction=0.25), n=[10, 20], **job)
    for n in (10, 20):
        alone = mcflow.simulate(Model(gamma=2, step_size=0.1, batch_size=n // 2), n=n, **job)
        np.testing.assert_array_equal(swept.eigenvalues.sel(n=n), alone.eigenvalues)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"online": True}, "batch_size"),
        ({"online": True, "batch_fraction": 0.5}, "batch_size"),
        ({"online": "yes", "batch_size": 2}, "True or False"),
        ({"online": True, "batch_size": 2, "gamma": 0.5}, "gamma plays no part"),
        ({"online": True, "batch_size": 2, "spectrum": Spectrum.gaussian()}, "population"),
        ({"online": True, "batch_size": 2, "noise_law": "uniform"}, "Gaussian"),
        ({"batch_size": 2, "batch_fraction": 0.5}, "only one"),
        ({"batch_fraction": 0.001}, "empty batch"),
        ({"batch_fraction": 0.5, "step_size": None}, "batch_fraction needs a step_size"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        mcflow.simulate(Model(**{"step_size": 0.1} | options), n=10, times=3)
