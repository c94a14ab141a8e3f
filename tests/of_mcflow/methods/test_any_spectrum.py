"""The implicit sampler for any spectrum against the dense method, in law."""

import json
from functools import cache

import numpy as np
import pytest
from helpers import assert_same_bits, same_law
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.batching import Team
from mcflow.draws import dice
from mcflow.draws.stream import Seed, Streams
from mcflow.methods import METHODS, implicit
from mcflow.study.building import new_study
from theory import ConvergenceError, Model, Spectrum

POWER_LAW = Model(Spectrum.power_law(1.5))
DRAWS = {6: 1500, 40: 400, 300: 150}


def data_with_null_modes(n):
    table = np.random.default_rng(1).standard_normal((2 * n // 3, n)) * np.geomspace(1, 0.1, n)
    return Model(Spectrum.from_data(table, normalize=True), teacher=np.arange(n) % 3)


# The model at size n, θ and the time. Only where the filters differ among the modes do the earlier
# answers matter.
SETTINGS = {
    "power law": (lambda _: Model(Spectrum.power_law(0.5, 0.03)), [0, 8], 300),
    "data with null modes": (data_with_null_modes, 8, 10),
    "gaussian inputs": (lambda _: Model(Spectrum.gaussian(), gamma=1.5), 2, 3),
    "negative d": (
        lambda _: Model(Spectrum.power_law(0.5, 0.2), step_size=1.5, momentum=0.5, noise=0.3),
        1,
        3,
    ),
    "singular": (lambda _: Model(observable="singular"), [0, 3], 20),
}


@pytest.fixture(autouse=True)
def for_any_number_of_blocks(monkeypatch):
    monkeypatch.setattr(implicit, "MAX_BLOCKS", 0)


def features(name, n, method, draws):
    model, theta, t = SETTINGS[name]
    job = {"n": n, "theta": theta, "times": t, "realizations": draws, "keep": 2, "seed": 5}
    ds = mcflow.simulate(model(n), **job, method=method, workers=1)
    values, overlaps = ds.eigenvalues.values[:, :, 0], ds.overlaps.values[:, :, 0]
    return np.hstack([values[..., 0], values[..., 1], np.diff(values)[..., 0], overlaps[..., 0]])


dense_features = cache(lambda name, n: features(name, n, "dense", 4 * DRAWS[n]))


@pytest.mark.parametrize("n", DRAWS)
@pytest.mark.parametrize("name", SETTINGS)
def test_has_the_law_of_the_dense_method(name, n):
    assert same_law(features(name, n, "implicit", DRAWS[n]), dense_features(name, n))


def test_one_setting_has_d_of_both_signs():
    model, _, t = SETTINGS["negative d"]
    d = model(6).setup.filters(model(6).setup.layout(6).singular_values, t).d
    assert d.min() < -0.2 < 0.2 < d.max()


def with_the_wrong_diagonal_variance(patch):
    patch.setattr(dice.SymmetricDie, "diagonal_deviation", 1.0)


def ignoring_what_the_transpose_has_fixed(patch):
    ask = dice.IidDie.ask
    patch.setattr(
        dice.IidDie, "ask", lambda self, vector, *rest: ask(self, np.roll(vector, 1), *rest)
    )


@pytest.mark.parametrize(
    ("fault", "name", "n"),
    [
        (with_the_wrong_diagonal_variance, "negative d", 6),
        (ignoring_what_the_transpose_has_fixed, "power law", 40),
        (ignoring_what_the_transpose_has_fixed, "singular", 40),
    ],
)
def test_twins_are_rejected(fault, name, n, monkeypatch):
    fault(monkeypatch)
    monkeypatch.setattr(METHODS["implicit"], "probes", lambda _: {})
    assert not same_law(features(name, n, "implicit", DRAWS[n]), dense_features(name, n))


def test_a_die_answers_as_one_symmetric_matrix_also_for_nearly_dependent_questions():
    (case,) = new_study({"seed": 1}).cases
    n, rng = 24, np.random.default_rng(1)
    die = dice.SymmetricDie(*[dice.Passes(n, Team())] * 2, room=2)
    die.restart(Streams(Seed.of(case), range(1)))
    questions = rng.standard_normal((60, n)) * np.geomspace(1, 1e-16, n)
    answers = np.array([die.times(x, np.empty(n)) for x in questions])
    matrix = np.array([die.times(x, np.empty(n)) for x in np.eye(n)])
    assert_allclose(matrix, matrix.T, atol=1e-12)
    assert_allclose(answers, questions @ matrix, atol=1e-12)


def test_bits_do_not_depend_on_threads_room_or_other_draws(monkeypatch):
    job = {"n": 20_000, "theta": 30, "method": "implicit", "seed": 1}
    many = mcflow.simulate(POWER_LAW, **job, times=[3, 10], realizations=2, workers=1)
    monkeypatch.setattr(implicit.AnySpectrum, "room", 3)
    one = mcflow.simulate(POWER_LAW, **job, times=10, realizations=1, workers=3)
    assert_same_bits(one, many.isel(realization=[0], time=[1]))


def test_a_power_law_beyond_the_limit_of_lists_meets_the_theory(cli):
    job = "--power-law 1.5 --n 250000 --theta 12 --times 10 --method implicit --seed 1"
    assert json.loads(cli(f"run s {job} --dry-run --json").out)["memory_each"] < 1e9
    assert cli(f"run s {job} --realizations 2").status == 0
    table = theory.compare("s")
    assert (table.top_verdict == "agrees").all()
    assert theory.compare("s", Model(Spectrum.power_law(1.4))).flagged.all()


@pytest.mark.parametrize("spectrum", [Spectrum.power_law(1.5), Spectrum.power_law(-2, 1e-4)])
def test_pooled_quantiles_give_the_theory_of_all(spectrum):
    model, n = Model(spectrum, noise=0.1), 200_001
    values = model.setup.layout(n).singular_values
    unpooled = Model(Spectrum.blocks(values, np.full(n, 1 / n)), noise=0.1)
    assert model.at_size(n).setup.modes.fractions.size < 10_000
    assert_allclose(model.at_size(n).theta_c([1, 14]), unpooled.theta_c([1, 14]), rtol=1e-6)


def test_singular_values_that_squares_lose_are_not_stored():
    job = {"n": 40, "theta": 1e8, "times": 1, "realizations": 1, "method": "implicit", "seed": 1}
    assert mcflow.simulate(Model(observable="singular"), **job).done.all()
    with pytest.raises(ConvergenceError, match="cannot resolve"):
        mcflow.simulate(Model(observable="singular"), **job, keep=2)
