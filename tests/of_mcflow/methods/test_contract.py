"""What every method must do, given what it declares."""

import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from mcflow.draws.noise_law import RotatedNoise
from mcflow.kernels.dense import band
from mcflow.kernels.krylov.ritz import STEPS
from mcflow.methods import METHODS, few_blocks
from mcflow.methods.base import Piece
from mcflow.solvers.dense import _Reduction
from mcflow.solvers.krylov import Runs
from mcflow.study.building import new_study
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
def case(request, method):
    case = case_of(method, **VARIANTS[request.param])
    try:
        method.require_supported(case)
    except InputError:
        pytest.skip("it says that it cannot")
    return case


def test_it_gives_each_variable_in_its_shape_with_the_largest_first(method, case):
    values = method.solve(Piece.of(case, range(4)))
    assert {name: array.shape for name, array in values.items()} == {
        variable.name: case.shape_of(variable) for variable in case.variables
    }
    assert (np.diff(values["eigenvalues"]) <= 0).all()
    assert (values["overlaps"] >= 0).all()
    assert (values["overlaps"].sum(axis=3) <= 1 + 100 * np.finfo(case.dtype).eps).all()


def test_its_bits_do_not_depend_on_how_the_work_is_cut(method, case):
    whole = method.solve(Piece.of(case, range(4)))
    for name, piece in method.solve(Piece.of(case, range(2, 3), slice(1, 3), 2)).items():
        assert_array_equal(piece, whole[name][2:3, :, 1:3])


def peak_bytes(method, case, realizations):
    method.solve(Piece.of(case, range(1), slice(1, 2)))  # which loads the kernels
    tracemalloc.start()
    method.solve(Piece.of(case, range(realizations)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("n", "realizations"), [(60, 40), (750, 1)])
def test_its_memory_estimate_covers_it_and_is_not_far_above(method, case, n, realizations):
    case = replace(case, parameters=case.parameters | {"n": n}, realizations=realizations)
    peak = peak_bytes(method, case, realizations)
    assert peak <= method.memory(case) + 2 * realizations * case.realization_bytes
    assert method.memory(case) <= 5 * peak + 2**26


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_its_estimates_cover_one_realization_with_its_results(method, observable):
    case = case_of(method, n=400, observable=observable)
    assert peak_bytes(method, case, 1) <= method.memory(case)
    assert sum(method.cost(case)) > 0


@pytest.fixture
def steps(monkeypatch):
    """The length of each Krylov run from here on."""
    seen, advance, sample = [], Runs._advance, few_blocks.sample

    def spy(runs, weights, which, slots):
        advance(runs, weights, which, slots)
        counters = runs._searches.counters[slots]
        seen.extend(counters[counters[:, -1] > 0, STEPS])

    def one_by_one(samples, first, space, limits):
        for i in range(first, len(samples.states)):
            if space.counters[STEPS] < 0:
                space.bands[0] = 0
            if sample(samples._replace(states=samples.states[: i + 1]), i, space, limits) == i:
                return i
            seen.append(np.count_nonzero(space.bands[0]))
        return len(samples.states)

    monkeypatch.setattr(Runs, "_advance", spy)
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
    METHODS[name].solve(Piece.of(case, range(2)))
    assert 2 / 3 < np.sum(steps) / 2 / METHODS[name].steps(case).sum() < 3 / 2


@pytest.mark.parametrize("rank", [1, 3, 10])
def test_the_reductions_behind_the_dense_cost_are_those_that_it_makes(rank, monkeypatch):
    case, reduce, made = case_of(METHODS["dense"], strengths=[1] * rank), band.reduce, []
    monkeypatch.setattr(band, "reduce", lambda *given: made.extend(given[-1]) or reduce(*given))
    METHODS["dense"].solve(Piece.of(case, range(1)))
    assert len(made) == case.times.size * METHODS["dense"].reductions(case)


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


def corner_of_the_vectors(snapshot):
    return snapshot.eigenvectors[0, -1] + snapshot.right_vectors[0, 0]


@pytest.mark.parametrize("rank", [1, 6])
def test_dense_holds_what_a_measure_would_draw_again(rank, monkeypatch):
    options = {"n": 120, "aspect": 2, "noise_law": "laplace", "strengths": [1] * rank, "seed": 1}
    options |= {"times": [1, 10], "realizations": 40, "measure": [corner_of_the_vectors]}
    (case,), method = new_study(options | {"method": "dense"}).cases, METHODS["dense"]
    assert peak_bytes(method, case, 40) <= method.memory(case) + 80 * case.realization_bytes
    counts = Counter()

    def count(owner, name, place):
        call = getattr(owner, name)

        def counted(*arguments):
            counts[name] += len(arguments[place])
            return call(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(RotatedNoise, "replace_gamma", 1)
    count(_Reduction, "eigenvectors", 2)
    held = method.solve(Piece.of(case, range(40)))
    # The vectors are found once for each side that is read, and never for the overlaps.
    assert counts == {"replace_gamma": 40, "eigenvectors": 160}
    monkeypatch.setattr("mcflow.methods.matrices.BATCH_BYTES", 0)
    again = method.solve(Piece.of(case, range(40)))
    assert counts["replace_gamma"] > 80
    assert all(np.array_equal(held[name], again[name]) for name in held)
