"""The closed form and the engine against the literal flow."""

from functools import cache

import literal
import numpy as np
import pytest
from helpers import same_law

import mcflow
from theory import Model, Spectrum

SCALES = {"init_scale": 0.7, "noise": 1.3}


def problem_and_closed_form(samples, t, **optimizer):
    values = np.array([1, 1, 0.6, 0.3, 0.3, 0.2, 0.1, 0.1]) * (np.arange(8) < samples)
    problem = literal.draw_problem(np.random.default_rng(1), values, samples, theta=3, **SCALES)
    u = problem["u"]
    w = u.T @ problem["a0"] @ u / 0.7
    gamma = u.T @ problem["z"] @ problem["x"].T @ u / np.where(values > 0, values, 1) / 1.3
    v = u.T @ problem["v"]
    d, f, c, _ = Model(**SCALES, **optimizer).setup.filters(values, t)
    return problem, u @ (w * d + gamma * c + 3 * np.outer(v, f * v)) @ u.T


@pytest.mark.parametrize("samples", [4, 8, 13])
@pytest.mark.parametrize("t", [0.3, 7])
def test_closed_form_equals_the_integrated_ode(samples, t):
    problem, closed = problem_and_closed_form(samples, t)
    np.testing.assert_allclose(closed, literal.integrate(problem, t), atol=1e-10, rtol=0)
    np.testing.assert_allclose(closed, literal.exponentiate(problem, t), atol=1e-10, rtol=0)
    problem, closed = problem_and_closed_form(samples, t, weight_decay=0.2)
    np.testing.assert_allclose(closed, literal.integrate(problem, t, 0.2), atol=1e-10, rtol=0)


@pytest.mark.parametrize("samples", [4, 13])
@pytest.mark.parametrize(
    ("step_size", "momentum", "weight_decay"),
    [
        (0.1, 0, 0),
        (1, 0, 0),  # one step fits the top modes
        (1.9, 0, 0.03),
        (0.5, 0.9, 0),
        (0.25, 0.25, 0),  # the top modes are critically damped
        (2.25, 0.25, 0),  # and here too, with a negative root
        (0.25 + 1e-15, 0.25, 0),
        (2.9, 0.5, 0.02),
        (1e-4, 0.99, 0.5),
        (1, 1e-12, 0),
    ],
)
def test_closed_form_equals_the_iteration(samples, step_size, momentum, weight_decay):
    optimizer = {"step_size": step_size, "momentum": momentum, "weight_decay": weight_decay}
    for steps in (0, 1, 2, 3, 18, 1001):
        problem, closed = problem_and_closed_form(samples, steps, **optimizer)
        exact = literal.iterate(problem, steps, **optimizer)
        np.testing.assert_allclose(closed, exact, atol=1e-10, rtol=0)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_tiny_steps_are_the_flow_and_any_count_is_cheap(momentum):
    values, steps = np.array([1, 1e-9, 0]), np.array([1e15, np.inf])
    model = Model(step_size=1e-15 * (1 - momentum), momentum=momentum)
    np.testing.assert_allclose(
        model.setup.filters(values, steps), Model().setup.filters(values, [1, np.inf]), rtol=1e-11
    )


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


def literal_on(draw_x, teacher):
    rng, draws = np.random.default_rng(4), []
    for _ in range(DRAWS):
        x, g = draw_x(rng), rng.standard_normal((teacher.size,) * 2)
        y = 2 * np.outer(teacher, teacher) @ x + rng.standard_normal(x.shape) / np.sqrt(x.shape[1])
        problem = {"x": x, "y": y, "a0": (g + g.T) / np.sqrt(2 * teacher.size)}
        draws.append([literal.eigenpairs(literal.exponentiate(problem, t), teacher) for t in TIMES])
    return features(*np.moveaxis(draws, 2, 0))


def test_a_run_on_a_data_file_has_the_law_of_the_flow_on_that_x(cli, tmp_path):
    rng = np.random.default_rng(3)
    table = rng.standard_normal((11, 6)) @ (
        rng.standard_normal((6, 8)) * np.geomspace(0.6, 0.05, 8)
    )
    teacher = np.r_[1, 0, 0, 0, 0, 0, 2, -2] / 3
    np.savetxt("data.csv", table, delimiter=",")
    np.save("teacher.npy", teacher)
    exact = literal_on(lambda _: table.T / np.sqrt(11), teacher)
    job = f"--data data.csv --theta 2 --times 0.4,4,40 --realizations {DRAWS} --seed 3"

    def agrees(store, options):
        assert "n = 8, 11 samples" in cli(f"run {store} {job} {options}").err
        ds = mcflow.load(store)
        return same_law(features(ds.eigenvalues.values[:, 0], ds.overlaps.values[:, 0]), exact)

    assert agrees("right", "--teacher teacher.npy")
    assert not agrees("even", "")
    assert not agrees("normalized", "--teacher teacher.npy --normalize")


@pytest.mark.parametrize("samples", [5, 8])
def test_gaussian_inputs_have_the_law_of_a_literal_iid_x(samples):
    exact = literal_on(lambda rng: rng.standard_normal((8, samples)) / samples**0.5, np.eye(8)[0])
    model = Model(Spectrum.gaussian(), gamma=samples / 8)
    assert same_law(engine_features(model), exact)
    assert not same_law(engine_features(model.at_size(8)), exact)  # with X's spectrum fixed


@pytest.mark.parametrize("name", SETTINGS)
def test_engine_has_the_law_of_the_literal_flow_and_twins_do_not(name):
    model = SETTINGS[name][0]
    assert same_law(engine_features(model), literal_features(name))
    for scale in ("noise", "init_scale"):
        twin = Model.from_options(model.options() | {scale: 1.07 * getattr(model, scale)})
        assert not same_law(engine_features(twin), literal_features(name))
