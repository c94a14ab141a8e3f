"""The losses against explicit X, Y and A."""

from dataclasses import replace

import literal
import numpy as np
import pytest
from helpers import same_law
from numpy.testing import assert_allclose

import mcflow
from theory import Model, Spectrum

N, DRAWS, THETA = 6, 2000, 2
BLOCKS = Spectrum.two_block(0.5, 0.4)
STEPS = {"step_size": 0.5, "momentum": 0.6, "weight_decay": 0.05}
SETTINGS = {
    "more samples": Model(BLOCKS, gamma=2, noise=0.8, init_scale=1.2),
    "fewer samples": Model(BLOCKS, gamma=4 / 6, teacher="random"),
    "momentum and decay": Model(BLOCKS, gamma=1.5, **STEPS),
    "gaussian inputs": Model(Spectrum.gaussian(), gamma=1.5),
    "few gaussian inputs": Model(Spectrum.gaussian(), gamma=0.5),
}
TIMES = [1, 5]


def explicit_losses(model, rng):
    layout = model.setup.layout(N)
    values, m = np.repeat(layout.singular_values, layout.sizes), layout.samples
    teacher = None if model.setup.random_teacher else np.full(N, N**-0.5)
    p = literal.draw_problem(rng, values, m, THETA, teacher, model.init_scale, model.noise)
    target, tested = THETA * np.outer(p["v"], p["v"]), p["x"]
    if model.spectrum.drawn:
        p["x"], tested = rng.standard_normal((N, m)) / np.sqrt(m), np.eye(N)
        p["y"] = target @ p["x"] + p["z"]
    rows = []
    for t in TIMES:
        a = literal.iterate(p, t, **STEPS) if model.step_size else literal.exponentiate(p, t)
        train, test = np.sum((p["y"] - a @ p["x"]) ** 2), np.sum(((a - target) @ tested) ** 2)
        rows.append([train / (2 * N), test / (2 * N) + model.noise**2 / 2])
    return np.transpose(rows)


def features(losses):
    """Of (draw, train or test, time). Differences test what the losses share."""
    return np.hstack(
        [*losses.swapaxes(0, 1), np.diff(losses)[..., 0], np.diff(losses, axis=1)[:, 0]]
    )


def stored_losses(model):
    job = {"n": N, "theta": THETA, "times": TIMES, "realizations": DRAWS, "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, **job, measure="losses")
    return np.stack([ds.train_loss[:, 0], ds.test_loss[:, 0]], axis=1)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_losses_have_the_law_and_the_mean_of_explicit_ones_and_a_twin_has_not(name):
    model, rng = SETTINGS[name], np.random.default_rng(2)
    exact, found = (
        np.array([explicit_losses(model, rng) for _ in range(DRAWS)]),
        stored_losses(model),
    )
    assert same_law(features(found), features(exact))
    errors = np.sqrt((found.var(axis=0) + exact.var(axis=0)) / DRAWS)
    assert (abs(found.mean(axis=0) - exact.mean(axis=0)) < 4 * errors).all()
    twin = stored_losses(replace(model, noise=1.1 * model.noise))
    assert not same_law(features(twin), features(exact))


@pytest.mark.parametrize("precision", ["double", "single"])
def test_the_test_loss_is_that_of_the_replayed_weights(precision):
    job = {"n": 20, "theta": [0, 6], "times": [0, 3, np.inf], "realizations": 1, "seed": 1}
    ds = mcflow.simulate(**job, measure="losses", precision=precision)
    for i, j in np.ndindex(2, 3):
        a, v = mcflow.replay(ds, realization=0, theta=job["theta"][i], time=job["times"][j])
        error = (a - job["theta"][i] * np.outer(v, v)) * np.repeat([1, 0.1], 10)
        assert_allclose(ds.test_loss[0, i, j], np.sum(error**2) / 40 + 0.5, rtol=1e-12)
