"""The basis of a learner's problem, and learners that yield layers of their own."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_same_bits
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow import Layer
from theory import InputError, MeasureError, Model, Spectrum
from theory.results.study import Study

TABLE = np.random.default_rng(0).standard_normal((24, 10)) * np.arange(1, 11) / 10
TEACHER = np.arange(10.0) - 3
JOB = {"n": 10, "theta": [0, 4], "times": [1, 5], "realizations": 3, "seed": 1}
SINGULAR = Model(gamma=2, init="iid", observable="singular")


def descent(problem):
    a, x, step = problem.start, problem.inputs, 0
    for time in problem.times:
        for _ in range(step, step := int(time)):
            a = a + 0.1 * (problem.targets - a @ x) @ x.T
        yield a


def problems_of(model, **more):
    problems = []

    def spy(problem):
        problems.append(problem)
        yield problem.start

    mcflow.simulate(model, learner=spy, **JOB | {"theta": 0, "times": 1, "workers": 1} | more)
    return problems[-JOB["realizations"] :]


@pytest.mark.parametrize(
    "model",
    [
        Model(gamma=0.5, strengths=[1, 2]),
        Model(aspect=2, noise_law="uniform"),
        Model(gamma=2, noise_law="rademacher", teacher="random"),
        Model(Spectrum.from_data(TABLE), teacher=TEACHER, noise_law="laplace"),
        Model(Spectrum.gaussian(Spectrum.from_data(TABLE)), teacher=TEACHER, observable="singular"),
    ],
)
def test_gradient_descent_gives_the_same_numbers_in_either_basis(model):
    job = JOB | {"learner": descent, "measure": "losses"}
    features, modes = (mcflow.simulate(model, basis=each, **job) for each in (None, "modes"))
    assert (features.eigenvalues != modes.eigenvalues).any()
    for name in ("eigenvalues", "train_loss", "test_loss"):
        assert_allclose(features[name], modes[name], rtol=1e-9, atol=1e-9)
    assert_allclose(features.overlaps.sel(index=0), modes.overlaps.sel(index=0), atol=1e-8)


def test_the_features_are_random_in_each_realization_and_the_modes_are_not():
    first, second, _ = (p.inputs @ p.inputs.T for p in problems_of(Model(gamma=2)))
    assert abs(np.triu(first, 1)).max() > 0.1
    assert abs(first - second).max() > 0.1
    for problem in problems_of(Model(gamma=2), basis="modes"):
        assert_allclose(
            problem.inputs @ problem.inputs.T, np.diag([1] * 5 + [0.01] * 5), atol=1e-12
        )


def test_the_features_are_the_datas_own():
    direction = TEACHER / np.linalg.norm(TEACHER)
    for problem in problems_of(Model(Spectrum.from_data(TABLE), teacher=TEACHER)):
        assert_allclose(problem.inputs @ problem.inputs.T, TABLE.T @ TABLE / 24, atol=1e-12)
        assert_allclose(problem.teacher, direction, atol=1e-9)
    sampled = Model(Spectrum.gaussian(Spectrum.from_data(TABLE)), 2000, teacher=TEACHER)
    for problem in problems_of(sampled):
        assert_allclose(problem.inputs @ problem.inputs.T, TABLE.T @ TABLE / 24, atol=0.05)
        assert_allclose(problem.teacher, direction, atol=1e-7)


def test_a_noise_law_holds_in_the_features():
    for problem in problems_of(Model(gamma=2, noise_law="rademacher")):
        assert_allclose(abs(problem.targets), 20**-0.5)


def test_a_stored_study_keeps_its_basis(tmp_path):
    model, job = Model(Spectrum.from_data(TABLE)), JOB | {"learner": descent}
    stored = mcflow.simulate(model, store=tmp_path / "s", basis="modes", **job)
    grown = mcflow.simulate(model, store=tmp_path / "s", **job | {"realizations": 4})
    assert_same_bits(grown, mcflow.simulate(model, basis="modes", **job | {"realizations": 4}))
    with pytest.raises(InputError, match="basis is modes there"):
        mcflow.simulate(store=tmp_path / "s", basis="features", learner=descent)
    earlier = {k: v for k, v in json.loads(stored.attrs["study"]).items() if k != "basis"}
    assert Study.from_json(earlier).basis == "modes"
    with pytest.raises(InputError, match="needs a learner"):
        mcflow.simulate(basis="features")


def wide(problem, scale=1.0):
    rows = 3 * len(problem.start)
    for a in descent(problem):
        w = np.tanh(np.resize(problem.targets, (rows, len(a))) @ a)
        yield Layer(w, 5 * problem.teacher, numbers={"train_loss": scale * w.std(), "odd": np.nan})


def test_a_layer_is_stored_with_its_own_shape_sides_and_numbers(tmp_path):
    job = JOB | {"learner": wide, "store": tmp_path / "s", "sweep": {"aspect": [0.2, 1]}}
    mcflow.simulate(SINGULAR, **job)
    found = mcflow.simulate(store=tmp_path / "s", learner=wide, n=[10, 20], times=[1, 5, 7])
    assert "overlaps" not in found
    assert found.odd.isnull().all()
    for n, aspect in (10, 1), (20, 0.2):
        at = {"n": n, "aspect": aspect, "realization": 2, "theta": 4, "time": 7}
        (w, v), point = mcflow.replay(found, learner=wide, **at), found.sel(at)
        assert w.shape == (3 * round(aspect * n), n)
        _, values, right = np.linalg.svd(w, full_matrices=False)
        assert_allclose(point.eigenvalues.dropna("index"), values, atol=1e-9)
        assert_allclose(point.right_overlaps[0], (right[0] @ v) ** 2, atol=1e-9)
        assert_allclose(point.train_loss, w.std())


def test_a_learner_whose_numbers_were_edited_is_refused(tmp_path):
    def yielding(scale):
        def learner(problem):
            return wide(problem, scale)

        return {"learner": learner} | JOB

    for part in (1, 2):
        mcflow.simulate(SINGULAR, store=tmp_path / f"{part}", part=(part, 2), **yielding(part))
    with pytest.raises(InputError, match="edited"):
        mcflow.simulate(store=tmp_path / "1", **yielding(2))
    with pytest.raises(InputError, match="edited"):
        mcflow.merge(tmp_path / "s", tmp_path / "1", tmp_path / "2")


def first_entry(snapshot):
    return snapshot.eigenvectors[0, 0] ** 2


@pytest.mark.parametrize("method", ["dense", "lanczos"])
@pytest.mark.parametrize("model", [Model(), SINGULAR])
def test_a_layer_with_no_direction_has_only_values(model, method):
    def bare(problem):
        return (Layer(a[:6, :6]) for a in descent(problem))

    found = mcflow.simulate(model, learner=bare, method=method, measure=[first_entry], **JOB)
    assert not {"overlaps", "right_overlaps"} & {*found}
    a, _ = mcflow.replay(found, learner=bare, realization=0, theta=4, time=5)
    vectors, values, _ = np.linalg.svd(a if model is SINGULAR else a + a.T + 99 * np.eye(6))
    point = found.sel(realization=0, theta=4, time=5)
    assert_allclose(point.eigenvalues[0], values[0] - 99 * (model is not SINGULAR))
    assert_allclose(point.first_entry, vectors[0, 0] ** 2, atol=1e-7)


@pytest.mark.parametrize(
    ("layers", "more", "cause"),
    [
        ([Layer(np.ones((3, 4)))] * 2, {"measure": "losses"}, "linear model's"),
        ([Layer(np.ones((3, 4)))] * 2, {"target_error": 0.1}, "no teacher"),
        ([Layer(np.ones((3, 4)))] * 2, {"keep": 5}, "keep is 5"),
        ([Layer(np.ones((3, 4)))] * 2, {"model": Model()}, "needs a square"),
        ([Layer(np.ones((3, 4))), Layer(np.ones((4, 4)))], {}, "4 x 4.* but before .*3 x 4"),
        ([np.ones((10, 10)), Layer(np.ones((4, 4)))], {}, "before the model's weights"),
        ([np.ones((3, 4))] * 2, {}, "mcflow.Layer"),
        ([Layer(np.ones(3))] * 2, {}, "no matrix"),
        ([Layer(np.ones((3, 4)), np.ones(3))] * 2, {}, "that side has length 4"),
        ([Layer(np.ones((3, 4)), np.zeros(4))] * 2, {}, "none is 0"),
        ([Layer(np.ones((3, 4)), np.ones((4, 2)), np.ones(3))] * 2, {}, "2 directions"),
        ([Layer(np.ones((3, 4)), numbers={"time": 1})] * 2, {}, "cannot be stored as 'time'"),
        ([Layer(np.ones((3, 4)), numbers={"a": [1, 2]})] * 2, {}, "single real number"),
    ],
)
def test_what_cannot_be_measured_is_refused(layers, more, cause):
    with pytest.raises((InputError, MeasureError), match=cause):
        mcflow.simulate(**{"model": SINGULAR} | JOB | more, learner=lambda _: layers)


def adam(problem):
    a, x, mean, square = problem.start, problem.inputs, 0, 0
    xx, yx = x @ x.T, problem.targets @ x.T
    for step in range(1, int(problem.times[-1]) + 1):
        gradient = a @ xx - yx
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        a = a - 0.003 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        if step in problem.times:
            yield a


@pytest.mark.parametrize(("basis", "agrees"), [(None, True), ("modes", False)])
def test_adam_finds_the_overlap_of_a_generic_basis(basis, agrees):
    job = {"n": 100, "theta": 3, "times": "steps:20:400:12", "realizations": 12, "seed": 1}
    found = mcflow.simulate(Model(gamma=2), learner=adam, basis=basis, keep=1, **job)
    best = found.overlaps.max("time").values.ravel()
    # An independent script, which rotates the problem itself, gave 0.72 in eight realizations.
    assert (abs(best.mean() - 0.72) < 3 * best.std() * np.hypot(12**-0.5, 8**-0.5)) == agrees


@pytest.mark.parametrize("sides", ["", "teacher", "output_teacher", "teacher output_teacher"])
def test_the_verbs_take_a_layer_of_the_models_own_shape_and_draw_no_theory(sides, cli, tmp_path):
    def learner(problem):
        for k, a in enumerate(descent(problem)):
            directions = dict.fromkeys(sides.split(), problem.teacher[:, 0])
            yield Layer(np.tanh(a), **directions, numbers={"test_loss": (k - 1) ** 2})

    model, store = replace(SINGULAR, strengths=[1, 0.5]), tmp_path / "s"
    found = mcflow.simulate(model, learner=learner, store=store, **JOB | {"times": [1, 5, 9]})
    assert (theory.stopping(found).time.sel(rule="test_loss") == 5).all()
    for verb in ("plot", "plot --evolution", "stopping", "trajectories", "status"):
        assert not cli(f"{verb} {store}")[0]
    assert not cli(f"export {store} rows.csv")[0]
    with pytest.raises(InputError, match="none for a learner's layer"):
        theory.compare(found)
