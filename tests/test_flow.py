"""The closed form and the engine against the literal flow."""

from functools import cache

import literal
import numpy as np
import pytest
from helpers import same_law

import mcflow
from theory import Model, Spectrum


@pytest.mark.parametrize("samples", [4, 8, 13])
@pytest.mark.parametrize("t", [0.3, 7])
def test_closed_form_equals_the_integrated_ode(samples, t):
    values = np.array([1, 1, 0.6, 0.3, 0.3, 0.2, 0.1, 0.1]) * (np.arange(8) < samples)
    problem = literal.draw_problem(
        np.random.default_rng(1), values, samples, theta=3, init_scale=0.7, noise=1.3
    )
    u = problem["u"]
    w = u.T @ problem["a0"] @ u / 0.7
    gamma = u.T @ problem["z"] @ problem["x"].T @ u / np.where(values > 0, values, 1) / 1.3
    v = u.T @ problem["v"]
    d, f, c = Model(init_scale=0.7, noise=1.3).filters(values, t)
    closed = u @ (w * d + gamma * c + 3 * np.outer(v, f * v)) @ u.T
    np.testing.assert_allclose(closed, literal.integrate(problem, t), atol=1e-10, rtol=0)
    np.testing.assert_allclose(closed, literal.exponentiate(problem, t), atol=1e-10, rtol=0)


TIMES, DRAWS = (0.4, 4, 40), 3000
SETTINGS = {
    "square": (Model(Spectrum.two_block(0.5, 0.3)), [1] * 4 + [0.3] * 4, 8, [8**-0.5] * 8),
    "null modes": (
        Model(Spectrum.two_block(0.5, 0.3), gamma=0.5, teacher=[0.5, 0.18, 0.32], noise=0.7),
        [1, 1, 0.3, 0.3, 0, 0, 0, 0],
        4,
        [0.5, 0.5, 0.3, 0.3, 0.32**0.5, 0, 0, 0],
    ),
    "random teacher": (
        Model(Spectrum.blocks([2, 0.5], [0.25, 0.75]), gamma=2, teacher="random", init_scale=2),
        [2] * 2 + [0.5] * 6,
        16,
        None,
    ),
}


def features(values, overlaps):
    """Of (draw, time, index) arrays. Increments test that a trajectory shares its noise."""
    parts = [values[..., 0], values[..., 1], values[..., -1], overlaps[..., 0]]
    return np.hstack([*parts, (values**2).sum(-1), np.diff(values[..., 0])])


@cache
def literal_features(name):
    model, values, samples, teacher = SETTINGS[name]
    rng, draws = np.random.default_rng(2), []
    for _ in range(DRAWS):
        problem = literal.draw_problem(
            rng, np.array(values, float), samples, 2, teacher, model.init_scale, model.noise
        )
        draws.append(
            [literal.eigenpairs(literal.exponentiate(problem, t), problem["v"]) for t in TIMES]
        )
    return features(*np.moveaxis(draws, 2, 0))


def engine_features(model):
    ds = mcflow.simulate(model, n=8, theta=2, times=TIMES, realizations=DRAWS, seed=3)
    return features(ds.eigenvalues.values[:, 0], ds.overlaps.values[:, 0])


@pytest.mark.parametrize("name", SETTINGS)
def test_engine_has_the_law_of_the_literal_flow_and_twins_do_not(name):
    model = SETTINGS[name][0]
    assert same_law(engine_features(model), literal_features(name))
    for scale in ("noise", "init_scale"):
        twin = Model.from_options(model.options() | {scale: 1.07 * getattr(model, scale)})
        assert not same_law(engine_features(twin), literal_features(name))
