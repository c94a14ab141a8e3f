"""What every method must do, given what it declares."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_eigenpairs, peak_bytes
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from mcflow.draws.key import DrawKey
from mcflow.kernels.dense import band, eigenvectors
from mcflow.kernels.krylov.ritz import STEPS
from mcflow.methods import METHODS, few_blocks, plan_for
from mcflow.methods.matrix_plan import planned
from mcflow.solvers.runs import Runs
from mcflow.study.building import new_study
from mcflow.weights.base import Weights
from theory import InputError, Model

JOB = {"n": 60, "theta": [0, 6], "times": [0, 2, 30], "keep": 3, "realizations": 4, "seed": 1}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def everything(snapshot):
    return (snapshot.eigenvectors**4).sum() + snapshot.weights.sum() + snapshot.rng.random()


VARIANTS = {
    "plain": {},
    "singular": {"observable": "singular"},
    "three directions": {"strengths": [1, 0.7, 0.5]},
    "ten directions, singular": {"strengths": np.linspace(1, 0.5, 10), "observable": "singular"},
    "single": {"precision": "single"},
    "single, three directions": {"precision": "single", "strengths": [1, 0.7, 0.5]},
    "noise law": {"noise_law": "student:5", "gamma": 2},
    "gaussian inputs": {"gaussian": True, "gamma": 2},
    "iid start": {"init": "iid"},
    "tall": {"aspect": 3},
    "tall, shared Gram matrices": {"aspect": 3, "times": np.arange(16)},
    "wide, shared Gram matrices": {"aspect": 0.8, "times": np.arange(30), "strengths": [1, 0.7]},
    "wide, sampled": {"aspect": 0.5, "gaussian": True, "alpha": 0.5, "gamma": 2},
    "temperature": {"temperature": 0.1, "measure": "losses"},
    "batches": {"step_size": 0.01, "batch_size": 5, "momentum": 0.3, "gamma": 2},
    "measures": {"measure": ["losses", "blind", everything]},
}


def case_of(method, **options):
    (case,) = new_study(JOB | options | {"method": method.name}).cases
    return replace(case, lengths={"everything": 0})


@pytest.fixture(params=VARIANTS)
def plan(request, method):
    try:
        return method.plan(case_of(method, **VARIANTS[request.param]))
    except InputError:
        pytest.skip("it says that it cannot")


def test_it_gives_each_variable_in_its_shape_with_the_largest_first(plan):
    case, values = plan.case, plan.solve(range(4))
    assert {name: array.shape for name, array in values.items()} == {
        variable.name: case.shape_of(variable) for variable in case.variables
    }
    assert (np.diff(values["eigenvalues"]) <= 0).all()
    assert (values["overlaps"] >= 0).all()
    assert (values["overlaps"].sum(axis=3) <= 1 + 100 * np.finfo(case.dtype).eps).all()
    assert plan.seconds > 0


def test_its_bits_do_not_depend_on_how_the_work_is_cut(plan):
    whole = plan.solve(range(4))
    for name, values in plan.solve(range(2, 3), slice(1, 3), 2).items():
        assert_array_equal(values, whole[name][2:3, :, 1:3])


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_gives_the_same_numbers(name):
    case = case_of(METHODS["dense"], **VARIANTS[name] | {"measure": None})
    exact = plan_for(replace(case, keep=min(case.shape), precision="double")).solve(range(1))
    tolerance = (1e-8, 1e-6) if case.precision == "double" else (1e-5, 1e-3)
    for way in (*METHODS["dense"].ways(case), *METHODS["lanczos"].ways(case)):
        found = planned(case, DrawKey.of(case), *way).solve(range(1))
        for point in np.ndindex(found["eigenvalues"].shape[:3]):
            values = [each["eigenvalues"][point] for each in (found, exact)]
            ours, theirs = (
                each["overlaps"][point].reshape(len(v), -1)[:, 0]
                for each, v in zip((found, exact), values, strict=True)
            )
            assert_eigenpairs(values[0], ours, values[1], theirs, tolerance)


@pytest.mark.parametrize("n", [60, 600])
def test_its_memory_estimate_covers_it_and_is_not_far_above(plan, n):
    plan = plan_for(replace(plan.case, parameters=plan.case.parameters | {"n": n}))
    count = min(2 * plan.batch.realizations, 400) if plan.case.method != "implicit" else 2
    peak = peak_bytes(plan, count)
    assert peak <= plan.memory + 2 * count * plan.case.realization_bytes
    assert plan.memory <= 3 * peak + 2**24


def test_a_thin_rectangle_needs_little_memory(cli):
    found = json.loads(cli("run s --aspect 1e5 --n 4 --method lanczos --dry-run --json").out)
    (case,) = new_study({"aspect": 1e5, "n": 4, "method": "lanczos"}).cases
    assert (peak := peak_bytes(plan_for(case), 2)) <= found["memory_each"] <= 3 * peak


def test_the_dry_run_says_each_plan_once(cli):
    shown = cli("run s --n 20,2000 --noise 1,2 --keep 1 --times 1 --dry-run").out
    assert shown.count("n = 20 by dense: the closed form") == 1
    assert shown.count("n = 2000 by lanczos") == shown.count("Lanczos on A + A^T") == 1


@pytest.fixture
def steps(monkeypatch):
    """The length of each Lanczos run from here on."""
    seen, eigenvalues, sample = [], Runs.eigenvalues, few_blocks.sample

    def spy(runs):
        seen.extend(runs.steps)
        return eigenvalues(runs)

    def one_by_one(samples, first, space, limits):
        for i in range(first, len(samples.states)):
            if space.counters[STEPS] < 0:
                space.bands[0] = 0
            if sample(samples._replace(states=samples.states[: i + 1]), i, space, limits) == i:
                return i
            seen.append(np.count_nonzero(space.bands[0]))
        return len(samples.states)

    monkeypatch.setattr(Runs, "eigenvalues", spy)
    monkeypatch.setattr(few_blocks, "sample", one_by_one)
    return seen


@pytest.mark.parametrize(
    "options",
    [
        {"n": 1500, "keep": 1, "theta": 6, "times": 10},
        {"n": 1500, "keep": 1, "theta": 0, "times": [1, 1000]},
        {"n": 400, "keep": 8, "power_law": 1.5},
        {"n": 400, "keep": 1, "observable": "singular"},
        {"n": 400, "strengths": [1, 0.7, 0.5]},
    ],
)
@pytest.mark.parametrize("name", ["lanczos", "implicit"])
def test_the_steps_behind_its_cost_are_those_that_it_takes(name, options, steps):
    case = case_of(METHODS[name], **options)
    if name == "implicit" and "strengths" in options:
        pytest.skip("it takes one direction")
    plan = plan_for(case)
    plan.solve(range(2))
    assert 2 / 3 < np.mean(steps) / plan.steps.mean() < 3 / 2


@pytest.mark.parametrize("rank", [1, 3, 10])
def test_the_reductions_behind_the_dense_cost_are_those_that_it_makes(rank, monkeypatch):
    plan, reduce, made = plan_for(case_of(METHODS["dense"], strengths=[1] * rank)), band.reduce, []
    monkeypatch.setattr(band, "reduce", lambda *given: made.extend(given[-1]) or reduce(*given))
    plan.solve(range(1))
    assert len(made) == plan.load(plan.case.times.size).matrices


def test_it_solves_the_replayed_matrix_or_says_that_it_has_none(method):
    ds, point = (
        mcflow.simulate(**JOB, method=method.name),
        {"realization": 3, "theta": 6, "time": 2},
    )
    assert ds.attrs["independent_times"] == method.independent_times
    if method.replayable:
        a, _ = mcflow.replay(ds, **point)
        assert_allclose(ds.eigenvalues.sel(point), np.linalg.eigvalsh(a + a.T)[:-4:-1], rtol=1e-9)
    else:
        with pytest.raises(InputError, match="no matrix"):
            mcflow.replay(ds, **point)


def test_it_meets_the_theory_and_not_that_of_a_twin(method):
    ds = mcflow.simulate(**JOB | {"realizations": 100}, method=method.name)
    assert not theory.compare(ds).flagged.any()
    assert theory.compare(ds, Model(noise=1.2)).flagged.any()


def both_sides(snapshot):
    return snapshot.eigenvectors[0, -1] + snapshot.right_vectors[0, 0]


def left_side(snapshot):
    return snapshot.eigenvectors[0, -1]


@pytest.mark.parametrize(("function", "products"), [(both_sides, 6), (left_side, 0)])
def test_a_sides_vectors_are_formed_once_and_only_if_read(function, products, monkeypatch):
    options = {"n": 60, "aspect": 0.5, "times": [1, 10], "measure": [function], "method": "dense"}
    solved, multiplied, solve, multiply = [], [], eigenvectors.many_vectors, Weights.products
    monkeypatch.setattr(eigenvectors, "many_vectors", lambda *a: solved.extend(a[-1]) or solve(*a))
    monkeypatch.setattr(Weights, "products", lambda *a: multiplied.extend(a[1]) or multiply(*a))
    plan_for(new_study(options).cases[0]).solve(range(3))
    assert (len(solved), len(multiplied)) == (6, products)
